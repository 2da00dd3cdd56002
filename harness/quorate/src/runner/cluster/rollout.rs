//! Finds a rolling update that is between two pods. Every member then serves and is Ready, but only for a moment.

use super::Cluster;
use anyhow::{Context, Result};
use quorate_lab::wait;
use quorate_spec::ObjectExpectation;
use serde_json::Value;
use std::time::Duration;

const READ_LIMIT: Duration = Duration::from_secs(10);

/// Returns a StatefulSet whose pods are all among the `ready` members, and which has still to replace one of them.
pub(super) async fn about_to_replace(cluster: &Cluster<'_>, ready: &[String]) -> Result<Option<String>> {
    let list = async |kind: &str| {
        let all = ObjectExpectation { kind: Some(kind.to_owned()), ..Default::default() };
        let listed = tokio::time::timeout(wait::scaled(READ_LIMIT), cluster.lab.objects()?.find(&all)).await;
        listed.context("the API server does not answer")?
    };
    let (stateful_sets, pods) = tokio::try_join!(list("StatefulSet"), list("Pod"))?;
    let pods: Vec<Value> = pods.into_iter().map(|(_, pod)| pod).collect();
    Ok(stateful_sets.into_iter().find(|(_, object)| is_between_pods(object, &pods, ready)).map(|(name, _)| name))
}

fn is_between_pods(stateful_set: &Value, pods: &[Value], ready: &[String]) -> bool {
    let number = |pointer: &str| stateful_set.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
    let name = stateful_set["metadata"]["name"].as_str().unwrap_or_default();
    let (first, replicas) = (number("/spec/ordinals/start"), number("/spec/replicas"));
    let pod_names = |skipped: u64| (skipped..replicas).map(move |index| format!("{name}-{}", first + index));
    let all_are_ready = replicas > 0 && pod_names(0).all(|pod_name| ready.contains(&pod_name));
    // `updatedReplicas` will not do: after a rollback, it also counts the pods below the partition.
    let is_updated = |pod_name: String| {
        pods.iter().map(|pod| &pod["metadata"]).any(|pod| {
            pod["name"] == pod_name
                && pod["labels"]["controller-revision-hash"] == stateful_set["status"]["updateRevision"]
        })
    };
    let is_unfinished = number("/status/observedGeneration") < number("/metadata/generation")
        || !pod_names(number("/spec/updateStrategy/rollingUpdate/partition")).all(is_updated);
    all_are_ready && is_unfinished && stateful_set["spec"]["updateStrategy"]["type"] == "RollingUpdate"
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_rollout_is_awaited_only_if_kubernetes_will_go_on_with_it() {
        let names = ["etcd-0", "etcd-1", "etcd-2"].map(String::from);
        let is_awaited = |strategy: Value, observed: u64, revisions: [&str; 3], ready: usize| {
            let stateful_set = json!({
                "metadata": {"name": "etcd", "generation": 2},
                "spec": {"replicas": 3, "updateStrategy": strategy},
                "status": {"observedGeneration": observed, "updateRevision": "new"},
            });
            let pod = |(name, hash)| json!({"metadata": {"name": name, "labels": {"controller-revision-hash": hash}}});
            let pods: Vec<Value> = names.iter().zip(revisions).map(pod).collect();
            is_between_pods(&stateful_set, &pods, &names[..ready])
        };
        let rolling = |partition: u64| json!({"type": "RollingUpdate", "rollingUpdate": {"partition": partition}});
        assert!(is_awaited(rolling(0), 2, ["old", "new", "new"], 3));
        assert!(is_awaited(rolling(0), 1, ["new"; 3], 3));
        assert!(is_awaited(rolling(2), 2, ["new", "new", "old"], 3));
        assert!(!is_awaited(rolling(0), 2, ["new"; 3], 3));
        assert!(!is_awaited(rolling(0), 2, ["old", "old", "new"], 2));
        assert!(!is_awaited(rolling(2), 2, ["old", "old", "new"], 3));
        assert!(!is_awaited(json!({"type": "OnDelete"}), 2, ["old"; 3], 3));
    }
}
