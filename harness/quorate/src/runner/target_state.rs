//! What the scenario has asked the target for so far.

use super::manual_changes::ManualChanges;
use anyhow::{Result, anyhow};
use quorate_spec::{Loader, Plan, Release, Target};
use std::sync::Arc;

pub(super) struct TargetState<'a> {
    /// The number of members that was last asked for.
    pub size: usize,
    /// The release of the target that was last installed.
    pub release: Release,
    /// Whether a `cluster: delete` step has run.
    pub cluster_is_deleted: bool,
    /// The IDs of the members that `lose-node` has hit.
    pub lost_members: Vec<u64>,
    pub manual_changes: ManualChanges,
    plan: &'a Plan,
    loader: &'a Loader,
}

impl<'a> TargetState<'a> {
    pub fn new(plan: &'a Plan, loader: &'a Loader) -> Self {
        Self {
            size: plan.scenario.etcd.members,
            release: plan.scenario.release,
            cluster_is_deleted: false,
            lost_members: Vec::new(),
            manual_changes: ManualChanges::default(),
            plan,
            loader,
        }
    }

    /// Loads the target file, with the current size and release filled in.
    pub fn definition(&self) -> Result<Target> {
        let target = self.loader.target_for(self.plan, self.size, self.release).map_err(|problems| {
            let messages: Vec<String> = problems.iter().map(ToString::to_string).collect();
            anyhow!(messages.join("; "))
        })?;
        Ok(Arc::unwrap_or_clone(target))
    }
}
