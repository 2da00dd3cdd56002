//! Leaving a shared cluster as it was found, and proving it.

use super::api::{Kind, Objects, status_of, unless};
use super::cluster::Cluster;
use super::pods;
use crate::wait;
use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Event, Node, Pod};
use kube::api::{DeleteParams, DynamicObject, ListParams};
use kube::discovery::{Scope, verbs};
use kube::{Api, ResourceExt};
use quorate_spec::GUEST_NAMESPACE;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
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
pub(super) struct Inventory {
    objects: BTreeMap<Id, (usize, Value)>,
}

impl Objects {
    /// The kinds that can be listed, and that Kubernetes does not keep changing.
    pub(super) async fn lasting_kinds(&self) -> Result<Vec<Kind>> {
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
        wait::until("the scenario's objects to go", RESTORE_LIMIT, || delete_new(self, &kinds, kept)).await?;
        // Operators keep their locks in these, and the next one would wait for a lock to run out.
        for kind in ["Lease", "Endpoints"] {
            let api = self.api(kind, None, None).await?;
            api.delete_collection(&DeleteParams::default(), &ListParams::default()).await?;
        }
        Ok(())
    }
}

/// Every object of these kinds, with the index of its kind.
pub(super) async fn list(objects: &Objects, kinds: &[Kind]) -> Result<Vec<(usize, DynamicObject)>> {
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
            object.data.as_object_mut().map(|fields| fields.remove("status"));
            let kind = format!("{}.{}", kinds[index].0.kind, kinds[index].0.group);
            let content = json!([
                !object.owner_references().is_empty(),
                object.labels(),
                object.metadata.deletion_timestamp,
                object.data
            ]);
            objects.insert((kind, object.namespace(), object.name_any()), (index, content));
        }
        Ok(Self { objects })
    }

    /// Deletes what is new, and then requires that all else is unchanged and that the cluster is healthy.
    pub async fn restore(&self, cluster: &Cluster) -> Result<()> {
        cluster.objects.delete_all_but(&self.ids()).await?;
        wait::until("the cluster to be healthy", RESTORE_LIMIT, || healthy(cluster)).await?;
        let now = Self::take(&cluster.objects).await?;
        for (id @ (kind, _, name), (_, content)) in &self.objects {
            match now.objects.get(id) {
                None => bail!("{} {name} was deleted", kind.trim_end_matches('.')),
                Some((_, left)) => ensure!(left == content, "{} {name} was changed", kind.trim_end_matches('.')),
            }
        }
        Ok(())
    }
}

/// Fails as long as there was anything to delete.
async fn delete_new(objects: &Objects, kinds: &[Kind], kept: &BTreeSet<Id>) -> Result<()> {
    let now = Inventory::of(objects, kinds).await?;
    let mut new: Vec<_> = now.objects.iter().filter(|(id, _)| !kept.contains(id)).collect();
    // An operator must outlive its custom resources, or their finalizers would never run. Those that have an owner
    // may be made again for as long as that is there.
    let custom = |index: usize| kinds[index].0.group.contains('.') && !kinds[index].0.group.ends_with(".k8s.io");
    if new.iter().any(|(_, (index, content))| custom(*index) && content[0] == false) {
        new.retain(|(_, (index, _))| custom(*index));
    }
    let deletions = new.iter().map(async |((_, namespace, name), (index, _))| {
        let (client, resource) = (objects.client.clone(), &kinds[*index].0);
        let api: Api<DynamicObject> = match namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, resource),
            None => Api::all_with(client, resource),
        };
        unless(404, api.delete(name, &DeleteParams::background().grace_period(1)).await)
    });
    try_join_all(deletions).await?;
    new.first().map_or(Ok(()), |((kind, _, name), _)| Err(anyhow::anyhow!("{kind} {name} remains")))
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

/// Every node is ready and schedulable, and has an agent that has resolved a name; every system pod is ready.
pub(super) async fn healthy(cluster: &Cluster) -> Result<()> {
    let (client, all) = (&cluster.objects.client, ListParams::default());
    let (nodes, system): (Api<Node>, Api<Pod>) =
        (Api::all(client.clone()), Api::namespaced(client.clone(), "kube-system"));
    let (nodes, system) = tokio::try_join!(nodes.list(&all), system.list(&all))?;
    ensure!(
        nodes.items.len() == cluster.nodes.len(),
        "{} of {} nodes have joined",
        nodes.items.len(),
        cluster.nodes.len()
    );
    // Static pods are left out: their mirror pods lag behind, and this call shows that the control plane works.
    let system: Vec<&Pod> = system.iter().filter(|pod| !pods::is_owned_by(pod, "Node")).collect();
    for node in &nodes {
        let name = node.name_any();
        let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        if let Some(taint) = taints.find(|taint| taint.key.starts_with("node.kubernetes.io/")) {
            bail!("{name} has the taint {}", taint.key);
        }
        ensure!(pods::node_is_ready(node), "{name} is not ready");
        let agent = |pod: &&Pod| pod.name_any().starts_with("quorate-agent") && pods::node_of(pod) == Some(&name);
        ensure!(system.iter().any(agent), "{name} has no agent");
    }
    ensure!(system.iter().any(|pod| pods::is_dns(pod)), "there is no CoreDNS pod");
    for pod in system {
        let (state, reason) = pods::state(pod);
        ensure!(state == quorate_spec::PodState::Ready, "{} is {state} {}", pod.name_any(), reason.unwrap_or_default());
    }
    Ok(())
}

/// The last few, as a pod that is stuck says why only there.
pub(super) async fn warnings(cluster: &Cluster) -> Vec<String> {
    let found = cluster.objects.ours::<Event>().list(&ListParams::default().fields("type=Warning")).await;
    let mut all: Vec<Event> = found.into_iter().flatten().collect();
    all.sort_by_key(|event| std::cmp::Reverse(event.last_timestamp.clone()));
    all.into_iter()
        .take(3)
        .filter_map(|event| Some(format!("{}: {}", event.involved_object.name?, event.message?)))
        .collect()
}
