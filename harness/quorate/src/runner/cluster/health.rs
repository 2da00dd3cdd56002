//! Quorate's own writes and reads, which show whether the cluster has a quorum and which members serve.

use anyhow::{Result, bail};
use etcd_client::{GetOptions, GetResponse};
use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use quorate_lab::{Etcd, Member, wait};
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::time::Instant;

/// A healthy member answers within this time.
pub(in crate::runner) const ANSWER_LIMIT: Duration = Duration::from_secs(1);
/// If every successful reply arrives within this time, a slow host cannot be the reason for another member's timeout.
const FAST_REPLY: Duration = Duration::from_millis(750);
/// The interval between probe writes. `QUORATE_SLOWNESS` lengthens it, or the writes would pile up on a slow host.
const WRITE_EVERY: Duration = Duration::from_millis(40);
/// This key is outside the workload's prefix, because probe writes are not in the history.
const PROBE_KEY: &str = "/quorate-probe/quorum";
/// The prefix of the markers: keys that the set-up writes, and that `same-data` compares.
pub(in crate::runner) const MARKER_PREFIX: &str = "/quorate-probe/data/";

/// The cluster as it was at the end of the set-up.
pub(in crate::runner) struct Baseline {
    pub cluster_id: u64,
    /// Each marker's value, by key.
    pub markers: BTreeMap<String, String>,
}

/// Succeeds as soon as a write commits through any member. After `window`, fails with each member's last error.
///
/// New writes keep starting during the window, because a write that was forwarded to a dead leader is never answered.
pub(in crate::runner) async fn commit_write(etcd: &Etcd, members: &[Member], window: Duration) -> Result<()> {
    let mut last_errors: BTreeMap<&str, String> =
        members.iter().map(|member| (member.name.as_str(), "no answer".to_owned())).collect();
    let mut writes = FuturesUnordered::new();
    let mut ticks = tokio::time::interval(wait::scaled(WRITE_EVERY));
    let mut window_ends = std::pin::pin!(tokio::time::sleep(window));
    loop {
        tokio::select! {
            biased;
            Some((name, result)) = writes.next() => match result {
                Ok(()) => return Ok(()),
                Err(error) => _ = last_errors.insert(name, format!("{error}")),
            },
            () = &mut window_ends => break,
            _ = ticks.tick() => {
                for member in members {
                    writes.push(async move { (member.name.as_str(), write_probe_key(etcd, member, window).await) });
                }
            }
        }
    }
    let errors: Vec<String> = last_errors.iter().map(|(name, error)| format!("{name}: {error}")).collect();
    bail!(errors.join("; "))
}

async fn write_probe_key(etcd: &Etcd, member: &Member, limit: Duration) -> Result<()> {
    etcd.call(member, limit, |mut client| async move { client.put(PROBE_KEY, "", None).await }).await?;
    Ok(())
}

pub(in crate::runner) struct MarkerReads {
    /// One for each member, in the members' order.
    pub replies: Vec<Result<GetResponse>>,
    /// When the last successful reply arrived. If no read succeeded, this is when the reads were sent.
    pub last_reply_at: Instant,
}

/// Reads the markers through each member, with linearizable reads.
pub(in crate::runner) async fn read_markers(etcd: &Etcd, members: &[Member]) -> MarkerReads {
    let last_reply_at = &Cell::new(Instant::now());
    let read = |mut client: etcd_client::Client| async move {
        let reply = client.get(MARKER_PREFIX, Some(GetOptions::new().with_prefix())).await;
        reply.inspect(|_| last_reply_at.set(Instant::now()))
    };
    let replies = join_all(members.iter().map(|member| etcd.call(member, ANSWER_LIMIT, read))).await;
    MarkerReads { replies, last_reply_at: last_reply_at.get() }
}

/// The result of one linearizable read through each member.
pub(in crate::runner) struct Health {
    /// The names of the members that answered.
    pub serving: Vec<String>,
    /// The error of each other member, by name.
    pub errors: BTreeMap<String, String>,
    /// True if a member timed out while the other members were slow or silent too, so a slow host may be the reason.
    pub host_may_be_slow: bool,
    pub last_reply_at: Instant,
    identities: BTreeSet<Identity>,
}

/// The cluster and the member that answered a read. Two pods that answer as the same member count once.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    cluster_id: u64,
    member_id: u64,
}

impl Health {
    pub(super) async fn probe(etcd: &Etcd, members: &[Member]) -> Self {
        let started = Instant::now();
        let MarkerReads { replies, last_reply_at } = read_markers(etcd, members).await;
        let replies_were_fast = replies.iter().any(Result::is_ok) && last_reply_at - started < FAST_REPLY;
        let mut health = Self {
            serving: Vec::new(),
            errors: BTreeMap::new(),
            host_may_be_slow: false,
            last_reply_at,
            identities: BTreeSet::new(),
        };
        for (member, reply) in members.iter().zip(replies) {
            match reply {
                Ok(reply) => {
                    health.serving.push(member.name.clone());
                    if let Some(header) = reply.header() {
                        let identity = Identity { cluster_id: header.cluster_id(), member_id: header.member_id() };
                        health.identities.insert(identity);
                    }
                }
                Err(error) => {
                    health.host_may_be_slow |= !replies_were_fast && quorate_lab::timed_out(&error);
                    health.errors.insert(member.name.clone(), error.to_string());
                }
            }
        }
        health
    }

    pub fn has_separate_clusters(&self) -> bool {
        self.cluster_count() > 1
    }

    fn cluster_count(&self) -> usize {
        let cluster_ids: BTreeSet<u64> = self.identities.iter().map(|identity| identity.cluster_id).collect();
        cluster_ids.len()
    }

    /// Returns `None` if exactly `wanted` members serve, all in one cluster. Otherwise describes what was seen.
    pub fn mismatch(&self, wanted: usize) -> Option<String> {
        let count = self.identities.len();
        let errors: Vec<String> = self.errors.iter().map(|(member, error)| format!("{member}: {error}")).collect();
        if self.has_separate_clusters() {
            Some(format!("{count} members in {} separate clusters", self.cluster_count()))
        } else if count == wanted {
            None
        } else if errors.is_empty() {
            Some(count.to_string())
        } else {
            Some(format!("{count} ({})", errors.join("; ")))
        }
    }
}
