//! The clients that run in the background of a scenario, and the monitor that polls the members. Every client call is
//! recorded, and no write is ever retried.

mod api;
mod call_recorder;
mod catch_up;
mod cilium;
mod client;
mod etcd_bugs;
mod fixed_rate;
mod gate;
mod grpc;
mod key_versions;
mod kubernetes;
mod kv;
pub(crate) mod lock;
mod monitor;
mod ops;
mod origin;
mod read_back;
mod through_service;
mod ticks;
mod watch;
mod watcher;

pub(crate) use etcd_bugs::workload_of;
pub(crate) use gate::Gate;
pub(crate) use monitor::{Monitor, Roles};
pub(crate) use origin::Origin;

use call_recorder::CallRecorder;
use client::{Client, Shared};
use quorate_judge::history::{CILIUM_PREFIX, KUBERNETES_PREFIX};
use quorate_lab::{Etcd, LiveService, Recorder, wait};
use quorate_spec::{CALL_LIMIT, Reads};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;
use tokio::task::JoinSet;
use watch::ProgressRequests;
use watcher::Watcher;

/// The workload runs for at least this long before the first step and after the last, so that the history has calls on
/// both sides of every fault.
const MARGIN: Duration = Duration::from_millis(300);
/// The first step waits until this many calls have been answered, or until [`WARM_UP_LIMIT`].
const WARM_UP_CALLS: u64 = 30;
const WARM_UP_LIMIT: Duration = Duration::from_secs(10);

pub(crate) struct Workload {
    calls: Arc<CallRecorder>,
    clients: JoinSet<()>,
    watchers: JoinSet<Watcher>,
    read_back_client: Client,
}

/// A workload that has stopped, and whose data has not been read back yet.
pub(crate) struct StoppedWorkload {
    client: Client,
    watchers: Vec<Watcher>,
}

impl Workload {
    pub fn start(
        spec: &quorate_spec::Workload,
        origin: &Origin,
        etcd: &Etcd,
        service: Option<&LiveService>,
        monitor: &Monitor,
        gate: &Arc<Gate>,
        recorder: &Recorder,
    ) -> Self {
        let calls = Arc::new(CallRecorder::start(recorder, origin.next_id.clone()));
        let shared = Arc::new(Shared {
            monitor: monitor.clone(),
            calls: calls.clone(),
            gate: gate.clone(),
            longest_ttl: AtomicU64::new(0),
            seed: origin.seed,
            call_interval: Duration::from_secs(1) / spec.rate,
        });
        let mut next_id = 0;
        let mut new_client = |member_index: u32| {
            let id = next_id;
            next_id += 1;
            Client::new(id, member_index, etcd.with_own_connections(), shared.clone())
        };
        let watch_lifetime = spec.watch_for.map(|span| span.0);
        let progress = if spec.progress { ProgressRequests::WhenIdle } else { ProgressRequests::Never };

        let mut clients = JoinSet::new();
        let mut watchers = JoinSet::new();
        clients.spawn(fixed_rate::run(new_client(0)));
        for index in 0..spec.kv {
            clients.spawn(kv::run(new_client(index), spec.reads != Reads::Linearizable));
        }
        let first_kubernetes_index = spec.kv;
        for index in first_kubernetes_index..first_kubernetes_index + spec.kubernetes {
            let compacts = spec.compact && index == first_kubernetes_index;
            clients.spawn(kubernetes::run(new_client(index), compacts));
            watchers.spawn(Watcher::new(new_client(index), KUBERNETES_PREFIX).list_and_watch(watch_lifetime, progress));
        }
        for index in 0..spec.cilium {
            clients.spawn(cilium::run(new_client(index)));
            watchers.spawn(Watcher::new(new_client(index), CILIUM_PREFIX).list_and_watch(watch_lifetime, progress));
        }
        for index in 0..spec.replay {
            // Half of the replaying watchers also request progress as soon as a watch opens, while it is still far
            // behind.
            let progress = if spec.progress && index % 2 == 1 { ProgressRequests::AtOpenAndWhenIdle } else { progress };
            watchers.spawn(Watcher::new(new_client(index), KUBERNETES_PREFIX).replay(origin.first_revision, progress));
        }
        for index in 0..spec.watch_ahead {
            watchers.spawn(Watcher::new(new_client(index), KUBERNETES_PREFIX).watch_ahead(progress));
        }
        for index in 0..spec.api {
            clients.spawn(api::run(new_client(index), spec.clone()));
        }
        if let Some(service) = service {
            clients.spawn(through_service::run(new_client(0), service.clone()));
        }
        Self { calls, clients, watchers, read_back_client: new_client(0) }
    }

    /// Waits until the first calls have been answered. A timeout is not an error here, because the judge sees the
    /// unanswered calls in the history.
    pub async fn warm_up(&self) {
        let ensure_answered = || async {
            anyhow::ensure!(self.calls.answered_calls() >= WARM_UP_CALLS, "too few calls were answered");
            Ok(())
        };
        let answered = wait::until("the first calls", WARM_UP_LIMIT, ensure_answered);
        let _ = tokio::join!(answered, tokio::time::sleep(MARGIN));
    }

    /// Stops the clients, and returns when no call is in flight.
    pub async fn stop(self) -> StoppedWorkload {
        tokio::time::sleep(MARGIN).await;
        self.calls.stop();
        self.clients.join_all().await;
        StoppedWorkload { client: self.read_back_client, watchers: self.watchers.join_all().await }
    }
}

impl StoppedWorkload {
    /// Lets the leases expire and the watches catch up, and then reads every key back. It gives up if the cluster does
    /// not serve within `limit`.
    pub async fn read_back(self, limit: Duration) {
        let limit = match catch_up::run(&self.client, self.watchers, limit).await {
            Ok(()) => limit,
            // The cluster has already failed to serve for the whole limit, so do not wait that long again.
            Err(_) => limit.min(CALL_LIMIT),
        };
        read_back::run(&self.client, limit).await;
    }
}
