//! Programs that run inside the lab, beside etcd.

use crate::model::Nodes;
use crate::value::{Selector, Span};
use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Exec {
    pub command: Vec<String>,
    /// `tools` (the default, a shell with busybox), `etcd`, `coredns`, `apiserver`, `node`, or any other image.
    pub image: Option<String>,
    /// Of a built-in image. For `etcd` the default is the scenario's.
    pub version: Option<String>,
    /// Texts, by their names under `/lab`.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// In `containers`: runs once beside each of these members, with its address and its `/lab`.
    pub on: Option<Selector>,
    /// On Kubernetes: runs on the first of these nodes.
    pub node: Option<Nodes>,
    /// On Kubernetes: Secrets to mount, each at `/secrets/NAME`.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// It must end with a status other than 0.
    #[serde(default)]
    pub fails: bool,
    /// Text that its output must contain.
    pub output: Option<String>,
    /// The default is a minute.
    pub within: Option<Span>,
}

/// Unless told otherwise it has every member as an endpoint, and with TLS the lab's CA and client certificate.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApiServer {
    /// A Kubernetes release.
    pub version: Option<String>,
    /// Each is `--name=value`, and replaces a flag of that name.
    #[serde(default)]
    pub flags: Vec<String>,
    /// The names of flags to take away.
    #[serde(default)]
    pub without: Vec<String>,
}
