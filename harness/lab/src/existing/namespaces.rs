//! Creating and deleting namespaces in a user's cluster.

use crate::host::{Progress, wait};
use crate::kubernetes::{api_error, finalize_if_held_by_discovery, ignore_status};
use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::api::{DeleteParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use std::time::Duration;

/// Holds the relay and the journal, out of the reach of a scenario's faults and clean-up.
pub const LAB_NAMESPACE: &str = "quorate-lab";
/// Quorate uses only namespaces that have this label.
pub(super) const LABEL: &str = "quorate.test/lab";
/// The label's value on a namespace that a run has created, and that the run deletes at its end.
const TEMPORARY: &str = "temporary";
const WAIT_LIMIT: Duration = Duration::from_mins(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ownership {
    /// A run has created the namespace.
    Temporary,
    /// The user has prepared the namespace for Quorate.
    Standing,
    Foreign,
}

impl Ownership {
    fn of(namespace: &Namespace) -> Self {
        match namespace.labels().get(LABEL) {
            Some(value) if value == TEMPORARY => Self::Temporary,
            Some(_) => Self::Standing,
            None => Self::Foreign,
        }
    }
}

fn namespaces(client: &Client) -> Api<Namespace> {
    Api::all(client.clone())
}

/// Returns `None` if there is no such namespace.
pub(super) async fn ownership(client: &Client, name: &str) -> Result<Option<Ownership>> {
    Ok(namespaces(client).get_opt(name).await.map_err(api_error)?.as_ref().map(Ownership::of))
}

/// Creates the namespace, unless it exists. Fails if it exists without Quorate's label.
pub(super) async fn claim(client: &Client, name: &str, progress: &Progress) -> Result<()> {
    await_deleted(client, name, progress).await?;
    match ownership(client, name).await? {
        None => create(client, name).await,
        Some(Ownership::Foreign) => bail!("the namespace {name} is not Quorate's, as it lacks the label {LABEL}"),
        Some(Ownership::Temporary | Ownership::Standing) => Ok(()),
    }
}

/// Creates a temporary namespace. Fails if the name is taken.
pub(super) async fn create(client: &Client, name: &str) -> Result<()> {
    let mut labels = json!({LABEL: TEMPORARY});
    if name == LAB_NAMESPACE {
        labels["pod-security.kubernetes.io/enforce"] = json!("restricted");
    }
    let namespace = serde_json::from_value(json!({"metadata": {"name": name, "labels": labels}}))?;
    namespaces(client).create(&PostParams::default(), &namespace).await.map_err(api_error)?;
    // No pod can be created until Kubernetes has added the default service account.
    let accounts: Api<ServiceAccount> = Api::namespaced(client.clone(), name);
    let get_account = || async { accounts.get("default").await.map(drop).map_err(api_error) };
    wait::until("the default service account", WAIT_LIMIT, get_account).await
}

/// If a run has created the namespace, starts to delete it and returns true. Otherwise returns false.
pub(super) async fn delete_if_temporary(client: &Client, name: &str) -> Result<bool> {
    let is_temporary = ownership(client, name).await? == Some(Ownership::Temporary);
    if is_temporary {
        ignore_status(404, namespaces(client).delete(name, &DeleteParams::background()).await).map_err(api_error)?;
    }
    Ok(is_temporary)
}

/// Waits for as long as the namespace is terminating. An API error ends the wait.
pub(super) async fn await_deleted(client: &Client, name: &str, progress: &Progress) -> Result<()> {
    let awaited = format!("the namespace {name} to be deleted");
    let outcome = wait::until(&awaited, WAIT_LIMIT, || async {
        let terminating = match namespaces(client).get_opt(name).await {
            Ok(Some(found)) if found.metadata.deletion_timestamp.is_some() => found,
            answer => return Ok(answer.map(drop)),
        };
        if Ownership::of(&terminating) == Ownership::Temporary
            && let Some(failure) = finalize_if_held_by_discovery(client, name).await?
        {
            progress.say(format!("warning: removed the namespace {name} without waiting for every API: {failure}"));
        }
        bail!("it is terminating")
    });
    outcome.await?.map_err(api_error)
}
