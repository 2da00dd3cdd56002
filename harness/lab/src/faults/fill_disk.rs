//! `fill-disk`: files take up the free space on a member's `etcd.disk`.

use super::damage::DataFolders;
use super::fault::{Fault, FaultPlan, Start, Targets};
use super::open_fault::OpenFault;
use super::{Faults, undo::Undo};
use crate::backend::Backend;
use crate::record::Member;
use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures::future::try_join_all;
use quorate_judge::history::{FaultKind, PodState};

/// The files that take up space are named `filler-FAULT-REASON`.
const FILLER: &str = "/lab/disk/filler";
/// Shell text that expands to the number of free bytes on the member's disk, as a product.
const FREE_BYTES: &str = "$(stat -f -c '%a * %S' /lab/disk)";
const PAGE: u64 = 4096;

pub struct FillDisk {
    targets: Targets,
    /// The bytes to leave free.
    leave: u64,
}

impl FillDisk {
    pub fn new(targets: Targets, leave: u64) -> Self {
        Self { targets, leave }
    }
}

#[async_trait(?Send)]
impl Fault for FillDisk {
    fn kind(&self) -> FaultKind {
        FaultKind::FillDisk
    }

    async fn plan(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<FaultPlan> {
        let mut plan = FaultPlan::new(&self.targets, Start::AfterInjection, Vec::new());
        for member in self.targets.iter() {
            let DataFolders { data, wal } = DataFolders::of(&lab.program(&member.name)?.command());
            let uses_disk = data.starts_with("/lab/disk/") || wal.starts_with("/lab/disk/");
            ensure!(uses_disk, "{} keeps nothing on /lab/disk", member.name);
            let stays_down = faults.keeps_down(&member.name);
            plan.undos.push(Undo::FreeDisk { member: member.clone(), fault: faults.next_number(), stays_down });
            plan.consequences.full_disks.insert(member.name.clone(), self.leave);
        }
        Ok(plan)
    }

    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        let fill = fill_script(&format!("{FILLER}-{}-first", open.number), self.leave);
        let script =
            format!("{fill}; find {FILLER}-* -size +0 | grep -q . || {{ echo there was no room to take; exit 1; }}");
        try_join_all(self.targets.iter().map(async |member| lab.shell(member).await?.run(&script).await))
            .await
            .map(drop)
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        let mut free_bytes: Vec<u64> = Vec::new();
        for member in self.targets.iter() {
            let free = lab.shell(member).await?.run(&format!("echo $(({FREE_BYTES}))")).await?;
            free_bytes.push(free.trim().parse()?);
        }
        let evidence = format!("{free_bytes:?} bytes are free");
        ensure!(free_bytes.iter().all(|free| *free <= self.leave.next_multiple_of(PAGE)), evidence);
        Ok(evidence)
    }
}

/// Returns a script that grows `file` until `leave` bytes are free. The script fails unless the disk is a tmpfs or
/// a loop disk, so that it can never fill the host's disk. The file is synced, so that it outlasts a power cut.
/// ext4 then returns some space that it had reserved, which the script takes too.
fn fill_script(file: &str, leave: u64) -> String {
    format!(
        "[ -e /lab/disk/.quorate-disk ] || [ $(stat -f -c %T /lab/disk) = tmpfs ]; \
         head -c {leave} /dev/zero >{file}.spare || true; cat /dev/zero >>{file} || true; rm {file}.spare; \
         sync -f /lab/disk; extra=$(({FREE_BYTES} - {leave})); \
         [ $extra -le 0 ] || head -c $extra /dev/zero >>{file} || true; sync -f /lab/disk"
    )
}

/// Runs [`Undo::FreeDisk`]. This includes a restart, because etcd exits when it cannot write to a full disk, and
/// nothing else in the lab would start it again.
pub(super) async fn free(lab: &dyn Backend, member: &Member, fault: u32, stays_down: bool) -> Result<()> {
    lab.shell(member).await?.run(&format!("rm -f {FILLER}-{fault}-*")).await?;
    super::power_cut::sync_disk_of(lab, member).await?;
    let has_exited = lab.view().pods().iter().any(|pod| pod.name == member.name && pod.state == PodState::Exited);
    if has_exited && !stays_down {
        lab.program(&member.name)?.restart().await?;
    }
    Ok(())
}

/// Returns a script that fills a member's disk again after its data has been deleted, if a `fill-disk` is open for it.
/// `reason` goes into the names of the new files.
pub(super) fn refill_script(faults: &Faults, member: &str, reason: &str) -> String {
    let mut lines = vec!["true".to_owned()];
    for open in faults.open() {
        if let Some(leave) = open.consequences.full_disks.get(member) {
            lines.push(fill_script(&format!("{FILLER}-{}-{reason}", open.number), *leave));
        }
    }
    lines.join("\n")
}

/// Returns a script that deletes the files that [`refill_script`] wrote for this `reason`.
pub(super) fn undo_refill_script(reason: &str) -> String {
    format!("rm -f {FILLER}-*-{reason}")
}
