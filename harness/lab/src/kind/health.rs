//! Whether one of our clusters is fit for a scenario.

use crate::kubernetes::cluster::Cluster;
use crate::kubernetes::pods;
use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use quorate_judge::history::PodState;

/// Every node is ready and schedulable, and has an agent that has resolved a name; every system pod is ready.
pub(crate) async fn healthy(cluster: &Cluster) -> Result<()> {
    let (client, all) = (&cluster.objects.client, ListParams::default());
    let (nodes, system): (Api<Node>, Api<Pod>) =
        (Api::all(client.clone()), Api::namespaced(client.clone(), "kube-system"));
    let (nodes, system) = tokio::try_join!(nodes.list(&all), system.list(&all))?;
    ensure!(
        nodes.items.len() == cluster.nodes.len(),
        "{} of {} nodes have joined",
        nodes.items.len(),
        cluster.nodes.len()
    );
    // Static pods are left out: their mirror pods lag behind, and this call shows that the control plane works.
    let system: Vec<&Pod> = system.iter().filter(|pod| !pods::is_owned_by(pod, "Node")).collect();
    for node in &nodes {
        let name = node.name_any();
        let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        if let Some(taint) = taints.find(|taint| taint.key.starts_with("node.kubernetes.io/")) {
            bail!("{name} has the taint {}", taint.key);
        }
        ensure!(pods::node_is_ready(node), "{name} is not ready");
        let agent = |pod: &&Pod| pod.name_any().starts_with("quorate-agent") && pods::node_of(pod) == Some(&name);
        ensure!(system.iter().any(agent), "{name} has no agent");
    }
    ensure!(system.iter().any(|pod| pods::is_dns(pod)), "there is no CoreDNS pod");
    for pod in system {
        let (state, reason) = pods::state(pod);
        ensure!(state == PodState::Ready, "{} is {state} {}", pod.name_any(), reason.unwrap_or_default());
    }
    Ok(())
}

/// The last few, as a pod that is stuck says why only there.
pub(crate) async fn warnings(cluster: &Cluster) -> Vec<String> {
    let found = cluster.objects.ours::<Event>().list(&ListParams::default().fields("type=Warning")).await;
    let mut all: Vec<Event> = found.into_iter().flatten().collect();
    all.sort_by_key(|event| std::cmp::Reverse(event.last_timestamp.clone()));
    all.into_iter()
        .take(3)
        .filter_map(|event| Some(format!("{}: {}", event.involved_object.name?, event.message?)))
        .collect()
}
