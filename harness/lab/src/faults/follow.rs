//! Keeps a fault in force on Kubernetes, where pods get new containers, addresses and nodes while it is open.

use super::locate::Located;
use super::proof;
use crate::host::wait;
use crate::kubernetes::Cluster;
use crate::lab::Lab;
use crate::record::{Logs, Recorder, View};
use anyhow::{Result, anyhow};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Mutex, MutexGuard};
use tokio::task::AbortHandle;

/// Far less than a new etcd process needs to start serving.
const LOOK_EVERY: Duration = Duration::from_millis(20);
/// Commands fail for a moment while a node shuts down. Failures that last longer than this are real.
const FAILURE_LIMIT: Duration = Duration::from_secs(3);

/// What a fault needs to apply itself again, outside any step.
#[derive(Clone)]
pub(super) struct Context {
    fault: u32,
    pub cluster: Arc<Cluster>,
    pub view: View,
    pub logs: Logs,
    pub recorder: Recorder,
    /// The name of etcd's container in a member's pod.
    pub etcd_container: String,
}

impl Context {
    pub fn record_applied(&self, evidence: String) {
        let _ = proof::record(&self.recorder, self.fault, Ok(evidence));
    }

    /// Makes the run inconclusive.
    fn record_lapse(&self, reason: anyhow::Error) {
        let _ = proof::record(&self.recorder, self.fault, Err(reason));
    }

    fn record_failure(&self, error: anyhow::Error) {
        self.record_lapse(error.context("it could not be applied again"));
    }

    /// Records that the fault is now in force on a new container or address, unless etcd had begun to serve there.
    pub async fn record_caught_up(&self, pod: &Located, evidence: String) -> Result<()> {
        if pod.has_served(&self.etcd_container).await? {
            self.record_lapse(anyhow!("{} served before the fault could be applied to it again", pod.member.name));
        } else {
            self.record_applied(evidence);
        }
        Ok(())
    }
}

pub(super) trait Reapply: Send + 'static {
    /// Brings the fault up to date with the cluster. It is called often, and is cheap when nothing has changed.
    fn reapply(&mut self, context: &Context) -> impl Future<Output = Result<()>> + Send;
}

/// A fault that is applied again, as needed, until it is stopped or dropped.
pub(super) struct Followed<T> {
    state: Arc<Mutex<T>>,
    /// `None` in the `containers` lab, where addresses and packet filters outlive a member's process.
    task: Option<AbortHandle>,
}

impl<T: Reapply> Followed<T> {
    pub fn start(lab: &Lab, fault: u32, state: Arc<Mutex<T>>) -> Self {
        let task = lab.kubernetes().ok().map(|kubernetes| {
            let context = Context {
                fault,
                cluster: kubernetes.cluster.clone(),
                view: lab.view.clone(),
                logs: lab.logs.clone(),
                recorder: lab.recorder.clone(),
                etcd_container: kubernetes.etcd_container.clone(),
            };
            tokio::spawn(follow(state.clone(), context)).abort_handle()
        });
        Self { state, task }
    }

    /// Stops following, never in the middle of a change, and returns what there is to undo.
    pub async fn stop(&self) -> MutexGuard<'_, T> {
        let state = self.state.lock().await;
        self.task.iter().for_each(AbortHandle::abort);
        state
    }
}

impl<T> Drop for Followed<T> {
    fn drop(&mut self) {
        self.task.iter().for_each(AbortHandle::abort);
    }
}

async fn follow<T: Reapply>(state: Arc<Mutex<T>>, context: Context) {
    let mut failing_since = None;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let attempted = Instant::now();
        let outcome = state.lock().await.reapply(&context).await;
        match outcome {
            Ok(()) => failing_since = None,
            Err(error) if failing_since.get_or_insert(attempted).elapsed() > wait::scaled(FAILURE_LIMIT) => {
                return context.record_failure(error);
            }
            Err(_) => {}
        }
    }
}
