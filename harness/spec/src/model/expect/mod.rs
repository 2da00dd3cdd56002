//! The `expect` step and its conditions.

mod condition;
mod kubernetes;
mod network;

pub use {condition::*, kubernetes::*, network::*};

use crate::value::Span;
use schemars::JsonSchema;
use serde::Deserialize;

/// One or more conditions that must be true at the same time. With neither `within` nor `for`, they are checked once.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Expect {
    /// Whether a write commits through any member.
    pub quorum: Option<bool>,
    /// Exactly this many voting members of the same cluster answer a linearizable read.
    #[schemars(range(max = 7))]
    pub healthy_members: Option<usize>,
    /// Every voting member answers a linearizable read. With a target, the cluster must also have the requested size
    /// and no learner.
    pub recovered: Option<bool>,
    /// etcd's member list no longer has the ID of any member that `lose-node` has hit.
    pub replaced: Option<bool>,
    /// Whether the cluster still has the ID that it had at the start.
    pub same_cluster: Option<bool>,
    /// Whether the keys that were written at the start are still there, unchanged.
    pub same_data: Option<bool>,
    /// The members run on exactly this many nodes.
    pub nodes: Option<usize>,
    /// Whether each member has a node to itself, and a scheduling rule that keeps it apart from the other members.
    pub spread: Option<bool>,
    /// etcd's member list has exactly this many entries, including learners.
    #[schemars(range(max = 7))]
    pub members: Option<usize>,
    /// Whether each pod's readiness, and the status that the target reports, match the real state of etcd.
    pub true_status: Option<bool>,
    /// Whether the target's client Service leads only to members that serve, and to at least one while any serves.
    pub service: Option<bool>,
    /// Whether any object that the target created for a deleted cluster remains, apart from volumes.
    pub leftovers: Option<bool>,
    /// Whether `quorate diagnose` would find no fault. Any faults that it finds are reported as the causes of the
    /// failure.
    pub faultless: Option<bool>,
    /// etcd's member list has exactly this many learners.
    #[schemars(range(max = 7))]
    pub learners: Option<usize>,
    /// Every member reports this release.
    pub version: Option<String>,
    /// This alarm is raised. With `none`, no alarm is raised.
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
    /// The conditions must become true within this time. Right after a fault or a `heal`, the time counts from that
    /// fault or heal.
    pub within: Option<Span>,
    /// Once true, the conditions must stay true for this long.
    #[serde(rename = "for")]
    pub hold: Option<Span>,
    /// Needs `within`. The conditions count as true only after they have held for this long.
    pub steady: Option<Span>,
    /// Needs `within`. The expectation also passes if the time runs out and the cluster is down, so that no write
    /// commits. If the cluster is still down at the end of the run, the data is not read back.
    #[serde(default)]
    pub or_down: bool,
    /// Needs `within`. Records under this name how long the conditions took to become true.
    pub measure: Option<String>,
    /// Needs `within`. `within` and `measure` count from the latest fault or heal, even if other steps came after it.
    #[serde(default)]
    pub since_fault: bool,
}

impl Expect {
    /// Returns the conditions that are set, in the order in which they are checked. A failure reports the first false
    /// one.
    pub fn conditions(&self) -> Vec<Condition<'_>> {
        // There is no `..` here, so adding a field to `Expect` causes a compile error until the field is listed.
        let Self {
            quorum,
            healthy_members,
            recovered,
            replaced,
            same_cluster,
            same_data,
            nodes,
            spread,
            members,
            learners,
            true_status,
            service,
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
            since_fault: _,
        } = self;
        let all = [
            quorum.map(Condition::Quorum),
            replaced.map(Condition::Replaced),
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
            service.map(Condition::Service),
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

/// Takes `events` or `count`. In both cases, events and progress notifications must have arrived in order.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WatchExpectation {
    pub name: String,
    /// Every event that the watch has delivered, each as `PUT key=value` or `DELETE key`.
    pub events: Option<Vec<String>>,
    /// The number of events that the watch has delivered.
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
    /// The lease's key exists, and the lease was never lost.
    Kept,
    /// The lease's key exists, perhaps on a replacement lease.
    Held,
    /// The lease's key does not exist.
    Gone,
}
