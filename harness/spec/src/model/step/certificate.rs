//! The steps that issue certificates and change the trusted CAs.

use crate::model::{ClientSecret, Port};
use crate::value::{Selector, Span};
use schemars::JsonSchema;
use serde::Deserialize;

/// The CA that signs a lab's certificates unless a step names another.
pub const LAB_ISSUER: &str = "lab";

/// A certificate to issue. Give one of `members`, `name` and `secret` to say where it is stored.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Issue {
    /// Issues a certificate for each of these members, and replaces the member's certificate files without a restart.
    pub members: Option<Selector>,
    /// With `members`, replaces only the certificate of this port. The default is both ports.
    pub port: Option<Port>,
    /// Stores a client certificate as `/lab/NAME.crt` and `/lab/NAME.key`. The name `client` replaces Quorate's own
    /// client certificate.
    pub name: Option<String>,
    /// A Secret, and the keys to write in it.
    pub secret: Option<ClientSecret>,
    /// The DNS names and IP addresses in the certificate. The default for a member is its original names.
    pub names: Option<Vec<String>>,
    /// The default is both `server` and `client`.
    pub usages: Option<Vec<Usage>>,
    /// How long the certificate is valid, from now. `0s` makes an expired certificate. The default is 30 days.
    pub lifetime: Option<Span>,
    /// The name of the CA that signs the certificate. A CA is created the first time that it is named. The default is
    /// `lab`.
    pub issuer: Option<String>,
    /// Stores the private key of a different certificate.
    #[serde(default)]
    pub mismatched_key: bool,
    /// Makes this a rotation and not a fault, so `heal` does not undo it. A certificate issued in `before` is always
    /// lasting.
    #[serde(default)]
    pub lasting: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Usage {
    Server,
    Client,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TrustChange {
    /// The names of the CAs to trust.
    pub issuers: Vec<String>,
    /// The default is every member, the lab's other programs, and Quorate itself.
    pub members: Option<Selector>,
}
