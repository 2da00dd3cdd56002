//! Finds a rolling update that is between two pods. Every member then serves and is Ready, but only for a moment.

use super::Cluster;
use anyhow::Result;
use quorate_spec::ObjectExpectation;
use serde_json::Value;

/// Returns a StatefulSet whose pods are all among the `ready` members, and which has still to replace one of them.
pub(super) async fn about_to_replace(cluster: &Cluster<'_>, ready: &[String]) -> Result<Option<String>> {
    let all = ObjectExpectation { kind: Some("StatefulSet".to_owned()), ..Default::default() };
    let mut stateful_sets = cluster.lab.objects()?.find(&all).await?.into_iter();
    Ok(stateful_sets.find(|(_, object)| is_between_pods(object, ready)).map(|(name, _)| name))
}

fn is_between_pods(stateful_set: &Value, ready: &[String]) -> bool {
    let number = |pointer: &str| stateful_set.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
    let name = stateful_set["metadata"]["name"].as_str().unwrap_or_default();
    let (first, replicas) = (number("/spec/ordinals/start"), number("/spec/replicas"));
    let all_are_ready =
        replicas > 0 && (first..first + replicas).all(|index| ready.contains(&format!("{name}-{index}")));
    let to_update = replicas.saturating_sub(number("/spec/updateStrategy/rollingUpdate/partition"));
    let is_unfinished = number("/status/observedGeneration") < number("/metadata/generation")
        || number("/status/updatedReplicas") < to_update;
    all_are_ready && is_unfinished && stateful_set["spec"]["updateStrategy"]["type"] == "RollingUpdate"
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_rollout_is_awaited_only_if_kubernetes_will_go_on_with_it() {
        let is_awaited = |strategy: Value, observed: u64, updated: u64, ready: usize| {
            let stateful_set = json!({
                "metadata": {"name": "etcd", "generation": 2},
                "spec": {"replicas": 3, "updateStrategy": strategy},
                "status": {"observedGeneration": observed, "updatedReplicas": updated},
            });
            is_between_pods(&stateful_set, &["etcd-0", "etcd-1", "etcd-2"].map(String::from)[..ready])
        };
        let rolling = |partition: u64| json!({"type": "RollingUpdate", "rollingUpdate": {"partition": partition}});
        assert!(is_awaited(rolling(0), 2, 2, 3));
        assert!(is_awaited(rolling(0), 1, 3, 3));
        assert!(!is_awaited(rolling(0), 2, 3, 3));
        assert!(!is_awaited(rolling(0), 2, 1, 2));
        assert!(!is_awaited(rolling(2), 2, 1, 3));
        assert!(!is_awaited(json!({"type": "OnDelete"}), 2, 0, 3));
    }
}
