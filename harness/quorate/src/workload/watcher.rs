//! Clients that watch a prefix, by opening one watch after another.

use super::call_recorder::{NewWatch, Phase};
use super::client::Client;
use super::ops::{list, range_end};
use super::watch::{Position, ProgressRequests, Watch, WatchEnd};
use quorate_judge::history::Request;
use quorate_lab::Member;
use rand::Rng;
use std::time::Duration;
use tokio::sync::watch::Receiver;

/// The numbers of revisions by which a watch may start ahead of the store. The store reaches the nearer starts while the
/// watch is open, and seldom the farthest.
const REVISIONS_AHEAD: [i64; 4] = [2, 30, 300, 3000];

pub(super) struct Watcher {
    pub client: Client,
    pub prefix: &'static str,
    /// Where the next watch starts. `None` until the watcher has listed the prefix, and after a compaction.
    position: Option<Position>,
    /// Is notified when the workload is paused for a snapshot or a restore.
    pauses: Receiver<()>,
}

impl Watcher {
    pub fn new(client: Client, prefix: &'static str) -> Self {
        let pauses = client.shared.gate.subscribe_to_pauses();
        Self { client, prefix, position: None, pauses }
    }

    /// Lists and then watches, like a Kubernetes informer: it resumes a watch that has ended, and lists again after a
    /// compaction. Each watch lasts for `watch_lifetime`, or else for a random time.
    pub async fn list_and_watch(mut self, watch_lifetime: Option<Duration>, progress: ProgressRequests) -> Self {
        while self.client.wait_for_next_call().await {
            if self.position().is_some() {
                let random = &mut self.client.random;
                let lifetime = watch_lifetime.unwrap_or_else(|| Duration::from_millis(random.random_range(1500..6000)));
                self.watch_once(lifetime, progress).await;
            } else {
                self.pauses.mark_unchanged();
                let reply = self.client.call(Request::Op(list(self.prefix))).await;
                self.position = reply.map(|reply| Position::at(reply.revision + 1));
            }
        }
        self
    }

    /// Starts each watch at the oldest revision of this round that etcd still has, like a client that was disconnected
    /// for long.
    pub async fn replay(mut self, first_revision: i64, progress: ProgressRequests) -> Self {
        let mut start_revision = first_revision;
        while self.client.wait_for_next_call().await {
            self.pauses.mark_unchanged();
            self.position = Some(Position::at(start_revision));
            let lifetime = Duration::from_millis(self.client.random.random_range(300..1500));
            start_revision = match self.watch_once(lifetime, progress).await {
                Some(WatchEnd::Compacted(oldest_revision)) => oldest_revision,
                Some(WatchEnd::Closed(_)) | None => first_revision,
            };
        }
        self
    }

    /// Starts each watch at a revision that no member has yet.
    pub async fn watch_ahead(mut self, progress: ProgressRequests) -> Self {
        while self.client.wait_for_next_call().await {
            self.pauses.mark_unchanged();
            let answering = self.client.shared.monitor.answering();
            let Some(newest) = answering.iter().map(|polled| polled.status.revision).max() else { continue };
            let random = &mut self.client.random;
            self.position = Some(Position::at(newest + REVISIONS_AHEAD[random.random_range(0..REVISIONS_AHEAD.len())]));
            let lifetime = Duration::from_millis(random.random_range(300..1500));
            self.watch_once(lifetime, progress).await;
        }
        // The last watch may start after the workload's last write, so the catch-up must not resume it.
        self.position = None;
        self
    }

    /// Returns where the next watch starts. Returns `None` if the workload has been paused since that position was
    /// reached, because a restore makes old revisions meaningless.
    pub fn position(&self) -> Option<Position> {
        let was_paused = self.pauses.has_changed().unwrap_or(true);
        if was_paused { None } else { self.position }
    }

    /// Records the start of a watch, which the caller then opens. Returns `None` if `phase` is over.
    pub fn start_watch(
        &self,
        phase: Phase,
        member: &Member,
        position: Position,
        progress: ProgressRequests,
    ) -> Option<Watch> {
        let calls = self.client.shared.calls.clone();
        let new_watch = NewWatch {
            client: self.client.id,
            member: &member.name,
            key: self.prefix.into(),
            range_end: range_end(self.prefix),
            start_revision: position.revision,
            resumes: position.resumes,
        };
        let id = calls.watch_started(phase, new_watch)?;
        Some(Watch { id, next_revision: position.revision, prefix: self.prefix, progress, calls })
    }

    /// Runs one watch, and returns why it ended, or `None` if it could not start. The client closes the watch after
    /// `lifetime`, so that resuming is tested even without a fault.
    async fn watch_once(&mut self, lifetime: Duration, progress: ProgressRequests) -> Option<WatchEnd> {
        let shared = self.client.shared.clone();
        let member = self.client.assigned_member()?;
        let _permit = shared.gate.enter().await;
        let mut watch = self.start_watch(Phase::Workload, &member, self.position()?, progress)?;
        let mut pauses = self.pauses.clone();
        let end = match watch.open(&self.client.etcd, &member).await {
            Err(end) => end,
            Ok(mut stream) => tokio::select! {
                end = watch.receive_until_end(&mut stream) => end,
                () = tokio::time::sleep(lifetime) => WatchEnd::closed_by_client(),
                _ = pauses.changed() => WatchEnd::closed_by_client(),
                () = shared.calls.until_stopped() => WatchEnd::closed_by_client(),
            },
        };
        let next = watch.finish(&end);
        self.position = match end {
            WatchEnd::Closed(_) => Some(next),
            WatchEnd::Compacted(_) => None,
        };
        Some(end)
    }
}
