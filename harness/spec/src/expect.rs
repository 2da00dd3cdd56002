//! Expectations.

use crate::{Selector, Span};
use schemars::JsonSchema;
use serde::Deserialize;
use std::fmt;

/// The names by which `must-fail` refers to a step that failed.
pub(crate) const STEP_CHECKS: [&str; 13] = [
    "quorum",
    "healthy-members",
    "same-cluster",
    "same-data",
    "nodes",
    "tls",
    "dns",
    "log",
    "pod",
    "set-up",
    "drain",
    "leader",
    "assertion",
];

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
    pub tls: Option<TlsExpectation>,
    pub dns: Option<DnsExpectation>,
    pub log: Option<LogExpectation>,
    pub pod: Option<PodExpectation>,
    /// It must come true within this time. Straight after a fault or a heal, the time counts from that.
    pub within: Option<Span>,
    /// Once true, it must stay true for this long.
    #[serde(rename = "for")]
    pub hold: Option<Span>,
    /// Records under this name how long it took to come true.
    pub measure: Option<String>,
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
    pub result: Handshake,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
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
spelt!(Handshake, kebab);
spelt!(RecordKind, str::to_uppercase);
spelt!(ResponseCode, str::to_uppercase);
spelt!(PodState, str::to_owned);
