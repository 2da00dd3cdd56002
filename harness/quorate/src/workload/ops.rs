//! Short ways to build the workload's operations, and to read their replies.

use quorate_judge::history::{KeyValue, Op, OpResult, Reply, Text};

/// The lease ID of a put without a lease.
pub(super) const NO_LEASE: i64 = 0;

/// A linearizable read of one key.
pub(super) fn get(key: &str) -> Op {
    Op::Range { key: key.into(), end: None, limit: 0, serializable: false }
}

/// A linearizable read of every key that starts with `prefix`.
pub(super) fn list(prefix: &str) -> Op {
    Op::Range { key: prefix.into(), end: Some(range_end(prefix)), limit: 0, serializable: false }
}

/// Returns the end of the range of keys that start with `prefix`, which must end in a slash.
pub(super) fn range_end(prefix: &str) -> Text {
    // `0` is the character after `/`.
    format!("{}0", prefix.trim_end_matches('/')).into()
}

/// Returns the keys of every read in the reply.
pub(super) fn keys_read(reply: &Reply) -> impl Iterator<Item = &KeyValue> {
    reply.results.iter().flat_map(|result| match result {
        OpResult::Range { kvs, .. } => &kvs[..],
        OpResult::Put | OpResult::Delete { .. } => &[],
    })
}
