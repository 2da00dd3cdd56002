//! The `txn` step.

use super::keys::{check_read, get_options};
use super::{CallError, CallResult, MemberClient, ScriptedState, revision_of};
use anyhow::Result;
use etcd_client::{Compare, CompareOp, TxnOp, TxnOpResponse, TxnResponse};
use quorate_spec::{Comparison, Guard, Relation, Txn, TxnOperation};

pub(super) async fn run(client: &MemberClient, txn: &Txn, state: &ScriptedState) -> CallResult {
    let request = to_request(txn, state)?;
    let reply = client.call(|mut etcd| async move { etcd.txn(request).await }).await?;
    check(txn, &reply)?;
    Ok(revision_of(reply.header()))
}

fn check(txn: &Txn, reply: &TxnResponse) -> Result<(), CallError> {
    let should_succeed = txn.holds.unwrap_or(true);
    if reply.succeeded() != should_succeed {
        let describe = |succeeds: bool| format!("that the guards {}", if succeeds { "hold" } else { "do not hold" });
        return Err(CallError::WrongReply { expected: describe(should_succeed), saw: describe(reply.succeeded()) });
    }
    let mut responses = reply.op_responses().into_iter();
    for operation in if should_succeed { &txn.then } else { &txn.otherwise } {
        match (operation, responses.next()) {
            (TxnOperation::Get(read), Some(TxnOpResponse::Get(reply))) => check_read(&read.get, &reply)?,
            (TxnOperation::Txn(nested), Some(TxnOpResponse::Txn(reply))) => check(&nested.resolve(), &reply)?,
            (TxnOperation::Put(_), Some(TxnOpResponse::Put(_)))
            | (TxnOperation::Del(_), Some(TxnOpResponse::Delete(_))) => {}
            _ => {
                let expected = "a result for each operation".to_owned();
                return Err(CallError::WrongReply { expected, saw: "results of other operations".to_owned() });
            }
        }
    }
    Ok(())
}

fn to_request(txn: &Txn, state: &ScriptedState) -> Result<etcd_client::Txn> {
    let to_op = |operation: &TxnOperation| {
        Ok(match operation {
            TxnOperation::Put(pair) => TxnOp::put(pair.key.as_str(), pair.value.as_str(), None),
            TxnOperation::Del(key) => TxnOp::delete(key.as_str(), None),
            TxnOperation::Get(read) => TxnOp::get(read.get.keys.key.as_str(), Some(get_options(&read.get, state)?)),
            TxnOperation::Txn(nested) => TxnOp::txn(to_request(&nested.resolve(), state)?),
        })
    };
    let to_ops = |operations: &[TxnOperation]| operations.iter().map(to_op).collect::<Result<Vec<_>>>();
    let compares = txn.when.iter().map(|guard| to_compare(guard, state)).collect::<Result<Vec<_>>>()?;
    Ok(etcd_client::Txn::new().when(compares).and_then(to_ops(&txn.then)?).or_else(to_ops(&txn.otherwise)?))
}

fn to_compare(guard: &Guard, state: &ScriptedState) -> Result<Compare> {
    let Comparison { key, prefix, is, version, create_revision, mod_revision, value, lease } = match guard {
        Guard::Equals(pair) => return Ok(Compare::value(pair.key.as_str(), CompareOp::Equal, pair.value.as_str())),
        Guard::Absent(key) => return Ok(Compare::version(key.as_str(), CompareOp::Equal, 0)),
        Guard::Compare(comparison) => comparison,
    };
    let relation = match is {
        Relation::Equal => CompareOp::Equal,
        Relation::NotEqual => CompareOp::NotEqual,
        Relation::Greater => CompareOp::Greater,
        Relation::Less => CompareOp::Less,
    };
    let key = key.as_str();
    let compare = match (create_revision, mod_revision, value, lease) {
        (Some(revision), ..) => Compare::create_revision(key, relation, state.revision(revision)?),
        (_, Some(revision), ..) => Compare::mod_revision(key, relation, state.revision(revision)?),
        (.., Some(value), _) => Compare::value(key, relation, value.as_str()),
        (.., Some(lease)) => Compare::lease(key, relation, state.lease(lease)?.id()),
        _ => Compare::version(key, relation, version.unwrap_or(0).into()),
    };
    Ok(if *prefix { compare.with_prefix() } else { compare })
}
