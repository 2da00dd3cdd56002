//! The caveats that a result needs if the cluster has NetworkPolicies.

use super::cluster::Cluster;
use anyhow::Result;
use quorate_judge::history::Event;
use quorate_spec::{Capability, ObjectExpectation};
use serde_json::Value;
use std::collections::BTreeSet;

/// Records each way in which the lab does not test the cluster's current NetworkPolicies.
pub(super) async fn record_caveats(cluster: &Cluster<'_>) -> Result<()> {
    let Some(target) = cluster.plan.target_definition() else { return Ok(()) };
    let record = |how: String| cluster.recorder.record(Event::WeakerFault { how });
    let note = |how: String| cluster.recorder.record(Event::Caveat { how });
    let all_policies = ObjectExpectation { kind: Some("NetworkPolicy".to_owned()), ..Default::default() };
    for (name, policy) in cluster.lab.objects()?.find(&all_policies).await? {
        if cluster.can(Capability::NetworkPolicies) {
            note(format!("Quorate did not check that this cluster enforces the {name}"));
            continue;
        }
        if !cluster.lab.enforces_network_policies() {
            record(format!("the lab does not enforce the {name}"));
            continue;
        }
        if !admits_everyone(&policy, target.members.ports.client) {
            note(format!("Quorate's own clients are exempt from the {name}"));
        }
        // kube-router puts the rules of both directions in one chain, so between two pods that the policy selects, a
        // rule of either direction allows a connection. Kubernetes requires one of each.
        if restricts(&policy, "Ingress") && restricts(&policy, "Egress") {
            record(format!(
                "kube-router does not fully enforce the {name} between its own pods, as it has both Ingress and Egress"
            ));
        }
        // A node lets a connection between two of its own pods through as soon as kube-router knows one of them.
        if any_share_a_node(&pods_of_target(cluster).await?) {
            note(format!("pods that share a node may have connected before the {name} was enforced"));
        }
    }
    Ok(())
}

/// Returns every pod except the lab's own. The operator may be in any namespace.
async fn pods_of_target(cluster: &Cluster<'_>) -> Result<Vec<Value>> {
    let objects = cluster.lab.objects()?;
    let all = |kind: &str| ObjectExpectation { kind: Some(kind.to_owned()), ..Default::default() };
    let mut pods = Vec::new();
    for (_, namespace) in objects.find(&all("Namespace")).await? {
        let namespace = namespace["metadata"]["name"].as_str().map(str::to_owned);
        let found = objects.find(&ObjectExpectation { namespace, ..all("Pod") }).await?;
        pods.extend(found.into_iter().map(|(_, pod)| pod).filter(|pod| !belongs_to_lab(pod)));
    }
    Ok(pods)
}

/// Whether `pod` is CoreDNS or a node agent.
fn belongs_to_lab(pod: &Value) -> bool {
    let labels = &pod["metadata"]["labels"];
    labels["k8s-app"] == "kube-dns" || labels["app"] == "quorate-agent"
}

/// Whether two of `pods` are on one node. A pod on its node's network does not count, as no policy keeps it out.
fn any_share_a_node(pods: &[Value]) -> bool {
    let on_pod_network = pods.iter().filter(|pod| pod["spec"]["hostNetwork"].as_bool() != Some(true));
    let nodes: Vec<&str> = on_pod_network.filter_map(|pod| pod["spec"]["nodeName"].as_str()).collect();
    BTreeSet::from_iter(&nodes).len() < nodes.len()
}

/// `direction` is `Ingress` or `Egress`. The API server always fills in `policyTypes`.
fn restricts(policy: &Value, direction: &str) -> bool {
    policy["spec"]["policyTypes"].as_array().is_some_and(|types| types.contains(&direction.into()))
}

/// Whether `policy` lets any source connect to this TCP port of its pods. A named port is not resolved, and does not count.
fn admits_everyone(policy: &Value, port: u16) -> bool {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let has_port = |entry: &Value| {
        let is_in_range = match entry["port"].as_u64() {
            Some(first) => (first..=entry["endPort"].as_u64().unwrap_or(first)).contains(&port.into()),
            None => entry["port"].is_null(),
        };
        is_in_range && entry["protocol"].as_str().unwrap_or("TCP") == "TCP"
    };
    let is_open = |rule: &Value| {
        let ports = items(&rule["ports"]);
        items(&rule["from"]).is_empty() && (ports.is_empty() || ports.iter().any(has_port))
    };
    !restricts(policy, "Ingress") || items(&policy["spec"]["ingress"]).iter().any(is_open)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_scheduled_pods_on_the_pod_network_share_a_node() {
        let on = |node: &str| json!({"spec": {"nodeName": node}});
        assert!(any_share_a_node(&[on("a"), on("b"), on("a")]));
        assert!(!any_share_a_node(&[on("a"), on("b")]));
        assert!(!any_share_a_node(&[on("a"), json!({"spec": {"nodeName": "a", "hostNetwork": true}})]));
        assert!(!any_share_a_node(&[json!({"spec": {}}), json!({"spec": {}})]));
    }

    #[test]
    fn only_a_rule_without_sources_opens_its_ports_to_everyone() {
        let admits =
            |rule: Value| admits_everyone(&json!({"spec": {"policyTypes": ["Ingress"], "ingress": [rule]}}), 2379);
        assert!(admits(json!({})));
        assert!(admits(json!({"ports": [{"port": 2379}]})));
        assert!(admits(json!({"ports": [{"port": 2000, "endPort": 3000}]})));
        assert!(!admits(json!({"ports": [{"port": 2380}, {"port": 2379, "protocol": "UDP"}, {"port": "client"}]})));
        assert!(!admits(json!({"from": [{"podSelector": {}}]})));
        assert!(!admits_everyone(&json!({"spec": {"policyTypes": ["Ingress"]}}), 2379));
        assert!(admits_everyone(&json!({"spec": {"policyTypes": ["Egress"]}}), 2379));
    }
}
