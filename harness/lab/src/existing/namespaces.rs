//! Creating and deleting Quorate's two namespaces in a user's cluster.

use crate::host::wait;
use crate::kubernetes::{api_error, ignore_status};
use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::api::{DeleteParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use std::time::Duration;

/// Holds the relay and the journal, out of the reach of a scenario's faults and clean-up.
pub const LAB_NAMESPACE: &str = "quorate-lab";
/// Quorate uses only namespaces that have this label.
const LABEL: &str = "quorate.test/lab";
/// The label's value on a namespace that a run has created, and that the run deletes at its end.
const TEMPORARY: &str = "temporary";
const WAIT_LIMIT: Duration = Duration::from_mins(2);

fn namespaces(client: &Client) -> Api<Namespace> {
    Api::all(client.clone())
}

/// Creates the namespace, unless it exists. Fails if it exists without Quorate's label.
pub(super) async fn claim(client: &Client, name: &str) -> Result<()> {
    let api = namespaces(client);
    // Wait only while the namespace is terminating. An API error ends the wait.
    let get_unless_terminating = || async {
        let answer = api.get_opt(name).await;
        let is_terminating = matches!(&answer, Ok(Some(found)) if found.metadata.deletion_timestamp.is_some());
        ensure!(!is_terminating, "it is terminating");
        Ok(answer)
    };
    let what = format!("the previous run's namespace {name} to be deleted");
    if let Some(found) = wait::until(&what, WAIT_LIMIT, get_unless_terminating).await?.map_err(api_error)? {
        ensure!(
            found.labels().contains_key(LABEL),
            "the namespace {name} is not Quorate's, as it lacks the label {LABEL}"
        );
        return Ok(());
    }

    let mut labels = json!({LABEL: TEMPORARY});
    if name == LAB_NAMESPACE {
        labels["pod-security.kubernetes.io/enforce"] = json!("restricted");
    }
    let namespace = serde_json::from_value(json!({"metadata": {"name": name, "labels": labels}}))?;
    api.create(&PostParams::default(), &namespace).await.map_err(api_error)?;
    // No pod can be created until Kubernetes has added the default service account.
    let accounts: Api<ServiceAccount> = Api::namespaced(client.clone(), name);
    let get_account = || async { accounts.get("default").await.map(drop).map_err(api_error) };
    wait::until("the default service account", WAIT_LIMIT, get_account).await
}

/// If a run has created the namespace, starts to delete it and returns true. Otherwise returns false.
pub(super) async fn delete_if_temporary(client: &Client, name: &str) -> Result<bool> {
    let api = namespaces(client);
    let found = api.get_opt(name).await.map_err(api_error)?;
    let is_temporary = found.is_some_and(|found| found.labels().get(LABEL).is_some_and(|value| value == TEMPORARY));
    if is_temporary {
        ignore_status(404, api.delete(name, &DeleteParams::background()).await).map_err(api_error)?;
    }
    Ok(is_temporary)
}

pub(super) async fn await_deleted(client: &Client, name: &str) -> Result<()> {
    wait::until(&format!("the namespace {name} to be deleted"), WAIT_LIMIT, || async {
        ensure!(namespaces(client).get_opt(name).await?.is_none(), "it is terminating");
        Ok(())
    })
    .await
}
