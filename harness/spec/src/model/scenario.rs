//! A scenario file.

use crate::model::{DOMAIN, LabKind, Release, Requirement, Step, WorkloadChoice};
use crate::value::{Cpu, Size, Span};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

/// An etcd cluster to set up, and the steps to run against it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Scenario {
    /// Letters, digits, `-`, `_` and `.`, in parts joined by `/`, such as `quorum/leader-kill`.
    pub name: String,
    pub description: Option<String>,
    /// The URL of the bug report that the scenario reproduces.
    pub source: Option<String>,
    /// Words that `--tag` selects scenarios by. Under `cargo test`, a scenario tagged `slow` is an ignored test.
    #[serde(default)]
    pub tags: Vec<String>,
    pub requirement: Option<Requirement>,
    /// The ID of a requirement that must fail because of a planted defect. The scenario inherits that requirement's
    /// set-up and steps, and adds `parameters` and `must-fail`.
    pub breaks: Option<String>,
    pub lab: LabKind,
    /// The IP versions of the members' addresses.
    #[serde(default)]
    pub ip_family: IpFamily,
    /// Gives the lab disks that can lose power. Only steps in Rust need it, as a `power-cut` in a file implies it.
    #[serde(default)]
    pub power_cuts: bool,
    #[serde(default)]
    pub kind: Kind,
    /// What runs etcd on Kubernetes: a built-in target's name, or a file. The default is `reference`.
    pub target: Option<String>,
    /// Which of the target's releases is installed at the start.
    #[serde(default)]
    pub release: Release,
    /// Overrides for the target's parameters.
    #[serde(default)]
    pub parameters: BTreeMap<String, Value>,
    /// Images to load before anything starts, such as `archive:FILE`. Images that pods name need not be listed.
    #[serde(default)]
    pub images: Vec<String>,
    #[serde(default)]
    pub etcd: Etcd,
    #[serde(default)]
    pub dns: Dns,
    #[serde(default)]
    pub workload: WorkloadChoice,
    /// Repeats the steps in rounds on the same cluster, until this much time has passed.
    pub soak: Option<Span>,
    /// Upper limits on measures, such as `write-outage: 8s`.
    #[serde(default)]
    pub budgets: BTreeMap<String, Span>,
    /// Makes the scenario a reproduction of a known failure: it passes only if it fails in this way.
    pub must_fail: Option<MustFail>,
    /// Named values, used as `$(name)`, that a case or `--set` can override.
    #[serde(default)]
    pub values: BTreeMap<String, Value>,
    /// Variations of the scenario, each of which is run separately.
    #[serde(default)]
    pub cases: Vec<Case>,
    /// Several settings for each key, such as `etcd.version: [3.4.23, 3.5.16]`. Each case is run with every
    /// combination.
    #[serde(default)]
    pub matrix: BTreeMap<String, Vec<Value>>,
    /// Steps that run before the members start, and before the target is installed.
    #[serde(default)]
    pub before: Vec<Steps>,
    #[serde(default)]
    pub steps: Vec<Steps>,
}

/// One step, a list of steps, or a value such as `$(fix)` that holds a list of steps.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Steps {
    One(Step),
    Several(Vec<Step>),
    Value(#[schemars(pattern(r"^\$\(.+\)$"))] String),
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum IpFamily {
    #[default]
    Ipv4,
    /// Members have only an IPv6 address.
    Ipv6,
    /// Members have an address of each version. IPv4 is the primary one.
    Dual,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Dns {
    /// The cluster domain, which is also the value `$(domain)`.
    pub domain: String,
}

impl Default for Dns {
    fn default() -> Self {
        Self { domain: DOMAIN.to_owned() }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kind {
    /// `three-workers` (the default), `five-workers`, `one-node`, `control-plane-only`, or a kind config file.
    pub config: Option<String>,
    /// The Kubernetes version, such as `1.34.3`.
    pub kubernetes: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Etcd {
    #[schemars(range(min = 1, max = 7))]
    pub members: usize,
    /// A release such as `3.5.16`. A release that is not in the image catalogue is pulled from the official registry.
    pub version: Option<String>,
    /// An etcd image to use instead: local, from a registry, or `archive:FILE`. `{version}` in its name is replaced by
    /// the release.
    pub image: Option<String>,
    pub tls: Tls,
    /// Whether authentication is on, and how Quorate's clients log in. The default is `none`, unless the target always
    /// has a `login`.
    pub auth: AuthMode,
    /// `containers` only. Extra flags for every member, such as `--snapshot-count=100`.
    pub flags: Vec<String>,
    /// `containers` only. Puts each member's data on an in-memory disk of this size. The write-ahead log takes 128 MB
    /// of it.
    pub disk: Option<Size>,
    /// `containers` only. Limits each member's CPU, such as `500m`.
    pub cpu: Option<Cpu>,
    /// `containers` only. Limits each member's memory, such as `256MiB`.
    pub memory: Option<Size>,
    pub urls: Urls,
    /// How long the members may take to start serving. The default is 30s in `containers`, and 2m on Kubernetes.
    pub ready_within: Option<Span>,
}

impl Default for Etcd {
    fn default() -> Self {
        Self {
            members: 3,
            version: None,
            image: None,
            tls: Tls::None,
            auth: AuthMode::None,
            flags: Vec::new(),
            disk: None,
            cpu: None,
            memory: None,
            urls: Urls::Names,
            ready_within: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum AuthMode {
    None,
    /// Clients log in with a user name and a password.
    Password,
    /// `containers` only, and needs `tls: mutual`. A client's user name is the common name of its certificate.
    Certificate,
}

/// Whether the members' URLs and certificates use DNS names or IP addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Urls {
    Names,
    Addresses,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Tls {
    /// Plain http.
    None,
    /// Both ports serve TLS, and ask for no client certificate.
    Server,
    /// Both ports serve TLS, and demand a client certificate.
    Mutual,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct MustFail {
    /// The check that must fail, such as `linearizability`, or the condition that must fail, such as `quorum`.
    pub check: Option<String>,
    /// A cause that Quorate must find for the failure.
    pub cause: Option<String>,
    /// A cause that Quorate must not find.
    pub not_cause: Option<String>,
    /// The number of the step that must fail. Steps count from 1, including those in `before`, and the set-up is 0. A
    /// check that judges the whole run must fail in this step or later. The default is any step from the first fault
    /// on.
    pub step: Option<usize>,
    /// Other safety checks that are allowed to fail too. If any further safety check fails, the scenario fails.
    #[serde(default)]
    pub also: Vec<String>,
    /// Text that the failure message must contain. Use it if the same check could fail for another reason.
    pub says: Option<String>,
    /// For a failure that depends on timing: how many runs Quorate may make to show it.
    #[schemars(range(min = 2, max = 50))]
    pub tries: Option<u32>,
    /// For a failure that depends on timing: how often it was measured to occur, such as `7/20`.
    pub hit_rate: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Case {
    pub name: String,
    /// Overrides. Each key is a name from `values`, or a dotted path such as `etcd.version`.
    #[serde(default)]
    pub set: BTreeMap<String, Value>,
    pub must_fail: Option<MustFail>,
}
