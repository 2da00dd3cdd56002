//! A command in a pod of its own.

use super::{Kubernetes, Node, pods};
use crate::docker::Ended;
use crate::host::wait;
use crate::images::Image;
use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, DeleteParams, LogParams};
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
    /// The pod tolerates every taint, so that it is never the command's own placement that fails. With `workers_only`
    /// it keeps to the workers, and where there are none, it goes only where any other pod may.
    fn of(nodes: &[Node], workers_only: bool) -> Self {
        let tolerations = json!([{"operator": "Exists"}]);
        // A selector on a field takes only one value.
        let term =
            |node: &Node| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name]}]});
        let workers: Vec<Value> = nodes.iter().filter(|node| node.worker).map(term).collect();
        if !workers_only {
            Self { tolerations, affinity: json!({}) }
        } else if workers.is_empty() {
            Self { tolerations: json!([]), affinity: json!({}) }
        } else {
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": workers}});
            Self { tolerations, affinity: json!({"nodeAffinity": required}) }
        }
    }
}

impl Kubernetes {
    pub(crate) async fn exec(&self, exec: &Exec, image: &Image, limit: Duration) -> Result<Ended> {
        self.cluster.provide(image, &image.name).await?;
        let name = format!("exec-{:04x}", rand::random::<u16>());
        let node = exec.node.map(|nodes| self.cluster.nodes_of(nodes)).transpose()?.map(|all| all[0].name.clone());
        let secret = |(index, name): (usize, &String)| {
            let volume = format!("secret-{index}");
            (
                json!({"name": volume, "secret": {"secretName": name}}),
                json!({"name": volume, "mountPath": format!("/secrets/{name}")}),
            )
        };
        let files =
            (json!({"name": "files", "configMap": {"name": name}}), json!({"name": "files", "mountPath": "/lab"}));
        let (volumes, mounts): (Vec<Value>, Vec<Value>) =
            exec.secrets.iter().enumerate().map(secret).chain([files]).unzip();
        let placement = Placement::of(&self.cluster.nodes, self.cluster.is_users() && node.is_none());
        let objects = [
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": exec.files}),
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {
                "restartPolicy": "Never", "nodeName": node, "volumes": volumes,
                "tolerations": placement.tolerations, "affinity": placement.affinity,
                "enableServiceLinks": false, "terminationGracePeriodSeconds": 1,
                "containers": [{
                    "name": "exec", "image": image.name, "imagePullPolicy": "IfNotPresent", "command": exec.command,
                    "workingDir": "/lab", "volumeMounts": mounts, "env": [{"name": "ETCDCTL_API", "value": "3"}],
                }],
            }}),
        ];
        self.cluster.objects.apply(&objects).await?;

        let api: Api<Pod> = self.cluster.objects.here();
        let state = async || {
            let pod = api.get(&name).await?;
            let state =
                pods::containers(&pod).find_map(|status| status.state.clone()).filter(|state| state.waiting.is_none());
            state.with_context(|| pods::state(&pod).1.unwrap_or("it is pending".to_owned()))
        };
        wait::until("the command's pod to start", START_LIMIT, &state).await?;
        let _ = wait::within("its end", limit, async || state().await?.terminated.context("it runs")).await;
        // Asked once more, so that trouble with the API is not taken for a command that ran on.
        let end = state().await?.terminated;
        if let Some(end) = end.as_ref().filter(|end| end.reason.as_deref() == Some("StartError")) {
            bail!("cannot start `{}`: {}", exec.command[0], end.message.as_deref().unwrap_or_default());
        }
        let output = api.logs(&name, &LogParams { limit_bytes: Some(1 << 20), ..LogParams::default() }).await?;
        if end.is_none() {
            api.delete(&name, &DeleteParams::default()).await?;
        }
        Ok(Ended { container: name, status: end.map(|end| end.exit_code.into()), output })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use k8s_openapi::api::core::v1::Affinity;

    #[test]
    fn in_a_users_cluster_a_command_keeps_off_the_control_plane() {
        let node =
            |name: &str| Node { name: name.to_owned(), address: [10, 0, 0, 1].into(), worker: name != "control" };
        let affinity: Affinity =
            serde_json::from_value(Placement::of(&["control", "a", "b"].map(node), true).affinity).unwrap();
        let terms = affinity.node_affinity.unwrap().required_during_scheduling_ignored_during_execution.unwrap();
        let fields = terms.node_selector_terms.into_iter().flat_map(|term| term.match_fields.unwrap());
        assert_eq!(Vec::from_iter(fields.flat_map(|field| field.values.unwrap())), ["a", "b"]);
        assert_eq!(Placement::of(&[node("control")], true).tolerations, json!([]));
    }
}
