//! Whether a kind cluster is ready for a scenario.

use crate::kubernetes::{Cluster, SYSTEM_NAMESPACE, pods};
use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::ResourceExt;
use kube::api::ListParams;
use quorate_judge::history::PodState;
use std::cmp::Reverse;

/// Fails unless every node is ready and schedulable, and every system pod is ready. Those pods include each node's
/// agent, which is ready once it has resolved a name.
pub(super) async fn check_ready(cluster: &Cluster) -> Result<()> {
    let everything = ListParams::default();
    let node_api = cluster.api.nodes();
    let pod_api = cluster.api.in_namespace::<Pod>(SYSTEM_NAMESPACE);
    let (nodes, system_pods) = tokio::try_join!(node_api.list(&everything), pod_api.list(&everything))?;
    let joined = nodes.items.len();
    ensure!(joined == cluster.nodes.len(), "{joined} of {} nodes have joined", cluster.nodes.len());
    // Static pods are left out, because their mirror pods lag behind. The API server has just answered, which shows
    // that the control plane works.
    let system_pods: Vec<&Pod> = system_pods.iter().filter(|pod| !pods::is_owned_by(pod, "Node")).collect();
    for node in &nodes {
        let name = node.name_any();
        if let Some(taint) = pods::taints_of(node).find(|taint| taint.key.starts_with("node.kubernetes.io/")) {
            bail!("{name} has the taint {}", taint.key);
        }
        ensure!(pods::node_is_ready(node), "{name} is not ready");
        let is_its_agent =
            |pod: &&Pod| pod.name_any().starts_with("quorate-agent") && pods::node_of(pod) == Some(&name);
        ensure!(system_pods.iter().any(is_its_agent), "{name} has no agent");
    }
    ensure!(system_pods.iter().any(|pod| pods::is_dns(pod)), "there is no CoreDNS pod");
    for pod in system_pods {
        let (state, reason) = pods::state(pod);
        ensure!(state == PodState::Ready, "{} is {state} {}", pod.name_any(), reason.unwrap_or_default());
    }
    Ok(())
}

/// Returns the three latest warning events. They are often the only explanation of a pod that does not start.
pub(super) async fn latest_warnings(cluster: &Cluster) -> Vec<String> {
    let listed = cluster.api.list_allowed::<Event>(&ListParams::default().fields("type=Warning")).await;
    let mut warnings: Vec<Event> = listed.into_iter().flatten().collect();
    warnings.sort_by_key(|event| Reverse(event.last_timestamp.clone()));
    let describe = |event: Event| Some(format!("{}: {}", event.involved_object.name?, event.message?));
    warnings.into_iter().take(3).filter_map(describe).collect()
}
