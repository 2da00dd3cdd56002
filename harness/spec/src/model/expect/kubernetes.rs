//! Conditions on pods, their logs, and the API.

use crate::value::Selector;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Readiness {
    Ready,
    Unready,
}

/// Takes `kind` and `name`, or else `labels`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ObjectExpectation {
    /// With `labels`, the default is every namespaced kind.
    pub kind: Option<String>,
    pub name: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// The default is the scenario's namespace.
    pub namespace: Option<String>,
    /// No matching object may exist. Without this key, at least one must exist.
    #[serde(default)]
    pub absent: bool,
    /// Fields that each matching object must have, with their values.
    pub has: Option<Map<String, Value>>,
    /// Reads from the API server's cache, as controllers do, instead of from etcd.
    #[serde(default)]
    pub cached: bool,
}

/// Takes `contains` or `matches`. The logs of containers that have died are searched too.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogExpectation {
    /// The members whose logs are searched. The default is all members.
    pub member: Option<Selector>,
    /// Searches the logs of the pods whose names start with this prefix, such as `coredns`, instead of the members'
    /// logs.
    pub pod: Option<String>,
    pub contains: Option<String>,
    #[schemars(extend("format" = "regex"))]
    pub matches: Option<String>,
    #[serde(default)]
    pub since: Since,
    /// No matching line may exist.
    #[serde(default)]
    pub absent: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Since {
    /// Searches from the start of the latest step that changed something, so that an older line is not mistaken for a
    /// new one.
    #[default]
    LastAction,
    Start,
}

/// In `containers`, the members and CoreDNS count as pods.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PodExpectation {
    /// The default is all members.
    pub member: Option<Selector>,
    /// Selects the pods whose names start with this prefix, instead of members.
    pub name: Option<String>,
    pub state: PodState,
    /// Exactly this many of the selected pods must be in the state. By default all of them must be, and there must be
    /// at least one.
    pub count: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
pub enum PodState {
    Pending,
    /// The pod's containers are running, whether or not the pod is ready.
    Running,
    Ready,
    /// A container has exited, and the kubelet will start it again.
    Crashing,
    Terminating,
    Exited,
    /// There is no such pod.
    Gone,
}
