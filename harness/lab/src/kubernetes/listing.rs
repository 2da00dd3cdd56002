//! Listing the objects of many kinds at once.

use super::discovery::{Kind, Unlisted, may_be_aggregated};
use super::{KubeApi, SYSTEM_NAMESPACE, api_error, status_of};
use crate::host::wait;
use anyhow::{Context, Result};
use futures::future::try_join_all;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use std::time::Duration;

const LIST_LIMIT: Duration = Duration::from_secs(60);
/// The API server puts this label on the APIService that it registers for each version of a CRD's group. It creates
/// that APIService again for as long as the CRD exists, and removes it some time after the CRD.
const AUTOMANAGED_LABEL: &str = "kube-aggregator.kubernetes.io/automanaged";

#[derive(Default)]
pub(super) struct Listing<'k> {
    pub objects: Vec<(&'k Kind, DynamicObject)>,
    /// The groups whose objects may be missing from `objects`.
    pub unlisted: Unlisted,
}

/// Returns every object of these kinds in the allowed namespaces, except for those that Kubernetes manages by itself.
pub(super) async fn list_objects<'k>(kube: &KubeApi, kinds: &'k [Kind]) -> Result<Listing<'k>> {
    let namespaces = kube.allowed_namespaces();
    let mut listing = list_matching(&kube.client, kinds, namespaces.as_deref(), &ListParams::default()).await?;
    listing.objects.retain(|(kind, object)| !is_managed_by_kubernetes(kube, kind, object));
    Ok(listing)
}

/// Returns the objects of these kinds that match `query`. `None` stands for every namespace, and for the objects that
/// have no namespace.
pub(super) async fn list_matching<'k>(
    client: &Client,
    kinds: &'k [Kind],
    namespaces: Option<&[String]>,
    query: &ListParams,
) -> Result<Listing<'k>> {
    let mut apis = Vec::new();
    for kind in kinds {
        match namespaces {
            None => apis.push((kind, Api::all_with(client.clone(), &kind.resource))),
            Some(names) => {
                apis.extend(
                    names.iter().map(|name| (kind, Api::namespaced_with(client.clone(), name, &kind.resource))),
                );
            }
        }
    }
    let requests: Vec<_> = apis.iter().map(|(kind, api)| list_kind(api, kind, query)).collect();
    let answers = try_join_all(requests).await?;
    let mut listing = Listing::default();
    for ((kind, _api), answer) in apis.into_iter().zip(answers) {
        match answer {
            Some(objects) => listing.objects.extend(objects.into_iter().map(|object| (kind, object))),
            None => listing.unlisted.add(&kind.resource.group),
        }
    }
    Ok(listing)
}

/// Returns `None` if the kind's aggregated API is down.
async fn list_kind(api: &Api<DynamicObject>, kind: &Kind, query: &ListParams) -> Result<Option<Vec<DynamicObject>>> {
    let plural = &kind.resource.plural;
    // The API server answers 429 while it sets up the cache for a new kind. No other answer is retried.
    let list_unless_busy = || async {
        match api.list(query).await {
            Err(error) if status_of(&error) == Some(429) => Err(error.into()),
            answer => Ok(answer),
        }
    };
    match wait::until(&format!("the API to list {plural}"), LIST_LIMIT, list_unless_busy).await? {
        Ok(list) => Ok(Some(list.items)),
        // The kind's CRD has been deleted.
        Err(error) if status_of(&error) == Some(404) => Ok(Some(Vec::new())),
        Err(error) if status_of(&error) == Some(503) && may_be_aggregated(&kind.resource.group) => Ok(None),
        Err(error) => Err(api_error(error)).with_context(|| format!("cannot list {plural}")),
    }
}

/// Whether Kubernetes creates, changes or removes this object at times that no scenario controls.
fn is_managed_by_kubernetes(kube: &KubeApi, kind: &Kind, object: &DynamicObject) -> bool {
    let name = object.name_any();
    match object.namespace().as_deref() {
        None => kind.resource.kind == "APIService" && object.labels().contains_key(AUTOMANAGED_LABEL),
        // System pods and other owned objects come and go as nodes restart.
        Some(SYSTEM_NAMESPACE) => !object.owner_references().is_empty(),
        // The signature in `cluster-info` changes when a bootstrap token expires.
        Some("kube-public") => name == "cluster-info",
        // In a user's cluster, the namespace may be new, and Kubernetes adds these objects to it a little later.
        Some(_) => {
            !kube.policy.may_use_all_namespaces()
                && is_in_every_namespace(&kind.resource.group, &kind.resource.kind, &name)
        }
    }
}

/// Whether Kubernetes adds this object to each namespace.
pub(crate) fn is_in_every_namespace(group: &str, kind: &str, name: &str) -> bool {
    matches!((group, kind, name), ("", "ServiceAccount", "default") | ("", "ConfigMap", "kube-root-ca.crt"))
}
