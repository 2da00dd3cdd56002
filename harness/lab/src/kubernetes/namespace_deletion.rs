//! Finishing the deletion of a namespace while an aggregated API is down.
//!
//! Kubernetes empties such a namespace, but keeps it `Terminating` until every API group answers.

use super::discovery::discover;
use super::listing::list_matching;
use super::{api_error, ignore_status};
use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, Client};

/// Removes a terminating namespace that is empty, and that only a failed discovery holds. Returns Kubernetes'
/// description of that failure, or `None` if nothing was done. Call it only for a namespace that a run has created.
pub(crate) async fn finalize_if_held_by_discovery(client: &Client, name: &str) -> Result<Option<String>> {
    let found = Api::<Namespace>::all(client.clone()).get_opt(name).await.map_err(api_error)?;
    let Some(mut namespace) = found.filter(|found| found.metadata.deletion_timestamp.is_some()) else {
        return Ok(None);
    };
    let mut conditions = namespace.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let failure = conditions.find(|found| found.type_ == "NamespaceDeletionDiscoveryFailure" && found.status == "True");
    let Some(failure) = failure.map(|failure| failure.message.clone().unwrap_or_default()) else { return Ok(None) };

    // The conditions describe only the controller's latest pass, so look at the objects themselves.
    let mut kinds = discover(client).await?.kinds;
    kinds.retain(|kind| kind.is_namespaced() && kind.is_stored());
    let content = list_matching(client, &kinds, Some(&[name.to_owned()]), &ListParams::default().limit(1)).await?;
    if !content.objects.is_empty() {
        return Ok(None);
    }

    // The body has the namespace's resource version, so the request cannot affect a new namespace of the same name.
    if let Some(finalizers) = namespace.spec.as_mut().and_then(|spec| spec.finalizers.as_mut()) {
        finalizers.retain(|finalizer| finalizer != "kubernetes");
    }
    let request = http::Request::put(format!("/api/v1/namespaces/{name}/finalize"))
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(serde_json::to_vec(&namespace)?)?;
    let finalized = ignore_status(404, client.request_text(request).await).map_err(api_error);
    finalized.with_context(|| format!("cannot finalize the namespace {name}, which is held because: {failure}"))?;
    Ok(Some(failure))
}
