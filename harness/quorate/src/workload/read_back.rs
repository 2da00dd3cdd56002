//! The last look at the data: every key read back, and the members compared with each other.

use super::caller::{CALL_LIMIT, Caller, end_of, keys_read};
use anyhow::{Context, Result, ensure};
use etcd_client::GetOptions;
use futures::future::{join_all, select_ok};
use quorate_judge::history::{Event, Op, OpResult, Request, WORKLOAD_PREFIX};
use quorate_lab::{Member, wait};
use std::time::Duration;

const PAGE: i64 = 2000;
/// How long a member that is up gets to catch up with the others.
const SETTLE_LIMIT: Duration = Duration::from_secs(5);

/// Reads are safe to repeat, so this goes on until one pass is complete. If none is, the history shows that.
pub(super) async fn run(caller: &Caller, limit: Duration) {
    let pass = || async {
        let members = caller.shared.monitor.members();
        ensure!(!members.is_empty(), "there is no member");
        let (member, _) = select_ok(
            members.iter().map(|member| Box::pin(async move { revision(caller, member, false).await.map(|_| member) })),
        )
        .await?;
        read_all(caller, member).await
    };
    if let Ok(target) = wait::until("the cluster to serve", limit, pass).await {
        let members = caller.shared.monitor.members();
        join_all(members.iter().map(|member| settle(caller, member, target))).await;
    }
}

/// Returns the cluster's revision.
async fn read_all(caller: &Caller, member: &Member) -> Result<i64> {
    let mut key = WORKLOAD_PREFIX.into();
    loop {
        let page = Op::Range { key, end: Some(end_of(WORKLOAD_PREFIX)), limit: PAGE, serializable: false };
        let reply = caller.call_afterwards(member, Request::Op(page)).await.context("a page was not read")?;
        match keys_read(&reply).last().filter(|_| matches!(reply.results[..], [OpResult::Range { more: true, .. }])) {
            Some(last) => key = format!("{}\0", last.key).into(),
            None => return Ok(reply.revision),
        }
    }
}

async fn revision(caller: &Caller, member: &Member, serializable: bool) -> Result<i64> {
    let options = serializable.then(|| GetOptions::new().with_serializable());
    let reply = caller
        .etcd
        .call(member, CALL_LIMIT, |mut client| async move { client.get(WORKLOAD_PREFIX, options).await })
        .await?;
    Ok(reply.header().context("the reply has no header")?.revision())
}

async fn settle(caller: &Caller, member: &Member, target: i64) {
    let recorder = &caller.shared.recorder;
    let (reached, in_quorum) =
        match wait::until("a linearizable read", SETTLE_LIMIT, || revision(caller, member, false)).await {
            Ok(reached) => (reached, true),
            Err(_) => match revision(caller, member, true).await {
                Ok(reached) => (reached, false),
                Err(_) => return,
            },
        };
    recorder.record(Event::Settled { member: member.name.clone(), revision: reached, target, in_quorum });
    let hash = || async {
        match caller.etcd.call(member, SETTLE_LIMIT, |mut client| async move { client.hash_kv(target).await }).await {
            Err(error) if error.to_string().contains("unknown method") => Ok(None),
            other => other.map(Some),
        }
    };
    // A member that lags cannot hash the target, and releases before 3.3 have no such call.
    if reached >= target {
        match wait::until(&format!("the hash of {}", member.name), SETTLE_LIMIT, hash).await {
            Ok(Some(hashed)) => {
                _ = recorder.record(Event::Hash {
                    member: member.name.clone(),
                    revision: target,
                    compact_revision: hashed.compact_version(),
                    hash: hashed.hash(),
                })
            }
            Ok(None) => {}
            Err(error) => _ = recorder.record(Event::LabBroke { error: format!("{error:#}") }),
        }
    }
}
