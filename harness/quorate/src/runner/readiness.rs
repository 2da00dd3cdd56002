//! On Kubernetes, a member that serves is not yet up. Its pod must be Ready, or its PodDisruptionBudget and its
//! Service do not count it. And its process must last: some start scripts run a temporary etcd first.

use super::Stage;
use super::probes::Health;
use anyhow::{Result, ensure};
use quorate_judge::history::{Micros, PodState};
use quorate_lab::{StepError, wait};
use quorate_spec::LabKind;
use std::time::Duration;
use tokio::time::Instant;

/// A process that has answered for this long is taken to be the one that lasts.
pub(super) const WITHOUT_RESTART: Micros = 2_000_000;
/// How long a pod may take to be Ready once its member serves, unless `etcd.ready-within` is longer.
const READY_LIMIT: Duration = Duration::from_mins(2);

pub(super) enum Outcome {
    Ready,
    /// A member has stopped since it served, so it was not the lasting process that served.
    Restarted,
}

impl Stage<'_> {
    /// Waits until the members in `names`, which served at `served`, are Ready and have not restarted for 2 s.
    /// A pod that never becomes Ready fails `check`.
    pub(super) async fn await_readiness(
        &self,
        check: &'static str,
        names: &[String],
        served: Micros,
    ) -> Result<Outcome, StepError> {
        // There are no probes in `containers`, and nothing but a step starts a member again.
        if self.plan.scenario.lab == LabKind::Containers {
            return Ok(Outcome::Ready);
        }
        let stated = self.plan.scenario.etcd.ready_within.map_or(Duration::ZERO, |span| span.0);
        let limit = wait::scaled(READY_LIMIT).max(stated);
        let outcome = wait::within("readiness", limit, || async { self.look_at_readiness(names, served) }).await;
        outcome.map_err(|last| {
            StepError::late(check, format!("the members that serve to be Ready within {limit:?}"), &last)
        })
    }

    fn look_at_readiness(&self, names: &[String], served: Micros) -> Result<Outcome> {
        let pods = self.lab.view.pods();
        let pod_of = |name: &String| pods.iter().find(|pod| pod.name == *name);
        if names.iter().any(|name| pod_of(name).is_none() || self.monitor.has_stopped_since(name, served)) {
            return Ok(Outcome::Restarted);
        }
        let oldest_fault =
            self.recorder.faults().iter().find(|fault| fault.healed.is_none()).map(|fault| fault.injected);
        for pod in names.iter().filter_map(pod_of) {
            let up_since = self.monitor.up_since(&pod.name).unwrap_or(Micros::MAX);
            let lasts = up_since.saturating_add(WITHOUT_RESTART) <= self.recorder.now();
            ensure!(lasts, "{} has not answered for 2 s without a break", pod.name);
            // A fault can make a pod unready although its member serves. Such a member is not recovering.
            let is_under_fault = oldest_fault.is_some_and(|injected| up_since < injected);
            ensure!(is_under_fault || pod.state == PodState::Ready, "{} is {}, and not Ready", pod.name, pod.state);
        }
        Ok(Outcome::Ready)
    }

    /// Ends the restart of a member whose successor has just served. `others` are the members that were not restarted.
    pub(super) async fn await_restart(&mut self, others: &[String]) -> Result<(), StepError> {
        if self.plan.scenario.lab == LabKind::Containers {
            return Ok(());
        }
        let deadline = Instant::now() + wait::scaled(READY_LIMIT);
        loop {
            let successors = || async {
                let mut members = self.lab.view.members();
                members.retain(|member| !others.contains(&member.name));
                let serving = Health::of(&self.etcd, &members).await.serving;
                ensure!(!serving.is_empty(), "it serve and then stop");
                Ok(serving)
            };
            let remaining = deadline.saturating_duration_since(Instant::now());
            let names = wait::within("the member", remaining, successors).await;
            let names =
                names.map_err(|last| StepError::late("restart", "the restarted member to keep serving", &last))?;
            let served = self.recorder.now();
            if let Outcome::Ready = self.await_readiness("restart", &names, served).await? {
                // The next step's time counts from the restart, and the wait for readiness is no part of it.
                self.faults.moment += self.recorder.now() - served;
                return Ok(());
            }
        }
    }
}
