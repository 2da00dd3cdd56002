//! The program that runs on every node of a kind lab. It is ready once it has resolved a name, and then gives each claim
//! that is scheduled to its node a folder there.

use crate::kubernetes::ignore_status;
use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use kube::api::{DeleteParams, ListParams, LogParams, PostParams};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};

const PROVISIONER: &str = "quorate.test/node-local";
const NODE_LABEL: &str = "quorate.test/node";
const VOLUMES: &str = "/var/lib/quorate/volumes";
const PAUSE: Duration = Duration::from_millis(100);

/// A container's first process ignores SIGTERM unless it asks for it, and would hold up its node's shutdown.
pub async fn main() -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! { outcome = serve() => outcome, _ = terminate.recv() => Ok(()) }
}

async fn serve() -> Result<()> {
    let node = std::env::var("NODE_NAME").context("NODE_NAME is not set")?;
    let resolve = || async { Ok(tokio::net::lookup_host("kubernetes.default.svc:443").await.map(drop)?) };
    crate::host::wait::until("a name to resolve", Duration::from_mins(10), resolve).await?;
    let readiness = tokio::net::TcpListener::bind("0.0.0.0:8080").await?;
    tokio::spawn(async move { while readiness.accept().await.is_ok() {} });

    let client = Client::try_default().await?;
    loop {
        // New watches list everything again, so whatever failed is tried again.
        if let Err(error) = tokio::try_join!(provision(&client, &node), reclaim(&client, &node)) {
            eprintln!("{error:#}");
        }
        tokio::time::sleep(5 * PAUSE).await;
    }
}

/// The end of the log of an agent that has exited twice, if one has.
pub(crate) async fn last_words(client: &Client) -> Option<String> {
    let pods: Api<Pod> = Api::namespaced(client.clone(), "kube-system");
    let agents = pods.list(&ListParams::default().labels("app=quorate-agent")).await.ok()?;
    let failing =
        agents.iter().find(|pod| crate::kubernetes::pods::containers(pod).any(|status| status.restart_count >= 2))?;
    pods.logs(&failing.name_any(), &LogParams { tail_lines: Some(20), ..LogParams::default() }).await.ok()
}

async fn provision(client: &Client, node: &str) -> Result<()> {
    let volumes: Api<PersistentVolume> = Api::all(client.clone());
    let mut changes =
        watcher::watcher(Api::<PersistentVolumeClaim>::all(client.clone()), watcher::Config::default()).boxed();
    while let Some(change) = changes.try_next().await? {
        let (Event::Apply(claim) | Event::InitApply(claim)) = change else { continue };
        let says = |key: &str, value: &str| {
            let has =
                |group: &str| claim.annotations().get(&format!("{group}/{key}")).is_some_and(|found| found == value);
            // The provisioner's is a beta annotation before Kubernetes 1.23.
            has("volume.kubernetes.io") || has("volume.beta.kubernetes.io")
        };
        let Some(spec) = claim.spec.as_ref().filter(|spec| spec.volume_name.is_none()) else { continue };
        if !says("storage-provisioner", PROVISIONER) || !says("selected-node", node) {
            continue;
        }
        let name = format!("pvc-{}", claim.uid().unwrap_or_default());
        let folder = Path::new(VOLUMES).join(&name);
        std::fs::create_dir_all(&folder)?;
        std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o777))?;
        let on_this_node =
            json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
        let volume = serde_json::from_value(json!({
            "metadata": {"name": name, "labels": {NODE_LABEL: node}, "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER}},
            "spec": {
                "accessModes": spec.access_modes,
                "capacity": spec.resources.as_ref().map(|resources| &resources.requests),
                "storageClassName": spec.storage_class_name,
                "claimRef": claim.object_ref(&()),
                "persistentVolumeReclaimPolicy": "Delete",
                "hostPath": {"path": folder, "type": "Directory"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [on_this_node]}},
            },
        }))?;
        ignore_status(409, volumes.create(&PostParams::default(), &volume).await)?;
    }
    Ok(())
}

async fn reclaim(client: &Client, node: &str) -> Result<()> {
    let volumes: Api<PersistentVolume> = Api::all(client.clone());
    let mut changes =
        watcher::watcher(volumes.clone(), watcher::Config::default().labels(&format!("{NODE_LABEL}={node}"))).boxed();
    while let Some(change) = changes.try_next().await? {
        match change {
            Event::Apply(volume) | Event::InitApply(volume) => {
                let released = volume.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Released"));
                if released
                    && volume
                        .spec
                        .as_ref()
                        .is_some_and(|spec| spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete"))
                {
                    ignore_status(404, volumes.delete(&volume.name_any(), &DeleteParams::default()).await)?;
                }
            }
            Event::Delete(volume) => std::fs::remove_dir_all(Path::new(VOLUMES).join(volume.name_any()))?,
            Event::Init | Event::InitDone => {}
        }
    }
    Ok(())
}
