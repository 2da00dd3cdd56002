//! What a target leaves behind when its etcd cluster is deleted.

use super::listing::{Listing, list_objects};
use super::{CRD, KubeApi};
use anyhow::{Context, Result};
use kube::ResourceExt;
use kube::api::DynamicObject;
use std::collections::{BTreeSet, HashSet};

/// A target may keep the data on purpose, so objects of these kinds are never leftovers.
const STORAGE_KINDS: [&str; 3] = ["PersistentVolumeClaim", "PersistentVolume", "VolumeAttachment"];

/// Returns the UID of every object in the allowed namespaces, and the name of every API group that could not be listed.
pub(super) async fn current_uids(kube: &KubeApi) -> Result<HashSet<String>> {
    let discovered = kube.stable_kinds().await?;
    let Listing { objects, unlisted } = list_objects(kube, &discovered.kinds).await?;
    let groups = unlisted.groups().chain(discovered.unlisted.groups()).cloned();
    Ok(objects.iter().filter_map(|(_, object)| object.uid()).chain(groups).collect())
}

/// Returns, as `Kind name`, the objects that the target has created for its etcd cluster and that still exist.
///
/// An object does not count if the lab applied it, or if its UID is in `uids_before_create`. Nor does it count if its
/// direct or indirect owner has a UID in `uids_before_create`.
///
/// Fails if no object was found but an API group could not be listed, now or before the cluster was created.
pub(super) async fn find(kube: &KubeApi, uids_before_create: &HashSet<String>) -> Result<Vec<String>> {
    let discovered = kube.stable_kinds().await?;
    let Listing { objects: mut remaining, mut unlisted } = list_objects(kube, &discovered.kinds).await?;
    unlisted.add_all(&discovered.unlisted);
    let mut exempt_uids = uids_before_create.clone();
    while let Some(index) = remaining.iter().position(|(_, object)| is_or_belongs_to(object, &exempt_uids)) {
        let (_, object) = remaining.swap_remove(index);
        exempt_uids.extend(object.uid());
    }

    let applied_uids = kube.applied_uids.lock();
    let mut leftovers = BTreeSet::new();
    for (kind, object) in remaining {
        let group = &kind.resource.group;
        let kind = kind.resource.kind.as_str();
        let was_applied = applied_uids.contains(&object.uid().unwrap_or_default());
        if was_applied || may_outlive_the_cluster(kind, &object) {
            continue;
        }
        // The object may be older than the etcd cluster.
        if uids_before_create.contains(group) {
            unlisted.add(group);
            continue;
        }
        let name = object.name_any();
        leftovers.insert(match object.namespace() {
            Some(namespace) if namespace != kube.policy.namespace() => format!("{kind} {namespace}/{name}"),
            _ => format!("{kind} {name}"),
        });
    }
    if leftovers.is_empty() {
        unlisted.check_none().context("cannot tell whether the target has left anything behind")?;
    }
    Ok(leftovers.into_iter().collect())
}

/// Whether the UID of the object, or of one of its owners, is among `uids`.
fn is_or_belongs_to(object: &DynamicObject, uids: &HashSet<String>) -> bool {
    let owner_uids = object.owner_references().iter().map(|owner| &owner.uid);
    owner_uids.chain(&object.metadata.uid).any(|uid| uids.contains(uid))
}

/// Whether an object may remain after its etcd cluster is deleted. Some operators create their CRD as they start, and
/// deleting that would delete all their other etcd clusters too.
fn may_outlive_the_cluster(kind: &str, object: &DynamicObject) -> bool {
    STORAGE_KINDS.contains(&kind) || kind == CRD || is_service_account_token(object)
}

/// Before 1.24, Kubernetes creates a token for each service account. The token names its account in an annotation, and
/// has no owner.
fn is_service_account_token(object: &DynamicObject) -> bool {
    object.annotations().contains_key("kubernetes.io/service-account.uid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crd_or_a_claim_may_outlive_the_cluster_but_a_secret_or_a_role_may_not() {
        let object = serde_json::from_value(serde_json::json!({"metadata": {"name": "etcd"}})).unwrap();
        for (kind, may_outlive) in [
            ("CustomResourceDefinition", true),
            ("PersistentVolumeClaim", true),
            ("Secret", false),
            ("ClusterRole", false),
        ] {
            assert_eq!(may_outlive_the_cluster(kind, &object), may_outlive, "{kind}");
        }
    }
}
