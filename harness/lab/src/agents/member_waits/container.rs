//! Runs the sampler in a container that sees every process of Docker's host, and records what the container reports.

use super::sampler::{REPORT_EVERY, RunningMembers};
use super::{MODE, record, running_members};
use crate::host::wait::scaled;
use crate::images::{Component, Images, RELAY_PROGRAM};
use crate::record::{Recorder, View};
use anyhow::{Context, Result, ensure};
use quorate_judge::history::{Event, MemberWaits, Micros};
use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::Pin;
use std::time::Duration;
use testcontainers::bollard::models::{
    ContainerCreateBody, HostConfig, HostConfigCgroupnsModeEnum, HostConfigLogConfig,
};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt, Lines};
use tokio::time::timeout;

const START_LIMIT: Duration = Duration::from_secs(20);
/// A sampler that writes nothing for this long counts as lost.
const SILENCE_LIMIT: Duration = Duration::from_secs(8);
/// How often Quorate looks for a change in the running members.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// If a member runs for this long and no member has ever been measured, the sampler cannot see their processes.
const UNSEEN_LIMIT: Duration = Duration::from_secs(3);

/// Tells a sampler that cannot see the members from members that exit before they can be measured.
#[derive(Default)]
struct Visibility {
    has_measured: bool,
    /// For how many reports each running container has not been measured.
    unseen_for: HashMap<String, u32>,
}

impl Visibility {
    /// Notes one report. Fails if the sampler cannot see the members.
    fn check(&mut self, running: &RunningMembers, waits: &[MemberWaits]) -> Result<()> {
        self.has_measured |= !waits.is_empty();
        if self.has_measured {
            return Ok(());
        }
        self.unseen_for.retain(|container, _| running.contains_key(container));
        for (container, member) in running {
            let reports = self.unseen_for.entry(container.clone()).or_default();
            *reports += 1;
            ensure!(REPORT_EVERY * *reports < scaled(UNSEEN_LIMIT), "it finds no process in the cgroup of {member}");
        }
        Ok(())
    }
}

/// The sampler's standard input and output. The container exits when this is dropped.
pub(super) struct Connection {
    input: Pin<Box<dyn AsyncWrite + Send>>,
    output: Lines<Pin<Box<dyn AsyncBufRead + Send>>>,
}

/// Returns once the sampler has written its first line.
pub(super) async fn start(images: &Images) -> Result<Connection> {
    let started = async {
        let mut connection = start_container(images).await?;
        let limit = scaled(START_LIMIT);
        let first_report = timeout(limit, connection.next_report()).await;
        first_report.ok().with_context(|| format!("it wrote nothing for {limit:?}"))??;
        anyhow::Ok(connection)
    };
    started.await.context(
        "the container that measures whether the members are starved did not start; Docker must allow `--pid host` and \
         `--cgroupns host`, and the operator image must be of this version of Quorate",
    )
}

async fn start_container(images: &Images) -> Result<Connection> {
    let docker = images.docker()?;
    let host_config = HostConfig {
        pid_mode: Some("host".to_owned()),
        // The paths in /proc/PID/cgroup, which name each process's container, are relative to this namespace.
        cgroupns_mode: Some(HostConfigCgroupnsModeEnum::HOST),
        // A daemon that remaps users shares its PID namespace only with a container that is not remapped.
        userns_mode: Some("host".to_owned()),
        network_mode: Some("none".to_owned()),
        cap_drop: Some(vec!["ALL".to_owned()]),
        log_config: Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
        auto_remove: Some(true),
        ..Default::default()
    };
    let body = ContainerCreateBody {
        image: Some(images.get(Component::Operator, None).await?.id),
        entrypoint: Some(vec![format!("/{RELAY_PROGRAM}"), MODE.to_owned()]),
        host_config: Some(host_config),
        ..Default::default()
    };
    let attached = docker.start_attached(body).await?;
    Ok(Connection::new(attached.input, attached.output))
}

impl Connection {
    fn new(input: Pin<Box<dyn AsyncWrite + Send>>, output: Pin<Box<dyn AsyncBufRead + Send>>) -> Self {
        Self { input, output: output.lines() }
    }

    /// Records each report until the sampler is lost or proves blind. The lab then counts as broken from the last report.
    pub async fn record_waits(mut self, view: View, recorder: Recorder) {
        let mut reported_at = recorder.now();
        let Err(error) = self.follow(&view, &recorder, &mut reported_at).await;
        let error = format!("the container that measures whether the members are starved failed: {error:#}");
        recorder.record_at(reported_at, Event::LabBroke { error });
    }

    async fn follow(&mut self, view: &View, recorder: &Recorder, reported_at: &mut Micros) -> Result<Infallible> {
        let mut sent = RunningMembers::new();
        // This counts polls and not elapsed time, so that a stall of Quorate itself is not blamed on the sampler.
        let mut silence = Duration::ZERO;
        let mut visibility = Visibility::default();
        loop {
            let members = running_members(view);
            if members != sent {
                let line = serde_json::to_string(&members)? + "\n";
                self.input.write_all(line.as_bytes()).await?;
                self.input.flush().await?;
                sent = members;
            }
            let Ok(report) = timeout(POLL_INTERVAL, self.next_report()).await else {
                silence += POLL_INTERVAL;
                ensure!(silence < scaled(SILENCE_LIMIT), "it wrote nothing for {silence:?}");
                continue;
            };
            let waits = report?;
            silence = Duration::ZERO;
            *reported_at = recorder.now();
            visibility.check(&sent, &waits)?;
            record(recorder, waits);
        }
    }

    /// Nothing is lost if the call is cancelled.
    async fn next_report(&mut self) -> Result<Vec<MemberWaits>> {
        let line = self.output.next_line().await?.context("it exited")?;
        Ok(serde_json::from_str(&line)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_judge::history::{Header, History};
    use tokio::io::{AsyncReadExt, BufReader};

    const REPORT: &str = "[{\"member\":\"etcd-0\",\"period\":5,\"ran\":1,\"for_cpu\":2,\"for_disk\":0}]\n";

    /// Returns the events that are recorded for a sampler with this output.
    async fn recorded(output: impl AsyncBufRead + Send + 'static) -> Vec<Event> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("history");
        let recorder = Recorder::create(&path, Header::default()).unwrap();
        let connection = Connection::new(Box::pin(tokio::io::sink()), Box::pin(output));
        connection.record_waits(View::new(&recorder), recorder.clone()).await;
        recorder.finish().unwrap();
        History::read(&path).unwrap().records.into_iter().map(|record| record.event).collect()
    }

    fn broke_with(events: &[Event], reason: &str) -> bool {
        events.iter().any(|event| matches!(event, Event::LabBroke { error } if error.contains(reason)))
    }

    #[tokio::test]
    async fn a_report_is_recorded_and_a_sampler_that_exits_breaks_the_lab() {
        let events = recorded(REPORT.as_bytes()).await;
        assert!(events.iter().any(|event| matches!(event, Event::MemberWaits(waits) if waits.for_cpu == 2)));
        assert!(broke_with(&events, "it exited"), "{events:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn a_sampler_that_falls_silent_breaks_the_lab() {
        let (silent, _kept_open) = tokio::io::duplex(64);
        let events = recorded(BufReader::new(AsyncReadExt::chain(REPORT.as_bytes(), silent))).await;
        assert!(broke_with(&events, "it wrote nothing"), "{events:?}");
    }

    #[test]
    fn a_sampler_is_blind_only_if_one_container_keeps_running_and_nothing_is_ever_measured() {
        let running = |container: u32| RunningMembers::from([(container.to_string(), "etcd-0".to_owned())]);
        let mut visibility = Visibility::default();
        assert!((0..1000).all(|_| visibility.check(&RunningMembers::new(), &[]).is_ok()));
        assert!((0..1000).all(|report| visibility.check(&running(report / 2), &[]).is_ok()));
        assert!((0..1000).any(|_| visibility.check(&running(0), &[]).is_err()));

        let mut visibility = Visibility::default();
        visibility.check(&running(0), &[MemberWaits::default()]).unwrap();
        assert!((0..1000).all(|_| visibility.check(&running(0), &[]).is_ok()));
    }
}
