//! Faults in DNS.

use crate::model::{RecordKind, ResponseCode};
use crate::value::Selector;
use schemars::JsonSchema;
use serde::Deserialize;

/// Takes one of `file`, `text`, `remove`, or `replace` and `with`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CorefileChange {
    /// The path of a new Corefile.
    pub file: Option<String>,
    /// A new Corefile, written inline.
    pub text: Option<String>,
    /// Text to delete from the current Corefile.
    pub remove: Option<String>,
    /// Text to find in the current Corefile, and to replace by `with`.
    pub replace: Option<String>,
    pub with: Option<String>,
    /// How CoreDNS picks up the change.
    #[serde(default)]
    pub then: Activation,
    /// CoreDNS is meant to reject the new Corefile. Without this key, a failed reload makes the run inconclusive.
    #[serde(default)]
    pub rejected: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Activation {
    /// Wait until every CoreDNS has read the new file, and loaded or rejected it.
    #[default]
    Reload,
    /// Restart every CoreDNS, and wait until it serves or exits.
    Restart,
}

/// Takes `code` or `answers`. With neither `name` nor `member`, the fault affects every name.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DnsFault {
    /// A full name, or an address for PTR.
    pub name: Option<String>,
    /// Affects these members' names, or their addresses for PTR.
    pub member: Option<Selector>,
    /// The record type. The default is every type.
    #[serde(rename = "type")]
    pub kind: Option<RecordKind>,
    /// The response code to return. `TIMEOUT` sends no reply, and `NOERROR` sends an empty answer.
    pub code: Option<ResponseCode>,
    /// The false answers to return. An SRV answer is `host:port`.
    pub answers: Option<Vec<String>>,
}
