//! Watching the allowed namespaces as if they were one, while the target adds namespaces of its own.

use super::KubeApi;
use super::watch::follow;
use k8s_openapi::NamespaceResourceScope;
use kube::runtime::watcher::Event as Change;
use kube::{Api, Resource, ResourceExt};
use std::collections::HashMap;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

/// Calls `handle` for every change to an object in the allowed namespaces.
///
/// If each namespace has its own watch, `handle` gets no `Init` or `InitDone`, because they would cover only one
/// namespace. It gets a `Delete` for each object that a new list lacks.
pub(super) async fn follow_allowed_namespaces<K>(kube: &KubeApi, mut handle: impl FnMut(Change<K>))
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    K: Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let Some(mut target_namespaces) = kube.policy.target_namespaces() else {
        return follow(Api::all(kube.client.clone()), "", handle).await;
    };
    let (sender, mut changes) = mpsc::unbounded_channel();
    let mut watches = JoinSet::new();
    let mut known: HashMap<String, KnownObjects<K>> = HashMap::new();
    loop {
        for namespace in kube.allowed_namespaces().unwrap_or_default() {
            known.entry(namespace.clone()).or_insert_with(|| {
                let sender = sender.clone();
                let api = kube.in_namespace::<K>(&namespace);
                watches.spawn(follow(api, "", move |change| drop(sender.send((namespace.clone(), change)))));
                KnownObjects { current: HashMap::new(), unconfirmed: HashMap::new() }
            });
        }
        tokio::select! {
            Ok(()) = target_namespaces.changed() => {}
            Some((namespace, change)) = changes.recv() => {
                let objects = known.get_mut(&namespace).expect("each watch has an entry");
                objects.update(change).into_iter().for_each(&mut handle);
            }
        }
    }
}

/// The objects of one namespace, by name.
struct KnownObjects<K> {
    current: HashMap<String, K>,
    /// The objects from before a new list began, which that list has not included so far.
    unconfirmed: HashMap<String, K>,
}

impl<K: Resource + Clone> KnownObjects<K> {
    /// Returns the changes to pass on.
    fn update(&mut self, change: Change<K>) -> Vec<Change<K>> {
        match &change {
            Change::Init => {
                self.unconfirmed.extend(self.current.drain());
                return Vec::new();
            }
            Change::InitDone => return self.unconfirmed.drain().map(|(_, object)| Change::Delete(object)).collect(),
            Change::Apply(object) | Change::InitApply(object) => {
                self.unconfirmed.remove(&object.name_any());
                self.current.insert(object.name_any(), object.clone());
            }
            Change::Delete(object) => drop(self.current.remove(&object.name_any())),
        }
        vec![change]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use k8s_openapi::api::core::v1::Pod;

    #[test]
    fn an_object_that_a_new_list_lacks_is_reported_as_deleted_once() {
        let pod = |name: &str| serde_json::from_value::<Pod>(serde_json::json!({"metadata": {"name": name}})).unwrap();
        let mut known = KnownObjects { current: HashMap::new(), unconfirmed: HashMap::new() };
        let first_list =
            [Change::Init, Change::InitApply(pod("stays")), Change::InitApply(pod("goes")), Change::InitDone];
        // The first `Init` begins a list that is cut short.
        let new_list = || [Change::Init, Change::Init, Change::InitApply(pod("stays")), Change::InitDone];
        let changes = first_list.into_iter().chain(new_list()).chain(new_list());
        let deleted = changes.flat_map(|change| known.update(change)).filter_map(|change| match change {
            Change::Delete(pod) => Some(pod.name_any()),
            _ => None,
        });
        assert_eq!(Vec::from_iter(deleted), ["goes"]);
    }
}
