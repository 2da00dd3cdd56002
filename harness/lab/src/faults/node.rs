//! Nodes that stop, restart or are drained.

use super::{Faults, Undo};
use crate::{Lab, Member, Stop};
use anyhow::{Context, Result};
use futures::future::try_join_all;
use quorate_spec::Shutdown;
use std::collections::BTreeSet;

pub(super) async fn bring_back(lab: &Lab, nodes: &[String], uncordon: bool) -> Result<()> {
    let cluster = &lab.kubernetes()?.cluster;
    let started = jiff::Timestamp::now();
    try_join_all(nodes.iter().map(async |node| {
        cluster.start_node(node).await?;
        cluster.await_node(node, started).await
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
        let nodes =
            members.iter().map(|member| member.node.clone().with_context(|| format!("{} is on no node", member.name)));
        let names: Vec<String> = nodes.collect::<Result<BTreeSet<_>>>()?.into_iter().collect();
        self.applied(lab, kind, &members_on(lab, &names), Undo::Nodes { names: names.clone(), uncordon: false });
        self.proved(lab, stop(lab, &names, how).await)
    }

    /// Stops the nodes of `members` and starts them again. It does not wait for them, so that expectations see the outage.
    pub async fn restart_nodes(&mut self, lab: &Lab, members: &[Member], how: Shutdown) -> Result<()> {
        let graceful = how == Shutdown::Graceful;
        self.stop_nodes(lab, if graceful { "restart-node" } else { "power-cut" }, members, how).await?;
        let down = if graceful { lab.recorder.now() } else { self.moment };
        let (cluster, started) = (&lab.kubernetes()?.cluster, jiff::Timestamp::now());
        if let Some((fault, Undo::Nodes { names, .. })) = self.open.last() {
            try_join_all(names.iter().map(|node| cluster.start_node(node))).await?;
            self.booting.extend(names.iter().map(|node| (node.clone(), started)));
            self.ended(lab, *fault);
            self.open.pop();
        }
        self.moment = down;
        Ok(())
    }

    /// Waits for the nodes that [`Self::restart_nodes`] started.
    pub async fn await_nodes(&mut self, lab: &Lab) -> Result<()> {
        while let Some((node, started)) = self.booting.last() {
            lab.kubernetes()?.cluster.await_node(node, *started).await?;
            self.booting.pop();
        }
        Ok(())
    }

    /// Like a node pool's rolling update, it waits for nodes and disruption budgets, and knows nothing of etcd.
    pub async fn roll_nodes(&mut self, lab: &Lab, how: Shutdown) -> Result<(), Stop> {
        let cluster = &lab.kubernetes()?.cluster;
        for node in cluster.record.nodes.iter().filter(|node| node.worker) {
            let names = vec![node.name.clone()];
            self.applied(lab, "drain", &members_on(lab, &names), Undo::Nodes { names: names.clone(), uncordon: true });
            self.proved(lab, cluster.cordon(&node.name, true).await.map(|()| format!("{} is cordoned", node.name)))?;
            let evicted = cluster.evict_all(&node.name).await?;
            self.proved(
                lab,
                stop(lab, &names, how).await.map(|stopped| format!("evicted [{}], then {stopped}", evicted.join(", "))),
            )?;
            self.heal_last(lab).await?;
        }
        Ok(())
    }
}
