//! Expectations.

use crate::{Selector, Span, Usage};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::fmt;

/// The keys of [`Expect`] that are conditions. `must-fail` refers to one that failed by its key.
pub(crate) const CONDITIONS: [&str; 17] = [
    "quorum",
    "healthy-members",
    "same-cluster",
    "same-data",
    "nodes",
    "learners",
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
pub(crate) const STEP_CHECKS: [&str; 8] =
    ["set-up", "drain", "leader", "assertion", "call", "exec", "restart", "membership"];

/// One or more conditions that must be true together. With neither `within` nor `for`, they are looked at once.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Expect {
    /// Whether a write commits through any member.
    pub quorum: Option<bool>,
    /// Exactly this many voters answer a linearizable read, as members of one cluster.
    #[schemars(range(max = 7))]
    pub healthy_members: Option<usize>,
    /// Whether the cluster's ID is the one that it had at the start.
    pub same_cluster: Option<bool>,
    /// Whether the keys that were written at the start are still there, unchanged.
    pub same_data: Option<bool>,
    /// The members run on exactly this many nodes.
    pub nodes: Option<usize>,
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
    /// Records under this name how long it took to come true.
    pub measure: Option<String>,
}

impl Expect {
    pub(crate) fn selectors(&self) -> Vec<Selector> {
        let tls = self.tls.as_ref().and_then(|tls| tls.member);
        let served = self.served.as_ref().and_then(|served| served.member);
        let dns = self.dns.as_ref().and_then(|dns| dns.member);
        let log = self.log.as_ref().and_then(|log| log.member);
        let pod = self.pod.as_ref().and_then(|pod| pod.member);
        [tls, served, dns, log, pod].into_iter().flatten().collect()
    }

    pub(crate) fn asks_etcd(&self) -> bool {
        [self.quorum, self.same_cluster, self.same_data].iter().any(Option::is_some)
            || [self.healthy_members, self.nodes, self.learners].iter().any(Option::is_some)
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Readiness {
    Ready,
    Unready,
}

/// Facts of the certificate that a new connection is given, whether or not it is then accepted.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServedExpectation {
    /// The default is all.
    pub member: Option<Selector>,
    #[serde(default)]
    pub port: Port,
    /// Whether it is the one that the lab last put in the member's file, or in a Secret.
    pub latest: Option<bool>,
    pub issuer: Option<String>,
    /// Exactly these DNS names and addresses.
    pub names: Option<Vec<String>>,
    pub usages: Option<Vec<Usage>>,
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

/// Takes `kind` and `name`, or else `labels`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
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

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsExpectation {
    /// The default is all.
    pub member: Option<Selector>,
    #[serde(default)]
    pub port: Port,
    /// The certificate to present.
    #[serde(default, rename = "as")]
    pub identity: Identity,
    /// Presents instead the one that a `certificate` step issued under this name.
    pub certificate: Option<String>,
    pub result: Handshake,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Port {
    #[default]
    Client,
    Peer,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Identity {
    /// The cluster's own client certificate.
    #[default]
    Client,
    /// No certificate.
    Anonymous,
    /// A certificate from another CA.
    Stranger,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Handshake {
    /// The handshake completed, and a request was answered.
    Accepted,
    /// The member demanded a certificate.
    CertificateRequired,
    /// The member does not trust the issuer of the certificate.
    UnknownCa,
    /// The member refused the certificate, and did not say why. Builds with Go before 1.21 say only this.
    BadCertificate,
    /// One side's certificate is outside its lifetime.
    Expired,
    /// The member's certificate is not from the cluster's CA.
    UntrustedServer,
    /// The member's certificate lacks its name.
    WrongName,
    /// The port speaks something other than TLS.
    NotTls,
}

/// Takes `name` or `member`. Every CoreDNS of the lab is asked, and each must answer as expected.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DnsExpectation {
    #[serde(rename = "type")]
    pub kind: RecordKind,
    /// A full name, or for PTR an address.
    pub name: Option<String>,
    /// Asks about members. Unless `answers` or `code` says otherwise, A must give each one's address, PTR its name, and
    /// SRV (asked of `name`) must list it.
    pub member: Option<Selector>,
    /// Exactly these, in any order. An SRV answer is `host:port`.
    pub answers: Option<Vec<String>>,
    /// The default is `NOERROR` with at least one answer.
    pub code: Option<ResponseCode>,
    /// Asks instead the pods whose names start with this.
    pub server: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum RecordKind {
    A,
    Aaaa,
    Ptr,
    Srv,
    Txt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum ResponseCode {
    NoError,
    NxDomain,
    ServFail,
    Refused,
    Timeout,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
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
