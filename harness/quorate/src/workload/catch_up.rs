//! The end of the workload, once the faults are healed: its leases get time to expire, and its watches time to deliver
//! everything. Whatever does not finish in time is left in the history for the judge.

use super::caller::{AFTER_ERROR, CALL_LIMIT, Caller, keys_read, list};
use super::watch::Watcher;
use super::watch_stream::{Asks, CLOSED_BY_CLIENT, End, Position};
use anyhow::{Context, Result, bail, ensure};
use futures::future::{join_all, select_ok};
use quorate_judge::history::{CILIUM_PREFIX, Request, WORKLOAD_PREFIX};
use quorate_lab::{Etcd, Member, wait};
use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// How long a watch may go without a reply. The judge needs to see 5 s of silence between statuses, which are recorded
/// once a second.
const SILENCE_LIMIT: Duration = Duration::from_secs(9);
/// How long a watch may take in all, however many replies it gets.
const WATCH_LIMIT: Duration = Duration::from_secs(30);
/// How many last writes are made before the cluster is taken to refuse them, as it does when it is out of space.
const WRITES: usize = 3;

/// Fails if the cluster does not serve within `limit`.
pub(super) async fn run(caller: &Caller, watchers: Vec<Watcher>, limit: Duration) -> Result<()> {
    if watchers.is_empty() {
        return Ok(());
    }
    // The workload's own connections may still be stuck behind a fault that has been healed.
    let mut caller = caller.clone();
    caller.etcd = caller.etcd.separate();
    wait::until("the cluster to serve", limit, || serving_member(&caller, &caller.etcd)).await?;
    await_expiry(&caller).await;

    let prefixes: BTreeSet<&str> = watchers.iter().map(|watcher| watcher.prefix).collect();
    let mut watches = Vec::new();
    for prefix in prefixes {
        let Some(target) = last_revision(&caller, prefix, limit).await? else { continue };
        let of_prefix = watchers.iter().filter(|watcher| watcher.prefix == prefix);
        watches.extend(of_prefix.map(|watcher| catch_up(watcher, target)));
    }
    join_all(watches).await;
    Ok(())
}

/// Whether the member answers a linearizable read.
async fn serves(etcd: &Etcd, member: &Member) -> Result<()> {
    etcd.call(member, CALL_LIMIT, |mut client| async move { client.get(WORKLOAD_PREFIX, None).await }).await.map(drop)
}

/// The first member to answer a linearizable read.
async fn serving_member(caller: &Caller, etcd: &Etcd) -> Result<Member> {
    let members = caller.shared.monitor.members();
    ensure!(!members.is_empty(), "there is no member");
    let asking = members.iter().map(|member| Box::pin(async move { serves(etcd, member).await.map(|()| member) }));
    let (member, _) = select_ok(asking).await?;
    Ok(member.clone())
}

/// Lists the leased keys until none is left.
async fn await_expiry(caller: &Caller) {
    let ttl = Duration::from_secs(caller.shared.longest_ttl.load(Ordering::Relaxed));
    if ttl.is_zero() {
        return;
    }
    // After an election the judge allows a lease its TTL, three election timeouts and 7 s. etcd grants no TTL below one
    // and a half election timeouts, so this is long enough to convict a lease under any timing.
    let limit = 3 * ttl + Duration::from_secs(10);
    let expired = || async {
        let member = serving_member(caller, &caller.etcd).await?;
        let listed = caller.call_afterwards(&member, Request::Op(list(CILIUM_PREFIX))).await.context("no list")?;
        ensure!(keys_read(&listed).next().is_none(), "some keys are left");
        Ok(())
    };
    let _ = wait::until("the leases to expire", limit, expired).await;
}

/// The revision of the last event that a watch of the prefix is to deliver. That is a write made for the purpose, since
/// some releases of etcd answer progress requests wrongly. If writes are refused, it is the prefix's newest key.
async fn last_revision(caller: &Caller, prefix: &str, limit: Duration) -> Result<Option<i64>> {
    let member = || wait::until("the cluster to serve", limit, || serving_member(caller, &caller.etcd));
    for _ in 0..WRITES {
        let put = caller.put(format!("{prefix}last-write").into(), 0);
        if let Some(reply) = caller.call_afterwards(&member().await?, Request::Op(put)).await {
            return Ok(Some(reply.revision));
        }
    }
    let listed = caller.call_afterwards(&member().await?, Request::Op(list(prefix))).await;
    Ok(listed.and_then(|listed| keys_read(&listed).map(|kv| kv.mod_revision).max()))
}

/// Resumes a client's watch until it has delivered `target`, on its own member if that serves and otherwise on another.
async fn catch_up(watcher: &Watcher, target: i64) {
    let caller = &watcher.caller;
    let deadline = Instant::now() + wait::scaled(WATCH_LIMIT);
    let mut position = watcher.position().unwrap_or(Position::at(target));
    while position.from <= target {
        let etcd = caller.etcd.separate();
        let choose = || async {
            match caller.member() {
                Some(own) if serves(&etcd, &own).await.is_ok() => Ok(own),
                _ => serving_member(caller, &etcd).await,
            }
        };
        let left = deadline.saturating_duration_since(Instant::now());
        let Ok(member) = wait::within("a member that serves", left, choose).await else { return };
        match follow(watcher, &etcd, &member, position, target, deadline).await {
            Ok(next) => position = next,
            Err(_) => return,
        }
    }
}

/// One watch, which returns where the next would start. It fails if the watch falls silent or runs out of time.
async fn follow(
    watcher: &Watcher,
    etcd: &Etcd,
    member: &Member,
    position: Position,
    target: i64,
    deadline: Instant,
) -> Result<Position> {
    let (mut stream, opened) = watcher.prepare(member, position, Asks::Never);
    stream.recorder.record(opened);
    let mut timed_out = false;
    let receive = async {
        let mut replies = stream.open(etcd, member).await?;
        while stream.next_revision <= target && !timed_out {
            let patience = deadline.min(Instant::now() + wait::scaled(SILENCE_LIMIT));
            match timeout_at(patience, stream.receive(&mut replies)).await {
                Ok(received) => received?,
                Err(_) => timed_out = true,
            }
        }
        Ok(())
    };
    let end = receive.await.err().unwrap_or_else(|| End::Closed(CLOSED_BY_CLIENT.to_owned()));
    let resumed = stream.finish(&end);
    match end {
        _ if timed_out => bail!("the watch did not reach revision {target}"),
        // Releases with etcd issue 18089 lose a deletion at exactly the compacted revision, so this starts after it.
        End::Compacted(oldest) => Ok(Position::at(oldest + 1)),
        End::Closed(_) if resumed.from > target => Ok(resumed),
        End::Closed(_) => {
            tokio::time::sleep(AFTER_ERROR).await;
            Ok(resumed)
        }
    }
}
