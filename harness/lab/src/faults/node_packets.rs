//! `cut-node` and `firewall`: filters that drop nodes' packets.

use super::Faults;
use super::fault::{Fault, FaultPlan, Start, Targets};
use super::node_power::{members_on, nodes_of};
use super::open_fault::OpenFault;
use super::tracking::families::{header_of, set_in_family, with_probes};
use super::tracking::filter::{Action, CurrentRules, Filters, FollowFilters, PROOF_LIMIT, Rules};
use super::tracking::follow::FollowContext;
use super::tracking::locate::Located;
use crate::backend::{Backend, Node};
use crate::record::Member;
use anyhow::{Context, Result};
use async_trait::async_trait;
use quorate_judge::history::FaultKind;
use quorate_spec::{Firewall, Nodes};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

/// How often to look for a restarted node. A node takes seconds to start its first pod, so its filter is back in time.
const RECHECK_EVERY: Duration = Duration::from_millis(200);
const KUBELET_PORT: u16 = 10250;

pub struct DropNodePackets {
    kind: FaultKind,
    nodes: Vec<String>,
    /// nftables expressions, the same for every node.
    matches: Vec<String>,
    /// The firewall's port. `None` if the nodes are cut off.
    port: Option<u16>,
    first_rules: Vec<Rules>,
    filters: Filters,
}

impl DropNodePackets {
    fn new(kind: FaultKind, nodes: Vec<String>, matches: Vec<String>, port: Option<u16>) -> Self {
        Self { kind, nodes, matches, port, first_rules: Vec::new(), filters: Filters::default() }
    }

    /// Cuts the targets' nodes off the network. Pods on one node still reach each other.
    pub fn cut(targets: Targets) -> Result<Self> {
        let matches = vec!["iifname eth0".to_owned(), "oifname eth0".to_owned()];
        Ok(Self::new(FaultKind::CutNode, nodes_of(&targets)?, matches, None))
    }

    pub fn firewall(lab: &dyn Backend, firewall: &Firewall) -> Result<Self> {
        let nodes = lab.require_nodes()?.list(firewall.nodes)?;
        let port = firewall.port;
        let addresses: Vec<IpAddr> = nodes.iter().flat_map(Node::addresses).collect();
        let match_in_family = |address: &IpAddr| {
            let (ip, nodes) = (header_of(*address), set_in_family(*address, &addresses));
            format!("{ip} daddr {nodes} {ip} saddr != {nodes} tcp dport {port}")
        };
        let one_of_each_family =
            [IpAddr::is_ipv4, IpAddr::is_ipv6].map(|is| addresses.iter().find(|address| is(address)));
        let matches = one_of_each_family.into_iter().flatten().map(match_in_family).collect();
        Ok(Self::new(FaultKind::Firewall, nodes.into_iter().map(|node| node.name).collect(), matches, Some(port)))
    }
}

#[async_trait(?Send)]
impl Fault for DropNodePackets {
    fn kind(&self) -> FaultKind {
        self.kind.clone()
    }

    async fn plan(&mut self, lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        let all_nodes = lab.require_nodes()?.list(Nodes::All)?;
        for node in &self.nodes {
            lab.require_nodes()?.check_may_lose(node)?;
            let member = as_subject(node);
            let subject = Located { shell: lab.shell(&member).await?, member };
            let listed = all_nodes.iter().find(|listed| listed.name == *node);
            let addresses = listed.with_context(|| format!("the cluster has no node {node}"))?.addresses().collect();
            self.first_rules.push(Rules {
                subject,
                matches: self.matches.clone(),
                addresses,
                action: Action::default(),
            });
        }
        self.filters = Filters::plan(self.first_rules.clone());
        let cut_nodes = if self.kind == FaultKind::CutNode { self.nodes.clone() } else { Vec::new() };
        let mut plan = FaultPlan::new(&members_on(lab, &cut_nodes), Start::AfterInjection, self.filters.undos());
        plan.consequences.cut_nodes = cut_nodes;
        Ok(plan.with_deferred_proof())
    }

    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        self.filters.create().await?;
        let rules =
            NodeRules { first: self.first_rules.clone(), latest: self.first_rules.clone(), checked: Instant::now() };
        open.follow(lab, FollowFilters { rules, filters: self.filters.clone() });
        Ok(())
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        if self.port.is_none() {
            self.filters.await_first_drops(PROOF_LIMIT).await?;
        }
        // Nothing else may be using the firewall's port, or a node's second IP family.
        let probed = self.first_rules.iter().filter(|rules| self.port.is_some() || rules.addresses.len() > 1);
        let socket = |address: &IpAddr| SocketAddr::new(*address, self.port.unwrap_or(KUBELET_PORT));
        let sockets: Vec<SocketAddr> = probed.flat_map(|rules| &rules.addresses).map(socket).collect();
        with_probes(lab, || sockets.clone(), self.filters.await_drops(PROOF_LIMIT)).await
    }
}

/// Returns a `Member` that stands for a node, because a filter's subject must be a `Member`.
fn as_subject(node: &str) -> Member {
    Member { name: node.to_owned(), node: Some(node.to_owned()), ..Member::default() }
}

/// Gives a node its filter again after a restart.
struct NodeRules {
    /// The rules of every node, as they were when the fault began.
    first: Vec<Rules>,
    latest: Vec<Rules>,
    checked: Instant,
}

#[async_trait]
impl CurrentRules for NodeRules {
    async fn current(&mut self, context: &FollowContext) -> Result<Vec<Rules>> {
        if self.checked.elapsed() > RECHECK_EVERY {
            let mut current = Vec::new();
            for rules in &self.first {
                let member = rules.subject.member.clone();
                if let Some(shell) = context.tracker.node_shell(&member.name).await? {
                    current.push(Rules { subject: Located { member, shell }, ..rules.clone() });
                }
            }
            self.latest = current;
            self.checked = Instant::now();
        }
        Ok(self.latest.clone())
    }
}
