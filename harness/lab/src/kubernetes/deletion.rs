//! Deleting the objects that a scenario has added.

use super::discovery::Unlisted;
use super::inventory::{Entry, leader_locks};
use super::{Cluster, Inventory, KubeApi, api_error, finalize_if_held_by_discovery, ignore_status};
use crate::backend::ObjectId;
use crate::host::{Progress, wait};
use anyhow::{Context, Result, bail};
use futures::future::join_all;
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams};
use serde_json::json;
use std::collections::BTreeSet;
use std::time::Duration;
use tokio::time::Instant;

const DELETE_LIMIT: Duration = Duration::from_secs(60);
/// How long the operator is kept running so that it can remove its finalizers.
const FINALIZER_LIMIT: Duration = Duration::from_secs(15);
/// How many of the remaining objects an error names.
const NAMED_OBJECTS: usize = 5;

/// How a [`Deletion`] ends a running pod.
#[derive(Clone, Copy)]
pub(crate) enum PodDeletion<'a> {
    /// The kubelet stops the pod, with a grace period of one second.
    ByKubelet,
    /// The pod is force-deleted, and its processes are killed through a shell on its node. This is faster.
    KillProcesses(&'a Cluster),
}

/// The removal of every object that is not in `kept`.
pub(crate) struct Deletion<'a> {
    kube: &'a KubeApi,
    kept: &'a BTreeSet<ObjectId>,
    pods: PodDeletion<'a>,
    started: Instant,
}

impl<'a> Deletion<'a> {
    pub fn new(kube: &'a KubeApi, kept: &'a BTreeSet<ObjectId>, pods: PodDeletion<'a>) -> Self {
        Self { kube, kept, pods, started: Instant::now() }
    }

    /// Starts to delete the new objects in `current`. Succeeds only if there were none, so the caller repeats it with a
    /// new inventory until it succeeds.
    pub async fn advance(&self, current: &Inventory) -> Result<()> {
        let mut new = if self.is_own_cluster() {
            current.new_objects(self.kept)
        } else {
            // A user's Deployment may have replaced its pod, and would do so again.
            current.new_objects(&current.with_dependents(self.kept))
        };
        if new.iter().any(|(_, entry)| self.holds_back_operator(entry)) {
            new.retain(|(_, entry)| entry.kind.is_custom() || self.holds_back_operator(entry));
        }
        // Pods go last, or their owners would replace them.
        let (new_pods, others): (Vec<_>, Vec<_>) = new.iter().partition(|(_, entry)| entry.kind.is_core("Pod"));
        for group in [others, new_pods] {
            // One refusal must not cancel the other requests, which may delete the webhook that refused.
            let outcomes = join_all(group.into_iter().map(|&(id, entry)| self.delete(id, entry))).await;
            outcomes.into_iter().collect::<Result<()>>()?;
        }
        if new.is_empty() {
            if let PodDeletion::KillProcesses(cluster) = self.pods {
                warn_of_spared_objects(current, self.kept, &cluster.images.progress);
            }
            return Ok(());
        }
        // An object with an operator's finalizer is the likeliest reason why the others remain.
        new.sort_by_key(|(_, entry)| !has_operator_finalizer(entry));
        let named: Vec<String> = new.iter().take(NAMED_OBJECTS).map(|(id, entry)| describe(id, entry)).collect();
        bail!("{} remain: {}", new.len(), named.join(", "))
    }

    fn is_own_cluster(&self) -> bool {
        self.kube.policy.may_use_all_namespaces()
    }

    fn is_overdue(&self) -> bool {
        self.started.elapsed() > wait::scaled(FINALIZER_LIMIT)
    }

    /// Whether the object must be gone before the operator is deleted. A custom resource that has an owner and no
    /// finalizer need not be, because the owner may keep recreating it.
    fn holds_back_operator(&self, entry: &Entry) -> bool {
        let is_top_resource = entry.kind.is_custom() && entry.owners.is_empty();
        if !self.is_overdue() {
            return is_top_resource || has_operator_finalizer(entry);
        }
        // In a user's cluster only the operator can remove its finalizers, so keep it for the next clean-up.
        let needs_operator = (entry.kind.is_custom() && entry.is_terminating)
            || (has_operator_finalizer(entry) && !waits_for_pod(entry));
        !self.is_own_cluster() && (is_top_resource || needs_operator)
    }

    async fn delete(&self, id: &ObjectId, entry: &Entry) -> Result<()> {
        let (_kind, namespace, name) = id;
        let client = self.kube.client.clone();
        let api: Api<DynamicObject> = match namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &entry.kind.resource),
            None => Api::all_with(client, &entry.kind.resource),
        };
        let cannot_delete = || format!("cannot delete {}", describe(id, entry));
        // In a user's cluster a finalizer may stand for something outside it, such as a load balancer, so it stays.
        if entry.is_terminating && has_operator_finalizer(entry) && self.is_own_cluster() && self.is_overdue() {
            let remaining: Vec<&String> = entry.finalizers.iter().filter(|name| is_of_kubernetes(name)).collect();
            let patch = Patch::Merge(json!({"metadata": {"finalizers": remaining}}));
            let patched = api.patch(name, &PatchParams::default(), &patch).await;
            ignore_status(404, patched).map_err(api_error).with_context(cannot_delete)?;
        }
        if entry.is_terminating && entry.kind.is_core("Namespace") {
            return finalize_if_held_by_discovery(&self.kube.client, name).await.map(drop);
        }
        let pod_to_kill = match (self.pods, &entry.running_pod) {
            (PodDeletion::KillProcesses(cluster), Some(pod)) => Some((cluster, pod)),
            _ => None,
        };
        let options = DeleteParams::background().grace_period(if pod_to_kill.is_some() { 0 } else { 1 });
        ignore_status(404, api.delete(name, &options).await).map_err(api_error).with_context(cannot_delete)?;
        match pod_to_kill {
            Some((cluster, pod)) => cluster.kill_pod_processes(&pod.node, &pod.uid).await,
            None => Ok(()),
        }
    }
}

/// Whether Kubernetes or a storage driver removes this finalizer, so that it needs no operator.
fn is_of_kubernetes(finalizer: &str) -> bool {
    let domain = finalizer.split('/').next().unwrap_or_default();
    let others = ["orphan", "foregroundDeletion", "customresourcecleanup.apiextensions.k8s.io", "networking.k8s.io"];
    domain == "kubernetes.io" || domain.ends_with(".kubernetes.io") || others.contains(&domain)
}

fn has_operator_finalizer(entry: &Entry) -> bool {
    !entry.finalizers.iter().all(|name| is_of_kubernetes(name))
}

/// Whether the object may be unable to go before some pod has. Holding back the operator also holds back the pods'
/// owners, so waiting for such an object might never end.
fn waits_for_pod(entry: &Entry) -> bool {
    let waits = |name: &String| matches!(name.as_str(), "kubernetes.io/pvc-protection" | "foregroundDeletion");
    entry.kind.is_core("Pod") || entry.finalizers.iter().any(waits)
}

/// Names the objects that a clean-up has left because it cannot tell whose they are.
fn warn_of_spared_objects(current: &Inventory, kept: &BTreeSet<ObjectId>, progress: &Progress) {
    let spared = current.objects_of_unknown_age(kept);
    if !spared.is_empty() {
        let named: Vec<String> = spared.iter().take(NAMED_OBJECTS).map(|(id, entry)| describe(id, entry)).collect();
        progress.say(format!(
            "warning: the clean-up left {} that Quorate could not record before the scenario, and that may be the \
             scenario's: {}",
            if spared.len() == 1 { "an object".to_owned() } else { format!("{} objects", spared.len()) },
            named.join(", ")
        ));
    }
}

fn describe((_kind, namespace, name): &ObjectId, entry: &Entry) -> String {
    let prefix = namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
    let object = format!("{} {prefix}{name}", entry.kind.resource.kind);
    if entry.finalizers.is_empty() { object } else { format!("{object} (finalizers: {})", entry.finalizers.join(" ")) }
}

/// Deletes every object in the allowed namespaces that is not in `kept`, and waits until they are gone. Returns the
/// groups in which objects may remain.
pub(crate) async fn delete_all_except(
    kube: &KubeApi,
    kept: &BTreeSet<ObjectId>,
    progress: &Progress,
) -> Result<Unlisted> {
    let discovered = kube.stable_kinds().await?;
    let deletion = Deletion::new(kube, kept, PodDeletion::ByKubelet);
    let remaining = wait::until("the scenario's objects to be deleted", DELETE_LIMIT, || async {
        let current = Inventory::of_kinds(kube, &discovered.kinds).await?;
        deletion.advance(&current).await.map(|()| current)
    })
    .await?;
    warn_of_spared_objects(&remaining, kept, progress);
    let mut unlisted = remaining.unlisted;
    delete_leader_locks(kube, kept).await?;
    unlisted.add_all(&discovered.unlisted);
    Ok(unlisted)
}

/// Deletes the leader-election locks that are not in `kept`. Otherwise the next scenario's operator would wait for them
/// to expire.
pub(crate) async fn delete_leader_locks(kube: &KubeApi, kept: &BTreeSet<ObjectId>) -> Result<()> {
    for (kind, _namespace, name) in leader_locks(kube).await?.difference(kept) {
        ignore_status(404, kube.for_kind(kind, None, None).await?.delete(name, &DeleteParams::default()).await)?;
    }
    Ok(())
}
