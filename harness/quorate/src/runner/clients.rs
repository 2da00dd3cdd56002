//! The etcd clients of a run: the background workload, and the watches and leases that steps have created.

use super::calls::ScriptedState;
use super::cluster::Cluster;
use crate::workload::{Gate, Origin, StoppedWorkload, Workload, workload_of};
use quorate_lab::Recorder;
use std::sync::Arc;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

pub(super) struct Clients {
    /// Holds the workload back during a snapshot or a restore.
    pub gate: Arc<Gate>,
    pub scripted: ScriptedState,
    /// Finds out whether a cluster that was created again has its old data.
    pub first_reader: JoinSet<()>,
    /// Keeps the gate closed to changes from one step to a later one.
    gate_holder: JoinSet<()>,
    /// `None` unless the workload is running.
    workload: Option<Workload>,
}

impl Clients {
    pub fn new(recorder: &Recorder) -> Self {
        Self {
            gate: Arc::new(Gate::new(recorder)),
            scripted: ScriptedState::default(),
            first_reader: JoinSet::new(),
            gate_holder: JoinSet::new(),
            workload: None,
        }
    }

    /// Starts the scenario's workload, if it has one, and waits until the first calls have been answered.
    pub async fn start_workload(&mut self, cluster: &Cluster<'_>, origin: &Origin) {
        let Some(spec) = workload_for_members(cluster) else { return };
        let workload = Workload::start(
            &spec,
            origin,
            &cluster.etcd,
            cluster.service(),
            &cluster.monitor,
            &self.gate,
            &cluster.recorder,
        );
        self.workload.insert(workload).warm_up().await;
    }

    /// Keeps the workload from changing the store, until [`Self::release_changes`] or the end of the workload.
    pub async fn hold_changes(&mut self) {
        self.release_changes().await;
        let gate = self.gate.clone();
        let (is_holding, held) = oneshot::channel();
        self.gate_holder.spawn(async move {
            let hold = async {
                let _ = is_holding.send(());
                std::future::pending().await
            };
            gate.hold_changes_during(hold).await
        });
        let _ = held.await;
    }

    pub async fn release_changes(&mut self) {
        self.gate_holder.shutdown().await;
    }

    /// Returns `None` if no workload was running.
    pub async fn stop_workload(&mut self) -> Option<StoppedWorkload> {
        self.release_changes().await;
        Some(self.workload.take()?.stop().await)
    }

    /// Closes the watches that steps have opened, stops renewing their leases, and records the leases' measures.
    pub async fn stop_scripted(&mut self, recorder: &Recorder) {
        for holder in std::mem::take(&mut self.scripted).leases.into_values() {
            holder.finish(recorder).await;
        }
    }
}

/// Returns the scenario's workload, without the parts that provoke a known bug of the members' releases.
pub(super) fn workload_for_members(cluster: &Cluster) -> Option<quorate_spec::Workload> {
    let versions: Vec<String> = cluster.monitor.answering().into_iter().map(|polled| polled.status.version).collect();
    workload_of(cluster.plan, &versions)
}
