//! `kill-joiner`: SIGKILL for a new member's etcd, after it has created its database and before it has joined.

use super::Faults;
use super::fault::{Fault, FaultPlan, Start};
use super::open_fault::OpenFault;
use super::tracking::hold::await_state;
use crate::backend::{Backend, Processes};
use crate::host::{embedded, wait};
use crate::record::{Member, StepError};
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use quorate_judge::history::FaultKind;
use std::time::Duration;

/// How long a pod that is on a node may take to start etcd.
const START_LIMIT: Duration = Duration::from_mins(2);
const LIST_LIMIT: Duration = Duration::from_secs(5);

pub struct KillJoiner {
    joiner: Member,
    /// The member that is asked whether the joiner has joined.
    leader: Member,
    /// How many voters had joined before the fault.
    voters_before: usize,
    killed: Option<Processes>,
}

impl KillJoiner {
    pub fn new(joiner: Member, leader: Member) -> Self {
        Self { joiner, leader, voters_before: 0, killed: None }
    }

    async fn member_list(&self, lab: &dyn Backend) -> Result<Vec<etcd_client::Member>> {
        let list = |mut client: etcd_client::Client| async move { client.member_list().await };
        Ok(lab.etcd().call(&self.leader, wait::scaled(LIST_LIMIT), list).await?.members().to_vec())
    }

    /// Whether an entry of etcd's member list is the joiner's.
    fn is_joiner(&self, listed: &etcd_client::Member) -> bool {
        let name = &self.joiner.name;
        let has_its_url = listed.peer_urls().iter().any(|url| url.contains(&format!("//{name}.")));
        listed.name() == name || has_its_url
    }
}

fn joined_voters(list: &[etcd_client::Member]) -> usize {
    list.iter().filter(|listed| !listed.is_learner() && !listed.name().is_empty()).count()
}

#[async_trait(?Send)]
impl Fault for KillJoiner {
    fn kind(&self) -> FaultKind {
        FaultKind::KillProcess
    }

    async fn plan(&mut self, lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        self.voters_before = joined_voters(&self.member_list(lab).await?);
        Ok(FaultPlan::new(std::slice::from_ref(&self.joiner), Start::AfterInjection, Vec::new()))
    }

    /// The kubelet reports a container too late for this fault, so a script on the node watches the pod's processes.
    async fn inject(&mut self, lab: &dyn Backend, _open: &mut OpenFault) -> Result<()> {
        let joiner = &self.joiner;
        let shell = lab.shell(joiner).await?;
        let ids = wait::until(&format!("{} to start etcd", joiner.name), START_LIMIT, || async {
            let uid = lab.require_pods()?.live_uid(joiner).await?.context("its pod is gone")?;
            // A cgroup's name has the UID with either dashes or underscores.
            let script = format!("set -- '{}'\n{}", uid.replace('-', "."), embedded::text("lab/kill-joiner.sh"));
            let printed = shell.run(&script).await?;
            ensure!(!printed.trim().is_empty(), "none of its processes has a database open");
            Ok(printed.trim().to_owned())
        })
        .await?;
        self.killed = Some(Processes { shell, ids });
        Ok(())
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        let killed = self.killed.as_ref().context("no process was killed")?;
        let are_dead = |states: &str| states.chars().all(|state| "ZX".contains(state));
        let gone = await_state(std::slice::from_ref(killed), "gone", are_dead).await?;
        let list = self.member_list(lab).await?;
        let state = match list.iter().find(|listed| self.is_joiner(listed)) {
            None => {
                let is_unchanged = joined_voters(&list) <= self.voters_before;
                ensure!(is_unchanged, "a voter has joined, and it may be {} under another name", self.joiner.name);
                "not among the voters"
            }
            Some(listed) if listed.name().is_empty() => "listed as unstarted",
            Some(listed) => {
                ensure!(listed.is_learner(), "{} had already joined when it was killed", self.joiner.name);
                "a learner"
            }
        };
        Ok(format!("{gone}, and {} is {state}", self.joiner.name))
    }

    async fn complete(&mut self, lab: &dyn Backend, faults: &mut Faults) -> Result<(), StepError> {
        // Bringing the member back is the target's job, so `heal` has nothing to undo.
        faults.end_latest(lab);
        Ok(())
    }
}
