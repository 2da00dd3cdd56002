//! Reads and writes of keys.

use super::{Line, Miss, Named, Outcome, revision_of};
use etcd_client::{Compare, CompareOp, DeleteOptions, GetOptions, PutOptions, TxnOp};
use futures::{StreamExt, TryStreamExt, future, stream};
use quorate_spec::{Get, Guard, Keys, Put, Txn, Write};

/// Writes that are in flight together share a sync.
const AT_ONCE: usize = 32;

pub(super) async fn put(line: &Line, put: &Put, named: &Named) -> Outcome {
    let lease = put.lease.as_ref().map(|name| named.lease(name)).transpose()?.map_or(0, super::Holder::id);
    let value = &put.value.clone().unwrap_or_else(|| "x".repeat(put.size.map_or(0, |size| size.0 as usize)));
    let once = |_| {
        line.call(|mut client| async move {
            client.put(put.key.as_str(), value.as_str(), Some(PutOptions::new().with_lease(lease))).await
        })
    };
    let replies = stream::iter(0..put.times.unwrap_or(1)).map(once).buffer_unordered(AT_ONCE);
    replies.try_fold(None, |highest, reply| future::ok(revision_of(reply.header()).max(highest))).await
}

pub(super) async fn get(line: &Line, get: &Get, named: &Named) -> Outcome {
    let revision =
        get.revision.as_ref().filter(|name| *name != "latest").map(|name| named.revision(name)).transpose()?;
    let options = GetOptions::new().with_revision(revision.unwrap_or(0));
    let options = if get.keys.prefix { options.with_prefix() } else { options };
    let options = if get.serializable { options.with_serializable() } else { options };
    let reply = line.call(|mut client| async move { client.get(get.keys.key.as_str(), Some(options)).await }).await?;

    let (key, found) = (&get.keys.key, reply.kvs());
    if let Some(count) = get.count.filter(|count| *count != found.len()) {
        return Err(Miss::Other { expected: format!("{count} keys at {key}"), saw: found.len().to_string() });
    }
    if let Some(value) = &get.value {
        let other = found.iter().find(|kv| kv.value() != value.as_bytes());
        let saw = other.map(|kv| format!("`{:.200}`", String::from_utf8_lossy(kv.value())));
        if let Some(saw) = saw.or(found.is_empty().then(|| "no such key".to_owned())) {
            return Err(Miss::Other { expected: format!("`{value}` at {key}"), saw });
        }
    }
    Ok(revision_of(reply.header()))
}

pub(super) async fn del(line: &Line, keys: &Keys) -> Outcome {
    let options = keys.prefix.then(|| DeleteOptions::new().with_prefix());
    Ok(revision_of(
        line.call(|mut client| async move { client.delete(keys.key.as_str(), options).await }).await?.header(),
    ))
}

pub(super) async fn txn(line: &Line, txn: &Txn) -> Outcome {
    let guards = txn.when.iter().map(|guard| match guard {
        Guard::Equals(pair) => Compare::value(pair.key.as_str(), CompareOp::Equal, pair.value.as_str()),
        Guard::Absent(key) => Compare::version(key.as_str(), CompareOp::Equal, 0),
    });
    let op = |write: &Write| match write {
        Write::Put(pair) => TxnOp::put(pair.key.as_str(), pair.value.as_str(), None),
        Write::Del(key) => TxnOp::delete(key.as_str(), None),
    };
    let [then, otherwise] = [&txn.then, &txn.otherwise].map(|writes| writes.iter().map(op).collect::<Vec<_>>());
    let request = etcd_client::Txn::new().when(guards.collect::<Vec<_>>()).and_then(then).or_else(otherwise);
    let reply = line.call(|mut client| async move { client.txn(request).await }).await?;
    let words = |held: bool| format!("that the guards {}", if held { "hold" } else { "do not hold" });
    match (txn.holds.unwrap_or(true), reply.succeeded()) {
        (wanted, held) if wanted == held => Ok(revision_of(reply.header())),
        (wanted, held) => Err(Miss::Other { expected: words(wanted), saw: words(held) }),
    }
}
