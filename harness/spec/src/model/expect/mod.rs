//! Expectations.

mod condition;
mod kubernetes;
mod network;

pub use {condition::*, kubernetes::*, network::*};

use crate::value::Span;
use schemars::JsonSchema;
use serde::Deserialize;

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
    /// Needs `within`. The expectation also passes if the time runs out and the cluster is down, so that no write commits.
    /// If the cluster is still down at the end of the run, the data is not read back.
    #[serde(default)]
    pub or_down: bool,
    /// Records under this name how long it took to come true.
    pub measure: Option<String>,
}

impl Expect {
    /// Returns the conditions that are set, in the order in which they are checked. A failure reports the first false one.
    pub fn conditions(&self) -> Vec<Condition<'_>> {
        // There is no `..` here, so a new key does not compile until it is listed.
        let Self {
            quorum,
            healthy_members,
            recovered,
            same_cluster,
            same_data,
            nodes,
            spread,
            members,
            learners,
            true_status,
            leftovers,
            faultless,
            version,
            alarm,
            tls,
            served,
            dns,
            log,
            pod,
            watch,
            lease,
            apiserver,
            object,
            within: _,
            hold: _,
            steady: _,
            or_down: _,
            measure: _,
        } = self;
        let all = [
            quorum.map(Condition::Quorum),
            healthy_members.map(Condition::HealthyMembers),
            recovered.map(Condition::Recovered),
            same_cluster.map(Condition::SameCluster),
            same_data.map(Condition::SameData),
            nodes.map(Condition::Nodes),
            members.map(Condition::Members),
            learners.map(Condition::Learners),
            version.as_deref().map(Condition::Version),
            alarm.map(Condition::Alarm),
            spread.map(Condition::Spread),
            true_status.map(Condition::TrueStatus),
            faultless.map(Condition::Faultless),
            leftovers.map(Condition::Leftovers),
            tls.as_ref().map(Condition::Tls),
            served.as_ref().map(Condition::Served),
            watch.as_ref().map(Condition::Watch),
            lease.as_ref().map(Condition::Lease),
            apiserver.map(Condition::Apiserver),
            object.as_ref().map(Condition::Object),
            dns.as_ref().map(Condition::Dns),
            log.as_ref().map(Condition::Log),
            pod.as_ref().map(Condition::Pod),
        ];
        all.into_iter().flatten().collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum LeaseState {
    /// Its key is there, and it has never been lost.
    Kept,
    /// Its key is there, perhaps on a lease that took its place.
    Held,
    /// Its key is not there.
    Gone,
}
