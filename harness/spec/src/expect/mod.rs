//! Expectations.

mod kubernetes;
mod network;

pub use {kubernetes::*, network::*};

use crate::{Selector, Span, Usage};
use schemars::JsonSchema;
use serde::Deserialize;
use std::fmt;

/// The keys of [`Expect`] that are conditions. `must-fail` refers to one that failed by its key.
pub(crate) const CONDITIONS: [&str; 23] = [
    "quorum",
    "healthy-members",
    "recovered",
    "same-cluster",
    "same-data",
    "nodes",
    "spread",
    "members",
    "learners",
    "true-status",
    "leftovers",
    "faultless",
    "version",
    "alarm",
    "tls",
    "served",
    "dns",
    "log",
    "pod",
    "watch",
    "lease",
    "apiserver",
    "object",
];

/// The names by which `must-fail` refers to any other step that failed.
pub(crate) const STEP_CHECKS: [&str; 9] =
    ["set-up", "drain", "leader", "assertion", "call", "exec", "restart", "membership", "target"];

/// One or more conditions that must be true together. With neither `within` nor `for`, they are looked at once.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Expect {
    /// Whether a write commits through any member.
    pub quorum: Option<bool>,
    /// Exactly this many voters answer a linearizable read, as members of one cluster.
    #[schemars(range(max = 7))]
    pub healthy_members: Option<usize>,
    /// Every voter answers a linearizable read. On Kubernetes, the members are as many voters as were asked for.
    pub recovered: Option<bool>,
    /// Whether the cluster's ID is the one that it had at the start.
    pub same_cluster: Option<bool>,
    /// Whether the keys that were written at the start are still there, unchanged.
    pub same_data: Option<bool>,
    /// The members run on exactly this many nodes.
    pub nodes: Option<usize>,
    /// Whether each member has a node of its own, and a scheduling rule that keeps it from the others.
    pub spread: Option<bool>,
    /// The membership has exactly this many entries, learners among them.
    #[schemars(range(max = 7))]
    pub members: Option<usize>,
    /// Whether etcd bears out each pod's readiness, and every claim of the target's `status`.
    pub true_status: Option<bool>,
    /// Whether anything that the target made for a deleted cluster is left, apart from volumes.
    pub leftovers: Option<bool>,
    /// Whether `quorate diagnose` would find no fault. Those that it finds become the causes of the failure.
    pub faultless: Option<bool>,
    /// The membership has exactly this many learners.
    #[schemars(range(max = 7))]
    pub learners: Option<usize>,
    /// Every member reports this release.
    pub version: Option<String>,
    pub alarm: Option<Alarm>,
    pub tls: Option<TlsExpectation>,
    pub served: Option<ServedExpectation>,
    pub dns: Option<DnsExpectation>,
    pub log: Option<LogExpectation>,
    pub pod: Option<PodExpectation>,
    pub watch: Option<WatchExpectation>,
    pub lease: Option<LeaseExpectation>,
    /// Whether the API server's `/readyz` passes.
    pub apiserver: Option<Readiness>,
    pub object: Option<ObjectExpectation>,
    /// It must come true within this time. Straight after a fault or a heal, the time counts from that.
    pub within: Option<Span>,
    /// Once true, it must stay true for this long.
    #[serde(rename = "for")]
    pub hold: Option<Span>,
    /// It has come true only once it has stayed so for this long.
    pub steady: Option<Span>,
    /// It also holds if no member serves when the time is up. The data is then not read back.
    #[serde(default)]
    pub or_down: bool,
    /// Records under this name how long it took to come true.
    pub measure: Option<String>,
}

impl Expect {
    /// The keys of the conditions that it has.
    pub fn conditions(&self) -> Vec<&'static str> {
        // In the order of `CONDITIONS`.
        let has: [bool; CONDITIONS.len()] = [
            self.quorum.is_some(),
            self.healthy_members.is_some(),
            self.recovered.is_some(),
            self.same_cluster.is_some(),
            self.same_data.is_some(),
            self.nodes.is_some(),
            self.spread.is_some(),
            self.members.is_some(),
            self.learners.is_some(),
            self.true_status.is_some(),
            self.leftovers.is_some(),
            self.faultless.is_some(),
            self.version.is_some(),
            self.alarm.is_some(),
            self.tls.is_some(),
            self.served.is_some(),
            self.dns.is_some(),
            self.log.is_some(),
            self.pod.is_some(),
            self.watch.is_some(),
            self.lease.is_some(),
            self.apiserver.is_some(),
            self.object.is_some(),
        ];
        CONDITIONS.into_iter().zip(has).filter(|(_, has)| *has).map(|(key, _)| key).collect()
    }

    pub(crate) fn selectors(&self) -> Vec<Selector> {
        let tls = self.tls.as_ref().and_then(|tls| tls.member);
        let served = self.served.as_ref().and_then(|served| served.member);
        let dns = self.dns.as_ref().and_then(|dns| dns.member);
        let log = self.log.as_ref().and_then(|log| log.member);
        let pod = self.pod.as_ref().and_then(|pod| pod.member);
        [tls, served, dns, log, pod].into_iter().flatten().collect()
    }

    pub(crate) fn asks_etcd(&self) -> bool {
        [self.quorum, self.recovered, self.same_cluster, self.same_data, self.spread, self.true_status, self.faultless]
            .iter()
            .any(Option::is_some)
            || [self.healthy_members, self.nodes, self.members, self.learners].iter().any(Option::is_some)
            || [self.version.is_some(), self.alarm.is_some(), self.tls.is_some(), self.served.is_some()].contains(&true)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Alarm {
    #[serde(rename = "none")]
    None,
    NoSpace,
    Corrupt,
}

/// Takes `events` or `count`. Either way, events and progress notifications must have come in order.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WatchExpectation {
    pub name: String,
    /// All that it has delivered, each as `PUT key=value` or `DELETE key`.
    pub events: Option<Vec<String>>,
    pub count: Option<usize>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LeaseExpectation {
    pub name: String,
    pub state: LeaseState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum LeaseState {
    /// Its key is there, and it has never been lost.
    Kept,
    /// Its key is there, perhaps on a lease that took its place.
    Held,
    /// Its key is not there.
    Gone,
}

/// Displays a variant as it is spelt in a file.
macro_rules! spelt {
    ($name:ty, $spell:expr) => {
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&$spell(&format!("{self:?}")))
            }
        }
    };
}

fn kebab(variant: &str) -> String {
    let spaced = variant.chars().flat_map(|c| c.is_uppercase().then_some('-').into_iter().chain(c.to_lowercase()));
    spaced.skip(1).collect()
}

spelt!(Port, kebab);
spelt!(Identity, kebab);
spelt!(Usage, kebab);
spelt!(Readiness, kebab);
spelt!(LeaseState, kebab);
spelt!(Alarm, str::to_uppercase);
spelt!(Handshake, kebab);
spelt!(RecordKind, str::to_uppercase);
spelt!(ResponseCode, str::to_uppercase);
spelt!(PodState, str::to_owned);
