//! The agent that runs on every node of a kind lab. It has two jobs:
//!
//! - Its pod becomes ready once it has resolved a Service's name, which shows that DNS works on the node.
//! - It provisions a PersistentVolume, as a folder on the node, for each claim that is scheduled to the node.

use crate::host::wait;
use crate::kubernetes::{ignore_status, pods};
use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use kube::api::{DeleteParams, ListParams, LogParams, PostParams};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};

/// The pod's readiness probe connects to this port.
pub(crate) const PORT: u16 = 8080;
const PROVISIONER: &str = "quorate.test/node-local";
/// A label on each volume, whose value is the name of the volume's node.
const NODE_LABEL: &str = "quorate.test/node";
const VOLUMES_FOLDER: &str = "/var/lib/quorate/volumes";
const RETRY_DELAY: Duration = Duration::from_millis(500);

pub async fn main() -> Result<()> {
    // A container's first process ignores SIGTERM unless it handles the signal, and would delay its node's shutdown.
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        outcome = run() => outcome,
        _ = terminate.recv() => Ok(()),
    }
}

async fn run() -> Result<()> {
    let node = std::env::var("NODE_NAME").context("NODE_NAME is not set")?;
    let resolve = || async { Ok(tokio::net::lookup_host("kubernetes.default.svc:443").await.map(drop)?) };
    wait::until("a name to resolve", Duration::from_mins(10), resolve).await?;
    // The IPv6 socket also takes IPv4 connections. The second address is for a kernel without IPv6.
    let addresses = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()];
    let readiness = tokio::net::TcpListener::bind(&addresses.map(|address| SocketAddr::new(address, PORT))[..]).await?;
    tokio::spawn(async move { while readiness.accept().await.is_ok() {} });

    let client = Client::try_default().await?;
    loop {
        // A new watch starts by listing every object, so restarting the watches retries whatever failed.
        if let Err(error) = tokio::try_join!(provision_volumes(&client, &node), reclaim_volumes(&client, &node)) {
            eprintln!("{error:#}");
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}

/// Returns the end of the log of an agent that has restarted at least twice, or `None` if there is no such agent.
pub(crate) async fn crash_log(client: &Client) -> Option<String> {
    let api: Api<Pod> = Api::namespaced(client.clone(), "kube-system");
    let agents = api.list(&ListParams::default().labels("app=quorate-agent")).await.ok()?;
    let crashing = agents.iter().find(|pod| pods::container_statuses(pod).any(|status| status.restart_count >= 2))?;
    api.logs(&crashing.name_any(), &LogParams { tail_lines: Some(20), ..LogParams::default() }).await.ok()
}

/// Watches claims, and creates a folder and a PersistentVolume for each claim that is waiting for a volume on `node`.
async fn provision_volumes(client: &Client, node: &str) -> Result<()> {
    let volumes: Api<PersistentVolume> = Api::all(client.clone());
    let claims: Api<PersistentVolumeClaim> = Api::all(client.clone());
    let mut events = watcher::watcher(claims, watcher::Config::default()).boxed();
    while let Some(event) = events.try_next().await? {
        let (Event::Apply(claim) | Event::InitApply(claim)) = event else { continue };
        let Some(spec) = &claim.spec else { continue };
        let needs_volume = spec.volume_name.is_none()
            && has_volume_annotation(&claim, "storage-provisioner", PROVISIONER)
            && has_volume_annotation(&claim, "selected-node", node);
        if !needs_volume {
            continue;
        }
        let name = format!("pvc-{}", claim.uid().unwrap_or_default());
        let folder = Path::new(VOLUMES_FOLDER).join(&name);
        std::fs::create_dir_all(&folder)?;
        std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o777))?;
        // The volume must outlast a power cut.
        std::fs::File::open(&folder)?.sync_all()?;
        let on_this_node =
            json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
        let volume = serde_json::from_value(json!({
            "metadata": {
                "name": name,
                "labels": {NODE_LABEL: node},
                "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER},
            },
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

/// Whether the claim's annotation `name` has this value. The annotation may have the beta prefix, as
/// `storage-provisioner` does before Kubernetes 1.23.
fn has_volume_annotation(claim: &PersistentVolumeClaim, name: &str, value: &str) -> bool {
    ["volume.kubernetes.io", "volume.beta.kubernetes.io"]
        .iter()
        .filter_map(|prefix| claim.annotations().get(&format!("{prefix}/{name}")))
        .any(|actual| actual == value)
}

/// Watches the volumes on `node`. Deletes a volume once its claim is gone, and then removes the volume's folder.
async fn reclaim_volumes(client: &Client, node: &str) -> Result<()> {
    let volumes: Api<PersistentVolume> = Api::all(client.clone());
    let on_this_node = watcher::Config::default().labels(&format!("{NODE_LABEL}={node}"));
    let mut events = watcher::watcher(volumes.clone(), on_this_node).boxed();
    while let Some(event) = events.try_next().await? {
        match event {
            Event::Apply(volume) | Event::InitApply(volume) => {
                let phase = volume.status.as_ref().and_then(|status| status.phase.as_deref());
                let policy = volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
                if phase == Some("Released") && policy == Some("Delete") {
                    ignore_status(404, volumes.delete(&volume.name_any(), &DeleteParams::default()).await)?;
                }
            }
            Event::Delete(volume) => std::fs::remove_dir_all(Path::new(VOLUMES_FOLDER).join(volume.name_any()))?,
            Event::Init | Event::InitDone => {}
        }
    }
    Ok(())
}
