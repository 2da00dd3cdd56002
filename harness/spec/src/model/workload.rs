//! The background clients of a scenario.

use crate::value::Span;
use schemars::JsonSchema;
use serde::Deserialize;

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

/// The number of background clients of each style. If no number is given, the clients are those of `light`. Quorate
/// also makes fifty writes and fifty reads a second, to measure outages.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Workload {
    /// Clients that put, get, range, delete and compare-and-swap.
    #[schemars(range(max = 256))]
    pub kv: u32,
    /// Clients that act like kube-apiserver: they use conditional transactions, list and then watch, and compact.
    #[schemars(range(max = 256))]
    pub kubernetes: u32,
    /// Clients that act like a Cilium agent: they keep keys and locks on leases, and watch a prefix.
    #[schemars(range(max = 256))]
    pub cilium: u32,
    /// Clients that use every option of etcd's requests, including locks and elections, and send requests that etcd must
    /// refuse. They need etcd 3.4 or later.
    #[schemars(range(max = 256))]
    pub api: u32,
    /// Whether the `api` clients name revisions in the reads inside their transactions.
    pub revisions_in_txn: bool,
    /// Watchers of the `kubernetes` clients' keys that keep restarting from an old revision, as far back as the latest
    /// compaction.
    #[schemars(range(max = 16))]
    pub replay: u32,
    /// Watchers of the `kubernetes` clients' keys that keep restarting from a revision that the store has not reached.
    #[schemars(range(max = 16))]
    pub watch_ahead: u32,
    /// How long a `kubernetes` or `cilium` client keeps a watch open before it resumes in a new watch. The default is a
    /// random time from 1.5 to 6 s.
    pub watch_for: Option<Span>,
    /// Whether a watch requests a progress notification whenever it has been quiet.
    pub progress: bool,
    /// Whether one of the `kubernetes` clients compacts, and whether the `api` clients do.
    pub compact: bool,
    /// The maximum number of calls a second for each client.
    #[schemars(range(min = 1, max = 100_000))]
    pub rate: u32,
    pub reads: Reads,
    /// The minimum number of acknowledged writes a second. A slower run fails the check `enough-calls`.
    #[schemars(range(min = 0))]
    pub min_write_rate: Option<f64>,
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            kv: 0,
            kubernetes: 0,
            cilium: 0,
            api: 0,
            revisions_in_txn: true,
            replay: 0,
            watch_ahead: 0,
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
    /// Serializable reads, which may be stale.
    Serializable,
    /// Serializable reads that are judged as if they were linearizable.
    SerializableJudgedStrictly,
}

impl WorkloadChoice {
    /// Returns the detailed form, or `None` for `workload: none`.
    pub fn resolve(&self) -> Option<Workload> {
        let defaults = Workload::default();
        Some(match self {
            Self::Preset(Preset::None) => return None,
            Self::Preset(Preset::Light) => Workload { kv: 1, kubernetes: 1, ..defaults },
            Self::Preset(Preset::Kv) => Workload { kv: 3, ..defaults },
            Self::Preset(Preset::Kubernetes) => Workload { kubernetes: 3, ..defaults },
            Self::Preset(Preset::Cilium) => Workload { cilium: 3, ..defaults },
            Self::Preset(Preset::Mixed) => Workload { kv: 3, kubernetes: 3, cilium: 3, ..defaults },
            Self::Custom(custom @ Workload { kv: 0, kubernetes: 0, cilium: 0, api: 0, .. }) => {
                Workload { kv: 1, kubernetes: 1, ..custom.clone() }
            }
            Self::Custom(custom) => custom.clone(),
        })
    }
}
