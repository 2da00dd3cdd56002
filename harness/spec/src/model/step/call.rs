//! Calls to etcd that a scenario spells out. Unlike the workload's, they are judged by what the step expects.

use crate::model::Alarm;
use crate::value::{Selector, Size, Span};
use schemars::JsonSchema;
use serde::Deserialize;

/// serde cannot refuse unknown keys beside flattened ones. The schema does, and a file is held against that first.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields, rename = "{T}Call", description = "A call, which must succeed unless it has `error`.")]
pub struct Call<T> {
    #[serde(flatten)]
    pub request: T,
    #[serde(flatten)]
    pub route: Route,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Route {
    /// The call is made through each of these. The default is the leader, or with none any member.
    pub via: Option<Selector>,
    /// `name:password`. The default is the harness's own certificate.
    pub user: Option<String>,
    /// The call must fail, with an error that contains this.
    pub error: Option<String>,
    /// Keeps the reply's revision under this name, for `from` and `revision`.
    pub save: Option<String>,
    /// Makes the call a disturbance, which may end in any way. The next step starts after this long at most.
    pub give_up_after: Option<Span>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Keys {
    pub key: String,
    /// Every key that starts with `key`.
    #[serde(default)]
    pub prefix: bool,
}

/// Takes `value` or `size`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Put {
    pub key: String,
    pub value: Option<String>,
    /// A value of this many bytes.
    pub size: Option<Size>,
    /// The name of a lease.
    pub lease: Option<String>,
    /// Puts this often, many at once, and stops at the first error.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub times: Option<u32>,
}

/// Takes `value`, `count` or both.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Get {
    #[serde(flatten)]
    pub keys: Keys,
    #[serde(default)]
    pub serializable: bool,
    /// A saved revision's name, or a number.
    pub revision: Option<String>,
    /// Every key that is read has this value, and there is at least one.
    pub value: Option<String>,
    pub count: Option<usize>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Txn {
    #[serde(default, rename = "if")]
    pub when: Vec<Guard>,
    #[serde(default)]
    pub then: Vec<Write>,
    #[serde(default, rename = "else")]
    pub otherwise: Vec<Write>,
    /// Whether the guards must hold. The default is true.
    pub holds: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum Guard {
    Equals(Pair),
    Absent(String),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum Write {
    Put(Pair),
    Del(String),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pair {
    pub key: String,
    pub value: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Watch {
    pub name: String,
    #[serde(flatten)]
    pub keys: Keys,
    /// A saved revision's name, or a number. The default is the next revision.
    pub from: Option<String>,
    /// Asks for a progress notification as soon as it is open.
    #[serde(default)]
    pub progress: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Lease {
    pub name: String,
    pub ttl: Span,
    /// A key to put on it.
    pub key: String,
    /// A client renews it until the steps end. If it is lost, the client takes a new one and puts its key again.
    #[serde(default)]
    pub keep_alive: bool,
    /// Records under this name the longest time for which that client could not see its key.
    pub measure: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Revoke {
    pub lease: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Compact {
    /// A saved revision's name, a number, or `latest`.
    pub revision: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Defragment {}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Disarm {
    pub alarm: Alarm,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Auth {
    #[serde(default)]
    pub users: Vec<User>,
    pub enabled: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct User {
    pub name: String,
    pub password: String,
    /// A prefix that the user may read.
    pub read: Option<String>,
    /// A prefix that the user may read and write.
    pub write: Option<String>,
}
