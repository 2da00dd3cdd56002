//! A target file: how something that runs etcd on Kubernetes is installed and asked for things, and what it claims.

mod install;
mod status;

pub use {install::*, status::*};

use crate::model::Tls;
use crate::value::{Span, Version};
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
    /// Its release or commit, for reports.
    pub revision: Option<String>,
    /// Values, used as `$(name)` here and in manifests, that a scenario can override.
    #[serde(default)]
    pub parameters: BTreeMap<String, Value>,
    /// Parameters that have no default, each with what it is.
    #[serde(default)]
    pub required: BTreeMap<String, String>,
    /// The TLS modes that it supports, each with the further values that it sets. The default is `none` alone.
    pub tls: Option<TlsModes>,
    /// The releases of Kubernetes that it runs on.
    #[serde(default)]
    pub kubernetes: Releases,
    /// The etcd of scenarios that name none.
    #[serde(default)]
    pub etcd: UsualEtcd,
    /// Images to load before anything starts, such as `archive:FILE`. Those that pods name are loaded without this.
    #[serde(default)]
    pub images: Vec<String>,

    /// Installs it, in order.
    #[serde(default)]
    pub install: Vec<InstallStep>,
    /// Asks it for a cluster, in order.
    pub create: Vec<InstallStep>,
    /// Asks for `$(members)` members.
    #[serde(default)]
    pub scale: Vec<InstallStep>,
    pub upgrade: Option<Upgrade>,
    /// The parameters with which `install` and `create` give its previous release.
    pub previous: Option<BTreeMap<String, Value>>,
    /// Saves a backup, and ends when it is whole.
    #[serde(default)]
    pub backup: Vec<InstallStep>,
    /// Replaces the cluster with the latest backup.
    #[serde(default)]
    pub restore: Vec<InstallStep>,
    /// Deletes the cluster, and leaves the operator.
    #[serde(default)]
    pub delete: Vec<InstallStep>,

    /// The name of the operator's Deployment, if there is an operator.
    pub operator: Option<String>,
    pub members: Members,
    /// Where a client's credentials are when there is TLS.
    pub client: Option<ClientSecret>,
    pub certificates: Option<Certificates>,
    pub status: Option<Status>,

    /// What it supports beyond `core`: profiles such as `tls`, or requirements such as `lifecycle/scale`.
    #[serde(default)]
    pub claims: Vec<String>,
    /// By the ID of a requirement.
    #[serde(default)]
    pub requirements: BTreeMap<String, Terms>,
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

    /// Whether it names an operator, or is asked for a cluster by a custom resource, which only an operator can serve.
    pub fn has_operator(&self) -> bool {
        let applied =
            self.create.iter().flat_map(|step| if let InstallStep::Apply(all) = step { all.objects() } else { &[] });
        let is_custom = |object: &Value| {
            let group = object["apiVersion"].as_str().and_then(|version| version.split_once('/')).unwrap_or_default().0;
            group.contains('.') && !group.ends_with(".k8s.io")
        };
        let names_etcd =
            |object: &Value| object["kind"].as_str().is_some_and(|kind| kind.to_lowercase().contains("etcd"));
        self.operator.is_some() || applied.into_iter().any(|object| is_custom(object) && names_etcd(object))
    }

    /// Each list of steps, by its path in the file.
    pub fn step_lists(&mut self) -> Vec<(&'static str, &mut Vec<InstallStep>)> {
        let mut lists = vec![
            ("install", &mut self.install),
            ("create", &mut self.create),
            ("scale", &mut self.scale),
            ("backup", &mut self.backup),
            ("restore", &mut self.restore),
            ("delete", &mut self.delete),
        ];
        lists.extend(self.upgrade.as_mut().map(|upgrade| ("upgrade.steps", &mut upgrade.steps)));
        lists.extend(self.certificates.as_mut().map(|certificates| ("certificates.reload", &mut certificates.reload)));
        lists
    }
}

/// Minor releases such as `1.32`. Both ends count.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Releases {
    pub min: Option<String>,
    pub max: Option<String>,
}

/// Returns 1.32 for `1.32`, `1.32.x` or `v1.32.4`.
pub(crate) fn minor(release: &str) -> Option<Version> {
    Version::parse(release.trim_end_matches(".x")).map(|version| version.minor_release())
}

impl Releases {
    pub fn include(&self, release: &str) -> bool {
        let [min, max] = [&self.min, &self.max].map(|end| end.as_deref().and_then(minor));
        minor(release) >= min && (max.is_none() || minor(release) <= max)
    }
}

impl std::fmt::Display for Releases {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (&self.min, &self.max) {
            (Some(min), Some(max)) => write!(f, "{min} to {max}"),
            (Some(min), None) => write!(f, "{min} or later"),
            (None, Some(max)) => write!(f, "{max} or earlier"),
            (None, None) => f.write_str("any release"),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UsualEtcd {
    pub version: Option<String>,
    /// With `{version}` in its tag.
    pub image: Option<String>,
}

/// A rolling upgrade of etcd.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upgrade {
    /// The releases that the conformance suite goes between. Scenarios have them as `$(upgrade.from)` and `$(upgrade.to)`.
    pub from: String,
    pub to: String,
    /// In these, `$(etcd.version)` and `$(image.etcd)` are the new release's.
    pub steps: Vec<InstallStep>,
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
    /// For a target that can start with no other number of them.
    pub count: Option<usize>,
}

impl Members {
    pub fn container(&self) -> &str {
        self.container.as_deref().unwrap_or("etcd")
    }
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

/// Where a user puts certificates of their own.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Certificates {
    pub secrets: Vec<TlsSecret>,
    /// The target makes them where the user has not. Otherwise the lab always does.
    #[serde(default)]
    pub generated: bool,
    /// What a user does after changing which CAs the secrets trust, as etcd reads those only when it starts.
    #[serde(default)]
    pub reload: Vec<InstallStep>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsSecret {
    pub secret: String,
    pub ca: String,
    pub certificate: String,
    pub key: String,
    /// The DNS names that the certificate needs.
    #[serde(default)]
    pub names: Vec<String>,
}

/// What a target says of one requirement. Reports show both.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Terms {
    /// In place of the requirement's own.
    pub deadline: Option<Span>,
    /// The requirement still runs, and still counts.
    pub known_failure: Option<KnownFailure>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KnownFailure {
    #[schemars(url)]
    pub link: String,
    pub why: Option<String>,
}
