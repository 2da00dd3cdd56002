//! Listing a cluster's objects, and deleting those that a scenario has added.

use super::{Cluster, Kind, KubeApi, SYSTEM_NAMESPACE, ignore_status, status_of};
use crate::backend::ObjectId;
use crate::host::wait;
use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use kube::api::{DeleteParams, DynamicObject, ListParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

const LIST_LIMIT: Duration = Duration::from_secs(60);
const DELETE_LIMIT: Duration = Duration::from_secs(60);

/// The objects in the allowed namespaces at one moment.
pub(crate) struct Inventory {
    objects: BTreeMap<ObjectId, Entry>,
}

struct Entry {
    kind: Kind,
    has_owner: bool,
    /// Everything in the object that a scenario could have changed. It does not include the status.
    content: Value,
    /// Set for a pod whose containers are all running, so that its kubelet has none left to start.
    running_pod: Option<RunningPod>,
}

struct RunningPod {
    node: String,
    uid: String,
}

/// How [`Inventory::delete_new`] ends a running pod.
#[derive(Clone, Copy)]
pub(crate) enum PodDeletion<'a> {
    /// The kubelet stops the pod, with a grace period of one second.
    ByKubelet,
    /// The pod is force-deleted, and its processes are killed through a shell on its node. This is faster.
    KillProcesses(&'a Cluster),
}

impl Entry {
    fn new(kind: &Kind, mut object: DynamicObject) -> Self {
        let status = object.data.as_object_mut().and_then(|fields| fields.remove("status")).unwrap_or_default();
        let is_running = |container: &Value| container["state"]["running"].is_object();
        let all_are_running = status["containerStatuses"].as_array().is_some_and(|all| all.iter().all(is_running));
        let running_pod = match (object.data["spec"]["nodeName"].as_str(), object.uid()) {
            (Some(node), Some(uid)) if kind.is_pod() && all_are_running => {
                Some(RunningPod { node: node.to_owned(), uid })
            }
            _ => None,
        };
        Self {
            kind: kind.clone(),
            has_owner: !object.owner_references().is_empty(),
            content: json!([object.labels(), object.metadata.deletion_timestamp, object.data]),
            running_pod,
        }
    }
}

impl Inventory {
    pub async fn take(kube: &KubeApi) -> Result<Self> {
        Self::of_kinds(kube, &kube.stable_kinds().await?).await
    }

    pub async fn of_kinds(kube: &KubeApi, kinds: &[Kind]) -> Result<Self> {
        let mut objects = BTreeMap::new();
        for (kind, object) in list_objects(kube, kinds).await? {
            let kind_and_group = format!("{}.{}", kind.resource.kind, kind.resource.group);
            objects.insert((kind_and_group, object.namespace(), object.name_any()), Entry::new(kind, object));
        }
        Ok(Self { objects })
    }

    pub fn ids(&self) -> BTreeSet<ObjectId> {
        self.objects.keys().cloned().collect()
    }

    fn new_objects(&self, kept: &BTreeSet<ObjectId>) -> Vec<(&ObjectId, &Entry)> {
        self.objects.iter().filter(|(id, _)| !kept.contains(id)).collect()
    }

    /// Returns those of `kinds` that have an object which is not in `kept`.
    pub fn kinds_with_new_objects(&self, kinds: &[Kind], kept: &BTreeSet<ObjectId>) -> Vec<Kind> {
        let new = self.new_objects(kept);
        let has_new_object = |kind: &&Kind| new.iter().any(|(_, entry)| entry.kind.resource == kind.resource);
        kinds.iter().filter(has_new_object).cloned().collect()
    }

    /// Fails if an object of this inventory is missing from `later`, or differs there.
    pub fn check_unchanged_in(&self, later: &Self) -> Result<()> {
        for (id, before) in &self.objects {
            let (kind, _namespace, name) = id;
            let kind = kind.trim_end_matches('.');
            let after = later.objects.get(id).with_context(|| format!("{kind} {name} was deleted"))?;
            ensure!(
                after.has_owner == before.has_owner && after.content == before.content,
                "{kind} {name} was changed"
            );
        }
        Ok(())
    }

    /// Starts to delete the objects that are not in `kept`. Succeeds only if there were none, so the caller repeats it
    /// with a new inventory until it succeeds.
    pub async fn delete_new(&self, kube: &KubeApi, kept: &BTreeSet<ObjectId>, pods: PodDeletion<'_>) -> Result<()> {
        let mut new = self.new_objects(kept);
        // Custom resources are deleted first, because their finalizers need the operator. Other objects do not wait for
        // a custom resource that has an owner, because the owner may keep recreating it.
        if new.iter().any(|(_, entry)| entry.kind.is_custom() && !entry.has_owner) {
            new.retain(|(_, entry)| entry.kind.is_custom());
        }
        // Pods go last, or their owners would replace them.
        let (new_pods, others): (Vec<_>, Vec<_>) = new.iter().partition(|(_, entry)| entry.kind.is_pod());
        for group in [others, new_pods] {
            try_join_all(group.into_iter().map(|&(id, entry)| delete(kube, id, entry, pods))).await?;
        }
        match new.first() {
            Some(((kind, _namespace, name), _)) => bail!("{kind} {name} remains"),
            None => Ok(()),
        }
    }
}

async fn delete(kube: &KubeApi, id: &ObjectId, entry: &Entry, pods: PodDeletion<'_>) -> Result<()> {
    let (_kind, namespace, name) = id;
    let api: Api<DynamicObject> = match namespace {
        Some(namespace) => Api::namespaced_with(kube.client.clone(), namespace, &entry.kind.resource),
        None => Api::all_with(kube.client.clone(), &entry.kind.resource),
    };
    if let (PodDeletion::KillProcesses(cluster), Some(pod)) = (pods, &entry.running_pod) {
        ignore_status(404, api.delete(name, &DeleteParams::background().grace_period(0)).await)?;
        return cluster.kill_pod_processes(&pod.node, &pod.uid).await;
    }
    Ok(ignore_status(404, api.delete(name, &DeleteParams::background().grace_period(1)).await)?)
}

/// Deletes every object in the allowed namespaces that is not in `kept`, and waits until they are gone.
pub(crate) async fn delete_all_except(kube: &KubeApi, kept: &BTreeSet<ObjectId>) -> Result<()> {
    let kinds = kube.stable_kinds().await?;
    wait::until("the scenario's objects to be deleted", DELETE_LIMIT, || async {
        Inventory::of_kinds(kube, &kinds).await?.delete_new(kube, kept, PodDeletion::ByKubelet).await
    })
    .await?;
    delete_leader_locks(kube, kept).await
}

/// Returns the objects in the scenario's namespace that can serve as leader-election locks. An inventory leaves them
/// out, because they change all the time.
pub(crate) async fn leader_locks(kube: &KubeApi) -> Result<BTreeSet<ObjectId>> {
    let mut locks = BTreeSet::new();
    for kind in ["Lease.coordination.k8s.io", "Endpoints."] {
        for object in kube.for_kind(kind, None, None).await?.list(&ListParams::default()).await? {
            locks.insert((kind.to_owned(), object.namespace(), object.name_any()));
        }
    }
    Ok(locks)
}

/// Deletes the leader-election locks that are not in `kept`. Otherwise the next scenario's operator would wait for them
/// to expire.
pub(crate) async fn delete_leader_locks(kube: &KubeApi, kept: &BTreeSet<ObjectId>) -> Result<()> {
    for (kind, _namespace, name) in leader_locks(kube).await?.difference(kept) {
        ignore_status(404, kube.for_kind(kind, None, None).await?.delete(name, &DeleteParams::default()).await)?;
    }
    Ok(())
}

/// Returns every object of these kinds in the allowed namespaces, except for those that Kubernetes manages by itself.
pub(super) async fn list_objects<'k>(kube: &KubeApi, kinds: &'k [Kind]) -> Result<Vec<(&'k Kind, DynamicObject)>> {
    let lists = try_join_all(kinds.iter().map(|kind| list_kind(kube, kind))).await?;
    let all = kinds.iter().zip(lists).flat_map(|(kind, list)| list.into_iter().map(move |object| (kind, object)));
    Ok(all.filter(|(_, object)| !is_managed_by_kubernetes(kube, object)).collect())
}

async fn list_kind(kube: &KubeApi, kind: &Kind) -> Result<Vec<DynamicObject>> {
    let api: Api<DynamicObject> = if kube.policy.may_use_all_namespaces() {
        Api::all_with(kube.client.clone(), &kind.resource)
    } else {
        Api::namespaced_with(kube.client.clone(), kube.policy.namespace(), &kind.resource)
    };
    // The API server answers 429 while it sets up the cache for a new kind. No other answer is retried.
    let list_unless_busy = || async {
        match api.list(&ListParams::default()).await {
            Err(error) if status_of(&error) == Some(429) => Err(error.into()),
            answer => Ok(answer),
        }
    };
    match wait::until(&format!("the API to list {}", kind.resource.plural), LIST_LIMIT, list_unless_busy).await? {
        Ok(list) => Ok(list.items),
        // The kind's CRD has been deleted.
        Err(error) if status_of(&error) == Some(404) => Ok(Vec::new()),
        Err(error) => Err(error.into()),
    }
}

/// Whether Kubernetes creates or changes this object at times that no scenario controls.
fn is_managed_by_kubernetes(kube: &KubeApi, object: &DynamicObject) -> bool {
    let name = object.name_any();
    match object.namespace().as_deref() {
        // System pods and other owned objects come and go as nodes restart.
        Some(SYSTEM_NAMESPACE) => !object.owner_references().is_empty(),
        // The signature in `cluster-info` changes when a bootstrap token expires.
        Some("kube-public") => name == "cluster-info",
        // In a user's cluster, the scenario's namespace may be new, and Kubernetes adds these objects to it a little
        // later.
        _ => !kube.policy.may_use_all_namespaces() && ["default", "kube-root-ca.crt"].contains(&name.as_str()),
    }
}
