//! The clients that run in the background of a scenario. Every call is recorded, and no write is ever retried.

mod caller;
mod catch_up;
mod cilium;
mod etcd_bugs;
mod gate;
mod kubernetes;
mod kv;
mod pulse;
mod read_back;
mod watch;
mod watch_stream;
mod wire;

pub(crate) use etcd_bugs::workload_of;
pub(crate) use gate::Gate;

use crate::runner::Stage;
use caller::{CALL_LIMIT, Caller, Shared};
use quorate_judge::history::{CILIUM_PREFIX, Event, KUBERNETES_PREFIX};
use quorate_lab::{Recorder, wait};
use quorate_spec::Reads;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::task::JoinSet;
use watch::Watcher;
use watch_stream::Asks;

/// Calls before the first step and after the last, so that every fault has a "before" and an "after" to compare with.
const MARGIN: Duration = Duration::from_millis(300);

const WARM_UP_CALLS: u64 = 30;

pub(crate) struct Workload {
    shared: Arc<Shared>,
    clients: JoinSet<()>,
    watchers: JoinSet<Watcher>,
    /// For the read-back.
    last_caller: Caller,
}

pub(crate) struct Stopped {
    caller: Caller,
    watchers: Vec<Watcher>,
}

impl Workload {
    pub fn start(spec: &quorate_spec::Workload, seed: u64, stage: &Stage, recorder: &Recorder) -> Self {
        let shared = Arc::new(Shared::new(stage.monitor.clone(), stage.gate.clone(), recorder.clone()));
        let pace = Duration::from_secs(1) / spec.rate;
        let (mut ids, watch_for) = (0.., spec.watch_for.map(|span| span.0));
        let asks = if spec.progress { Asks::WhenQuiet } else { Asks::Never };
        let mut caller =
            |slot: u32| Caller::new(ids.next().unwrap_or(0), slot, seed, pace, stage.etcd.separate(), shared.clone());
        let mut clients = JoinSet::new();
        let mut watchers = JoinSet::new();
        recorder.record(Event::WorkloadStarted);
        clients.spawn(pulse::run(caller(0)));
        for slot in 0..spec.kv {
            clients.spawn(kv::run(caller(slot), spec.reads != Reads::Linearizable));
        }
        for slot in spec.kv..spec.kv + spec.kubernetes {
            clients.spawn(kubernetes::run(caller(slot), spec.compact && slot == spec.kv));
            watchers.spawn(Watcher::new(caller(slot), KUBERNETES_PREFIX).inform(watch_for, asks));
        }
        for slot in 0..spec.cilium {
            clients.spawn(cilium::run(caller(slot)));
            watchers.spawn(Watcher::new(caller(slot), CILIUM_PREFIX).inform(watch_for, asks));
        }
        for slot in 0..spec.replay {
            let asks = if spec.progress && slot % 2 == 1 { Asks::AtOnce } else { asks };
            watchers.spawn(Watcher::new(caller(slot), KUBERNETES_PREFIX).replay(asks));
        }
        Self { last_caller: caller(0), shared, clients, watchers }
    }

    /// Lets some calls be answered first, however slow the host. If none is, the history shows that.
    pub async fn warm_up(&self) {
        let answered = || async {
            anyhow::ensure!(self.shared.answered.load(Ordering::Relaxed) >= WARM_UP_CALLS, "too few");
            Ok(())
        };
        let _ =
            tokio::join!(wait::until("the first calls", Duration::from_secs(10), answered), tokio::time::sleep(MARGIN));
    }

    /// Returns when no call is in flight.
    pub async fn stop(self) -> Stopped {
        tokio::time::sleep(MARGIN).await;
        self.shared.stop();
        self.clients.join_all().await;
        Stopped { caller: self.last_caller, watchers: self.watchers.join_all().await }
    }
}

impl Stopped {
    /// Lets the leases expire and the watches catch up. Then reads every key back and compares the members, if the
    /// cluster serves within `limit`.
    pub async fn read_back(self, limit: Duration) {
        // A cluster that did not serve within the limit is not given the whole limit again.
        let limit = match catch_up::run(&self.caller, self.watchers, limit).await {
            Ok(()) => limit,
            Err(_) => limit.min(CALL_LIMIT),
        };
        read_back::run(&self.caller, limit).await;
    }
}
