//! Whether the members are on different nodes, and whether a scheduling rule keeps them there.

use super::{KubeApi, pods};
use crate::record::Member;
use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};

/// A rule keeps pods on different nodes only if it has one of these topology keys.
const TOPOLOGY_KEYS: [&str; 2] = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"];

/// Returns why the members are not reliably on different nodes, or `None` if they are.
pub(super) async fn problem(kube: &KubeApi, members: &[Member]) -> Result<Option<String>> {
    let mut member_pods = kube.in_scenario_namespace::<Pod>().list(&ListParams::default()).await?.items;
    member_pods.retain(|pod| members.iter().any(|member| member.name == pod.name_any()));
    Ok(problem_among(&member_pods))
}

fn problem_among(member_pods: &[Pod]) -> Option<String> {
    if member_pods.is_empty() {
        return Some("no member".to_owned());
    }
    let pairs = member_pods.iter().flat_map(|pod| member_pods.iter().map(move |other| (pod, other)));
    let mut pairs = pairs.filter(|(pod, other)| pod.name_any() != other.name_any());
    if let Some((pod, other)) = pairs.clone().find(|(pod, other)| !avoids(pod, other)) {
        return Some(format!(
            "no anti-affinity or spread constraint that keeps {} from {}",
            pod.name_any(),
            other.name_any()
        ));
    }
    let (pod, other) = pairs.find(|(pod, other)| pods::node_of(pod) == pods::node_of(other))?;
    let node = pods::node_of(pod).map_or("no node", String::as_str);
    Some(format!("{} and {} on {node}", pod.name_any(), other.name_any()))
}

/// Whether `pod` has an anti-affinity term or a spread constraint that keeps it off the node of `other`.
fn avoids(pod: &Pod, other: &Pod) -> bool {
    let Some(spec) = &pod.spec else { return false };
    let applies_to_other = |topology_key: &str, selector: &Option<LabelSelector>| {
        let selector = selector.clone().and_then(|selector| Selector::try_from(selector).ok());
        TOPOLOGY_KEYS.contains(&topology_key) && selector.is_some_and(|selector| selector.matches(other.labels()))
    };
    let mut terms = spec.affinity.iter().flat_map(|affinity| &affinity.pod_anti_affinity).flat_map(|anti_affinity| {
        let required = anti_affinity.required_during_scheduling_ignored_during_execution.iter().flatten();
        let preferred = anti_affinity.preferred_during_scheduling_ignored_during_execution.iter().flatten();
        required.chain(preferred.map(|weighted| &weighted.pod_affinity_term))
    });
    let mut constraints = spec.topology_spread_constraints.iter().flatten().filter(|rule| rule.max_skew == 1);
    terms.any(|term| applies_to_other(&term.topology_key, &term.label_selector))
        || constraints.any(|rule| applies_to_other(&rule.topology_key, &rule.label_selector))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    /// Returns the problem of two members that run on these nodes and have this spread constraint.
    fn problem_of(nodes: [&str; 2], constraint: Value) -> Option<String> {
        let pod = |(index, node): (usize, &&str)| {
            let metadata = json!({"name": index.to_string(), "labels": {"app": "etcd"}});
            let spec = json!({"containers": [], "nodeName": node, "topologySpreadConstraints": [constraint]});
            serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
        };
        problem_among(&nodes.iter().enumerate().map(pod).collect::<Vec<_>>())
    }

    fn constraint(app: &str, topology_key: &str, max_skew: i32) -> Value {
        json!({
            "maxSkew": max_skew,
            "topologyKey": topology_key,
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": app}},
        })
    }

    #[test]
    fn members_need_different_nodes_and_a_rule_that_keeps_them_apart() {
        let hostname = "kubernetes.io/hostname";
        assert_eq!(problem_of(["a", "b"], constraint("etcd", hostname, 1)), None);
        assert_eq!(problem_of(["a", "a"], constraint("etcd", hostname, 1)).unwrap(), "0 and 1 on a");
        for useless in [
            constraint("other", hostname, 1),
            constraint("etcd", "kubernetes.io/os", 1),
            constraint("etcd", hostname, 3),
        ] {
            assert!(problem_of(["a", "b"], useless).unwrap().starts_with("no anti-affinity"));
        }
    }
}
