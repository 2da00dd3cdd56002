//! A target file: how something that runs etcd on Kubernetes is installed, and how its members are found.

use crate::{Manifest, Patch, Span, Tls};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;

/// What runs etcd on Kubernetes: an operator, a chart or a StatefulSet.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Target {
    pub name: String,
    pub description: Option<String>,
    /// Values, used as `$(name)` here and in manifests, that a scenario can override.
    #[serde(default)]
    pub parameters: BTreeMap<String, Value>,
    /// The TLS modes that it supports, each with the further values that it sets. The default is `none` alone.
    pub tls: Option<TlsModes>,
    /// Images that the nodes need: local, from a registry, or `archive:FILE`.
    #[serde(default)]
    pub images: Vec<String>,
    /// Installs it, in order.
    #[serde(default)]
    pub install: Vec<InstallStep>,
    /// Asks it for a cluster, in order.
    pub create: Vec<InstallStep>,
    pub members: Members,
    /// Where a client's credentials are when there is TLS.
    pub client: Option<ClientSecret>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsModes {
    pub none: Option<BTreeMap<String, Value>>,
    pub server: Option<BTreeMap<String, Value>>,
    pub mutual: Option<BTreeMap<String, Value>>,
}

impl Target {
    pub fn supports(&self, tls: Tls) -> bool {
        self.tls.as_ref().map_or(tls == Tls::None, |modes| match tls {
            Tls::None => modes.none.is_some(),
            Tls::Server => modes.server.is_some(),
            Tls::Mutual => modes.mutual.is_some(),
        })
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum InstallStep {
    /// Applies a manifest: a file, or one object written in place.
    Apply(Manifest),
    Patch(Patch),
    /// Waits until an object exists and has a condition.
    Wait(Condition),
    /// Runs a program in the target file's folder, with `KUBECONFIG` set and the lab's `kubectl` on its `PATH`.
    Run(Vec<String>),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    /// The type of a status condition that must be true, such as `Available`.
    pub condition: Option<String>,
    /// The default is two minutes.
    pub within: Option<Span>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Members {
    /// The labels of the members' pods.
    pub labels: BTreeMap<String, String>,
    /// The container that runs etcd. The default is `etcd`.
    pub container: Option<String>,
    /// The headless Service that gives each pod its name.
    pub service: String,
    /// The name in a member's certificate. The default is `$(pod).SERVICE.$(namespace).svc`.
    pub host: Option<String>,
}

/// A secret, and its keys.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientSecret {
    pub secret: String,
    pub ca: String,
    pub certificate: Option<String>,
    pub key: Option<String>,
}
