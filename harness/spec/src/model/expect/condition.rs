//! The conditions of an `expect` step, one at a time.

use super::{
    Alarm, DnsExpectation, LeaseExpectation, LogExpectation, ObjectExpectation, PodExpectation, Readiness,
    ServedExpectation, TlsExpectation, WatchExpectation,
};
use crate::model::Capability;
use crate::value::Selector;
use strum::IntoEnumIterator;

/// One key of an [`Expect`](super::Expect) that can be true or false, with its value. The fields of `Expect` document
/// the conditions.
#[derive(Clone, Copy, Debug, strum::EnumDiscriminants)]
#[strum_discriminants(
    name(ConditionKind),
    derive(PartialOrd, Ord, Hash, strum::Display, strum::EnumIter, strum::IntoStaticStr),
    strum(serialize_all = "kebab-case")
)]
pub enum Condition<'a> {
    Quorum(bool),
    HealthyMembers(usize),
    Recovered(bool),
    Replaced(bool),
    SameCluster(bool),
    SameData(bool),
    Nodes(usize),
    Spread(bool),
    Members(usize),
    Learners(usize),
    TrueStatus(bool),
    Service(bool),
    Leftovers(bool),
    Faultless(bool),
    Version(&'a str),
    Alarm(Alarm),
    Tls(&'a TlsExpectation),
    Served(&'a ServedExpectation),
    Dns(&'a DnsExpectation),
    Log(&'a LogExpectation),
    Pod(&'a PodExpectation),
    Watch(&'a WatchExpectation),
    Lease(&'a LeaseExpectation),
    Apiserver(Readiness),
    Object(&'a ObjectExpectation),
}

impl ConditionKind {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::iter()
    }

    /// Returns the condition's key in YAML, which is also its name in `must-fail.check`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// What validation must know about a condition.
struct ConditionInfo {
    needs_running_members: bool,
    capability: Option<Capability>,
    selector: Option<Selector>,
}

impl Condition<'_> {
    pub fn kind(&self) -> ConditionKind {
        self.into()
    }

    pub(crate) fn needs_running_members(&self) -> bool {
        self.info().needs_running_members
    }

    /// Returns what the lab must be able to do to check the condition.
    pub(crate) fn capability(&self) -> Option<Capability> {
        self.info().capability
    }

    /// Returns the members that the condition names.
    pub fn selector(&self) -> Option<Selector> {
        self.info().selector
    }

    #[deny(clippy::wildcard_enum_match_arm)]
    fn info(&self) -> ConditionInfo {
        let of_etcd = ConditionInfo { needs_running_members: true, capability: None, selector: None };
        let of_environment = ConditionInfo { needs_running_members: false, capability: None, selector: None };
        match self {
            Self::Quorum(_)
            | Self::HealthyMembers(_)
            | Self::Recovered(_)
            | Self::Replaced(_)
            | Self::SameCluster(_)
            | Self::SameData(_)
            | Self::Members(_)
            | Self::Learners(_)
            | Self::Version(_)
            | Self::Alarm(_) => of_etcd,
            Self::Nodes(_) | Self::Spread(_) => ConditionInfo { capability: Some(Capability::Nodes), ..of_etcd },
            Self::TrueStatus(_) | Self::Service(_) => ConditionInfo { capability: Some(Capability::Target), ..of_etcd },
            Self::Faultless(_) => ConditionInfo { capability: Some(Capability::KubeApi), ..of_etcd },
            Self::Tls(tls) => ConditionInfo { selector: tls.member, ..of_etcd },
            Self::Served(served) => ConditionInfo { selector: served.member, ..of_etcd },
            Self::Dns(dns) => ConditionInfo { selector: dns.member, ..of_environment },
            Self::Log(log) => ConditionInfo { selector: log.member, ..of_environment },
            Self::Pod(pod) => ConditionInfo { selector: pod.member, ..of_environment },
            // These conditions need no capability of their own. Each depends on an earlier step, and validation refuses
            // that step if the lab cannot run it.
            Self::Leftovers(_) | Self::Watch(_) | Self::Lease(_) | Self::Apiserver(_) | Self::Object(_) => {
                of_environment
            }
        }
    }
}
