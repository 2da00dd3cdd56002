//! `move-leader`: the leader transfers its leadership.

use super::Faults;
use super::fault::{Fault, FaultPlan};
use super::membership::{CALL_LIMIT, id_of, request};
use super::open_fault::OpenFault;
use crate::backend::Backend;
use crate::host::wait;
use crate::record::{Member, StepError};
use anyhow::{Result, ensure};
use async_trait::async_trait;
use etcd_client::Client;
use quorate_judge::history::FaultKind;

/// This fault ends with its step, and has no undo.
pub struct MoveLeader {
    leader: Member,
    successor: Member,
    successor_id: u64,
    /// Set if etcd refused the transfer. A refusal is a failure of the system under test, and not of the lab.
    refusal: Option<StepError>,
}

impl MoveLeader {
    pub async fn new(lab: &dyn Backend, leader: &Member, successor: &Member) -> Result<Self, StepError> {
        let successor_id = id_of(lab, leader, successor).await?;
        Ok(Self { leader: leader.clone(), successor: successor.clone(), successor_id, refusal: None })
    }
}

#[async_trait(?Send)]
impl Fault for MoveLeader {
    fn kind(&self) -> FaultKind {
        FaultKind::MoveLeader
    }

    async fn plan(&mut self, _lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        Ok(FaultPlan::momentary(&self.leader))
    }

    async fn inject(&mut self, lab: &dyn Backend, _open: &mut OpenFault) -> Result<()> {
        let id = self.successor_id;
        let call = |mut client: Client| async move { client.move_leader(id).await };
        self.refusal = request(lab, &self.leader, format!("make {} the leader", self.successor.name), call).await.err();
        Ok(())
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        if self.refusal.is_some() {
            return Ok("etcd was asked, and refused".to_owned());
        }
        wait::until("the new leader to report that it leads", CALL_LIMIT, || async {
            let get_status = |mut client: Client| async move { client.status().await };
            let status = lab.etcd().call(&self.successor, CALL_LIMIT, get_status).await?;
            ensure!(status.leader() == self.successor_id, "it follows {:x}", status.leader());
            Ok(format!("{} leads in term {}", self.successor.name, status.raft_term()))
        })
        .await
    }

    async fn complete(&mut self, _lab: &dyn Backend, _faults: &mut Faults) -> Result<(), StepError> {
        self.refusal.take().map_or(Ok(()), Err)
    }
}
