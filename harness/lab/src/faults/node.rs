//! Nodes that stop, restart, are drained or are cut off.

use super::filter::{CurrentRules, FilterFault, PROOF_LIMIT, Rules, await_drops};
use super::locate::{Located, shell_if_running};
use super::{Faults, OpenFault, Undo, follow};
use crate::lab::Lab;
use crate::record::{Member, StepError};
use anyhow::{Context, Result};
use futures::future::try_join_all;
use quorate_judge::history::Event;
use quorate_spec::{Drain, Firewall, Shutdown};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

/// A node takes seconds from its start to its first pod.
const RECHECK_EVERY: Duration = Duration::from_millis(200);

/// The same packets are dropped on each of some nodes, also after a node has restarted.
struct NodeRules {
    nodes: Vec<Member>,
    matches: Vec<String>,
    latest: Vec<Rules>,
    checked: Instant,
}

impl CurrentRules for NodeRules {
    async fn current(&mut self, context: &follow::Context) -> Result<Vec<Rules>> {
        if self.checked.elapsed() > RECHECK_EVERY {
            let mut current = Vec::new();
            for node in &self.nodes {
                if let Some(shell) = shell_if_running(context, &node.name).await? {
                    let subject = Located { member: node.clone(), shell };
                    current.push(Rules { subject, matches: self.matches.clone() });
                }
            }
            self.latest = current;
            self.checked = Instant::now();
        }
        Ok(self.latest.clone())
    }
}

/// Starts `nodes`, and waits for those that are `awaited`.
pub(super) async fn bring_back(lab: &Lab, nodes: &[String], awaited: &[String], uncordon: bool) -> Result<()> {
    let cluster = &lab.kubernetes()?.cluster;
    let started = jiff::Timestamp::now();
    try_join_all(nodes.iter().filter(|_| cluster.images.docker.is_some()).map(async |node| {
        cluster.start_node(node).await?;
        if awaited.contains(node) { cluster.await_node(node, started).await } else { Ok(()) }
    }))
    .await?;
    try_join_all(nodes.iter().filter(|_| uncordon).map(|node| cluster.cordon(node, false))).await.map(drop)
}

fn members_on(lab: &Lab, nodes: &[String]) -> Vec<Member> {
    lab.view
        .members()
        .into_iter()
        .filter(|member| member.node.as_ref().is_some_and(|node| nodes.contains(node)))
        .collect()
}

/// Only advice depends on this record, so a cluster that refuses to list its budgets can still be drained.
async fn record_disruption_budgets(lab: &Lab) -> Result<()> {
    if let Ok(names) = lab.kubernetes()?.cluster.disruption_budgets(&lab.view.members()).await {
        lab.recorder.record(Event::DisruptionBudgets { names });
    }
    Ok(())
}

fn nodes_of(members: &[Member]) -> Result<Vec<String>> {
    let nodes =
        members.iter().map(|member| member.node.clone().with_context(|| format!("{} is on no node", member.name)));
    Ok(nodes.collect::<Result<BTreeSet<_>>>()?.into_iter().collect())
}

async fn stop(lab: &Lab, nodes: &[String], how: Shutdown) -> Result<String> {
    let cluster = &lab.kubernetes()?.cluster;
    let stops = nodes
        .iter()
        .map(async |node| anyhow::Ok(format!("{node} stopped with status {}", cluster.stop_node(node, how).await?)));
    let stopped = try_join_all(stops).await?.join(", ");
    members_on(lab, nodes).iter().for_each(|member| lab.view.killed(member));
    Ok(stopped)
}

impl Faults {
    /// Stops the nodes of `members`, until they are healed.
    pub async fn stop_nodes(&mut self, lab: &Lab, kind: &str, members: &[Member], how: Shutdown) -> Result<()> {
        let names = nodes_of(members)?;
        self.applied(lab, kind, &members_on(lab, &names), Undo::Nodes { names: names.clone(), uncordon: false });
        self.proved(lab, stop(lab, &names, how).await)
    }

    /// Stops the nodes of `members` and starts them again. It does not wait for them, so that expectations see the outage.
    pub async fn restart_nodes(&mut self, lab: &Lab, members: &[Member], how: Shutdown) -> Result<()> {
        let graceful = how == Shutdown::Graceful;
        self.stop_nodes(lab, if graceful { "restart-node" } else { "power-cut" }, members, how).await?;
        let down = if graceful { lab.recorder.now() } else { self.moment };
        let (cluster, started) = (&lab.kubernetes()?.cluster, jiff::Timestamp::now());
        if let Some(OpenFault { number: fault, undo: Undo::Nodes { names, .. }, .. }) = self.open.last() {
            try_join_all(names.iter().map(|node| cluster.start_node(node))).await?;
            self.booting.extend(names.iter().map(|node| (node.clone(), started)));
            self.ended(lab, *fault);
            self.open.pop();
        }
        self.moment = down;
        Ok(())
    }

    /// Waits for the nodes that [`Self::restart_nodes`] started, but not for one that is cut off and so cannot report.
    pub async fn await_nodes(&mut self, lab: &Lab) -> Result<()> {
        while let Some(index) = self.booting.iter().position(|(node, _)| !self.is_cut_off(node)) {
            let (node, started) = &self.booting[index];
            lab.kubernetes()?.cluster.await_node(node, *started).await?;
            self.booting.remove(index);
        }
        Ok(())
    }

    /// Unlike `kubectl drain`, it does all the nodes at once.
    pub async fn drain(&mut self, lab: &Lab, members: &[Member], drain: &Drain) -> Result<(), StepError> {
        let (cluster, names) = (&lab.kubernetes()?.cluster, nodes_of(members)?);
        let cordon = async |lab: &Lab, names: &[String], cordoned: bool| {
            let cluster = &lab.kubernetes()?.cluster;
            try_join_all(names.iter().map(|node| cluster.cordon(node, cordoned))).await.map(drop)
        };
        record_disruption_budgets(lab).await?;
        let same = names.clone();
        self.applied(
            lab,
            "drain",
            &members_on(lab, &names),
            Undo::by(async move |lab| cordon(lab, &same, false).await),
        );
        self.proved(lab, cordon(lab, &names, true).await.map(|()| format!("{} cordoned", names.join(", "))))?;
        let patience = drain.give_up_after.map(|span| span.0);
        let evicted = try_join_all(names.iter().map(|node| cluster.evict_all(node, patience))).await?;
        // What follows is timed from the end of the evictions.
        self.moment = lab.recorder.now();
        Ok(self.proved(lab, Ok(format!("evicted [{}]", evicted.concat().join(", "))))?)
    }

    /// Gives each node a filter, and records the fault as aimed at `aimed`.
    async fn filter_nodes(
        &mut self,
        lab: &Lab,
        kind: &str,
        aimed: &[Member],
        names: &[String],
        matches: &[String],
    ) -> Result<Arc<Mutex<FilterFault<NodeRules>>>> {
        let cluster = &lab.kubernetes()?.cluster;
        names.iter().try_for_each(|node| cluster.may_lose(node))?;
        let as_member = |node: &String| Member { name: node.clone(), node: Some(node.clone()), ..Member::default() };
        let nodes: Vec<Member> = names.iter().map(as_member).collect();
        let located = Located::all(lab, &nodes).await?;
        let first: Vec<Rules> =
            located.into_iter().map(|subject| Rules { subject, matches: matches.to_vec() }).collect();
        let rules = NodeRules { nodes, matches: matches.to_vec(), latest: first.clone(), checked: Instant::now() };
        self.filter(lab, kind, aimed, &first, rules).await
    }

    /// Pods on one node still reach each other.
    pub async fn cut_nodes(&mut self, lab: &Lab, members: &[Member]) -> Result<()> {
        let (names, matches) = (nodes_of(members)?, ["iifname eth0", "oifname eth0"].map(str::to_owned));
        let fault = self.filter_nodes(lab, "cut-node", &members_on(lab, &names), &names, &matches).await?;
        self.consequences().cut_nodes = names;
        self.prove_later(async move |_| await_drops(&fault, PROOF_LIMIT).await);
        Ok(())
    }

    pub async fn firewall(&mut self, lab: &Lab, &Firewall { nodes, port }: &Firewall) -> Result<()> {
        let nodes = lab.kubernetes()?.cluster.nodes_of(nodes)?;
        let names: Vec<String> = nodes.iter().map(|node| node.name.clone()).collect();
        let addresses = nodes.iter().map(|node| node.address.to_string()).collect::<Vec<_>>().join(", ");
        let matches = [format!("ip daddr {{ {addresses} }} ip saddr != {{ {addresses} }} tcp dport {port}")];
        let fault = self.filter_nodes(lab, "firewall", &[], &names, &matches).await?;
        self.prove_later(async move |lab| {
            // Nobody else may be knocking at the moment.
            futures::future::join_all(nodes.iter().map(|node| lab.dialer.connect((node.address, port).into()))).await;
            await_drops(&fault, PROOF_LIMIT).await
        });
        Ok(())
    }

    /// Like a node pool's rolling update, it waits for nodes and disruption budgets, and knows nothing of etcd.
    pub async fn roll_nodes(&mut self, lab: &Lab, how: Shutdown) -> Result<(), StepError> {
        let cluster = &lab.kubernetes()?.cluster;
        record_disruption_budgets(lab).await?;
        for node in cluster.nodes.iter().filter(|node| node.worker) {
            if cluster.is_users() && cluster.evictable(&node.name).await?.is_empty() {
                continue;
            }
            let names = vec![node.name.clone()];
            self.applied(lab, "drain", &members_on(lab, &names), Undo::Nodes { names: names.clone(), uncordon: true });
            self.proved(lab, cluster.cordon(&node.name, true).await.map(|()| format!("{} is cordoned", node.name)))?;
            let evicted = cluster.evict_all(&node.name, None).await?;
            let stopped = match cluster.images.docker {
                Some(_) => stop(lab, &names, how).await,
                None => {
                    lab.recorder.record(Event::Milder { how: "nodes were drained, and not restarted".to_owned() });
                    Ok("left the node running".to_owned())
                }
            };
            self.proved(lab, stopped.map(|stopped| format!("evicted [{}], then {stopped}", evicted.join(", "))))?;
            self.heal_last(lab).await?;
        }
        Ok(())
    }
}
