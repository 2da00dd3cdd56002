//! Faults in DNS.

use crate::model::{RecordKind, ResponseCode};
use crate::value::Selector;
use schemars::JsonSchema;
use serde::Deserialize;

/// Takes one of `file`, `text`, `remove`, or `replace` and `with`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CorefileChange {
    /// A new Corefile.
    pub file: Option<String>,
    /// A new Corefile, written in place.
    pub text: Option<String>,
    /// Text to take out of the current Corefile.
    pub remove: Option<String>,
    /// Text of the current Corefile to exchange for `with`.
    pub replace: Option<String>,
    pub with: Option<String>,
    #[serde(default)]
    pub then: Activation,
    /// CoreDNS is meant to reject it. Otherwise a failed reload makes the run inconclusive.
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

/// Takes `code` or `answers`. With neither `name` nor `member`, it holds for every name.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DnsFault {
    /// A full name, or for PTR an address.
    pub name: Option<String>,
    /// The members' names, or for PTR their addresses.
    pub member: Option<Selector>,
    /// The default is every type.
    #[serde(rename = "type")]
    pub kind: Option<RecordKind>,
    /// `TIMEOUT` is silence, and `NOERROR` an empty answer.
    pub code: Option<ResponseCode>,
    /// The records to give instead. An SRV answer is `host:port`.
    pub answers: Option<Vec<String>>,
}
