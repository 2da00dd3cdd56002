//! The etcd clients of a run: the background workload, and the watches and leases that steps have created.

use super::calls::ScriptedState;
use super::cluster::Cluster;
use crate::workload::{Gate, StoppedWorkload, Workload, workload_of};
use quorate_lab::Recorder;
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Clients {
    /// Holds the workload back during a snapshot or a restore.
    pub gate: Arc<Gate>,
    pub scripted: ScriptedState,
    /// `None` unless the workload is running.
    workload: Option<Workload>,
}

impl Clients {
    /// Starts the scenario's workload, if it has one, and waits until the first calls have been answered.
    pub async fn start_workload(&mut self, cluster: &Cluster<'_>, seed: u64) {
        let versions: Vec<String> =
            cluster.monitor.answering().into_iter().map(|polled| polled.status.version).collect();
        let Some(spec) = workload_of(cluster.plan, &versions) else { return };
        let workload = Workload::start(
            &spec,
            seed,
            &cluster.etcd,
            cluster.service(),
            &cluster.monitor,
            &self.gate,
            &cluster.recorder,
        );
        self.workload.insert(workload).warm_up().await;
    }

    /// Returns `None` if no workload was running.
    pub async fn stop_workload(&mut self) -> Option<StoppedWorkload> {
        Some(self.workload.take()?.stop().await)
    }

    /// Closes the watches that steps have opened, stops renewing their leases, and records the leases' measures.
    pub async fn stop_scripted(&mut self, recorder: &Recorder) {
        for holder in std::mem::take(&mut self.scripted).leases.into_values() {
            holder.finish(recorder).await;
        }
    }
}
