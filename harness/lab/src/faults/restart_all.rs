//! `cluster: restart`: every member's pod is deleted at once, gracefully.

use super::Faults;
use super::fault::{Fault, FaultPlan, Start, Targets};
use super::open_fault::OpenFault;
use crate::backend::Backend;
use crate::host::wait;
use crate::record::StepError;
use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures::future::try_join_all;
use quorate_judge::history::FaultKind;
use std::time::Duration;

/// How long the members may take to shut down.
const END_LIMIT: Duration = Duration::from_mins(2);

pub struct RestartAll {
    members: Targets,
    old_uids: Vec<Option<String>>,
}

impl RestartAll {
    pub fn new(members: Targets) -> Self {
        Self { members, old_uids: Vec::new() }
    }

    async fn live_uids(&self, lab: &dyn Backend) -> Result<Vec<Option<String>>> {
        let pods = lab.require_pods()?;
        try_join_all(self.members.iter().map(|member| pods.live_uid(member))).await
    }
}

#[async_trait(?Send)]
impl Fault for RestartAll {
    fn kind(&self) -> FaultKind {
        FaultKind::Restart
    }

    async fn plan(&mut self, lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        self.old_uids = self.live_uids(lab).await?;
        Ok(FaultPlan { ends_with_injection: true, ..FaultPlan::new(&self.members, Start::BeforeInjection, Vec::new()) })
    }

    async fn inject(&mut self, lab: &dyn Backend, _open: &mut OpenFault) -> Result<()> {
        let pods = lab.require_pods()?;
        try_join_all(self.members.iter().map(|member| pods.delete(member, None))).await.map(drop)
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        for ((member, old), new) in self.members.iter().zip(&self.old_uids).zip(self.live_uids(lab).await?) {
            ensure!(new.is_none() || new != *old, "{} runs as before", member.name);
        }
        Ok(format!("all {} pods are being deleted", self.members.len()))
    }

    /// Waits until the old members have ended, or the next expectation could pass on their replies.
    async fn complete(&mut self, lab: &dyn Backend, faults: &mut Faults) -> Result<(), StepError> {
        let have_ended = || async {
            for member in lab.view().members().iter().filter(|member| member.container.is_some()) {
                let is_old = self.members.iter().any(|old| old.container == member.container);
                ensure!(!is_old, "{} still running", member.name);
            }
            Ok(())
        };
        let ended = wait::within("the members to end", END_LIMIT, have_ended).await;
        ended.map_err(|last| StepError::late("restart", format!("the members to end within {END_LIMIT:?}"), &last))?;
        faults.restart_clock(lab);
        Ok(())
    }
}
