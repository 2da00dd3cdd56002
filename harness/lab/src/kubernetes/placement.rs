//! Whether members are apart, and whether that is more than luck.

use crate::lab::Lab;
use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};

const DOMAINS: [&str; 2] = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"];

/// The pods that a pod's anti-affinity and spread constraints keep it from.
fn shunned(pod: &Pod) -> Vec<Selector> {
    let Some(spec) = &pod.spec else { return Vec::new() };
    let anti = spec.affinity.iter().flat_map(|affinity| &affinity.pod_anti_affinity);
    let terms = anti.flat_map(|anti| {
        let preferred = anti.preferred_during_scheduling_ignored_during_execution.iter().flatten();
        anti.required_during_scheduling_ignored_during_execution
            .iter()
            .flatten()
            .chain(preferred.map(|one| &one.pod_affinity_term))
    });
    let constraints = spec.topology_spread_constraints.iter().flatten().filter(|constraint| constraint.max_skew == 1);
    let rules = terms.map(|term| (&term.topology_key, &term.label_selector));
    let rules = rules.chain(constraints.map(|constraint| (&constraint.topology_key, &constraint.label_selector)));
    let selector = |(domain, selector): (&String, &Option<LabelSelector>)| {
        selector.clone().filter(|_| DOMAINS.contains(&domain.as_str()))?.try_into().ok()
    };
    rules.filter_map(selector).collect()
}

fn crowding(pods: &[Pod]) -> Option<String> {
    if pods.is_empty() {
        return Some("no member".to_owned());
    }
    let pairs = || {
        pods.iter().flat_map(|one| {
            pods.iter().filter(|other| other.name_any() != one.name_any()).map(move |other| (one, other))
        })
    };
    let free = pairs().find(|(one, other)| !shunned(one).iter().any(|selector| selector.matches(other.labels())));
    let free = free.map(|(one, other)| {
        format!("no anti-affinity or spread constraint that keeps {} from {}", one.name_any(), other.name_any())
    });
    free.or_else(|| {
        let (one, other) = pairs()
            .find(|(one, other)| crate::kubernetes::pods::node_of(one) == crate::kubernetes::pods::node_of(other))?;
        Some(format!(
            "{} and {} on {}",
            one.name_any(),
            other.name_any(),
            crate::kubernetes::pods::node_of(one).map_or("no node", |node| node)
        ))
    })
}

impl Lab {
    /// What shows that the members are not spread, if they are not.
    pub async fn crowding(&self) -> Result<Option<String>> {
        let mut pods = self.objects()?.here::<Pod>().list(&ListParams::default()).await?.items;
        let members = self.view.members();
        pods.retain(|pod| members.iter().any(|member| member.name == pod.name_any()));
        Ok(crowding(&pods))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn crowding(nodes: [&str; 2], rule: Value) -> Option<String> {
        let pod = |(index, node): (usize, &&str)| {
            let spec = json!({"containers": [], "nodeName": node, "topologySpreadConstraints": [rule]});
            serde_json::from_value(
                json!({"metadata": {"name": index.to_string(), "labels": {"app": "etcd"}}, "spec": spec}),
            )
            .unwrap()
        };
        super::crowding(&nodes.iter().enumerate().map(pod).collect::<Vec<_>>())
    }

    #[test]
    fn members_need_both_a_node_each_and_a_rule_that_is_about_them() {
        let rule = |app: &str, key: &str, skew: i32| json!({"maxSkew": skew, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": app}}});
        let host = super::DOMAINS[0];
        assert_eq!(crowding(["a", "b"], rule("etcd", host, 1)), None);
        assert_eq!(crowding(["a", "a"], rule("etcd", host, 1)).unwrap(), "0 and 1 on a");
        for useless in [rule("other", host, 1), rule("etcd", "kubernetes.io/os", 1), rule("etcd", host, 3)] {
            assert!(crowding(["a", "b"], useless).unwrap().starts_with("no anti-affinity"));
        }
    }
}
