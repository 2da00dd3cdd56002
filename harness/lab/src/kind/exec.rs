//! A command in a pod of its own.

use super::{Kubernetes, pods};
use crate::docker::Ended;
use crate::images::Image;
use crate::wait;
use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, DeleteParams, LogParams};
use quorate_spec::Exec;
use serde_json::{Value, json};
use std::time::Duration;

const START_LIMIT: Duration = Duration::from_mins(2);

impl Kubernetes {
    /// The pod tolerates every taint, so that it is never the command's own placement that fails.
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
        let objects = [
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": exec.files}),
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {
                "restartPolicy": "Never", "nodeName": node, "tolerations": [{"operator": "Exists"}], "volumes": volumes,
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
