//! Installing cert-manager from the user's manifests. It is part of the lab, so its failure is never the target's.

use super::KubeApi;
use super::objects::await_condition;
use crate::backend::ObjectControl;
use crate::host::wait;
use anyhow::Result;
use quorate_spec::Manifest;
use serde_json::json;
use std::time::Duration;

const API_VERSION: &str = "cert-manager.io/v1";
const ISSUER: &str = "quorate-self-signed";
const START_LIMIT: Duration = Duration::from_mins(2);

/// Returns once a self-signed Issuer in the scenario's namespace is Ready. That needs the webhook, the CA that
/// cainjector gives the API server for it, and the controller. Available Deployments do not show all that.
pub(super) async fn install(kube: &KubeApi, manifests: &[Manifest]) -> Result<()> {
    for manifest in manifests {
        kube.apply(manifest.objects()).await?;
    }
    let issuers = kube.for_kind("Issuer", Some(API_VERSION), None).await?;
    let issuer = [
        json!({"apiVersion": API_VERSION, "kind": "Issuer", "metadata": {"name": ISSUER}, "spec": {"selfSigned": {}}}),
    ];
    wait::until("its webhook to accept an Issuer", START_LIMIT, || kube.apply(&issuer)).await?;
    await_condition(&issuers, ISSUER, Some("Ready"), wait::scaled(START_LIMIT)).await
}
