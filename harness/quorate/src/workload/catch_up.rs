//! The end of the workload, after the faults are healed: leases get time to expire, and watches get time to deliver
//! every event. Nothing here gives a verdict. The history shows what did not finish in time, and the judge decides.

use super::call_recorder::Phase;
use super::client::{Client, PAUSE_AFTER_ERROR, ensure_serves, first_serving_member};
use super::ops::{NO_LEASE, keys_read, list};
use super::watch::{Position, ProgressRequests, WatchEnd};
use super::watcher::Watcher;
use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use quorate_judge::history::{CILIUM_PREFIX, Request};
use quorate_lab::{Etcd, Member, wait};
use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// How long a watch may go without a reply. This is well above the 5 s of silence after which the judge calls a watch
/// stuck, because the judge times the silence by member statuses, which are recorded only once a second.
const SILENCE_LIMIT: Duration = Duration::from_secs(9);
/// How long a watch may take to catch up, however many replies it gets.
const WATCH_LIMIT: Duration = Duration::from_secs(30);
/// After this many failed attempts at the final write, the cluster is assumed to refuse writes, as it does when it is
/// out of space.
const FINAL_WRITE_ATTEMPTS: usize = 3;

/// Fails if the cluster does not serve within `limit`.
pub(super) async fn run(client: &Client, watchers: Vec<Watcher>, limit: Duration) -> Result<()> {
    if watchers.is_empty() {
        return Ok(());
    }
    // Use new connections, because the workload's connections may still be stuck after a fault has been healed.
    let mut client = client.clone();
    client.etcd = client.etcd.with_own_connections();
    wait_for_serving_member(&client, limit).await?;
    wait_for_leases_to_expire(&client).await;

    let prefixes: BTreeSet<&str> = watchers.iter().map(|watcher| watcher.prefix).collect();
    let mut catching_up = Vec::new();
    for prefix in prefixes {
        let Some(revision) = final_revision(&client, prefix, limit).await? else { continue };
        let watchers_of_prefix = watchers.iter().filter(|watcher| watcher.prefix == prefix);
        catching_up.extend(watchers_of_prefix.map(|watcher| catch_up(watcher, revision)));
    }
    join_all(catching_up).await;
    Ok(())
}

async fn wait_for_serving_member(client: &Client, limit: Duration) -> Result<Member> {
    wait::until("the cluster to serve", limit, || first_serving_member(&client.etcd, &client.shared.monitor)).await
}

/// Lists the leased keys until none is left, or until the leases are overdue.
async fn wait_for_leases_to_expire(client: &Client) {
    let ttl = Duration::from_secs(client.shared.longest_ttl.load(Ordering::Relaxed));
    if ttl.is_zero() {
        return;
    }
    // After an election, the judge lets a lease live for its TTL, plus three election timeouts, plus 7 s. etcd's
    // minimum TTL is 1.5 election timeouts, so `limit` is always longer than the judge allows. A lease that outlasts
    // `limit` therefore fails the judge's check.
    let limit = 3 * ttl + Duration::from_secs(10);
    let ensure_expired = || async {
        let member = first_serving_member(&client.etcd, &client.shared.monitor).await?;
        let reply = client.call_after_stop(&member, Request::Op(list(CILIUM_PREFIX))).await;
        let reply = reply.context("the leased keys could not be listed")?;
        ensure!(keys_read(&reply).next().is_none(), "some leased keys are left");
        Ok(())
    };
    let _ = wait::until("the leases to expire", limit, ensure_expired).await;
}

/// Writes one more key under the prefix, and returns its revision: every watch of the prefix must deliver that event.
/// A progress request would not do, because some releases of etcd answer it wrongly.
///
/// If etcd refuses writes, this returns the revision of the prefix's newest key, or `None` if no key can be read.
async fn final_revision(client: &Client, prefix: &str, limit: Duration) -> Result<Option<i64>> {
    for _ in 0..FINAL_WRITE_ATTEMPTS {
        let put = client.unique_put(format!("{prefix}last-write").into(), NO_LEASE);
        let member = wait_for_serving_member(client, limit).await?;
        if let Some(reply) = client.call_after_stop(&member, Request::Op(put)).await {
            return Ok(Some(reply.revision));
        }
    }
    let member = wait_for_serving_member(client, limit).await?;
    let reply = client.call_after_stop(&member, Request::Op(list(prefix))).await;
    Ok(reply.and_then(|reply| keys_read(&reply).map(|kv| kv.mod_revision).max()))
}

/// Resumes a watcher until it has delivered `final_revision`. The watcher uses its assigned member if that member
/// serves, and otherwise any member that does.
async fn catch_up(watcher: &Watcher, final_revision: i64) {
    let client = &watcher.client;
    let deadline = Instant::now() + wait::scaled(WATCH_LIMIT);
    let mut position = watcher.position().unwrap_or(Position::at(final_revision));
    while position.revision <= final_revision {
        let etcd = client.etcd.with_own_connections();
        let choose_member = || async {
            match client.assigned_member() {
                Some(assigned) if ensure_serves(&etcd, &assigned).await.is_ok() => Ok(assigned),
                _ => first_serving_member(&etcd, &client.shared.monitor).await,
            }
        };
        let time_left = deadline.saturating_duration_since(Instant::now());
        let Ok(member) = wait::within("a member that serves", time_left, choose_member).await else { return };
        match watch_once(watcher, &etcd, &member, position, final_revision, deadline).await {
            Some(next) => position = next,
            None => return,
        }
    }
}

/// Runs one watch, and returns where the next watch would start. Returns `None` if the watch goes silent or runs past
/// `deadline`.
async fn watch_once(
    watcher: &Watcher,
    etcd: &Etcd,
    member: &Member,
    position: Position,
    final_revision: i64,
    deadline: Instant,
) -> Option<Position> {
    let mut watch = watcher.start_watch(Phase::ReadBack, member, position, ProgressRequests::Never)?;
    let mut timed_out = false;
    let receive_all = async {
        let mut stream = watch.open(etcd, member).await?;
        while watch.next_revision <= final_revision && !timed_out {
            let reply_deadline = deadline.min(Instant::now() + wait::scaled(SILENCE_LIMIT));
            match timeout_at(reply_deadline, watch.receive(&mut stream)).await {
                Ok(received) => received?,
                Err(_) => timed_out = true,
            }
        }
        Ok(())
    };
    let end = receive_all.await.err().unwrap_or_else(WatchEnd::closed_by_client);
    let next = watch.finish(&end);
    if timed_out {
        return None;
    }
    match end {
        // Releases with etcd issue 18089 lose a deletion at exactly the compacted revision, so start after it.
        WatchEnd::Compacted(revision) => Some(Position::at(revision + 1)),
        WatchEnd::Closed(_) if next.revision > final_revision => Some(next),
        WatchEnd::Closed(_) => {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            Some(next)
        }
    }
}
