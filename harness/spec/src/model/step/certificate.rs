//! Certificates, and who trusts them.

use crate::model::{ClientSecret, Port};
use crate::value::{Selector, Span};
use schemars::JsonSchema;
use serde::Deserialize;

/// The CA that signs a lab's certificates unless a step names another.
pub const LAB_ISSUER: &str = "lab";

/// Takes one of `members`, `name` and `secret`, which say where it goes.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Issue {
    /// Each gets its own, in place of the files that it runs with.
    pub members: Option<Selector>,
    /// With `members`. The default is both.
    pub port: Option<Port>,
    /// A client's: `/lab/NAME.crt` and `/lab/NAME.key` for programs in the lab. `client` is the harness's own.
    pub name: Option<String>,
    /// A Secret, and the keys of it to write.
    pub secret: Option<ClientSecret>,
    /// DNS names and addresses. A member's default is what it had at the start.
    pub names: Option<Vec<String>>,
    /// The default is both.
    pub usages: Option<Vec<Usage>>,
    /// From now. `0s` has expired already. The default is 30 days.
    pub lifetime: Option<Span>,
    /// The name of a CA, which is made when it is first named. The default is `lab`.
    pub issuer: Option<String>,
    /// Stores the key of another certificate beside it.
    #[serde(default)]
    pub mismatched_key: bool,
    /// A rotation and not a fault, so `heal` leaves it. One that is issued in `before` always lasts.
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
    pub issuers: Vec<String>,
    /// The default is everything: the members, the programs in the lab, and the harness.
    pub members: Option<Selector>,
}
