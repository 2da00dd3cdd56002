//! Keeps a fault in force on Kubernetes, where pods get new containers, addresses and nodes while it is open.

use super::locate::Located;
use crate::backend::{DnsControl, LabContext, PodTracker};
use crate::faults::proof;
use crate::faults::undo::UndoList;
use crate::host::wait;
use anyhow::{Result, anyhow};
use async_trait::async_trait;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::task::AbortHandle;
use tokio::time::Instant;

/// A new etcd process needs far longer than this to start serving.
const REAPPLY_EVERY: Duration = Duration::from_millis(20);
/// Commands fail for a moment while a node shuts down. Failures that last longer than this are real.
const FAILURE_LIMIT: Duration = Duration::from_secs(3);

/// What a fault needs in order to apply itself again, outside any step.
#[derive(Clone)]
pub(in crate::faults) struct FollowContext {
    pub fault: u32,
    pub undos: UndoList,
    pub lab: LabContext,
    /// Whether [`PodTracker::node_shell`] works.
    pub has_shells: bool,
    pub tracker: Arc<dyn PodTracker>,
    pub dns: Arc<dyn DnsControl>,
}

impl FollowContext {
    pub fn record_applied(&self, evidence: String) {
        let _ = proof::record(&self.lab.recorder, self.fault, Ok(evidence));
    }

    /// Records that the fault was not in force for a while, which makes the run inconclusive.
    fn record_gap(&self, reason: anyhow::Error) {
        let _ = proof::record(&self.lab.recorder, self.fault, Err(reason));
    }

    /// Records that the fault is now in force on a new container or address. If etcd has already served there without
    /// the fault, records a gap instead.
    pub async fn record_applied_to(&self, pod: &Located, evidence: String) -> Result<()> {
        if pod.has_served(self.tracker.etcd_container()).await? {
            self.record_gap(anyhow!("{} served before the fault could be applied to it again", pod.member.name));
        } else {
            self.record_applied(evidence);
        }
        Ok(())
    }
}

#[async_trait]
pub(in crate::faults) trait Reapply: Send + 'static {
    /// Brings the fault up to date with the cluster. It is called often, so it must be cheap when nothing has changed.
    async fn reapply(&mut self, context: &FollowContext) -> Result<()>;

    /// Waits for any background work that [`Self::reapply`] has started.
    async fn finish(&mut self) {}
}

/// A background task that reapplies a fault until it is stopped or dropped.
pub(in crate::faults) struct Follower {
    state: Arc<Mutex<State>>,
    task: AbortHandle,
}

struct State {
    fault: Box<dyn Reapply>,
    context: FollowContext,
    /// When the first of the current consecutive failures happened.
    failing_since: Option<Instant>,
}

impl State {
    /// Reapplies the fault once. If every attempt has failed for as long as `patience`, records a gap and returns
    /// false.
    async fn reapply(&mut self, patience: Duration) -> bool {
        let attempted = Instant::now();
        let Err(error) = self.fault.reapply(&self.context).await else {
            self.failing_since = None;
            return true;
        };
        if self.failing_since.get_or_insert(attempted).elapsed() < patience {
            return true;
        }
        self.failing_since = None;
        self.context.record_gap(error.context("it could not be applied again"));
        false
    }
}

impl Follower {
    pub fn start(fault: impl Reapply, context: FollowContext) -> Self {
        let state = Arc::new(Mutex::new(State { fault: Box::new(fault), context, failing_since: None }));
        let task = tokio::spawn(follow(state.clone())).abort_handle();
        Self { state, task }
    }

    /// Stops the task. If the task is reapplying the fault, waits for that to finish first.
    pub async fn stop(&self) {
        let mut state = self.state.lock().await;
        self.task.abort();
        // A failure that began shortly before the heal would otherwise never be recorded.
        if state.failing_since.is_some() {
            state.reapply(Duration::ZERO).await;
        }
        state.fault.finish().await;
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn follow(state: Arc<Mutex<State>>) {
    loop {
        tokio::time::sleep(REAPPLY_EVERY).await;
        if !state.lock().await.reapply(wait::scaled(FAILURE_LIMIT)).await {
            return;
        }
    }
}
