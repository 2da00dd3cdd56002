//! Notices afterwards that a member was counted as up on a temporary etcd, although its start script looked finished.
//! The sign is that etcd stops listening while its container runs on, and that no step can have stopped it.

use super::Cluster;
use super::readiness::MIN_UPTIME;
use crate::workload::Monitor;
use parking_lot::Mutex;
use quorate_judge::history::{Event, Micros, PodState};
use quorate_lab::{Member, Recorder, View, wait};
use quorate_spec::{Effect, Scope, Step, StepInfo};
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::task::JoinSet;

/// How long a kubelet may take to report that a container has ended.
const REPORT_LIMIT: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// The members that are being watched, by name.
#[derive(Default)]
pub(in crate::runner) struct TemporaryEtcds(Mutex<BTreeMap<String, (CountedAsUp, JoinSet<()>)>>);

#[derive(Clone)]
struct CountedAsUp {
    name: String,
    container: String,
    at: Micros,
}

impl TemporaryEtcds {
    /// Starts to watch a member that counts as up from now on.
    pub(super) fn watch(&self, cluster: &Cluster, name: &str) {
        let member = cluster.members().into_iter().find(|member| member.name == name);
        let Some(container) = member.and_then(|member| member.container) else { return };
        let mut watched = self.0.lock();
        if watched.get(name).is_none_or(|(earlier, _)| earlier.container != container) {
            let counted = CountedAsUp { name: name.to_owned(), container, at: cluster.recorder.now() };
            let mut task = JoinSet::new();
            task.spawn(counted.clone().watch(
                cluster.monitor.clone(),
                cluster.lab.view.clone(),
                cluster.recorder.clone(),
            ));
            watched.insert(name.to_owned(), (counted, task));
        }
    }

    /// Ends the watch of the members whose etcd a step may stop. `targets` are those that its selector chose.
    pub async fn before_step(&self, cluster: &Cluster<'_>, step: &Step, info: &StepInfo<'_>, targets: &[Member]) {
        if may_stop_etcd_in_place(step, info) {
            self.end_watch(cluster, |name| targets.is_empty() || targets.iter().any(|member| member.name == name))
                .await;
        }
    }

    pub async fn finish(&self, cluster: &Cluster<'_>) {
        self.end_watch(cluster, |_| true).await;
    }

    async fn end_watch(&self, cluster: &Cluster<'_>, is_chosen: impl Fn(&str) -> bool) {
        let ended = Vec::from_iter(self.0.lock().extract_if(.., |name, _| is_chosen(name)));
        for (name, (counted, mut task)) in ended {
            // The task may still have to find out whether the container has ended too.
            if cluster.monitor.has_refused_since(&name, counted.at) {
                task.join_next().await;
            }
        }
    }
}

/// Whether the step may stop etcd, or make its port refuse connections, while its container runs on.
fn may_stop_etcd_in_place(step: &Step, info: &StepInfo<'_>) -> bool {
    let leaves_etcd_alone = info.only_reads
        || info.route.is_some()
        || matches!(step, Step::MoveLeader(_) | Step::Overwrite(_) | Step::ObjectStore(_) | Step::Pause(_))
        || matches!(info.effect, Effect::Wait | Effect::Heal(_))
        || matches!(
            info.scope,
            Scope::Corefile | Scope::DnsPackets | Scope::Operator(_) | Scope::Drain | Scope::Taint(_)
        );
    !leaves_etcd_alone
}

impl CountedAsUp {
    /// Returns once the container has ended, or its etcd has proved temporary.
    async fn watch(self, monitor: Monitor, view: View, recorder: Recorder) {
        let Self { name, container, at } = &self;
        let container_runs = || {
            view.members().iter().any(|member| member.container.as_ref() == Some(container))
                && view.pods().iter().any(|pod| pod.name == *name && pod.state != PodState::Terminating)
        };
        let mut stopped_at = None;
        while container_runs() {
            if monitor.has_refused_since(name, *at) {
                let stopped_at = *stopped_at.get_or_insert(recorder.now());
                let is_back = monitor.up_since(name).is_some_and(|since| recorder.now() > since + 2 * MIN_UPTIME);
                if is_back || Duration::from_micros(recorder.now() - stopped_at) > wait::scaled(REPORT_LIMIT) {
                    let [at, stopped_at] = [*at, stopped_at].map(|time| Duration::from_micros(time).as_secs_f64());
                    let how = format!(
                        "{name} counted as up at {at:.1} s, but on a temporary etcd, which stopped at {stopped_at:.1} s \
                         while its container ran on. Make the pod Ready only once its lasting etcd serves"
                    );
                    recorder.record(Event::TemporaryEtcd { how });
                    return;
                }
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}
