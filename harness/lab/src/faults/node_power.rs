//! `stop-node`, `restart-node` and `power-cut`.

use super::fault::{Fault, FaultPlan, Start, Targets};
use super::open_fault::OpenFault;
use super::power_cut::{check_nodes_can_lose_power, lose_unsynced_writes};
use super::{Faults, undo::Undo};
use crate::backend::Backend;
use crate::record::{Member, StepError};
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::try_join_all;
use quorate_judge::history::FaultKind;
use quorate_spec::Shutdown;
use std::collections::BTreeSet;

pub struct StopNodes {
    nodes: Vec<String>,
    how: Shutdown,
    starts_again: bool,
    /// The evidence that a power cut has lost unsynced writes.
    lost_writes: Option<String>,
}

impl StopNodes {
    /// Kills the targets' nodes, until the fault is healed.
    pub fn until_healed(targets: Targets) -> Result<Self> {
        Ok(Self { nodes: nodes_of(&targets)?, how: Shutdown::PowerCut, starts_again: false, lost_writes: None })
    }

    /// Stops the targets' nodes and starts them again. The step does not wait for the nodes to boot, so that the next
    /// expectation sees the outage.
    pub fn and_start(targets: Targets, how: Shutdown) -> Result<Self> {
        Ok(Self { nodes: nodes_of(&targets)?, how, starts_again: true, lost_writes: None })
    }
}

#[async_trait(?Send)]
impl Fault for StopNodes {
    fn kind(&self) -> FaultKind {
        match self.how {
            _ if !self.starts_again => FaultKind::StopNode,
            Shutdown::Graceful => FaultKind::RestartNode,
            Shutdown::PowerCut => FaultKind::PowerCut,
        }
    }

    async fn plan(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<FaultPlan> {
        let undos = plan_stop(lab, &self.nodes).await?;
        if self.kind() == FaultKind::PowerCut {
            check_nodes_can_lose_power(lab, faults, &self.nodes).await?;
        }
        Ok(FaultPlan::new(&members_on(lab, &self.nodes), Start::BeforeInjection, undos))
    }

    async fn inject(&mut self, lab: &dyn Backend, _open: &mut OpenFault) -> Result<()> {
        stop(lab, &self.nodes, self.how).await?;
        if self.kind() == FaultKind::PowerCut {
            self.lost_writes = Some(lose_unsynced_writes(lab, &self.nodes).await?);
        }
        Ok(())
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        let stopped = prove_stopped(lab, &self.nodes).await?;
        Ok(Vec::from_iter([stopped].into_iter().chain(self.lost_writes.clone())).join(", and "))
    }

    async fn complete(&mut self, lab: &dyn Backend, faults: &mut Faults) -> Result<(), StepError> {
        if !self.starts_again {
            return Ok(());
        }
        if self.how == Shutdown::PowerCut {
            faults.power_was_cut(lab, &self.nodes);
        }
        let went_down = if self.how == Shutdown::Graceful { lab.recorder().now() } else { faults.moment };
        let control = lab.require_nodes()?;
        let started = jiff::Timestamp::now();
        try_join_all(self.nodes.iter().map(|node| control.start(node))).await?;
        self.nodes.iter().for_each(|node| faults.await_node_later(node, started));
        faults.end_latest(lab);
        faults.moment = went_down;
        Ok(())
    }
}

/// Returns the names of the members' nodes, each once.
pub(super) fn nodes_of(members: &[Member]) -> Result<Vec<String>> {
    let node_of = |member: &Member| member.node.clone().with_context(|| format!("{} is on no node", member.name));
    let nodes: BTreeSet<String> = members.iter().map(node_of).collect::<Result<_>>()?;
    Ok(nodes.into_iter().collect())
}

pub(super) fn members_on(lab: &dyn Backend, nodes: &[String]) -> Vec<Member> {
    let mut members = lab.view().members();
    members.retain(|member| member.node.as_ref().is_some_and(|node| nodes.contains(node)));
    members
}

/// Checks that the nodes may be stopped, and returns the undos of stopping them.
pub(super) async fn plan_stop(lab: &dyn Backend, nodes: &[String]) -> Result<Vec<Undo>> {
    let control = lab.require_nodes()?;
    for node in nodes {
        ensure!(control.exit_status(node).await?.is_none(), "{node} is already stopped");
        control.check_may_lose(node)?;
    }
    Ok(nodes.iter().map(|node| Undo::StartNode { node: node.clone() }).collect())
}

pub(super) async fn stop(lab: &dyn Backend, nodes: &[String], how: Shutdown) -> Result<()> {
    let control = lab.require_nodes()?;
    try_join_all(nodes.iter().map(|node| control.stop(node, how))).await?;
    members_on(lab, nodes).iter().for_each(|member| lab.view().mark_killed(member));
    Ok(())
}

pub(super) async fn prove_stopped(lab: &dyn Backend, nodes: &[String]) -> Result<String> {
    let mut evidence = Vec::new();
    for node in nodes {
        let status =
            lab.require_nodes()?.exit_status(node).await?.with_context(|| format!("{node} is still running"))?;
        evidence.push(format!("{node} stopped with status {status}"));
    }
    Ok(evidence.join(", "))
}
