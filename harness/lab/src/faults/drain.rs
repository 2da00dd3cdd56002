//! `drain` and `roll-nodes`: nodes are cordoned, and their pods are evicted as PodDisruptionBudgets allow.

use super::fault::{Fault, FaultPlan, Start, Targets};
use super::node_power::{self, members_on, nodes_of};
use super::open_fault::OpenFault;
use super::power_cut::{check_nodes_can_lose_power, lose_unsynced_writes};
use super::{Faults, undo::Undo};
use crate::backend::{Backend, EvictionLimits};
use crate::record::StepError;
use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures::future::try_join_all;
use quorate_judge::history::{Event, EvictedPods, FaultKind};
use quorate_spec::{Nodes, Shutdown};

/// A fault that drains nodes. Unlike `kubectl drain`, it drains all of the nodes at once.
pub struct Drain {
    nodes: Vec<String>,
    limits: EvictionLimits,
    /// In `roll-nodes`, how the nodes are stopped once they are empty.
    then_stop: Option<Shutdown>,
}

impl Drain {
    pub fn new(targets: Targets, limits: EvictionLimits) -> Result<Self> {
        Ok(Self { nodes: nodes_of(&targets)?, limits, then_stop: None })
    }

    /// Stops the drained nodes if the lab can, and returns the evidence.
    async fn stop_nodes(&self, lab: &dyn Backend, faults: &Faults, how: Shutdown) -> Result<String> {
        if !lab.require_nodes()?.has_power_control() {
            lab.recorder().record(Event::TestedLess { how: "nodes were drained, and not restarted".to_owned() });
            return Ok("left the node running".to_owned());
        }
        node_power::stop(lab, &self.nodes, how).await?;
        let stopped = node_power::prove_stopped(lab, &self.nodes).await?;
        match how {
            Shutdown::Graceful => Ok(stopped),
            Shutdown::PowerCut => {
                let lost = lose_unsynced_writes(lab, &self.nodes).await?;
                faults.power_was_cut(lab, &self.nodes);
                Ok(format!("{stopped}, and {lost}"))
            }
        }
    }
}

#[async_trait(?Send)]
impl Fault for Drain {
    fn kind(&self) -> FaultKind {
        FaultKind::Drain
    }

    async fn plan(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<FaultPlan> {
        if self.then_stop == Some(Shutdown::PowerCut) {
            check_nodes_can_lose_power(lab, faults, &self.nodes).await?;
        }
        let control = lab.require_nodes()?;
        // This event is used only for advice in the report, so the drain goes ahead even if the budgets cannot be
        // listed.
        if let Ok(names) = control.disruption_budgets(&lab.view().members()).await {
            lab.recorder().record(Event::DisruptionBudgets { names });
        }
        let mut undos = Vec::new();
        for node in &self.nodes {
            control.check_may_cordon(node).await?;
            undos.push(Undo::Uncordon { node: node.clone() });
        }
        if self.then_stop.is_some() && control.has_power_control() {
            undos.extend(node_power::plan_stop(lab, &self.nodes).await?);
        }
        Ok(FaultPlan::new(&members_on(lab, &self.nodes), Start::BeforeInjection, undos))
    }

    async fn inject(&mut self, lab: &dyn Backend, _open: &mut OpenFault) -> Result<()> {
        let control = lab.require_nodes()?;
        try_join_all(self.nodes.iter().map(|node| control.set_cordoned(node, true))).await.map(drop)
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        for node in &self.nodes {
            ensure!(lab.require_nodes()?.is_cordoned(node).await?, "{node} is not cordoned");
        }
        Ok(format!("{} cordoned", self.nodes.join(", ")))
    }

    /// Evicts the pods. If a PodDisruptionBudget blocks an eviction until it times out, the system under test has
    /// failed. That does not count as a missing proof.
    async fn complete(&mut self, lab: &dyn Backend, faults: &mut Faults) -> Result<(), StepError> {
        let control = lab.require_nodes()?;
        let evictions = self.nodes.iter().map(|node| control.evict_pods(node, self.limits));
        let evicted = EvictedPods(try_join_all(evictions).await?.concat());
        faults.restart_clock(lab);
        let evidence = match self.then_stop {
            None => Ok(evicted.to_string()),
            Some(how) => self.stop_nodes(lab, faults, how).await.map(|stopped| format!("{evicted}, then {stopped}")),
        };
        Ok(faults.record_proof(lab, evidence)?)
    }
}

/// Drains, restarts and uncordons each worker in turn. Like a node pool's rolling update, it waits for nodes and
/// PodDisruptionBudgets, and knows nothing about etcd.
pub async fn roll_nodes(
    lab: &dyn Backend,
    faults: &mut Faults,
    how: Shutdown,
    limits: EvictionLimits,
) -> Result<(), StepError> {
    let control = lab.require_nodes()?;
    for node in control.list(Nodes::Workers)? {
        if control.is_rolled(&node.name).await? {
            faults.run(lab, Drain { nodes: vec![node.name], limits, then_stop: Some(how) }).await?;
            faults.heal_last(lab).await?;
        }
    }
    Ok(())
}
