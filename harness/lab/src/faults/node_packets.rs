//! `cut-node` and `firewall`: filters that drop nodes' packets.

use super::Faults;
use super::fault::{Fault, FaultPlan, Start, Targets};
use super::node_power::{members_on, nodes_of};
use super::open_fault::OpenFault;
use super::tracking::filter::{CurrentRules, Filters, FollowFilters, PROOF_LIMIT, Rules};
use super::tracking::follow::FollowContext;
use super::tracking::locate::Located;
use crate::backend::Backend;
use crate::record::Member;
use anyhow::Result;
use async_trait::async_trait;
use futures::future::join_all;
use quorate_judge::history::FaultKind;
use quorate_spec::Firewall;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

/// How often to look for a restarted node. A node takes seconds to start its first pod, so its filter is back in time.
const RECHECK_EVERY: Duration = Duration::from_millis(200);

pub struct DropNodePackets {
    kind: FaultKind,
    nodes: Vec<String>,
    /// nftables expressions, the same for every node.
    matches: Vec<String>,
    /// The proof connects to these addresses, in case nothing else is sending matching packets.
    probes: Vec<SocketAddr>,
    first_rules: Vec<Rules>,
    filters: Filters,
}

impl DropNodePackets {
    fn new(kind: FaultKind, nodes: Vec<String>, matches: Vec<String>, probes: Vec<SocketAddr>) -> Self {
        Self { kind, nodes, matches, probes, first_rules: Vec::new(), filters: Filters::default() }
    }

    /// Cuts the targets' nodes off the network. Pods on one node still reach each other.
    pub fn cut(targets: Targets) -> Result<Self> {
        let matches = vec!["iifname eth0".to_owned(), "oifname eth0".to_owned()];
        Ok(Self::new(FaultKind::CutNode, nodes_of(&targets)?, matches, Vec::new()))
    }

    pub fn firewall(lab: &dyn Backend, firewall: &Firewall) -> Result<Self> {
        let nodes = lab.require_nodes()?.list(firewall.nodes)?;
        let port = firewall.port;
        let addresses = nodes.iter().map(|node| node.address.to_string()).collect::<Vec<_>>().join(", ");
        let matches = vec![format!("ip daddr {{ {addresses} }} ip saddr != {{ {addresses} }} tcp dport {port}")];
        let probes = nodes.iter().map(|node| SocketAddr::new(node.address, port)).collect();
        Ok(Self::new(FaultKind::Firewall, nodes.into_iter().map(|node| node.name).collect(), matches, probes))
    }
}

#[async_trait(?Send)]
impl Fault for DropNodePackets {
    fn kind(&self) -> FaultKind {
        self.kind.clone()
    }

    async fn plan(&mut self, lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        for node in &self.nodes {
            lab.require_nodes()?.check_may_lose(node)?;
            let member = as_subject(node);
            let subject = Located { shell: lab.shell(&member).await?, member };
            self.first_rules.push(Rules { subject, matches: self.matches.clone() });
        }
        self.filters = Filters::plan(self.first_rules.clone());
        let cut_nodes = if self.kind == FaultKind::CutNode { self.nodes.clone() } else { Vec::new() };
        let mut plan = FaultPlan::new(&members_on(lab, &cut_nodes), Start::AfterInjection, self.filters.undos());
        plan.consequences.cut_nodes = cut_nodes;
        Ok(plan.with_deferred_proof())
    }

    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        self.filters.create().await?;
        let rules = NodeRules {
            nodes: self.nodes.clone(),
            matches: self.matches.clone(),
            latest: self.first_rules.clone(),
            checked: Instant::now(),
        };
        open.follow(lab, FollowFilters { rules, filters: self.filters.clone() });
        Ok(())
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        join_all(self.probes.iter().map(|address| lab.dialer().connect(*address))).await;
        self.filters.await_drops(PROOF_LIMIT).await
    }
}

/// Returns a `Member` that stands for a node, because a filter's subject must be a `Member`.
fn as_subject(node: &str) -> Member {
    Member { name: node.to_owned(), node: Some(node.to_owned()), ..Member::default() }
}

/// Gives a node its filter again after a restart.
struct NodeRules {
    nodes: Vec<String>,
    matches: Vec<String>,
    latest: Vec<Rules>,
    checked: Instant,
}

#[async_trait]
impl CurrentRules for NodeRules {
    async fn current(&mut self, context: &FollowContext) -> Result<Vec<Rules>> {
        if self.checked.elapsed() > RECHECK_EVERY {
            let mut current = Vec::new();
            for node in &self.nodes {
                if let Some(shell) = context.tracker.node_shell(node).await? {
                    let subject = Located { member: as_subject(node), shell };
                    current.push(Rules { subject, matches: self.matches.clone() });
                }
            }
            self.latest = current;
            self.checked = Instant::now();
        }
        Ok(self.latest.clone())
    }
}
