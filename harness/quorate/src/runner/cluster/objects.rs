//! Records the Kubernetes objects that explain a failure.

use super::Cluster;
use futures::future::join_all;
use quorate_judge::history::Event;
use quorate_lab::redact_strings;
use quorate_spec::{ObjectExpectation, Target, secrets};
use serde_json::{Value, json};
use std::time::Duration;

/// A fault may have cut the API server off.
const READ_LIMIT: Duration = Duration::from_secs(3);

/// Records the object that holds the target's status, and the namespace's PodDisruptionBudgets, Services and endpoints.
/// Does nothing in a lab without a target.
pub(in crate::runner) async fn record_objects(cluster: &Cluster<'_>) {
    let (Some(target), Ok(api)) = (cluster.plan.target_definition(), cluster.lab.objects()) else { return };
    let read = async |wanted: ObjectExpectation| {
        let unread = |reason: String| vec![json!({"kind": wanted.kind, "unread": reason})];
        match tokio::time::timeout(READ_LIMIT, api.find(&wanted)).await {
            Ok(Ok(found)) => found.into_iter().map(|(_, object)| without_noise(object)).collect(),
            Ok(Err(error)) => unread(format!("{error:#}")),
            Err(_) => unread(format!("no answer within {READ_LIMIT:?}")),
        }
    };
    let items: Vec<Value> = join_all(wanted_objects(target).map(read)).await.into_iter().flatten().collect();
    cluster.recorder.record(Event::Objects { json: redacted_list(&items) });
}

fn redacted_list(items: &[Value]) -> String {
    items.iter().for_each(secrets::remember_in_object);
    let mut list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    // No check reads the objects, so even a password that is an ordinary word is concealed.
    redact_strings(&mut list, secrets::redact_output);
    format!("{list:#}\n")
}

fn wanted_objects(target: &Target) -> impl Iterator<Item = ObjectExpectation> {
    let of_status = target.status.iter().map(|status| (status.kind.as_str(), Some(status.name.clone())));
    let of_namespace =
        ["PodDisruptionBudget.policy", "Service", "EndpointSlice.discovery.k8s.io"].map(|kind| (kind, None));
    let all = of_status.chain(of_namespace);
    all.map(|(kind, name)| ObjectExpectation { kind: Some(kind.to_owned()), name, ..Default::default() })
}

/// Drops the bookkeeping, and the annotations, in which `kubectl` and operators keep copies of the object.
fn without_noise(mut object: Value) -> Value {
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
        metadata.remove("annotations");
    }
    object
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_in_a_pod_template_are_concealed() {
        let container = json!({
            "command": ["etcdctl", "--user", "probe:Pw-one-1", "--password", "Pw-two-2", "--new-user-password", "54321"],
            "env": [{"name": "ETCDCTL_USER", "value": "probe:Pw-three-3"}],
        });
        let list = redacted_list(&[json!({"kind": "StatefulSet", "spec": {"containers": [container]}})]);
        assert!(!list.contains("Pw-") && !list.contains("54321") && list.contains("etcdctl"), "{list}");
        assert!(serde_json::from_str::<Value>(&list).is_ok(), "{list}");
    }
}
