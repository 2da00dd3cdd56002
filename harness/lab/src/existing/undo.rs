//! Running the journal's entries. Any process can run an entry, any number of times. Nothing here adds an entry.

use super::guard::{Limits, guarded_api};
use super::journal::Journal;
use super::target_namespaces;
use crate::backend::JournalEntry;
use crate::host::wait;
use crate::images::Images;
use crate::kubernetes::CRD;
use crate::kubernetes::{
    KubeApi, api_error, coredns, ignore_status, open_node_shell, set_replicas, set_taint, status_of,
};
use anyhow::{Result, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Taint;
use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams};
use kube::core::GroupVersionKind;
use kube::{Api, Client};
use quorate_spec::GUEST_NAMESPACE;
use serde_json::Value;
use std::time::Duration;

const DELETE_LIMIT: Duration = Duration::from_mins(1);
const LIST_LIMIT: Duration = Duration::from_secs(10);

/// The order in which entries run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Faults,
    NamespacedObjects,
    /// An operator in a namespace of its own must run until its custom resources are gone.
    TargetNamespaces,
    /// An operator needs its cluster roles until its custom resources are gone, so cluster-wide objects are deleted
    /// last.
    ClusterWideObjects,
}

impl Phase {
    fn of(entry: &JournalEntry) -> Self {
        match entry {
            JournalEntry::Start { .. }
            | JournalEntry::Unfilter { .. }
            | JournalEntry::Uncordon { .. }
            | JournalEntry::Untaint { .. }
            | JournalEntry::Corefile { .. }
            | JournalEntry::Scale { .. } => Self::Faults,
            JournalEntry::Empty { .. } => Self::NamespacedObjects,
            JournalEntry::Namespace { .. } => Self::TargetNamespaces,
            JournalEntry::Delete { .. } => Self::ClusterWideObjects,
        }
    }
}

/// Runs every entry, and returns their descriptions. Entries run in the order of their [`Phase`], and newest first
/// within a phase. An entry that fails stays in the journal. The other entries still run, but neither the target's
/// namespaces nor any cluster-wide object is deleted after a failure.
pub(super) async fn undo_all(journal: &Journal, images: &Images) -> Result<Vec<String>> {
    let kube = guarded_api(journal, Limits::default());
    let mut entries = journal.entries().await;
    entries.reverse();
    entries.sort_by_key(Phase::of);
    let mut done = Vec::new();
    let mut first_error = None;
    for entry in entries {
        if first_error.is_some() && Phase::of(&entry) >= Phase::TargetNamespaces {
            break;
        }
        match undo(&entry, &kube, images).await {
            Ok(()) => {
                done.push(entry.to_string());
                journal.remove(&entry).await?;
            }
            Err(error) => {
                first_error.get_or_insert(error.context(format!("cannot {entry}")));
            }
        }
    }
    first_error.map_or(Ok(done), Err)
}

pub(super) async fn undo(entry: &JournalEntry, kube: &KubeApi, images: &Images) -> Result<()> {
    match entry {
        JournalEntry::Start { node } => images.docker()?.start_unless_running(node).await,
        JournalEntry::Unfilter { node } => remove_packet_filters(images, node).await,
        JournalEntry::Uncordon { node } => Ok(ignore_status(404, kube.nodes().uncordon(node).await)?),
        JournalEntry::Untaint { nodes, taint } => remove_taint(kube, nodes, taint).await,
        JournalEntry::Corefile { text, written } => restore_corefile(&kube.client, text, written).await,
        JournalEntry::Scale { namespace, name, replicas } => {
            let deployments = kube.in_namespace::<Deployment>(namespace);
            let current = deployments.get_opt(name).await?.and_then(|deployment| deployment.spec?.replicas);
            if current == Some(0) { set_replicas(&deployments, name, *replicas).await } else { Ok(()) }
        }
        JournalEntry::Empty { kept } => target_namespaces::empty(kube, GUEST_NAMESPACE, kept, &images.progress).await,
        JournalEntry::Namespace { name, kept } => {
            target_namespaces::clean_up(kube, name, kept.as_ref(), &images.progress).await
        }
        JournalEntry::Delete { kind, name } => delete_cluster_wide_object(kube, images, kind, name).await,
    }
}

async fn remove_packet_filters(images: &Images, node: &str) -> Result<()> {
    let docker = images.docker()?;
    // A node loses its filters when it stops.
    if !docker.is_running(node).await? {
        return Ok(());
    }
    let shell = open_node_shell(images, node).await?;
    let removed =
        shell.run("nft list tables | grep ' quorate_' | while read -r table; do nft delete $table; done").await;
    docker.remove(shell.container()).await?;
    removed.map(drop)
}

async fn remove_taint(kube: &KubeApi, nodes: &[String], taint: &Taint) -> Result<()> {
    for node in nodes {
        let is_gone = kube.nodes().get(node).await.is_err_and(|error| status_of(&error) == Some(404));
        if !is_gone {
            set_taint(kube, node, taint, false).await?;
        }
    }
    Ok(())
}

/// Restores `original` only if the current Corefile is one that the run has written. Any other Corefile may be
/// someone's manual fix.
async fn restore_corefile(client: &Client, original: &str, written: &[String]) -> Result<()> {
    let current = coredns::read_corefile(client).await?;
    if current == original || !written.contains(&current) {
        return coredns::remove_refresh_annotations(client).await;
    }
    coredns::write_corefile(client, original).await?;
    coredns::delete_pods(client).await
}

async fn delete_cluster_wide_object(kube: &KubeApi, images: &Images, kind: &str, name: &str) -> Result<()> {
    let api = kube.for_kind(kind, None, None).await?;
    // Deleting a CRD would also delete its objects. The scenario's own are gone by now, so any others are the user's.
    if kind == CRD
        && let Some(crd) = api.get_opt(name).await?
        && has_objects(&kube.client, &crd).await?
    {
        images.progress.say(format!("keeping the CRD {name}, because someone else has begun to use it"));
        return Ok(());
    }
    ignore_status(404, api.delete(name, &DeleteParams::background()).await)?;
    wait::until(&format!("{kind} {name} to be deleted"), DELETE_LIMIT, || async {
        ensure!(api.get_opt(name).await?.is_none(), "it still exists");
        Ok(())
    })
    .await
}

/// Whether any namespace has an object of the kind that `crd` defines.
async fn has_objects(client: &Client, crd: &DynamicObject) -> Result<bool> {
    fn text(value: &Value) -> &str {
        value.as_str().unwrap_or_default()
    }
    let spec = &crd.data["spec"];
    let served = spec["versions"].as_array().into_iter().flatten().find(|version| version["served"] == true);
    let version = served.map_or("", |version| text(&version["name"]));
    let kind = GroupVersionKind::gvk(text(&spec["group"]), version, text(&spec["names"]["kind"]));
    let plural = text(&spec["names"]["plural"]);
    let api = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::from_gvk_with_plural(&kind, plural));
    // The API server refuses the first requests for a kind while it sets up that kind's cache.
    let list_one = || async { api.list(&ListParams::default().limit(1)).await.map_err(api_error) };
    let found = wait::until(&format!("the API to list {plural}"), LIST_LIMIT, list_one).await?;
    Ok(!found.items.is_empty())
}
