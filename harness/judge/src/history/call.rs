//! What clients asked of etcd, and what they were told.

use super::{Few, LeaseId, Text};
use serde::{Deserialize, Serialize};

/// The prefix that the Kubernetes-style clients write and watch.
pub const KUBERNETES_PREFIX: &str = "/quorate/registry/";
/// The prefix under which the Cilium-style clients put keys on leases. They also watch it.
pub const CILIUM_PREFIX: &str = "/quorate/cilium/";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    Op(Op),
    Txn(Box<Txn>),
    Compact {
        revision: i64,
    },
    /// The client chooses the lease's ID, and never uses it twice.
    Grant {
        lease: i64,
        ttl: i64,
    },
    KeepAlive {
        lease: i64,
    },
    Revoke {
        lease: i64,
    },
}

impl Request {
    pub fn txn(when: Vec<Compare>, then: Vec<Op>, otherwise: Vec<Op>) -> Self {
        Self::Txn(Box::new(Txn { when: when.into(), then: then.into(), otherwise: otherwise.into() }))
    }
}

/// Runs `then` if every comparison holds, and `otherwise` if not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Txn {
    pub when: Few<Compare>,
    pub then: Few<Op>,
    pub otherwise: Few<Op>,
}

/// One operation on keys. `end` is exclusive, and without an `end` the operation covers `key` alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Op {
    /// No two puts of a history have the same value. A `lease` of 0 means no lease.
    Put {
        key: Text,
        value: Text,
        lease: i64,
    },
    /// A `limit` of 0 means no limit. Keys are returned in ascending order.
    Range {
        key: Text,
        end: Option<Text>,
        limit: i64,
        serializable: bool,
    },
    Delete {
        key: Text,
        end: Option<Text>,
    },
}

impl Op {
    /// Returns the lease that this operation puts a key on, if any.
    pub fn lease(&self) -> Option<i64> {
        match self {
            Op::Put { lease, .. } if *lease != 0 => Some(*lease),
            _ => None,
        }
    }
}

/// Holds if the key was last changed at `mod_revision`. A `mod_revision` of 0 requires the key to be absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Compare {
    pub key: Text,
    pub mod_revision: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Ok(Reply),
    /// An error or a time-out. A write may still have taken effect, then or later.
    Unknown {
        error: String,
    },
    /// There was no connection, so the request never left the client.
    NotSent {
        error: String,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub cluster: u64,
    /// The revision in the reply's header.
    pub revision: i64,
    /// Whether a transaction's comparisons held. True for any other request.
    pub succeeded: bool,
    /// One for each operation that ran.
    pub results: Few<OpResult>,
    /// For a grant or keep-alive, the seconds that etcd promised. 0 means that the lease is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OpResult {
    Put,
    Range { kvs: Box<[KeyValue]>, more: bool },
    Delete { deleted: i64 },
}

impl OpResult {
    /// Returns the keys that a read returned. Any other result has none.
    pub fn kvs(&self) -> &[KeyValue] {
        if let OpResult::Range { kvs, .. } = self { kvs } else { &[] }
    }

    /// Whether the operation changed a key, and so made a new revision.
    pub fn changed_keys(&self) -> bool {
        matches!(self, OpResult::Put | OpResult::Delete { deleted: 1.. })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyValue {
    pub key: Text,
    pub value: Text,
    pub mod_revision: i64,
    /// The lease that etcd said the key was on. `None` if that was not recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<LeaseId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WatchReply {
    Created {
        revision: i64,
    },
    /// The events of one message from the server.
    Events(Few<WatchEvent>),
    Progress {
        revision: i64,
    },
    /// The server cancelled the watch, because a revision that the watch needed had been compacted.
    Compacted {
        revision: i64,
    },
    Closed {
        error: String,
    },
}

/// A put, or a delete if `value` is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WatchEvent {
    pub key: Text,
    pub value: Option<Text>,
    pub revision: i64,
    /// Whether etcd said that the key was new. `None` if that was not recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub created: Option<bool>,
    /// The key's value before the event. etcd omits this value if its revision has been compacted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Text>,
    /// The lease that etcd said the key was put on. `None` for a delete, or if that was not recorded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<LeaseId>,
}
