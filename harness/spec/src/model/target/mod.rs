//! A target file, which says how to install and operate something that runs etcd on Kubernetes, and what it supports.

mod access;
mod backup;
mod install;
mod status;

pub use {access::*, backup::*, install::*, status::*};

use crate::model::{AuthMode, IpFamily, Manifest, Port, Tls};
use crate::value::{Span, Version};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;

/// What runs etcd on Kubernetes: an operator, a chart or a StatefulSet.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Target {
    pub name: String,
    pub description: Option<String>,
    /// The target's release or commit, which reports show.
    pub revision: Option<String>,
    /// Named values with defaults, used as `$(name)` in this file and its manifests. A scenario can override them.
    #[serde(default)]
    pub parameters: BTreeMap<String, Value>,
    /// Parameters that have no default, each with a description.
    #[serde(default)]
    pub required: BTreeMap<String, String>,
    /// The TLS modes that the target supports, each with the values to define in that mode. The default is only `none`.
    pub tls: Option<TlsModes>,
    /// Named sets of parameters, such as `hardened`, which `quorate qualify --configuration` selects.
    #[serde(default)]
    pub configurations: BTreeMap<String, TargetConfiguration>,
    /// The releases of Kubernetes that the target runs on.
    #[serde(default)]
    pub kubernetes: Releases,
    /// The etcd to use if a scenario names none.
    #[serde(default)]
    pub etcd: DefaultEtcd,
    /// Images to load before anything starts, such as `archive:FILE`. Images that pods name need not be listed.
    #[serde(default)]
    pub images: Vec<String>,
    /// Whether `install` or `create` needs the lab's S3 store. Otherwise the store runs only if a step needs it.
    #[serde(default)]
    pub object_store: bool,
    /// The files with cert-manager's manifests, if the lab must install cert-manager before the target.
    #[serde(default)]
    pub cert_manager: Vec<Manifest>,

    /// The steps that install the target.
    #[serde(default)]
    pub install: Vec<InstallStep>,
    /// The steps that create an etcd cluster.
    pub create: Vec<InstallStep>,
    /// The steps that resize the cluster to `$(members)` members.
    #[serde(default)]
    pub scale: Vec<InstallStep>,
    pub upgrade: Option<Upgrade>,
    /// The parameters that make `install` and `create` deploy the target's previous release.
    pub previous: Option<BTreeMap<String, Value>>,
    /// The steps that save a backup, and wait until it is complete.
    #[serde(default)]
    pub backup: Vec<InstallStep>,
    /// The steps that restore the cluster from the latest backup.
    #[serde(default)]
    pub restore: Vec<InstallStep>,
    pub s3_backup: Option<BackupToS3>,
    /// The steps that create the cluster from its latest backup in the S3 store, once it and its volumes are gone.
    #[serde(default)]
    pub s3_restore: Vec<InstallStep>,
    /// The steps that scale the cluster to zero members, and keep its data.
    #[serde(default)]
    pub stop: Vec<InstallStep>,
    /// The steps that scale a stopped cluster back to `$(members)` members.
    #[serde(default)]
    pub start: Vec<InstallStep>,
    /// The steps that delete the cluster, and leave the operator running.
    #[serde(default)]
    pub delete: Vec<InstallStep>,

    /// The name of the operator's Deployment, if there is an operator.
    pub operator: Option<String>,
    pub members: Members,
    /// The Secret that holds a client's TLS credentials.
    pub client: Option<ClientSecret>,
    /// The Secret that holds a peer's TLS credentials, if the peer port has another CA than the client port.
    pub peer: Option<ClientSecret>,
    /// The user and password with which clients log in.
    pub login: Option<PasswordLogin>,
    /// The Service that applications connect to.
    pub client_service: Option<ClientService>,
    pub certificates: Option<Certificates>,
    pub status: Option<Status>,
    /// How often etcd's history is compacted, or how much of it is kept if that is longer. `recovery/quota` needs it.
    pub compacts_every: Option<Span>,

    /// What the target supports beyond `core`: profiles such as `tls`, or requirements such as `lifecycle/scale`.
    #[serde(default)]
    pub claims: Vec<String>,
    /// Settings for individual requirements, by the requirement's ID.
    #[serde(default)]
    pub requirements: BTreeMap<String, RequirementSettings>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsModes {
    pub none: Option<BTreeMap<String, Value>>,
    pub server: Option<BTreeMap<String, Value>>,
    pub mutual: Option<BTreeMap<String, Value>>,
}

/// One way to deploy a target.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct TargetConfiguration {
    pub description: Option<String>,
    /// Values that replace the defaults of the target's parameters.
    #[serde(default)]
    pub parameters: BTreeMap<String, Value>,
    /// The TLS mode. The default is the strictest that the target supports.
    pub tls: Option<Tls>,
    /// Whether authentication is on, for a target whose `login` is optional.
    pub auth: Option<AuthMode>,
    /// The IP versions of the cluster's addresses. `--ip-family` takes precedence.
    pub ip_family: Option<IpFamily>,
}

impl Target {
    pub fn supports(&self, tls: Tls) -> bool {
        self.tls.as_ref().map_or(tls == Tls::None, |modes| match tls {
            Tls::None => modes.none.is_some(),
            Tls::Server => modes.server.is_some(),
            Tls::Mutual => modes.mutual.is_some(),
        })
    }

    pub fn supports_auth(&self, auth: AuthMode) -> bool {
        match auth {
            AuthMode::None => self.login.as_ref().is_none_or(|login| login.optional),
            AuthMode::Password => self.login.is_some(),
            AuthMode::Certificate => false,
        }
    }

    /// Whether the target names an operator, or creates its cluster with a custom resource, which implies an operator.
    pub fn has_operator(&self) -> bool {
        self.operator.is_some() || self.create.iter().any(applies_etcd_custom_resource)
    }

    /// Returns each list of steps, with its dotted path in the file.
    pub fn step_lists(&mut self) -> Vec<(&'static str, &mut Vec<InstallStep>)> {
        let mut lists = vec![
            ("install", &mut self.install),
            ("create", &mut self.create),
            ("scale", &mut self.scale),
            ("backup", &mut self.backup),
            ("restore", &mut self.restore),
            ("s3-restore", &mut self.s3_restore),
            ("stop", &mut self.stop),
            ("start", &mut self.start),
            ("delete", &mut self.delete),
        ];
        lists.extend(self.s3_backup.as_mut().map(|backup| ("s3-backup.steps", &mut backup.steps)));
        lists.extend(self.upgrade.as_mut().map(|upgrade| ("upgrade.steps", &mut upgrade.steps)));
        lists.extend(self.certificates.as_mut().map(|certificates| ("certificates.reload", &mut certificates.reload)));
        lists
    }
}

fn applies_etcd_custom_resource(step: &InstallStep) -> bool {
    let InstallStep::Apply(manifest) = step else { return false };
    manifest.objects().iter().any(|object| {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let group = api_version.split_once('/').map_or("", |(group, _version)| group);
        // Kubernetes' own groups either have no dot, as in `apps`, or end in `.k8s.io`.
        let is_custom = group.contains('.') && !group.ends_with(".k8s.io");
        is_custom && object["kind"].as_str().is_some_and(|kind| kind.to_lowercase().contains("etcd"))
    })
}

/// An inclusive range of minor releases, such as `1.32`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Releases {
    pub min: Option<String>,
    pub max: Option<String>,
}

impl Releases {
    /// Returns 1.32 for `1.32`, `1.32.x` or `v1.32.4`.
    pub(crate) fn parse_minor(release: &str) -> Option<Version> {
        Version::parse(release.trim_end_matches(".x")).map(|version| version.minor_release())
    }

    /// Whether the minor release of `release` is in the range.
    pub fn include(&self, release: &str) -> bool {
        let release = Self::parse_minor(release);
        let min = self.min.as_deref().and_then(Self::parse_minor);
        let max = self.max.as_deref().and_then(Self::parse_minor);
        release >= min && (max.is_none() || release <= max)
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
#[schemars(rename = "UsualEtcd")]
pub struct DefaultEtcd {
    pub version: Option<String>,
    /// An image in whose name `{version}` is replaced by the release.
    pub image: Option<String>,
    /// Whether the target brings its own etcd, whose release is `version`. Quorate then loads no etcd image.
    #[serde(default)]
    pub bundled: bool,
}

/// A rolling upgrade of etcd.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Upgrade {
    /// The release that the conformance suite upgrades from. Scenarios can use it as `$(upgrade.from)`.
    pub from: String,
    /// The release that the conformance suite upgrades to. Scenarios can use it as `$(upgrade.to)`.
    pub to: String,
    /// The steps that upgrade etcd. In these steps, `$(etcd.version)` and `$(image.etcd)` refer to the new release.
    pub steps: Vec<InstallStep>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Members {
    /// The labels of the members' pods.
    pub labels: BTreeMap<String, String>,
    /// The container that runs etcd. The default is `etcd`.
    pub container: Option<String>,
    /// The headless Service that gives the members their DNS names.
    pub service: String,
    /// The host name in a member's certificate. The default is `$(pod).SERVICE.$(namespace).svc`.
    pub host: Option<String>,
    /// The only number of members that the target can start with, if it is so limited.
    pub count: Option<usize>,
    #[serde(default)]
    pub ports: Ports,
    /// The ports that use TLS, if the scenario does. The default is both `client` and `peer`.
    #[serde(default = "access::both_ports")]
    pub tls_ports: Vec<Port>,
}

impl Members {
    pub fn container(&self) -> &str {
        self.container.as_deref().unwrap_or("etcd")
    }
}

/// The Secrets in which a user supplies certificates.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Certificates {
    pub secrets: Vec<TlsSecret>,
    /// Whether the target generates the certificates that the user has not supplied. If not, Quorate always supplies
    /// them.
    #[serde(default)]
    pub generated: bool,
    /// The steps that a user takes after changing the trusted CAs, which etcd reads only when it starts.
    #[serde(default)]
    pub reload: Vec<InstallStep>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct TlsSecret {
    pub secret: String,
    /// The Secret that has the key `ca`. The default is `secret`.
    pub ca_secret: Option<String>,
    pub ca: String,
    pub certificate: String,
    pub key: String,
    /// The DNS names that the certificate needs.
    #[serde(default)]
    pub names: Vec<String>,
    /// The certificate's common name, which etcd takes for a client's user name. The default is the Secret's name.
    pub common_name: Option<String>,
}

/// A target's settings for one requirement. Reports show them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(rename = "Terms")]
pub struct RequirementSettings {
    /// Replaces the requirement's own deadline.
    pub deadline: Option<Span>,
    /// Explains a known failure. The requirement still runs, and its failure still counts.
    pub known_failure: Option<KnownFailure>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KnownFailure {
    #[schemars(url)]
    pub link: String,
    pub why: Option<String>,
}
