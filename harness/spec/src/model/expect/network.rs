//! Conditions on TLS and DNS.

use crate::model::{IpFamily, Usage};
use crate::value::Selector;
use schemars::JsonSchema;
use serde::Deserialize;
use std::net::IpAddr;

/// Properties of the certificate that a member presents on a new connection, whether or not a client would accept it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServedExpectation {
    /// The default is all members.
    pub member: Option<Selector>,
    #[serde(default)]
    pub port: Port,
    /// Whether the certificate is the one that Quorate most recently wrote to the member's file or to a Secret.
    pub latest: Option<bool>,
    pub issuer: Option<String>,
    /// The certificate has exactly these DNS names and IP addresses.
    pub names: Option<Vec<String>>,
    pub usages: Option<Vec<Usage>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsExpectation {
    /// The default is all members.
    pub member: Option<Selector>,
    #[serde(default)]
    pub port: Port,
    /// The client certificate to present.
    #[serde(default, rename = "as")]
    pub identity: Identity,
    /// Presents the certificate that an earlier `certificate` step issued under this name, instead of `as`.
    pub certificate: Option<String>,
    pub result: Handshake,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Port {
    #[default]
    Client,
    Peer,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Identity {
    /// The cluster's own client certificate.
    #[default]
    Client,
    /// No certificate.
    Anonymous,
    /// A certificate from another CA.
    Stranger,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Handshake {
    /// The handshake completed, and a request was answered.
    Accepted,
    /// Any of `certificate-required`, `unknown-ca` and `bad-certificate`.
    Refused,
    /// The member demanded a client certificate.
    CertificateRequired,
    /// The member does not trust the CA of the client certificate.
    UnknownCa,
    /// The member rejected the client and gave no reason. etcd built with Go before 1.21 reports every rejection this
    /// way.
    BadCertificate,
    /// The member's or the client's certificate is outside its validity period.
    Expired,
    /// The member's certificate is not from the cluster's CA.
    UntrustedServer,
    /// The member's certificate lacks the member's name.
    WrongName,
    /// The port does not speak TLS.
    NotTls,
}

impl Handshake {
    /// Whether the result `found` satisfies this expected result.
    pub fn includes(self, found: Self) -> bool {
        let refusal = matches!(found, Self::CertificateRequired | Self::UnknownCa | Self::BadCertificate);
        self == found || (self == Self::Refused && refusal)
    }
}

/// Takes `name` or `member`. Every CoreDNS server in the lab is queried, and each must give the expected answer.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DnsExpectation {
    /// The default is AAAA with `ip-family: ipv6`, and otherwise A.
    #[serde(rename = "type")]
    pub kind: Option<RecordKind>,
    /// The full name to look up, or an address for PTR.
    pub name: Option<String>,
    /// Asks about these members. Unless `answers` or `code` is given, A and AAAA must return the member's
    /// address, and PTR its name. The SRV answer for `name` must list the member.
    pub member: Option<Selector>,
    /// The exact set of answers. An SRV answer is `host:port`.
    pub answers: Option<Vec<String>>,
    /// The default is `NOERROR` with at least one answer.
    pub code: Option<ResponseCode>,
    /// Queries the pods whose names start with this prefix, instead of CoreDNS.
    pub server: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum RecordKind {
    A,
    Aaaa,
    Ptr,
    Srv,
    Txt,
}

impl RecordKind {
    /// Returns the type of record that holds `address`.
    pub fn of_address(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::A } else { Self::Aaaa }
    }

    /// Returns the type of record that holds a member's primary address.
    pub fn of_family(family: IpFamily) -> Self {
        if family == IpFamily::Ipv6 { Self::Aaaa } else { Self::A }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum ResponseCode {
    NoError,
    NxDomain,
    ServFail,
    Refused,
    Timeout,
}
