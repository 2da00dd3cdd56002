//! A scenario file.

use crate::model::{DOMAIN, LabKind, Release, Requirement, Step};
use crate::value::{Size, Span};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;

/// A set-up, then steps that act, inject, heal and expect.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Scenario {
    /// Letters, digits, `-`, `_` and `.`, in parts joined by `/`, such as `quorum/leader-kill`.
    pub name: String,
    pub description: Option<String>,
    /// The URL of the report that this reproduces.
    pub source: Option<String>,
    /// For `--tag`. A scenario tagged `slow` is an ignored test under `cargo test`.
    #[serde(default)]
    pub tags: Vec<String>,
    pub requirement: Option<Requirement>,
    /// The ID of a requirement, whose set-up and steps this scenario has. It adds `parameters` and `must-fail`.
    pub breaks: Option<String>,
    pub lab: LabKind,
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
    /// Images to load before anything starts, such as `archive:FILE`. Those that pods name are loaded without this.
    #[serde(default)]
    pub images: Vec<String>,
    #[serde(default)]
    pub etcd: Etcd,
    #[serde(default)]
    pub dns: Dns,
    #[serde(default)]
    pub workload: WorkloadChoice,
    /// Upper limits on measures, such as `write-outage: 8s`.
    #[serde(default)]
    pub budgets: BTreeMap<String, Span>,
    /// Makes the scenario pass only if it fails in this way.
    pub must_fail: Option<MustFail>,
    /// Named values, used as `$(name)`, that a case or `--set` can override.
    #[serde(default)]
    pub values: BTreeMap<String, Value>,
    /// Variations, each run by itself.
    #[serde(default)]
    pub cases: Vec<Case>,
    /// Lists of overrides, as for a case's `set`. Each case is run with every combination of them.
    #[serde(default)]
    pub matrix: BTreeMap<String, Vec<Value>>,
    /// Steps that run before the members start, and before the target is installed.
    #[serde(default)]
    pub before: Vec<Steps>,
    #[serde(default)]
    pub steps: Vec<Steps>,
}

/// A step, or several, as when a value such as `$(fix)` stands for a list of them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Steps {
    One(Step),
    Several(Vec<Step>),
    Value(#[schemars(pattern(r"^\$\(.+\)$"))] String),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Dns {
    /// The cluster domain, which is `$(domain)`.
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
    /// A release such as `3.5.16`. One that the catalogue lacks is pulled from the official registry.
    pub version: Option<String>,
    /// An image to use instead: local, from a registry, or `archive:FILE`. `{version}` in it stands for the release.
    pub image: Option<String>,
    pub tls: Tls,
    /// Further flags for every member, such as `--snapshot-count=100`.
    pub flags: Vec<String>,
    /// Keeps each member's data on a disk of this size, in memory. Its write-ahead log takes 128 MB of that.
    pub disk: Option<Size>,
    pub urls: Urls,
    /// How long all members may take to serve. The default is 30s in `containers`, and 2m on Kubernetes.
    pub ready_within: Option<Span>,
}

impl Default for Etcd {
    fn default() -> Self {
        Self {
            members: 3,
            version: None,
            image: None,
            tls: Tls::None,
            flags: Vec::new(),
            disk: None,
            urls: Urls::Names,
            ready_within: None,
        }
    }
}

/// What members' URLs and certificates have, and so what peers and clients dial.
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
#[serde(untagged)]
pub enum WorkloadChoice {
    Preset(Preset),
    Custom(Workload),
}

impl Default for WorkloadChoice {
    fn default() -> Self {
        Self::Preset(Preset::Light)
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    /// No calls, and so no data checks.
    None,
    /// One key-value client and one Kubernetes-style client.
    Light,
    /// Three key-value clients.
    Kv,
    /// Three Kubernetes-style clients.
    Kubernetes,
    /// Three Cilium-style clients.
    Cilium,
    /// Three clients of each style.
    Mixed,
}

/// How many clients of each style run in the background; with none given, those of `light`. Fifty writes and fifty reads
/// a second run beside them.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Workload {
    /// Clients that put, get, range, delete and compare-and-swap.
    #[schemars(range(max = 256))]
    pub kv: u32,
    /// Clients that use guarded transactions, list then watch, and compact.
    #[schemars(range(max = 256))]
    pub kubernetes: u32,
    /// Clients that keep keys on leases, take locks and watch a prefix.
    #[schemars(range(max = 256))]
    pub cilium: u32,
    /// Watches of the Kubernetes-style keys that start, again and again, at the oldest revision that is left.
    #[schemars(range(max = 16))]
    pub replay: u32,
    /// How long a `kubernetes` or `cilium` client keeps a watch before it resumes in a new one. Usually 1.5 to 6 s.
    pub watch_for: Option<Span>,
    /// Whether watches ask how far they have got when they have been quiet.
    pub progress: bool,
    /// Whether one of the `kubernetes` clients compacts.
    pub compact: bool,
    /// The most calls a second for each client.
    #[schemars(range(min = 1, max = 100_000))]
    pub rate: u32,
    pub reads: Reads,
    /// The fewest acknowledged writes a second for the run to count.
    #[schemars(range(min = 0))]
    pub min_write_rate: Option<f64>,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            kv: 0,
            kubernetes: 0,
            cilium: 0,
            replay: 0,
            watch_for: None,
            progress: true,
            compact: true,
            rate: 10,
            reads: Reads::Linearizable,
            min_write_rate: None,
        }
    }
}

/// How key-value clients read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Reads {
    Linearizable,
    /// From the member's own store, and allowed to be stale.
    Serializable,
    /// From the member's own store, but judged as if linearizable.
    SerializableJudgedStrictly,
}

impl WorkloadChoice {
    pub fn resolve(&self) -> Option<Workload> {
        let (kv, kubernetes, cilium) = match self {
            Self::Custom(workload @ Workload { kv: 0, kubernetes: 0, cilium: 0, .. }) => {
                return Some(Workload { kv: 1, kubernetes: 1, ..workload.clone() });
            }
            Self::Custom(workload) => return Some(workload.clone()),
            Self::Preset(Preset::None) => return None,
            Self::Preset(Preset::Light) => (1, 1, 0),
            Self::Preset(Preset::Kv) => (3, 0, 0),
            Self::Preset(Preset::Kubernetes) => (0, 3, 0),
            Self::Preset(Preset::Cilium) => (0, 0, 3),
            Self::Preset(Preset::Mixed) => (3, 3, 3),
        };
        Some(Workload { kv, kubernetes, cilium, ..Workload::default() })
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct MustFail {
    /// A check such as `linearizability`, or an expectation such as `quorum`.
    pub check: Option<String>,
    pub cause: Option<String>,
    /// A cause that must not be among those found.
    pub not_cause: Option<String>,
    /// The step that must fail, counted from 1 with the steps of `before`; the set-up is 0. A check of the whole run must
    /// fail at or after it. The default is any step from the first fault on.
    pub step: Option<usize>,
    /// Safety checks that may fail besides `check`. Any other that does fails the scenario.
    #[serde(default)]
    pub also: Vec<String>,
    /// Text that the failure must contain, where the same check could fail in another way.
    pub says: Option<String>,
    /// For a failure that depends on timing: a run that passes is followed by another, up to this many in all.
    #[schemars(range(min = 2, max = 50))]
    pub tries: Option<u32>,
    /// How often one try was measured to fail so, such as `7/20`.
    pub hit_rate: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Case {
    pub name: String,
    /// Overrides: a name from `values`, or a dotted path such as `etcd.version`.
    #[serde(default)]
    pub set: BTreeMap<String, Value>,
    pub must_fail: Option<MustFail>,
}
