//! A cluster's objects at one moment, and which of them a scenario has added or changed.

use super::discovery::Unlisted;
use super::listing::list_objects;
use super::{Kind, KubeApi};
use crate::backend::ObjectId;
use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// The objects in the allowed namespaces.
pub(crate) struct Inventory {
    objects: BTreeMap<ObjectId, Entry>,
    /// The groups whose objects may be missing.
    pub(super) unlisted: Unlisted,
}

pub(super) struct Entry {
    pub kind: Kind,
    pub owners: Vec<ObjectId>,
    pub finalizers: Vec<String>,
    pub is_terminating: bool,
    /// Set for a pod whose containers are all running, so that its kubelet has none left to start.
    pub running_pod: Option<RunningPod>,
    /// Everything in the object that a scenario could have changed. It does not include the status.
    content: Value,
}

pub(super) struct RunningPod {
    pub node: String,
    pub uid: String,
}

impl Entry {
    fn new(kind: &Kind, mut object: DynamicObject) -> Self {
        let status = object.data.as_object_mut().and_then(|fields| fields.remove("status")).unwrap_or_default();
        let is_running = |container: &Value| container["state"]["running"].is_object();
        let all_are_running = status["containerStatuses"].as_array().is_some_and(|all| all.iter().all(is_running));
        let running_pod = match (object.data["spec"]["nodeName"].as_str(), object.uid()) {
            (Some(node), Some(uid)) if kind.is_core("Pod") && all_are_running => {
                Some(RunningPod { node: node.to_owned(), uid })
            }
            _ => None,
        };
        let owners = object.owner_references().iter().map(|owner| {
            (
                format!("{}.{}", owner.kind, super::api::group_of(&owner.api_version)),
                object.namespace(),
                owner.name.clone(),
            )
        });
        Self {
            kind: kind.clone(),
            owners: owners.collect(),
            finalizers: object.finalizers().to_vec(),
            is_terminating: object.metadata.deletion_timestamp.is_some(),
            running_pod,
            content: json!([object.labels(), object.metadata.deletion_timestamp, object.data]),
        }
    }
}

/// Returns the ID that stands for every object of an API group.
pub(crate) fn whole_group(group: &str) -> ObjectId {
    (format!("*.{group}"), None, "*".to_owned())
}

/// The journals of release 0.1.0 do not list objects with these names, of any kind.
const UNRECORDED_NAMES: [&str; 2] = ["default", "kube-root-ca.crt"];

/// Returns the marker of a set of IDs that does not leave out the objects with [`UNRECORDED_NAMES`].
fn all_names_recorded() -> ObjectId {
    ("*".to_owned(), None, "all-names-recorded".to_owned())
}

/// Returns the set of IDs with which a clean-up keeps no object.
pub(crate) fn nothing_kept() -> BTreeSet<ObjectId> {
    BTreeSet::from([all_names_recorded()])
}

/// Whether the object could be missing from `kept` even though it existed when `kept` was recorded.
fn may_be_unrecorded(kept: &BTreeSet<ObjectId>, (_kind, _namespace, name): &ObjectId, entry: &Entry) -> bool {
    kept.contains(&whole_group(&entry.kind.resource.group))
        || (UNRECORDED_NAMES.contains(&name.as_str()) && !kept.contains(&all_names_recorded()))
}

impl Inventory {
    pub async fn take(kube: &KubeApi) -> Result<Self> {
        let discovered = kube.stable_kinds().await?;
        let mut inventory = Self::of_kinds(kube, &discovered.kinds).await?;
        inventory.unlisted.add_all(&discovered.unlisted);
        Ok(inventory)
    }

    pub async fn of_kinds(kube: &KubeApi, kinds: &[Kind]) -> Result<Self> {
        let listing = list_objects(kube, kinds).await?;
        let mut objects = BTreeMap::new();
        for (kind, object) in listing.objects {
            let kind_and_group = format!("{}.{}", kind.resource.kind, kind.resource.group);
            objects.insert((kind_and_group, object.namespace(), object.name_any()), Entry::new(kind, object));
        }
        Ok(Self { objects, unlisted: listing.unlisted })
    }

    /// Returns the objects' IDs. A group that could not be listed is included as a whole, so that its objects are not
    /// taken for new ones once the group answers again.
    pub fn ids(&self) -> BTreeSet<ObjectId> {
        let groups = self.unlisted.groups().map(|group| whole_group(group));
        self.objects.keys().cloned().chain(groups).chain([all_names_recorded()]).collect()
    }

    /// Returns the names of one namespace's objects of a kind, such as `DaemonSet.apps`.
    pub(super) fn names(&self, kind: &str, namespace: &str) -> Vec<String> {
        let ids = self.objects.keys().filter(|id| id.0 == kind && id.1.as_deref() == Some(namespace));
        ids.map(|(.., name)| name.clone()).collect()
    }

    /// Returns the objects that are certainly newer than `kept`.
    pub(super) fn new_objects(&self, kept: &BTreeSet<ObjectId>) -> Vec<(&ObjectId, &Entry)> {
        self.objects.iter().filter(|&(id, entry)| !kept.contains(id) && !may_be_unrecorded(kept, id, entry)).collect()
    }

    /// Returns the objects that are not in `kept`, but may be as old as `kept`.
    pub(super) fn objects_of_unknown_age(&self, kept: &BTreeSet<ObjectId>) -> Vec<(&ObjectId, &Entry)> {
        self.objects.iter().filter(|&(id, entry)| !kept.contains(id) && may_be_unrecorded(kept, id, entry)).collect()
    }

    /// Returns `kept`, with the objects that belong directly or indirectly to an object in `kept`.
    pub(super) fn with_dependents(&self, kept: &BTreeSet<ObjectId>) -> BTreeSet<ObjectId> {
        let mut all = kept.clone();
        while let Some((id, _)) =
            self.objects.iter().find(|(id, entry)| !all.contains(id) && entry.owners.iter().any(|id| all.contains(id)))
        {
            all.insert(id.clone());
        }
        all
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
                after.owners.is_empty() == before.owners.is_empty() && after.content == before.content,
                "{kind} {name} was changed"
            );
        }
        Ok(())
    }
}

/// Returns `pods` without the user's own: those that a borrowed namespace had before the scenario, and those that belong
/// directly or indirectly to an object that it had.
pub(super) async fn without_users_pods(kube: &KubeApi, mut pods: Vec<Pod>) -> Result<Vec<Pod>> {
    for (namespace, kept) in kube.policy.borrowed_namespaces().await {
        let is_here = |pod: &Pod| pod.metadata.namespace.as_ref() == Some(&namespace);
        if !pods.iter().any(is_here) {
            continue;
        }
        let current = Inventory::take(&kube.confined_to(&namespace)).await?;
        let users = current.with_dependents(&kept);
        pods.retain(|pod| !is_here(pod) || !users.contains(&("Pod.".to_owned(), pod.namespace(), pod.name_any())));
    }
    Ok(pods)
}

/// Returns the objects in the default namespace that can serve as leader-election locks. An inventory leaves them out,
/// because they change all the time.
pub(crate) async fn leader_locks(kube: &KubeApi) -> Result<BTreeSet<ObjectId>> {
    let mut locks = BTreeSet::new();
    for kind in ["Lease.coordination.k8s.io", "Endpoints."] {
        for object in kube.for_kind(kind, None, None).await?.list(&ListParams::default()).await? {
            locks.insert((kind.to_owned(), object.namespace(), object.name_any()));
        }
    }
    Ok(locks)
}
