//! Sends the history's requests to etcd, and converts etcd's responses to the history's replies.

use super::key_versions::KeyVersions;
use etcd_client::{
    Client, CompareOp, DeleteOptions, Error, GetOptions, GetResponse, LeaseGrantOptions, PutOptions, ResponseHeader,
    Txn, TxnOp, TxnOpResponse,
};
use quorate_judge::history::{Compare, Few, KeyValue, Op, OpResult, Reply, Request, Text};
use std::sync::OnceLock;

/// Sends the request. If the fields of a read's response contradict each other or `versions`, sets `contradiction` to
/// a description of the problem.
pub(super) async fn send(
    mut client: Client,
    request: Request,
    versions: &KeyVersions,
    contradiction: &OnceLock<String>,
) -> Result<Reply, Error> {
    match request {
        Request::Op(Op::Put { key, value, lease }) => {
            let response = client.put(&*key, &*value, put_options(lease)).await?;
            reply(response.header(), vec![OpResult::Put].into())
        }
        Request::Op(Op::Range { key, end, limit, serializable }) => {
            let response = client.get(&*key, get_options(end, limit, serializable)).await?;
            reply(response.header(), vec![range_result(&response, versions, contradiction)].into())
        }
        Request::Op(Op::Delete { key, end }) => {
            let response = client.delete(&*key, delete_options(end)).await?;
            reply(response.header(), vec![OpResult::Delete { deleted: response.deleted() }].into())
        }
        Request::Txn(txn) => {
            let compares: Vec<_> = txn.when.iter().map(to_compare).collect();
            let request = Txn::new().when(compares).and_then(to_txn_ops(&txn.then)).or_else(to_txn_ops(&txn.otherwise));
            let response = client.txn(request).await?;
            let results = response.op_responses().into_iter().filter_map(|result| match result {
                TxnOpResponse::Put(_) => Some(OpResult::Put),
                TxnOpResponse::Get(response) => Some(range_result(&response, versions, contradiction)),
                TxnOpResponse::Delete(response) => Some(OpResult::Delete { deleted: response.deleted() }),
                TxnOpResponse::Txn(_) => None,
            });
            Ok(Reply { succeeded: response.succeeded(), ..reply(response.header(), results.collect())? })
        }
        Request::Compact { revision } => reply(client.compact(revision, None).await?.header(), Few::default()),
        Request::Grant { lease, ttl } => {
            let response = client.lease_grant(ttl, Some(LeaseGrantOptions::new().with_id(lease))).await?;
            lease_reply(response.header(), response.ttl())
        }
        Request::Revoke { lease } => reply(client.lease_revoke(lease).await?.header(), Few::default()),
        Request::KeepAlive { lease } => keep_alive(client, lease).await,
    }
}

/// Renews the lease. The reply has a TTL of 0 if the lease no longer exists.
async fn keep_alive(mut client: Client, lease: i64) -> Result<Reply, Error> {
    // The client library sends a keep-alive when it opens the stream, but hides the response. So send a second one.
    match client.lease_keep_alive(lease).await {
        Ok((mut keeper, mut responses)) => {
            keeper.keep_alive().await?;
            let response = responses.message().await?;
            let response = response.ok_or_else(|| Error::LeaseKeepAliveError("the stream ended".to_owned()))?;
            lease_reply(response.header(), response.ttl())
        }
        Err(Error::LeaseKeepAliveError(message)) if message == "lease not found" => {
            // This error has no response header, so get one from another call.
            let response = client.lease_time_to_live(lease, None).await?;
            lease_reply(response.header(), 0)
        }
        Err(error) => Err(error),
    }
}

fn put_options(lease: i64) -> Option<PutOptions> {
    Some(PutOptions::new().with_lease(lease))
}

fn get_options(end: Option<Text>, limit: i64, serializable: bool) -> Option<GetOptions> {
    let options = GetOptions::new().with_range(end.as_deref().unwrap_or_default()).with_limit(limit);
    Some(if serializable { options.with_serializable() } else { options })
}

fn delete_options(end: Option<Text>) -> Option<DeleteOptions> {
    Some(DeleteOptions::new().with_range(end.as_deref().unwrap_or_default()))
}

fn to_compare(compare: &Compare) -> etcd_client::Compare {
    etcd_client::Compare::mod_revision(&*compare.key, CompareOp::Equal, compare.mod_revision)
}

fn to_txn_ops(ops: &[Op]) -> Vec<TxnOp> {
    let convert = |op: Op| match op {
        Op::Put { key, value, lease } => TxnOp::put(&*key, &*value, put_options(lease)),
        Op::Range { key, end, limit, serializable } => TxnOp::get(&*key, get_options(end, limit, serializable)),
        Op::Delete { key, end } => TxnOp::delete(&*key, delete_options(end)),
    };
    ops.iter().cloned().map(convert).collect()
}

pub(super) fn to_text(bytes: &[u8]) -> Text {
    String::from_utf8_lossy(bytes).into()
}

fn reply(header: Option<&ResponseHeader>, results: Few<OpResult>) -> Result<Reply, Error> {
    let header = header.ok_or_else(|| Error::InvalidArgs("the reply has no header".to_owned()))?;
    Ok(Reply { cluster: header.cluster_id(), revision: header.revision(), succeeded: true, results, ttl: None })
}

fn lease_reply(header: Option<&ResponseHeader>, ttl: i64) -> Result<Reply, Error> {
    let ttl = u16::try_from(ttl.max(0)).unwrap_or(u16::MAX);
    Ok(Reply { ttl: Some(ttl), ..reply(header, Few::default())? })
}

/// To stay small, the history omits a read's `count` and each key's `version` and `create_revision`. So those fields
/// are checked here, and `contradiction` is set to the first problem found.
fn range_result(response: &GetResponse, versions: &KeyVersions, contradiction: &OnceLock<String>) -> OpResult {
    let found = count_contradiction(response.count(), response.kvs().len(), response.more())
        .or_else(|| response.kvs().iter().find_map(|kv| versions.contradiction_in_read(&kv.into())));
    if let Some(found) = found {
        contradiction.get_or_init(|| found);
    }
    let kvs = response.kvs().iter().map(|kv| KeyValue {
        key: to_text(kv.key()),
        value: to_text(kv.value()),
        mod_revision: kv.mod_revision(),
        lease: Some(kv.lease().into()),
    });
    OpResult::Range { kvs: kvs.collect(), more: response.more() }
}

/// Returns a description of the read if its `count` contradicts the number of keys that it returned.
fn count_contradiction(count: i64, keys: usize, more: bool) -> Option<String> {
    let is_possible = if more { count > keys as i64 } else { count == keys as i64 };
    (!is_possible).then(|| format!("a count of {count} beside {keys} keys, and `more` {more}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn count_must_include_the_returned_keys_and_any_beyond_the_limit() {
        let is_possible = |(count, more)| count_contradiction(count, 3, more).is_none();
        assert_eq!([(3, false), (4, true)].map(is_possible), [true; 2]);
        assert_eq!([(2, false), (4, false), (3, true)].map(is_possible), [false; 3]);
    }
}
