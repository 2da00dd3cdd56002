//! The disk of a member or of a node, in a scenario that cuts the power.

use anyhow::Result;
use async_trait::async_trait;

/// Where a member of the `containers` lab has its disk.
pub(crate) const MEMBER_DISK: &str = "/lab/disk";
/// Where a node has its disk. `fixtures/lab/node-disk.sh` mounts parts of it at their usual places.
pub(crate) const NODE_DISK: &str = "/quorate-disk";
/// The error of a lab whose scenario did not ask for such disks.
pub(crate) const NO_POWER_CUTS: &str =
    "the lab has no disks that can lose power; if the steps are Rust code, add `power-cuts: true` to the scenario";

#[async_trait(?Send)]
pub trait Disk {
    /// Makes every write so far outlast a power cut.
    async fn sync(&self) -> Result<()>;

    /// Drops every write that was not synced. The disk's member or node must have stopped. Fails unless an unsynced
    /// write of the lab's own is gone afterwards.
    async fn lose_unsynced_writes(&self) -> Result<()>;
}
