//! Running an `exec` step's command in a pod of its own.

use super::{Cluster, pods};
use crate::backend::{CommandOutcome, Node, NodeControl, ObjectControl};
use crate::host::wait;
use crate::images::Image;
use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, LogParams};
use quorate_spec::Exec;
use serde_json::{Value, json};
use std::time::Duration;

const START_LIMIT: Duration = Duration::from_mins(2);

/// Where a command's pod may run.
struct Placement {
    tolerations: Value,
    affinity: Value,
}

impl Placement {
    /// The pod tolerates every taint, so that a step never fails because its pod cannot be scheduled.
    fn anywhere() -> Self {
        Self { tolerations: json!([{"operator": "Exists"}]), affinity: json!({}) }
    }

    /// The pod runs on a worker, whatever the worker's taints. If there are no workers, the pod tolerates no taint.
    fn on_workers(nodes: &[Node]) -> Self {
        // A field selector takes only one value, so each worker needs a term of its own.
        let term_for =
            |node: &Node| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name]}]});
        let terms: Vec<Value> = nodes.iter().filter(|node| node.worker).map(term_for).collect();
        if terms.is_empty() {
            return Self { tolerations: json!([]), affinity: json!({}) };
        }
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        Self { affinity: json!({"nodeAffinity": required}), ..Self::anywhere() }
    }
}

/// Returns a ConfigMap with the step's files, and the pod that runs its command. Both are called `name`.
fn manifest(cluster: &Cluster, name: &str, exec: &Exec, image: &Image) -> Result<[Value; 2]> {
    let node = match exec.node {
        Some(which) => Some(cluster.list(which)?.remove(0).name),
        None => None,
    };
    let placement = if node.is_some() || cluster.api.policy.may_use_control_plane() {
        Placement::anywhere()
    } else {
        Placement::on_workers(&Vec::from_iter(
            cluster.nodes.iter().filter(|node| cluster.is_only_worker(node)).cloned(),
        ))
    };
    let mut volumes = Vec::new();
    let mut mounts = Vec::new();
    for (index, secret) in exec.secrets.iter().enumerate() {
        let volume = format!("secret-{index}");
        volumes.push(json!({"name": volume, "secret": {"secretName": secret}}));
        mounts.push(json!({"name": volume, "mountPath": format!("/secrets/{secret}")}));
    }
    volumes.push(json!({"name": "files", "configMap": {"name": name}}));
    mounts.push(json!({"name": "files", "mountPath": "/lab"}));
    let files = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": exec.files});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {
        "restartPolicy": "Never",
        "nodeName": node,
        "volumes": volumes,
        "tolerations": placement.tolerations,
        "affinity": placement.affinity,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 1,
        "containers": [{
            "name": "exec",
            "image": image.name,
            "imagePullPolicy": "IfNotPresent",
            "command": exec.command,
            "workingDir": "/lab",
            "volumeMounts": mounts,
            "env": [{"name": "ETCDCTL_API", "value": "3"}],
        }],
    }});
    Ok([files, pod])
}

/// Runs the command until it ends. If it is still running after `limit`, its pod is deleted.
pub(super) async fn run_in_pod(
    cluster: &Cluster,
    exec: &Exec,
    image: &Image,
    limit: Duration,
) -> Result<CommandOutcome> {
    cluster.image_delivery.load(image, &image.name).await?;
    let name = format!("exec-{:04x}", rand::random::<u16>());
    cluster.api.apply(&manifest(cluster, &name, exec, image)?).await?;

    let api = cluster.api.in_scenario_namespace::<Pod>();
    // Fails until the container has started.
    let container_state = async || {
        let pod = api.get(&name).await?;
        let state = pods::container_statuses(&pod).find_map(|status| status.state.clone());
        state.filter(|state| state.waiting.is_none()).with_context(|| {
            let (_state, reason) = pods::state(&pod);
            reason.unwrap_or("it is pending".to_owned())
        })
    };
    wait::until("the command's pod to start", START_LIMIT, &container_state).await?;
    let has_ended = async || container_state().await?.terminated.context("it is still running");
    let _ = wait::within("the command to end", limit, has_ended).await;
    // The state is read once more, so that an API error is not mistaken for a command that ran out of time.
    let end = container_state().await?.terminated;
    if let Some(end) = end.as_ref().filter(|end| end.reason.as_deref() == Some("StartError")) {
        bail!("cannot start `{}`: {}", exec.command[0], end.message.as_deref().unwrap_or_default());
    }
    let limit_bytes = Some(CommandOutcome::MAX_OUTPUT_BYTES.try_into()?);
    let output = api.logs(&name, &LogParams { limit_bytes, ..LogParams::default() }).await?;
    if end.is_none() {
        api.delete(&name, &DeleteParams::default()).await?;
    }
    Ok(CommandOutcome { container: name, status: end.map(|end| end.exit_code.into()), output })
}

#[cfg(test)]
mod tests {
    use super::*;
    use k8s_openapi::api::core::v1::Affinity;

    #[test]
    fn a_pod_that_is_placed_on_workers_cannot_run_on_the_control_plane() {
        let node = |name: &str| Node {
            name: name.to_owned(),
            address: [10, 0, 0, 1].into(),
            second_address: None,
            worker: name != "control",
        };
        let placement = Placement::on_workers(&["control", "a", "b"].map(node));
        let affinity: Affinity = serde_json::from_value(placement.affinity).unwrap();
        let terms = affinity.node_affinity.unwrap().required_during_scheduling_ignored_during_execution.unwrap();
        let fields = terms.node_selector_terms.into_iter().flat_map(|term| term.match_fields.unwrap());
        assert_eq!(Vec::from_iter(fields.flat_map(|field| field.values.unwrap())), ["a", "b"]);
        assert_eq!(Placement::on_workers(&[node("control")]).tolerations, json!([]));
    }
}
