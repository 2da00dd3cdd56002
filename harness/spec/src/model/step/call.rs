//! The steps that call etcd. Unlike the workload's calls, each is checked against what its step expects.

use crate::model::Alarm;
use crate::value::{Selector, Size, Span};
use schemars::JsonSchema;
use serde::Deserialize;

/// A request, and how to make it. serde cannot reject unknown keys next to flattened fields, but the schema does, and a
/// file is checked against the schema first.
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
    /// Makes the call through each of these members. The default is the leader, or any member if there is no leader.
    pub via: Option<Selector>,
    /// Logs in as `name:password`. By default the call is identified by Quorate's client certificate.
    pub user: Option<String>,
    /// The call must fail, with an error that contains this text.
    pub error: Option<String>,
    /// Saves the reply's revision under this name, for a later `from` or `revision`.
    pub save: Option<String>,
    /// Ignores the call's result, and goes on after this time at most. Use it for a call that is only meant to disturb
    /// the cluster.
    pub give_up_after: Option<Span>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Keys {
    pub key: String,
    /// Selects every key that starts with `key`.
    #[serde(default)]
    pub prefix: bool,
}

/// Takes `value`, `size` or `ignore-value`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Put {
    pub key: String,
    pub value: Option<String>,
    /// Writes a value of this many bytes.
    pub size: Option<Size>,
    /// The name of a lease to attach the key to.
    pub lease: Option<String>,
    /// Writes the same key this many times, 32 calls at a time, and stops at the first error.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub times: Option<u32>,
    /// Keeps the key's value.
    #[serde(default)]
    pub ignore_value: bool,
    /// Keeps the key's lease.
    #[serde(default)]
    pub ignore_lease: bool,
    /// Expects that the key had this value.
    pub previous: Option<String>,
}

/// Takes at least one of `value`, `count` and `returns`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Get {
    #[serde(flatten)]
    pub keys: Keys,
    #[serde(default)]
    pub serializable: bool,
    /// The revision to read at: a number, or the name of a saved revision.
    pub revision: Option<String>,
    /// Returns at most this many keys.
    #[schemars(range(min = 1))]
    pub limit: Option<u32>,
    pub sort_by: Option<SortBy>,
    #[serde(default)]
    pub descending: bool,
    #[serde(default)]
    pub keys_only: bool,
    /// Returns no keys. `count` is then compared with etcd's own count.
    #[serde(default)]
    pub count_only: bool,
    pub min_mod_revision: Option<String>,
    pub max_mod_revision: Option<String>,
    pub min_create_revision: Option<String>,
    pub max_create_revision: Option<String>,
    /// Expects exactly these keys, in this order.
    pub returns: Option<Vec<String>>,
    /// Expects at least one key, and that every key read has this value.
    pub value: Option<String>,
    /// Expects exactly this many keys.
    pub count: Option<usize>,
}

impl Get {
    /// Returns every revision that the read names.
    pub fn revisions(&self) -> impl Iterator<Item = &String> {
        self.filters().chain(&self.revision)
    }

    /// Returns the revisions by which the read filters keys.
    pub fn filters(&self) -> impl Iterator<Item = &String> {
        [&self.min_mod_revision, &self.max_mod_revision, &self.min_create_revision, &self.max_create_revision]
            .into_iter()
            .flatten()
    }

    pub fn has_expectation(&self) -> bool {
        self.value.is_some() || self.count.is_some() || self.returns.is_some()
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SortBy {
    Key,
    Version,
    Create,
    Mod,
    Value,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Delete {
    #[serde(flatten)]
    pub keys: Keys,
    /// Expects that the deleted keys had these values, in the order of the keys.
    pub previous: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum WatchFilter {
    NoPut,
    NoDelete,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Watch {
    pub name: String,
    #[serde(flatten)]
    pub keys: Keys,
    /// The revision to start from: a number, or the name of a saved revision. The default is the next revision.
    pub from: Option<String>,
    /// Requests a progress notification as soon as the watch is open.
    #[serde(default)]
    pub progress: bool,
    pub filter: Option<WatchFilter>,
    /// Asks for each event's previous value, which its text then ends with, as in `DELETE /a (was 1)`.
    #[serde(default)]
    pub previous: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Lease {
    pub name: String,
    pub ttl: Span,
    /// A key to write and attach to the lease.
    pub key: String,
    /// A client renews the lease until the steps end. If the lease is lost, the client takes a new lease and writes its
    /// key again.
    #[serde(default)]
    pub keep_alive: bool,
    /// Needs `keep-alive`. Records under this name the longest time for which the client could not see its key.
    pub measure: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Revoke {
    pub lease: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Lock {
    /// The name of the lock or the election. etcd keeps one key under `NAME/` for each owner.
    pub name: String,
    /// The name of the owner's lease.
    pub lease: String,
    /// Expects that etcd queues the call behind another owner. The step then withdraws the call.
    #[serde(default)]
    pub waits: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Campaign {
    #[serde(flatten)]
    pub lock: Lock,
    /// The value that the owner proposes.
    pub value: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct GiveUp {
    /// The name of the lock or the election.
    pub name: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Compact {
    /// A number, the name of a saved revision, or `latest`.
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
    /// Turns authentication on or off. Turning it on needs `tls: mutual`.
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

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Overwrite {
    pub key: String,
    /// The most that is written: at least 64 MiB, and well over twice the size that the database may reach.
    pub total: Size,
    /// The time over which `total` is spread.
    pub over: Span,
}
