//! The harness's own writes and reads, which show whether the cluster has a quorum and which members serve.

use anyhow::{Result, anyhow};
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
pub(super) const PATIENCE: Duration = Duration::from_secs(1);
/// Replies within this time show that the host left the members time to answer.
const PROMPT: Duration = Duration::from_millis(750);
/// It is scaled, as a slow host that commits fewer would fall ever further behind.
const WRITE_EVERY: Duration = Duration::from_millis(40);
/// Outside the workload's prefix, as these calls are not in the history.
const PROBE_KEY: &str = "/quorate-probe/quorum";
/// The prefix of the keys that are written at the start, and that `same-data` compares.
pub(super) const MARKERS: &str = "/quorate-probe/data/";

/// Succeeds as soon as a write commits. Writes keep starting, as one that went to a dead leader is never answered.
pub(super) async fn commit(etcd: &Etcd, members: &[Member], window: Duration) -> Result<()> {
    let write = async |member: &Member| {
        etcd.call(member, window, |mut client| async move { client.put(PROBE_KEY, "", None).await }).await
    };
    let (mut ticks, mut writes) = (tokio::time::interval(wait::scaled(WRITE_EVERY)), FuturesUnordered::new());
    let mut errors: BTreeMap<&str, String> =
        members.iter().map(|member| (member.name.as_str(), "no answer".to_owned())).collect();
    let mut end = std::pin::pin!(tokio::time::sleep(window));
    loop {
        tokio::select! {
            biased;
            Some((member, outcome)) = writes.next() => match outcome {
                Ok(_) => return Ok(()),
                Err(error) => drop(errors.insert(member, format!("{error}"))),
            },
            () = &mut end => break,
            _ = ticks.tick() => writes.extend(members.iter().map(|member| async { (member.name.as_str(), write(member).await) })),
        }
    }
    Err(anyhow!(errors.iter().map(|(member, error)| format!("{member}: {error}")).collect::<Vec<_>>().join("; ")))
}

/// A linearizable read of the markers through each member, and when the last reply came, or else when they were asked.
pub(super) async fn read_markers(etcd: &Etcd, members: &[Member]) -> (Vec<Result<GetResponse>>, Instant) {
    let latest = &Cell::new(Instant::now());
    let read = |mut client: etcd_client::Client| async move {
        client.get(MARKERS, Some(GetOptions::new().with_prefix())).await.inspect(|_| latest.set(Instant::now()))
    };
    (join_all(members.iter().map(|member| etcd.call(member, PATIENCE, read))).await, latest.get())
}

/// What one linearizable read through each member showed.
#[derive(Clone)]
pub(super) struct Health {
    /// The names of the members that answered.
    pub serving: Vec<String>,
    /// The error of each other member, by name.
    pub errors: BTreeMap<String, String>,
    /// Whether a member timed out while no other answered in good time, so that a slow host may be the reason.
    pub may_be_only_slow: bool,
    /// When the last reply came.
    pub at: Instant,
    /// The cluster ID and member ID in each reply.
    identities: BTreeSet<(u64, u64)>,
}

impl Health {
    pub async fn of(etcd: &Etcd, members: &[Member]) -> Self {
        let began = Instant::now();
        let (replies, at) = read_markers(etcd, members).await;
        let were_prompt = replies.iter().any(Result::is_ok) && at - began < PROMPT;
        let mut health = Self {
            serving: Vec::new(),
            errors: BTreeMap::new(),
            may_be_only_slow: false,
            at,
            identities: BTreeSet::new(),
        };
        for (member, reply) in members.iter().zip(replies) {
            match reply {
                Ok(reply) => {
                    health.serving.push(member.name.clone());
                    health.identities.extend(reply.header().map(|header| (header.cluster_id(), header.member_id())));
                }
                Err(error) => {
                    health.may_be_only_slow |= !were_prompt && quorate_lab::timed_out(&error);
                    health.errors.insert(member.name.clone(), error.to_string());
                }
            }
        }
        health
    }

    pub fn has_separate_clusters(&self) -> bool {
        self.clusters() > 1
    }

    fn clusters(&self) -> usize {
        self.identities.iter().map(|(cluster, _)| cluster).collect::<BTreeSet<_>>().len()
    }

    /// Returns what was seen instead, unless exactly `wanted` members of one cluster serve.
    pub fn differs_from(&self, wanted: usize) -> Option<String> {
        let count = self.identities.len();
        let errors: Vec<String> = self.errors.iter().map(|(member, error)| format!("{member}: {error}")).collect();
        if self.has_separate_clusters() {
            Some(format!("{count} members in {} separate clusters", self.clusters()))
        } else if count == wanted {
            None
        } else if errors.is_empty() {
            Some(count.to_string())
        } else {
            Some(format!("{count} ({})", errors.join("; ")))
        }
    }
}
