//! The calls of the `api` clients, which use every option of etcd's requests.
//!
//! The calls come in *sessions*. A session makes one call at a time, and nothing else writes its keys or uses its leases.
//! So every field of every reply is known in advance. Keys are recorded without the session's prefix.

use super::Micros;
use serde::{Deserialize, Serialize};
use strum::{EnumIter, IntoEnumIterator};

/// The keys of session N start with this prefix, N and a slash.
pub const PREFIX: &str = "/quorate-probe/api/";

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Recorded once the call has ended. A session ends with its first write whose outcome is unknown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub session: u64,
    pub member: String,
    pub invoked: Micros,
    pub request: Request,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    Op(Op),
    /// The lease's TTL is longer than any session.
    Grant {
        lease: i64,
    },
    Revoke {
        lease: i64,
    },
    /// A watch on all of the session's keys. It was open during the session's latest calls.
    Watch(Watch),
    /// One owner took a new lock or won a new election, a second owner asked for it, and then the first gave it up.
    Contend(Contest),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Op {
    Put(Put),
    Range(Range),
    Delete { keys: Keys, prev_kv: bool },
    Txn(Txn),
}

/// `end` is exclusive. Without it, this is `key` alone. An empty `key` is sent as it is, which etcd must refuse.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Keys {
    pub key: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub end: Option<String>,
}

impl Keys {
    pub fn contains(&self, key: &str) -> bool {
        self.end.as_deref().map_or(key == self.key, |end| (self.key.as_str()..end).contains(&key))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Put {
    pub key: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lease: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub prev_kv: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_value: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_lease: bool,
}

/// As in etcd's request, 0 turns a number off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub keys: Keys,
    #[serde(default, skip_serializing_if = "is_default")]
    pub revision: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub limit: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sort: Option<Sort>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub keys_only: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub count_only: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub serializable: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mod_revisions: Bounds,
    #[serde(default, skip_serializing_if = "is_default")]
    pub create_revisions: Bounds,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bounds {
    #[serde(default, skip_serializing_if = "is_default")]
    pub min: i64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub max: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sort {
    pub by: SortTarget,
    pub descending: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, EnumIter)]
#[serde(rename_all = "kebab-case")]
pub enum SortTarget {
    Key,
    Version,
    Create,
    Mod,
    Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Txn {
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: Vec<Compare>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub then: Vec<Op>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub otherwise: Vec<Op>,
}

/// Holds if the field of every key stands in `relation` to the operand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compare {
    pub keys: Keys,
    pub relation: Relation,
    pub operand: Operand,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Relation {
    Equal,
    NotEqual,
    Greater,
    Less,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operand {
    Version(i64),
    Create(i64),
    Mod(i64),
    Value(String),
    Lease(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    pub from: i64,
    pub prev_kv: bool,
    pub filter: Option<Filter>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Filter {
    NoPut,
    NoDelete,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contest {
    Lock,
    Election,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// `revision` is that of the reply's header, or 0 for a watch or a contest.
    Ok {
        revision: i64,
        reply: Reply,
    },
    Refused(Refusal),
    /// Any other error, or a time-out.
    Unknown {
        error: String,
    },
}

/// The errors with which etcd says that it has not carried out a request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, EnumIter)]
#[serde(rename_all = "kebab-case")]
pub enum Refusal {
    EmptyKey,
    KeyNotFound,
    ValueProvided,
    LeaseProvided,
    DuplicateKey,
    LeaseNotFound,
    LeaseExists,
    Compacted,
    FutureRevision,
}

impl Refusal {
    pub fn message(self) -> &'static str {
        match self {
            Self::EmptyKey => "etcdserver: key is not provided",
            Self::KeyNotFound => "etcdserver: key not found",
            Self::ValueProvided => "etcdserver: value is provided",
            Self::LeaseProvided => "etcdserver: lease is provided",
            Self::DuplicateKey => "etcdserver: duplicate key given in txn request",
            Self::LeaseNotFound => "etcdserver: requested lease not found",
            Self::LeaseExists => "etcdserver: lease already exists",
            Self::Compacted => "etcdserver: mvcc: required revision has been compacted",
            Self::FutureRevision => "etcdserver: mvcc: required revision is a future revision",
        }
    }

    pub fn with_message(message: &str) -> Option<Self> {
        Self::iter().find(|refusal| refusal.message() == message)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    Put {
        previous: Option<KeyValue>,
    },
    Range {
        kvs: Vec<KeyValue>,
        count: i64,
        more: bool,
    },
    Delete {
        deleted: i64,
        previous: Vec<KeyValue>,
    },
    Txn {
        succeeded: bool,
        replies: Vec<Reply>,
    },
    /// The reply to a grant or a revocation.
    Done,
    Events {
        events: Vec<Event>,
        end: WatchEnd,
    },
    Contended {
        /// Whether the second owner was told that it had won before the first began to give up.
        overlapped: bool,
        /// In an election, the leader's value while the first owner led, and once the second had won.
        leaders: Vec<String>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyValue {
    pub key: String,
    pub value: String,
    pub create_revision: i64,
    pub mod_revision: i64,
    /// 0 in the event of a deletion.
    pub version: i64,
    pub lease: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub is_put: bool,
    pub kv: KeyValue,
    pub previous: Option<KeyValue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WatchEnd {
    /// The watch has delivered the last of the session's writes that its filter lets through.
    CaughtUp,
    /// etcd cancelled the watch, and named this revision as the compacted one.
    Compacted(i64),
    /// etcd cancelled the watch for this reason, which is not a compaction.
    Cancelled(String),
    /// The connection broke.
    Lost,
    /// The client stopped waiting for the last of the session's writes.
    Silent,
}

/// The values that the two owners in an election propose.
pub const CANDIDATES: [&str; 2] = ["first", "second"];
