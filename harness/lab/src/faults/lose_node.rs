//! `lose-node`: a node is gone for good, and so are its volumes.
//!
//! The fault deletes the Node and its pods, as a cloud's node controller and the pod garbage collector do. Nothing in
//! Kubernetes deletes a claim that is bound to a volume on that node, so noticing it is left to the target.

use super::fault::{Fault, FaultPlan, Start, Targets};
use super::node_power::{members_on, nodes_of, plan_stop, prove_stopped, stop};
use super::open_fault::OpenFault;
use super::{Faults, undo::Undo};
use crate::backend::Backend;
use crate::host::command::quote;
use crate::record::Member;
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::try_join_all;
use quorate_judge::history::FaultKind;
use quorate_spec::{Nodes, Shutdown};
use serde_json::{Value, json};

pub struct LoseNodes {
    nodes: Vec<String>,
    /// The names of the volumes that the nodes had.
    volumes: Vec<String>,
}

impl LoseNodes {
    pub fn new(targets: Targets) -> Result<Self> {
        Ok(Self { nodes: nodes_of(&targets)?, volumes: Vec::new() })
    }
}

/// Returns the node as the Kubernetes API has it.
async fn stored_node(lab: &dyn Backend, name: &str) -> Result<Option<Value>> {
    lab.api()?.get(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})).await
}

pub(super) async fn delete_volumes(lab: &dyn Backend, node: &str) -> Result<()> {
    match stored_node(lab, node).await? {
        Some(_) => Ok(()),
        None => lab.require_nodes()?.delete_local_volumes(node).await,
    }
}

#[async_trait(?Send)]
impl Fault for LoseNodes {
    fn kind(&self) -> FaultKind {
        FaultKind::LoseNode
    }

    /// The undos delete each node's volumes, register the node as it was, start it, and delete the volumes' data.
    async fn plan(&mut self, lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        let control = lab.require_nodes()?;
        let mut undos = Vec::new();
        let mut stored = Vec::new();
        for node in &self.nodes {
            let is_worker = control.list(Nodes::All)?.iter().any(|known| known.name == *node && known.worker);
            ensure!(is_worker, "{node} runs the control plane, which cannot be lost");
            stored.push(stored_node(lab, node).await?.with_context(|| format!("{node} has already been lost"))?);
            for volume in control.local_volumes(node).await? {
                let place = Member { node: Some(node.clone()), ..Member::default() };
                let script = volume.own_folder.map(|folder| format!("rm -rf /proc/1/root{}", quote(&folder)));
                undos.extend(script.map(|script| Undo::RunScript { place, script }));
                self.volumes.push(volume.name);
            }
        }
        undos.extend(plan_stop(lab, &self.nodes).await?);
        undos.push(Undo::RestoreObjects(stored));
        undos.extend(self.nodes.iter().map(|node| Undo::DeleteLostVolumes { node: node.clone() }));
        Ok(FaultPlan::new(&members_on(lab, &self.nodes), Start::BeforeInjection, undos))
    }

    async fn inject(&mut self, lab: &dyn Backend, _open: &mut OpenFault) -> Result<()> {
        stop(lab, &self.nodes, Shutdown::PowerCut).await?;
        let control = lab.require_nodes()?;
        try_join_all(self.nodes.iter().map(|node| control.remove(node))).await.map(drop)
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        let stopped = prove_stopped(lab, &self.nodes).await?;
        for node in &self.nodes {
            ensure!(stored_node(lab, node).await?.is_none(), "Kubernetes still lists {node}");
        }
        Ok(format!("{stopped}, and is deleted; it had the volumes [{}]", self.volumes.join(", ")))
    }
}
