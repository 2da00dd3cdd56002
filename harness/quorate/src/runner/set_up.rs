//! The wait for the members to come up, and the cluster as it was then.

use super::Stage;
use super::probes::{Health, MARKERS, PATIENCE, commit};
use super::readiness::Outcome;
use anyhow::{Context, Result, anyhow, bail, ensure};
use etcd_client::{Txn, TxnOp};
use quorate_judge::history::{Event, Micros, PodState};
use quorate_lab::{Etcd, Member, StepError, wait};
use quorate_spec::{LabKind, ObjectExpectation};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::Instant;

const CHECK: &str = "set-up";
const MARKER_COUNT: usize = 20;

/// The cluster as it was at the start.
pub(super) struct Baseline {
    pub cluster: u64,
    pub markers: BTreeMap<String, String>,
}

/// The moments at which the members came up.
struct Started {
    first_write: Micros,
    all_serve: Micros,
    members: Vec<Member>,
}

impl Stage<'_> {
    /// Waits for the members, records how long they took from `from`, and writes the markers.
    pub(super) async fn establish_baseline(&self, from: Micros) -> Result<Baseline, StepError> {
        // A target's own steps may wait for the members, which must not stretch a requirement's deadline.
        let is_requirement = self.plan.scenario.requirement.is_some();
        let began = Instant::now()
            - if is_requirement {
                self.lab.backend().target().map_or(Duration::ZERO, |target| target.time_since_create())
            } else {
                Duration::ZERO
            };
        let started = loop {
            let started = self.await_service(began).await?;
            let names: Vec<String> = started.members.iter().map(|member| member.name.clone()).collect();
            match self.await_readiness(CHECK, &names, started.all_serve).await? {
                Outcome::Ready => break started,
                Outcome::Restarted => {}
            }
        };
        for (name, at) in [("first-write", started.first_write), ("set-up", started.all_serve)] {
            let seconds = (at - from) as f64 / 1e6;
            self.recorder.record_at(at, Event::Measure { name: name.to_owned(), seconds, open: false });
        }
        if let Some(version) = self.lab.etcd_version(self.plan) {
            check_version(&self.etcd, &started.members, version).await?;
        }
        self.mention_network_policies().await?;
        write_markers(&self.etcd, &started.members[0]).await
    }

    /// A kind lab's network enforces no NetworkPolicy, so a pass must say that the target's policies were not tested.
    async fn mention_network_policies(&self) -> Result<()> {
        if self.plan.scenario.lab != LabKind::Kind {
            return Ok(());
        }
        let wanted = ObjectExpectation { kind: Some("NetworkPolicy".to_owned()), ..Default::default() };
        for (policy, _) in self.lab.objects()?.find(&wanted).await? {
            self.recorder.record(Event::Milder { how: format!("the lab does not enforce the {policy}") });
        }
        Ok(())
    }

    /// The members' election timeout is known only once they start, so this can grow during the wait.
    fn set_up_limit(&self) -> Duration {
        let usual = Duration::from_secs(if self.plan.scenario.lab == LabKind::Containers { 30 } else { 120 });
        let usual = wait::scaled(self.recorder.allow_for_elections(usual));
        self.plan.scenario.etcd.ready_within.map_or(usual, |span| span.0)
    }

    async fn await_service(&self, began: Instant) -> Result<Started, StepError> {
        let first_write = Cell::new(None);
        loop {
            let limit = self.set_up_limit();
            let expected = format!("{} healthy members within {limit:?}", self.plan.scenario.etcd.members);
            let remaining = limit.saturating_sub(began.elapsed());
            match wait::within("the members", remaining, || self.look_at_start(&first_write)).await {
                Ok(Ok(started)) => return Ok(started),
                Ok(Err(saw)) => return Err(StepError::Failed { check: CHECK, expected, saw, timed: false }),
                Err(_) if self.set_up_limit() > limit => {}
                Err(_) if remaining.is_zero() => {
                    let saw = "no members that served by then and kept running".to_owned();
                    return Err(StepError::Failed { check: CHECK, expected, saw, timed: true });
                }
                Err(last) => return Err(StepError::late(CHECK, expected, &last)),
            }
        }
    }

    /// The outer error is what was seen so far. The inner error is final: a member has exited, and nothing restarts it.
    async fn look_at_start(&self, first_write: &Cell<Option<Micros>>) -> Result<Result<Started, String>> {
        let pods = self.lab.view.pods();
        let exited =
            pods.iter().find(|pod| self.plan.scenario.lab == LabKind::Containers && pod.state == PodState::Exited);
        if let Some(pod) = exited {
            return Ok(Err(format!("{} end with {}", pod.name, pod.reason.as_deref().unwrap_or_default())));
        }
        let members = self.lab.view.members();
        if members.is_empty() {
            let states: Vec<String> = pods.iter().map(|pod| format!("{} {}", pod.name, pod.state)).collect();
            bail!(
                "no member among the pods [{}], as {}",
                states.join(", "),
                self.lab.backend().require_target()?.describe_unmatched_pods(self.plan).await?
            );
        }
        let first_write = match first_write.get() {
            Some(at) => at,
            None => {
                let committed = commit(&self.etcd, &members, wait::scaled(PATIENCE)).await;
                committed.map_err(|error| anyhow!("no write commit ({error})"))?;
                let now = self.recorder.now();
                first_write.set(Some(now));
                now
            }
        };
        let health = Health::of(&self.etcd, &members).await;
        if let Some(saw) = health.differs_from(self.plan.scenario.etcd.members) {
            bail!(saw);
        }
        let members = members.into_iter().filter(|member| health.serving.contains(&member.name)).collect();
        Ok(Ok(Started { first_write, all_serve: self.recorder.now(), members }))
    }
}

/// A target that ignores the version would otherwise be reported as tested on it.
async fn check_version(etcd: &Etcd, members: &[Member], wanted: &str) -> Result<()> {
    for member in members {
        let status =
            etcd.call(member, wait::scaled(10 * PATIENCE), |mut client| async move { client.status().await }).await?;
        ensure!(
            status.version() == wanted,
            "{} runs etcd {}, but the scenario asks for {wanted}",
            member.name,
            status.version()
        );
    }
    Ok(())
}

async fn write_markers(etcd: &Etcd, member: &Member) -> Result<Baseline, StepError> {
    let marker = |index| (format!("{MARKERS}{index:02}"), format!("{:016x}", rand::random::<u64>()));
    let markers: BTreeMap<String, String> = (0..MARKER_COUNT).map(marker).collect();
    let puts: Vec<TxnOp> = markers.iter().map(|(key, value)| TxnOp::put(key.as_str(), value.as_str(), None)).collect();
    let write = |mut client: etcd_client::Client| async move { client.txn(Txn::new().and_then(puts)).await };
    let written = etcd.call(member, wait::scaled(10 * PATIENCE), write).await.map_err(|error| StepError::Failed {
        check: CHECK,
        expected: "a write to commit".to_owned(),
        saw: error.to_string(),
        timed: true,
    })?;
    Ok(Baseline { cluster: written.header().context("a reply has no header")?.cluster_id(), markers })
}
