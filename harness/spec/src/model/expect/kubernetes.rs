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
    /// With `labels`, the default is every kind that has namespaces.
    pub kind: Option<String>,
    pub name: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// The default is the scenario's.
    pub namespace: Option<String>,
    /// There is no such object. Otherwise there is at least one.
    #[serde(default)]
    pub absent: bool,
    /// Fields that each has, with these values.
    pub has: Option<Map<String, Value>>,
    /// Asks the API server's cache, as controllers do, and not etcd.
    #[serde(default)]
    pub cached: bool,
}

/// Takes `contains` or `matches`. Containers that have died count too.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LogExpectation {
    /// Whose log. The default is any member's.
    pub member: Option<Selector>,
    /// Instead of members, the pods whose names start with this, such as `coredns`.
    pub pod: Option<String>,
    pub contains: Option<String>,
    #[schemars(extend("format" = "regex"))]
    pub matches: Option<String>,
    #[serde(default)]
    pub since: Since,
    /// No such line may be there.
    #[serde(default)]
    pub absent: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Since {
    /// Since the latest step that changed something began, so that an older line cannot stand in for a new one.
    #[default]
    LastAction,
    Start,
}

/// In `containers`, a member's container and that of CoreDNS count as pods.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PodExpectation {
    /// The default is all members.
    pub member: Option<Selector>,
    /// Instead of members, the pods whose names start with this.
    pub name: Option<String>,
    pub state: PodState,
    /// Exactly this many are in the state. The default is all of them, and at least one.
    pub count: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
pub enum PodState {
    Pending,
    /// Its containers run, whether or not it is ready.
    Running,
    Ready,
    /// A container has exited, and the kubelet will start it again.
    Crashing,
    Terminating,
    Exited,
    /// There is no such pod.
    Gone,
}
