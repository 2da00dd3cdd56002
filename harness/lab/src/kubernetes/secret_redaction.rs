//! Registers the contents of Secrets, so that they are redacted from logs and from the history.

use super::KubeApi;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ListParams;
use quorate_spec::secrets;
use std::time::Duration;

const LIST_TIMEOUT: Duration = Duration::from_secs(2);

/// Registers the private keys and passwords in one Secret, and that its name is not a password.
pub(crate) fn remember_secret(secret: &Secret) {
    if let Some(name) = &secret.metadata.name {
        secrets::remember_secret_name(name);
    }
    for (name, value) in secret.data.iter().flatten() {
        secrets::remember_secret_entry(name, &String::from_utf8_lossy(&value.0));
    }
}

/// Registers every Secret in the scenario's namespace. Call it before running a program that could print a Secret.
///
/// Errors are ignored, because a fault may have cut off the API server. Redaction then still recognises keys and
/// passwords by their format.
pub(crate) async fn remember_secrets(kube: &KubeApi) {
    let api = kube.in_scenario_namespace::<Secret>();
    if let Ok(Ok(list)) = tokio::time::timeout(LIST_TIMEOUT, api.list(&ListParams::default())).await {
        list.iter().for_each(remember_secret);
    }
}
