//! Notices afterwards that a member was counted as up on a temporary etcd, which its processes did not give away. The
//! sign is that etcd stops listening while its container runs on, and that no step has acted on the member.

use super::Cluster;
use anyhow::ensure;
use parking_lot::Mutex;
use quorate_judge::history::{Event, Micros};
use quorate_lab::{Member, wait};
use quorate_spec::{Effect, StepInfo};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// How long a kubelet may take to report that a container has ended.
const REPORT_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(in crate::runner) struct TemporaryEtcds {
    /// By member name.
    watched: Mutex<BTreeMap<String, CountedAsUp>>,
}

struct CountedAsUp {
    container: String,
    at: Micros,
}

impl TemporaryEtcds {
    /// Starts to watch these members, which count as up from now on.
    pub(super) fn watch(&self, cluster: &Cluster, names: &BTreeSet<String>) {
        let mut watched = self.watched.lock();
        for Member { name, container, .. } in cluster.members() {
            if let Some(container) = container.filter(|_| names.contains(&name))
                && watched.get(&name).is_none_or(|earlier| earlier.container != container)
            {
                watched.insert(name, CountedAsUp { container, at: cluster.recorder.now() });
            }
        }
    }

    /// Ends the watch of the members that a step may stop. `targets` are those that its selector chose.
    pub async fn before_step(&self, cluster: &Cluster<'_>, info: &StepInfo<'_>, targets: &[Member]) {
        if !info.only_reads && info.route.is_none() && !matches!(info.effect, Effect::Wait | Effect::Heal(_)) {
            self.end_watch(cluster, |name| targets.is_empty() || targets.iter().any(|member| member.name == name))
                .await;
        }
    }

    pub async fn finish(&self, cluster: &Cluster<'_>) {
        self.end_watch(cluster, |_| true).await;
    }

    async fn end_watch(&self, cluster: &Cluster<'_>, is_chosen: impl Fn(&str) -> bool) {
        let ended = Vec::from_iter(self.watched.lock().extract_if(.., |name, _| is_chosen(name)));
        for (name, CountedAsUp { container, at }) in ended {
            if !cluster.monitor.has_refused_since(&name, at) {
                continue;
            }
            let container_ends = || async {
                ensure!(
                    cluster.members().iter().all(|member| member.container.as_ref() != Some(&container)),
                    "it runs"
                );
                Ok(())
            };
            if wait::until("the container to end", REPORT_LIMIT, container_ends).await.is_err() {
                let at = Duration::from_micros(at).as_secs_f64();
                let how = format!(
                    "{name} counted as up at {at:.1} s, but on a temporary etcd: it stopped later, while its container ran \
                     on. Make the pod Ready only once its lasting etcd serves"
                );
                cluster.recorder.record(Event::TemporaryEtcd { how });
            }
        }
    }
}
