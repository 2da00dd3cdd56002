//! The fault that stops every member, for a step that then replaces the cluster.

use super::Faults;
use super::fault::{Fault, FaultPlan, Start, Targets};
use super::open_fault::OpenFault;
use super::stop::check_ended;
use super::undo::Undo;
use crate::backend::Backend;
use crate::record::Member;
use anyhow::Result;
use async_trait::async_trait;
use futures::future::try_join_all;
use quorate_judge::history::FaultKind;

/// Unlike `kill-process`, it accepts members that have already exited.
pub(super) struct StopAll {
    members: Targets,
    /// The member that is shut down gracefully once the others have been killed, and its grace period in seconds.
    survivor: Option<(String, i32)>,
}

impl StopAll {
    pub fn by_killing(members: Targets) -> Self {
        Self { members, survivor: None }
    }

    pub fn with_graceful_stop(members: Targets, survivor: &Member, grace_seconds: i32) -> Self {
        Self { members, survivor: Some((survivor.name.clone(), grace_seconds)) }
    }
}

#[async_trait(?Send)]
impl Fault for StopAll {
    fn kind(&self) -> FaultKind {
        FaultKind::KillProcess
    }

    async fn plan(&mut self, _lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        let undos = self.members.iter().map(|member| Undo::start_program(&member.name)).collect();
        Ok(FaultPlan::new(&self.members, Start::BeforeInjection, undos))
    }

    async fn inject(&mut self, lab: &dyn Backend, _open: &mut OpenFault) -> Result<()> {
        let is_killed = |member: &&Member| self.survivor.as_ref().is_none_or(|(name, _)| *name != member.name);
        let killed = self.members.iter().filter(is_killed);
        try_join_all(killed.map(async |member| lab.program(&member.name)?.stop(0).await)).await?;
        match &self.survivor {
            Some((name, grace_seconds)) => lab.program(name)?.stop(*grace_seconds).await,
            None => Ok(()),
        }
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        self.members.iter().try_for_each(|member| check_ended(lab, &member.name))?;
        Ok("every member's container has ended".to_owned())
    }
}
