//! Leaving a shared cluster as it was found, and proving it.

use super::api::{Kind, Objects, ignore_status, status_of};
use super::cluster::Cluster;
use crate::host::wait;
use crate::kind::health::healthy;
use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use kube::api::{DeleteParams, DynamicObject, ListParams};
use kube::discovery::{Scope, verbs};
use kube::{Api, ResourceExt};
use quorate_spec::GUEST_NAMESPACE;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::Duration;

/// Kinds that Kubernetes keeps changing by itself.
const DERIVED: [&str; 8] = [
    "Event",
    "Lease",
    "Endpoints",
    "EndpointSlice",
    "ComponentStatus",
    "CertificateSigningRequest",
    "IPAddress",
    "CSINode",
];
const RESTORE_LIMIT: Duration = Duration::from_secs(60);

/// An object's kind, namespace and name.
pub(crate) type Id = (String, Option<String>, String);

/// Every object that is the lab's business, with all that a user could have set in it.
pub(crate) struct Inventory {
    objects: BTreeMap<Id, Entry>,
}

struct Entry {
    kind: Kind,
    is_owned: bool,
    content: Value,
    /// That of a pod which the kubelet has no container left to start in.
    started: Option<Started>,
}

/// A pod's node and UID.
type Started = (String, String);

impl Objects {
    /// The kinds that can be listed, and that Kubernetes does not keep changing.
    pub(crate) async fn lasting_kinds(&self) -> Result<Vec<Kind>> {
        let mut kinds = self.discover().await?;
        kinds.retain(|(resource, can)| can.supports_operation(verbs::LIST) && !DERIVED.contains(&&*resource.kind));
        if self.journal.is_some() {
            kinds.retain(|(_, can)| can.scope == Scope::Namespaced && can.supports_operation(verbs::DELETE));
        }
        Ok(kinds)
    }

    /// Deletes every object but those in `kept`, and waits until they are gone.
    pub(crate) async fn delete_all_but(&self, kept: &BTreeSet<Id>) -> Result<()> {
        let kinds = self.lasting_kinds().await?;
        wait::until("the scenario's objects to go", RESTORE_LIMIT, || async {
            Inventory::of(self, &kinds).await?.delete_new(self, kept, None).await
        })
        .await?;
        self.delete_locks().await
    }

    /// Operators keep their locks in these, and the next one would wait for a lock to run out.
    async fn delete_locks(&self) -> Result<()> {
        for kind in ["Lease", "Endpoints"] {
            let api = self.api(kind, None, None).await?;
            api.delete_collection(&DeleteParams::default(), &ListParams::default()).await?;
        }
        Ok(())
    }
}

/// Every object of these kinds, with the index of its kind.
pub(crate) async fn list(objects: &Objects, kinds: &[Kind]) -> Result<Vec<(usize, DynamicObject)>> {
    let list = async |(resource, _): &Kind| {
        let api: Api<DynamicObject> = match objects.journal {
            Some(_) => Api::namespaced_with(objects.client.clone(), objects.namespace, resource),
            None => Api::all_with(objects.client.clone(), resource),
        };
        let attempt = || async {
            match api.list(&ListParams::default()).await {
                Ok(list) => Ok(Ok(list.items)),
                // Its CRD has been deleted.
                Err(error) if status_of(&error) == Some(404) => Ok(Ok(Vec::new())),
                // The first request for a new kind sets its cache up, and is told to come again.
                Err(error) if status_of(&error) == Some(429) => Err(error.into()),
                Err(error) => Ok(Err(error)),
            }
        };
        anyhow::Ok(wait::until(&format!("the API to list {}", resource.plural), RESTORE_LIMIT, attempt).await??)
    };
    let lists = try_join_all(kinds.iter().map(list)).await?.into_iter().enumerate();
    let all = lists.flat_map(|(index, items)| items.into_iter().map(move |object| (index, object)));
    Ok(all.filter(|(_, object)| !is_upkeep(object)).collect())
}

impl Inventory {
    pub async fn take(api: &Objects) -> Result<Self> {
        Self::of(api, &api.lasting_kinds().await?).await
    }

    pub fn ids(&self) -> BTreeSet<Id> {
        self.objects.keys().cloned().collect()
    }

    async fn of(api: &Objects, kinds: &[Kind]) -> Result<Self> {
        let mut objects = BTreeMap::new();
        for (index, mut object) in list(api, kinds).await? {
            let status = object.data.as_object_mut().and_then(|fields| fields.remove("status")).unwrap_or_default();
            let kind = kinds[index].clone();
            let runs = |all: &Vec<Value>| all.iter().all(|one| one["state"]["running"].is_object());
            let has_started = kind.0.kind == "Pod" && status["containerStatuses"].as_array().is_some_and(runs);
            let node = object.data["spec"]["nodeName"].as_str().filter(|_| has_started).map(str::to_owned);
            let id = (format!("{}.{}", kind.0.kind, kind.0.group), object.namespace(), object.name_any());
            let (is_owned, started) = (!object.owner_references().is_empty(), node.zip(object.uid()));
            let content = Value::from([json!([object.labels(), object.metadata.deletion_timestamp]), object.data]);
            objects.insert(id, Entry { kind, is_owned, content, started });
        }
        Ok(Self { objects })
    }

    fn new_since(&self, kept: &BTreeSet<Id>) -> Vec<(&Id, &Entry)> {
        self.objects.iter().filter(|(id, _)| !kept.contains(id)).collect()
    }

    /// Deletes what is new, and then requires that all else is unchanged and that the cluster is healthy.
    pub async fn restore(&self, cluster: &Cluster) -> Result<()> {
        let (api, kept) = (&cluster.objects, self.ids());
        let all = api.lasting_kinds().await?;
        // Listing every kind is slow, so only those that have had something new are looked at until they are clean.
        let soiled = Mutex::new(Vec::new());
        let now = wait::until("the scenario's objects to go", 2 * RESTORE_LIMIT, || async {
            let some = soiled.lock().expect("not shared").clone();
            if !some.is_empty() {
                Self::of(api, &some).await?.delete_new(api, &kept, Some(cluster)).await?;
                healthy(cluster).await?;
            }
            let now = Self::of(api, &all).await?;
            let new = now.new_since(&kept);
            let has_new = |kind: &&Kind| new.iter().any(|(_, entry)| entry.kind.0 == kind.0);
            *soiled.lock().expect("not shared") = all.iter().filter(has_new).cloned().collect();
            now.delete_new(api, &kept, Some(cluster)).await?;
            healthy(cluster).await.map(|()| now)
        })
        .await?;
        for (id @ (kind, _, name), found) in &self.objects {
            let kind = kind.trim_end_matches('.');
            let left = now.objects.get(id).with_context(|| format!("{kind} {name} was deleted"))?;
            ensure!((left.is_owned, &left.content) == (found.is_owned, &found.content), "{kind} {name} was changed");
        }
        api.delete_locks().await
    }

    /// Fails as long as there was anything to delete. In a cluster of `ours`, the kubelets are not waited for.
    async fn delete_new(&self, api: &Objects, kept: &BTreeSet<Id>, ours: Option<&Cluster>) -> Result<()> {
        let mut new = self.new_since(kept);
        // An operator must outlive its custom resources, or their finalizers would never run. Those that have an owner
        // may be made again for as long as that is there.
        let is_custom = |entry: &Entry| entry.kind.0.group.contains('.') && !entry.kind.0.group.ends_with(".k8s.io");
        if new.iter().any(|(_, entry)| is_custom(entry) && !entry.is_owned) {
            new.retain(|(_, entry)| is_custom(entry));
        }
        let delete = async |&((_, namespace, name), entry): &(&Id, &Entry)| {
            let (client, resource) = (api.client.clone(), &entry.kind.0);
            let api: Api<DynamicObject> = match namespace {
                Some(namespace) => Api::namespaced_with(client, namespace, resource),
                None => Api::all_with(client, resource),
            };
            let started = ours.zip(entry.started.as_ref());
            ignore_status(
                404,
                api.delete(name, &DeleteParams::background().grace_period(started.is_none().into())).await,
            )?;
            let Some((cluster, (node, uid))) = started else { return Ok(()) };
            cluster.end_pod(node, uid).await
        };
        // Pods go last, or their owners would replace them.
        let (pods, others): (Vec<_>, Vec<_>) = new.iter().partition(|(_, entry)| entry.kind.0.kind == "Pod");
        for group in [others, pods] {
            try_join_all(group.iter().map(&delete)).await?;
        }
        new.first().map_or(Ok(()), |((kind, _, name), _)| Err(anyhow::anyhow!("{kind} {name} remains")))
    }
}

/// The system's own pods and their like, which come and go as nodes restart, and the signature on `cluster-info`.
fn is_upkeep(object: &DynamicObject) -> bool {
    match object.namespace().as_deref() {
        Some("kube-system") => !object.owner_references().is_empty(),
        Some("kube-public") => object.name_any() == "cluster-info",
        // Kubernetes gives these to a new namespace a moment later.
        _ => {
            ["default", "kube-root-ca.crt"].contains(&&*object.name_any())
                && object.namespace().as_deref() == Some(GUEST_NAMESPACE)
        }
    }
}
