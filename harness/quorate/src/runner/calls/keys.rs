//! Reads and writes of keys.

use super::{CallError, CallResult, MemberClient, ScriptedState, revision_of};
use etcd_client::{Compare, CompareOp, DeleteOptions, GetOptions, PutOptions, TxnOp};
use futures::{StreamExt, TryStreamExt, stream};
use quorate_spec::{Get, Guard, Keys, Put, Txn, Write};

/// How many puts of a step with `times: N` are in flight at once. Concurrent writes share an fsync, which makes them
/// faster.
const CONCURRENT_PUTS: usize = 32;

/// Returns the highest revision among the replies.
pub(super) async fn put(client: &MemberClient, put: &Put, state: &ScriptedState) -> CallResult {
    let lease_id = match &put.lease {
        Some(name) => state.lease(name)?.id(),
        None => 0,
    };
    let size = put.size.map_or(0, |size| size.0 as usize);
    let value = &put.value.clone().unwrap_or_else(|| "x".repeat(size));
    let put_once = |_| {
        client.call(|mut etcd| async move {
            etcd.put(put.key.as_str(), value.as_str(), Some(PutOptions::new().with_lease(lease_id))).await
        })
    };
    let mut replies = stream::iter(0..put.times.unwrap_or(1)).map(put_once).buffer_unordered(CONCURRENT_PUTS);
    let mut highest_revision = None;
    while let Some(reply) = replies.try_next().await? {
        highest_revision = highest_revision.max(revision_of(reply.header()));
    }
    Ok(highest_revision)
}

pub(super) async fn get(client: &MemberClient, get: &Get, state: &ScriptedState) -> CallResult {
    let revision = match get.revision.as_deref() {
        None | Some("latest") => 0,
        Some(revision) => state.revision(revision)?,
    };
    let mut options = GetOptions::new().with_revision(revision);
    if get.keys.prefix {
        options = options.with_prefix();
    }
    if get.serializable {
        options = options.with_serializable();
    }
    let key = get.keys.key.as_str();
    let reply = client.call(|mut etcd| async move { etcd.get(key, Some(options)).await }).await?;

    let found = reply.kvs();
    if let Some(count) = get.count.filter(|count| *count != found.len()) {
        return Err(CallError::WrongReply { expected: format!("{count} keys at {key}"), saw: found.len().to_string() });
    }
    if let Some(value) = &get.value {
        let wrong_reply = |saw| Err(CallError::WrongReply { expected: format!("`{value}` at {key}"), saw });
        if found.is_empty() {
            return wrong_reply("no such key".to_owned());
        }
        if let Some(different) = found.iter().find(|kv| kv.value() != value.as_bytes()) {
            return wrong_reply(format!("`{:.200}`", String::from_utf8_lossy(different.value())));
        }
    }
    Ok(revision_of(reply.header()))
}

pub(super) async fn delete(client: &MemberClient, keys: &Keys) -> CallResult {
    let options = keys.prefix.then(|| DeleteOptions::new().with_prefix());
    let reply = client.call(|mut etcd| async move { etcd.delete(keys.key.as_str(), options).await }).await?;
    Ok(revision_of(reply.header()))
}

pub(super) async fn txn(client: &MemberClient, txn: &Txn) -> CallResult {
    let compares: Vec<Compare> = txn.when.iter().map(to_compare).collect();
    let on_success: Vec<TxnOp> = txn.then.iter().map(to_op).collect();
    let on_failure: Vec<TxnOp> = txn.otherwise.iter().map(to_op).collect();
    let request = etcd_client::Txn::new().when(compares).and_then(on_success).or_else(on_failure);
    let reply = client.call(|mut etcd| async move { etcd.txn(request).await }).await?;
    let should_succeed = txn.holds.unwrap_or(true);
    if reply.succeeded() != should_succeed {
        let describe = |succeeds: bool| format!("that the guards {}", if succeeds { "hold" } else { "do not hold" });
        return Err(CallError::WrongReply { expected: describe(should_succeed), saw: describe(reply.succeeded()) });
    }
    Ok(revision_of(reply.header()))
}

fn to_compare(guard: &Guard) -> Compare {
    match guard {
        Guard::Equals(pair) => Compare::value(pair.key.as_str(), CompareOp::Equal, pair.value.as_str()),
        Guard::Absent(key) => Compare::version(key.as_str(), CompareOp::Equal, 0),
    }
}

fn to_op(write: &Write) -> TxnOp {
    match write {
        Write::Put(pair) => TxnOp::put(pair.key.as_str(), pair.value.as_str(), None),
        Write::Del(key) => TxnOp::delete(key.as_str(), None),
    }
}
