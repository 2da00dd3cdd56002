//! `taint`: a taint on nodes, until it is healed.

use super::fault::{Fault, FaultPlan, Start};
use super::open_fault::OpenFault;
use super::{Faults, undo::Undo};
use crate::backend::Backend;
use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Taint;
use quorate_judge::history::FaultKind;
use quorate_spec::Nodes;

pub struct TaintNodes {
    which: Nodes,
    taint: Taint,
    /// The chosen nodes that do not have the taint yet. A node that already had the taint keeps it when the fault is
    /// healed.
    nodes: Vec<String>,
}

impl TaintNodes {
    pub fn new(wanted: &quorate_spec::Taint) -> Self {
        let taint = Taint { key: wanted.key.clone(), effect: format!("{:?}", wanted.effect), ..Taint::default() };
        Self { which: wanted.nodes, taint, nodes: Vec::new() }
    }
}

#[async_trait(?Send)]
impl Fault for TaintNodes {
    fn kind(&self) -> FaultKind {
        FaultKind::Taint
    }

    async fn plan(&mut self, lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        let control = lab.require_nodes()?;
        for node in control.list(self.which)? {
            if !control.has_taint(&node.name, &self.taint).await? {
                self.nodes.push(node.name);
            }
        }
        ensure!(!self.nodes.is_empty(), "the nodes have this taint already");
        let undo = Undo::Untaint { nodes: self.nodes.clone(), taint: self.taint.clone() };
        Ok(FaultPlan::new(&[], Start::AfterInjection, vec![undo]))
    }

    async fn inject(&mut self, lab: &dyn Backend, _open: &mut OpenFault) -> Result<()> {
        let control = lab.require_nodes()?;
        try_join_all(self.nodes.iter().map(|node| control.set_taint(node, &self.taint, true))).await.map(drop)
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        for node in &self.nodes {
            ensure!(lab.require_nodes()?.has_taint(node, &self.taint).await?, "{node} does not have the taint");
        }
        Ok(format!("{} tainted", self.nodes.join(", ")))
    }
}
