//! The steps that run other programs inside the lab.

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
    /// The release of a built-in image. For `etcd`, the default is the scenario's release.
    pub version: Option<String>,
    /// Files to create in `/lab`, as a mapping from name to text.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// `containers` only. Runs the command once for each of these members, with that member's IP address and its
    /// `/lab`.
    pub on: Option<Selector>,
    /// Kubernetes only. Runs the command on the first of these nodes.
    pub node: Option<Nodes>,
    /// Kubernetes only. Secrets to mount, each at `/secrets/NAME`.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// The command must exit with a status other than 0. This needs `output` too.
    #[serde(default)]
    pub fails: bool,
    /// Text that the command's output must contain.
    pub output: Option<String>,
    /// The time limit. The default is 1 minute.
    pub within: Option<Span>,
}

/// By default the server has every member as an endpoint. With TLS, it uses the lab's CA and client certificate.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApiServer {
    /// A Kubernetes release.
    pub version: Option<String>,
    /// Flags to set, each as `--name=value`. A flag replaces any existing flag of the same name.
    #[serde(default)]
    pub flags: Vec<String>,
    /// The names of flags to remove.
    #[serde(default)]
    pub without: Vec<String>,
}
