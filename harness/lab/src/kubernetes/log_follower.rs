//! Copies one container's log into the run's logs, across restarts and lost connections.

use super::watch::RETRY_PAUSE;
use crate::host::wait;
use crate::record::Logs;
use futures::AsyncBufReadExt;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::LogParams;
use quorate_judge::history::Role;
use std::time::Duration;
use tokio::sync::watch;

/// How long to wait after a log has ended before reading it again, unless the pod changes first.
const REREAD_PAUSE: Duration = Duration::from_secs(2);
/// A request for the log on a node that has lost its power may get no answer.
const OPEN_LIMIT: Duration = Duration::from_secs(30);

/// Which run of a container to read the log of.
#[derive(Clone, Copy, PartialEq)]
enum Instance {
    Previous,
    Current,
}

pub(super) struct LogFollower {
    pub pods: Api<Pod>,
    pub pod: String,
    pub container: String,
    pub logs: Logs,
    /// The name under which `logs` stores the lines.
    pub log_name: String,
    pub role: Role,
}

impl LogFollower {
    /// Copies the lines after `since`. The channel `restarts` receives the container's restart count at every change to
    /// the pod, and is closed when the pod is gone.
    pub async fn run(self, since: Timestamp, mut restarts: watch::Receiver<i32>) {
        let mut newest_line = since;
        let mut restarts_at_last_read = 0;
        loop {
            let restart_count = *restarts.borrow_and_update();
            // A container may have started and died since the last read.
            if restart_count > restarts_at_last_read {
                let _ = self.copy(Instance::Previous, &mut newest_line, restart_count, restarts.clone()).await;
            }
            let copied = self.copy(Instance::Current, &mut newest_line, restart_count, restarts.clone()).await;
            restarts_at_last_read = restart_count;
            let pause = if copied.is_ok() { REREAD_PAUSE } else { RETRY_PAUSE };
            if let Ok(Err(_pod_is_gone)) = tokio::time::timeout(pause, restarts.changed()).await {
                return;
            }
        }
    }

    /// Copies the lines after `newest_line`, and advances `newest_line`. Returns when the log ends or when the
    /// container has restarted more than `restart_count` times. Fails only if the log cannot be opened.
    async fn copy(
        &self,
        instance: Instance,
        newest_line: &mut Timestamp,
        restart_count: i32,
        mut restarts: watch::Receiver<i32>,
    ) -> anyhow::Result<()> {
        let already_copied = *newest_line;
        let options = LogParams {
            container: Some(self.container.clone()),
            follow: instance == Instance::Current,
            previous: instance == Instance::Previous,
            timestamps: true,
            // The API takes only whole seconds.
            since_time: Some(already_copied - SignedDuration::from_secs(1)),
            ..LogParams::default()
        };
        let opened = tokio::time::timeout(wait::scaled(OPEN_LIMIT), self.pods.log_stream(&self.pod, &options));
        let mut stream = std::pin::pin!(opened.await??);
        self.logs.open(&self.log_name, self.role);
        let copy_lines = async {
            let mut line = Vec::new();
            while stream.read_until(b'\n', &mut line).await.is_ok_and(|bytes| bytes > 0) {
                let text = String::from_utf8_lossy(&line);
                let written = self.logs.add_timestamped(&self.log_name, self.role, &text, already_copied);
                *newest_line = written.max(*newest_line);
                line.clear();
            }
        };
        // A stream from a node that has lost its power never ends.
        let has_restarted = async { restarts.wait_for(|count| *count > restart_count).await.is_ok() };
        tokio::select! {
            biased;
            () = copy_lines => {}
            true = has_restarted => {}
        }
        Ok(())
    }
}
