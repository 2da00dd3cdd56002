//! The history's requests as calls to etcd, and etcd's answers as the history's replies.

use etcd_client::{
    Client, CompareOp, DeleteOptions, Error, GetOptions, GetResponse, LeaseGrantOptions, PutOptions, ResponseHeader,
    Txn, TxnOp, TxnOpResponse,
};
use quorate_judge::history::{Few, KeyValue, Op, OpResult, Reply, Request, Text};
use std::sync::OnceLock;

pub(super) fn text(bytes: &[u8]) -> Text {
    String::from_utf8_lossy(bytes).into()
}

fn reply(header: Option<&ResponseHeader>, results: Few<OpResult>) -> Result<Reply, Error> {
    let header = header.ok_or_else(|| Error::InvalidArgs("the reply has no header".to_owned()))?;
    Ok(Reply { cluster: header.cluster_id(), revision: header.revision(), succeeded: true, results, ttl: None })
}

fn lease_reply(header: Option<&ResponseHeader>, ttl: i64) -> Result<Reply, Error> {
    Ok(Reply { ttl: Some(ttl.max(0).try_into().unwrap_or(u16::MAX)), ..reply(header, Few::default())? })
}

/// Returns how a read's `count` contradicts the keys that it returned, if it does.
fn impossible_count(count: i64, keys: usize, more: bool) -> Option<String> {
    let fits = if more { count > keys as i64 } else { count == keys as i64 };
    (!fits).then(|| format!("a count of {count} beside {keys} keys, and `more` {more}"))
}

/// Returns how a key's version contradicts its revisions, if it does. Each put adds one to it, in a revision of its own.
fn impossible_version(version: i64, created: i64, modified: i64) -> Option<String> {
    let later_revisions = modified.saturating_sub(created);
    let fits =
        created > 0 && if version == 1 { later_revisions == 0 } else { version > 1 && version - 1 <= later_revisions };
    (!fits)
        .then(|| format!("a key of version {version} that was created at revision {created} and changed at {modified}"))
}

/// The history has no room for every field of every key. So the others are checked here, and `impossible` gets the
/// first contradiction among them.
fn range(response: &GetResponse, impossible: &OnceLock<String>) -> OpResult {
    let count = impossible_count(response.count(), response.kvs().len(), response.more());
    let version =
        |kv: &etcd_client::KeyValue| impossible_version(kv.version(), kv.create_revision(), kv.mod_revision());
    if let Some(contradiction) = count.or_else(|| response.kvs().iter().find_map(version)) {
        impossible.get_or_init(|| contradiction);
    }
    let kvs = response.kvs().iter().map(|kv| KeyValue {
        key: text(kv.key()),
        value: text(kv.value()),
        mod_revision: kv.mod_revision(),
    });
    OpResult::Range { kvs: kvs.collect(), more: response.more() }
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

fn branch(ops: &[Op]) -> Vec<TxnOp> {
    let convert = |op: Op| match op {
        Op::Put { key, value, lease } => TxnOp::put(&*key, &*value, put_options(lease)),
        Op::Range { key, end, limit, serializable } => TxnOp::get(&*key, get_options(end, limit, serializable)),
        Op::Delete { key, end } => TxnOp::delete(&*key, delete_options(end)),
    };
    ops.iter().cloned().map(convert).collect()
}

pub(super) async fn send(mut client: Client, request: Request, impossible: &OnceLock<String>) -> Result<Reply, Error> {
    match request {
        Request::Op(Op::Put { key, value, lease }) => {
            reply(client.put(&*key, &*value, put_options(lease)).await?.header(), vec![OpResult::Put].into())
        }
        Request::Op(Op::Range { key, end, limit, serializable }) => {
            let response = client.get(&*key, get_options(end, limit, serializable)).await?;
            reply(response.header(), vec![range(&response, impossible)].into())
        }
        Request::Op(Op::Delete { key, end }) => {
            let response = client.delete(&*key, delete_options(end)).await?;
            reply(response.header(), vec![OpResult::Delete { deleted: response.deleted() }].into())
        }
        Request::Txn(txn) => {
            let when: Vec<_> = txn
                .when
                .iter()
                .map(|guard| etcd_client::Compare::mod_revision(&*guard.key, CompareOp::Equal, guard.mod_revision))
                .collect();
            let response =
                client.txn(Txn::new().when(when).and_then(branch(&txn.then)).or_else(branch(&txn.otherwise))).await?;
            let results = response.op_responses().into_iter().filter_map(|result| match result {
                TxnOpResponse::Put(_) => Some(OpResult::Put),
                TxnOpResponse::Get(response) => Some(range(&response, impossible)),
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

/// Opening the stream is itself a keep-alive, whose reply the client library does not pass on.
async fn keep_alive(mut client: Client, lease: i64) -> Result<Reply, Error> {
    match client.lease_keep_alive(lease).await {
        Ok((mut keeper, mut replies)) => {
            keeper.keep_alive().await?;
            let response =
                replies.message().await?.ok_or_else(|| Error::LeaseKeepAliveError("the stream ended".to_owned()))?;
            lease_reply(response.header(), response.ttl())
        }
        Err(Error::LeaseKeepAliveError(why)) if why == "lease not found" => {
            lease_reply(client.lease_time_to_live(lease, None).await?.header(), 0)
        }
        Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_of_the_keys_returned_and_of_those_beyond_the_limit() {
        let is_possible = |(count, more)| impossible_count(count, 3, more).is_none();
        assert_eq!([(3, false), (4, true)].map(is_possible), [true; 2]);
        assert_eq!([(2, false), (4, false), (3, true)].map(is_possible), [false; 3]);
    }

    #[test]
    fn a_version_fits_the_revisions_between_creation_and_change() {
        let is_possible = |(version, created, modified)| impossible_version(version, created, modified).is_none();
        assert_eq!([(1, 5, 5), (2, 5, 6), (2, 5, 9)].map(is_possible), [true; 3]);
        assert_eq!([(0, 5, 5), (1, 5, 6), (2, 5, 5), (3, 5, 6), (2, 6, 5), (1, 0, 0)].map(is_possible), [false; 6]);
    }
}
