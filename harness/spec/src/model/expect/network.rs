//! Conditions on TLS and DNS.

use crate::model::Usage;
use crate::value::Selector;
use schemars::JsonSchema;
use serde::Deserialize;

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
    /// Any of the next three.
    Refused,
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

impl Handshake {
    pub fn includes(self, found: Self) -> bool {
        let refusal = matches!(found, Self::CertificateRequired | Self::UnknownCa | Self::BadCertificate);
        self == found || (self == Self::Refused && refusal)
    }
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
