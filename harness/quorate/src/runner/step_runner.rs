//! Runs steps one at a time, and records the start and the outcome of each.

use super::clients::Clients;
use super::clock::{StartTime, StepClock};
use super::cluster::{Baseline, Cluster, describe_exits, record_objects};
use super::expected_down::ExpectedDown;
use super::network_policies::IgnoredPolicies;
use super::selection::MemberSelection;
use super::target_state::TargetState;
use super::{Job, dispatch, set_up};
use crate::output::Console;
use quorate_judge::history::{Event, Micros, StepOutcome};
use quorate_lab::{Faults, Lab, Recorder, StepError};
use quorate_spec::{Capability, Effect, PlannedStep, Step, StepInfo};

/// The number that the set-up has in the history. The scenario's steps are numbered from 1.
const SET_UP_STEP: usize = 0;

pub(super) struct StepRunner<'a> {
    pub cluster: Cluster<'a>,
    pub faults: &'a mut Faults,
    pub selection: MemberSelection,
    pub clock: StepClock,
    pub target: TargetState<'a>,
    pub clients: Clients,
    pub expected_down: ExpectedDown,
    pub ignored_policies: IgnoredPolicies,
    /// `None` until the members have started.
    pub baseline: Option<Baseline>,
    /// Whether any step has failed, or could not be run.
    pub has_failed: bool,
    console: &'a Console,
}

/// A step failed, or could not be run. The history has the reason.
pub(super) struct StepFailed;

impl<'a> StepRunner<'a> {
    pub fn new(lab: &'a Lab, faults: &'a mut Faults, job: &Job<'a>, recorder: &Recorder) -> Self {
        Self {
            cluster: Cluster::new(lab, job.plan, recorder),
            faults,
            selection: MemberSelection::new(job.seed),
            clock: StepClock::default(),
            target: TargetState::new(job.plan, job.loader),
            clients: Clients::new(recorder),
            expected_down: ExpectedDown::default(),
            ignored_policies: IgnoredPolicies::default(),
            baseline: None,
            has_failed: false,
            console: job.console,
        }
    }

    /// Runs the steps of `before`. Then starts the members, and waits until all of them serve.
    pub async fn set_up(&mut self) -> Result<(), StepFailed> {
        let plan = self.cluster.plan;
        let lab = self.cluster.lab;
        // An error here is reported later, as the outcome of the set-up.
        let corefile_recorded = lab.record_corefile().await;
        for step in &plan.before {
            self.run_step(step).await?;
        }
        self.finish_pending_proof().await?;

        let text = format!("set up: {{members: {}, tls: {}}}", plan.scenario.etcd.members, plan.scenario.etcd.tls);
        let started = self.record_start(SET_UP_STEP, &text, &format!("{}:{}", plan.source, plan.set_up_line));
        // Creating the members' containers counts towards the set-up time. Creating a Kubernetes cluster does not.
        let counts_lab_start = !self.cluster.can(Capability::Target) && plan.before.is_empty();
        let measured_from = if counts_lab_start { 0 } else { started };
        let start_members = async {
            corefile_recorded?;
            lab.backend().install(plan).await?;
            let baseline = Box::pin(set_up::wait_for_members(&self.cluster, measured_from)).await?;
            self.ignored_policies.look(&self.cluster).await?;
            Ok(baseline)
        };
        let outcome = tokio::select! {
            outcome = start_members => outcome,
            error = lab.wait_for_setup_error(plan) => Err(error.into()),
        };
        let outcome = self.explain_error(outcome).await.map(|baseline| self.baseline = Some(baseline));
        self.record_end(SET_UP_STEP, &outcome);
        self.selection.number_members(&self.cluster.members());
        self.clock.forget_last_fault();
        outcome.map_err(|_| StepFailed)
    }

    pub async fn run_step(&mut self, planned: &PlannedStep) -> Result<(), StepFailed> {
        let started = self.begin_step(&planned.text, &planned.location);
        let since_fault = matches!(&planned.step, Step::Expect(expect) if expect.since_fault);
        let start_time = self.clock.start_time_of_step(started, since_fault);
        let info = planned.step.info(self.cluster.plan.scenario.lab);

        let outcome = Box::pin(self.prove_and_perform(&planned.step, &info, start_time)).await;

        if info.route.is_none() {
            self.clock.last_non_call_ended = self.cluster.recorder.now();
        }
        let made_or_healed_fault = self.faults.moment >= started;
        if made_or_healed_fault {
            self.clock
                .start_next_step_at(StartTime { at: self.faults.moment, waited_for_members: info.waits_for_members });
        }
        let outcome = self.explain_error(outcome).await;
        if let Err(StepError::Failed { .. }) = outcome {
            self.ignored_policies.look_despite_faults(&self.cluster).await;
        }
        self.end_step(outcome.map_err(|error| self.ignored_policies.excuse(&planned.step, error)))
    }

    /// Records a step whose outcome is already known, such as an assertion in a scenario's Rust code.
    pub fn record_step(
        &mut self,
        text: &str,
        location: &str,
        outcome: Result<(), StepError>,
    ) -> Result<(), StepFailed> {
        self.begin_step(text, location);
        self.end_step(outcome)
    }

    /// Waits for the proof of the last step's fault. Then stops the lease clients, and records their measures.
    pub async fn finish_steps(&mut self) {
        let _ = self.finish_pending_proof().await;
        self.clients.stop_scripted(&self.cluster.recorder).await;
    }

    /// Waits for the proof that the previous step's fault took effect, and performs this step.
    async fn prove_and_perform(
        &mut self,
        step: &Step,
        info: &StepInfo<'_>,
        start_time: StartTime,
    ) -> Result<(), StepError> {
        let lab = self.cluster.lab;
        let has_deadline = matches!(step, Step::Expect(expect) if expect.within.is_some());
        let proof = self.faults.take_pending_proof();
        let prove = async {
            match proof {
                Some(proof) => proof.finish(lab.backend()).await,
                None => Ok(()),
            }
        };
        let perform = Box::pin(self.perform(step, info, start_time));
        if has_deadline {
            // `within` counts from the fault, so the conditions must be evaluated while the proof is still running.
            let (proved, outcome) = tokio::join!(prove, perform);
            proved?;
            outcome
        } else {
            prove.await?;
            perform.await
        }
    }

    async fn perform(&mut self, step: &Step, info: &StepInfo<'_>, start_time: StartTime) -> Result<(), StepError> {
        let heals_nothing = matches!(info.effect, Effect::Heal(_)) && self.cluster.open_faults().is_empty();
        if !info.only_reads && !heals_nothing {
            self.clock.last_action_started = self.cluster.recorder.now();
            // This step may bring the cluster back, and then the final check must read its data.
            self.expected_down.cluster_may_stay_down = false;
        }
        // Expectations and waits go on while a restarted node boots. Every other step waits for the node.
        if !matches!(step, Step::Expect(_) | Step::Wait(_)) {
            self.faults.await_nodes(self.cluster.lab.backend()).await?;
        }
        if self.baseline.is_some() {
            self.target.manual_changes.add(info);
        }
        let members = match info.targets {
            Some(selector) => {
                self.selection.select_targets(&self.cluster, self.faults, selector, info.all_means).await?
            }
            None => Vec::new(),
        };
        self.cluster.temporary_etcds.before_step(&self.cluster, step, info, &members).await;
        self.ignored_policies.look_before(&self.cluster, info.scope).await?;
        dispatch::perform(self, step, &members, start_time).await?;
        Ok(self.ignored_policies.look_after(&self.cluster, info.scope).await?)
    }

    /// Waits for the proof of the latest fault. The next step normally does this, so call it when there is no next
    /// step.
    async fn finish_pending_proof(&mut self) -> Result<(), StepFailed> {
        let Some(proof) = self.faults.take_pending_proof() else { return Ok(()) };
        let outcome = proof.finish(self.cluster.lab.backend()).await;
        self.has_failed |= outcome.is_err();
        outcome.map_err(|_| StepFailed)
    }

    /// If the lab is broken, replaces the step's error with the lab's error, so that the run is inconclusive. Otherwise
    /// extends a failure's message with the last error of each member that has exited.
    async fn explain_error<T>(&self, mut outcome: Result<T, StepError>) -> Result<T, StepError> {
        let lab = self.cluster.lab;
        if outcome.is_err() {
            lab.check(&self.faults.stopped_nodes()).await?;
        }
        if let Err(StepError::Failed { saw, .. }) = &mut outcome {
            lab.check_pod_images()?;
            saw.push_str(&describe_exits(lab));
            Box::pin(record_objects(&self.cluster)).await;
        }
        outcome
    }

    /// Gives the step the next number, and returns the time at which it started.
    fn begin_step(&mut self, text: &str, location: &str) -> Micros {
        self.faults.step += 1;
        self.record_start(self.faults.step, text, location)
    }

    fn end_step(&mut self, outcome: Result<(), StepError>) -> Result<(), StepFailed> {
        let outcome = outcome.map_err(|error| self.faults.excuse(error));
        self.record_end(self.faults.step, &outcome);
        self.has_failed |= outcome.is_err();
        outcome.map_err(|_| StepFailed)
    }

    fn record_start(&self, step: usize, text: &str, location: &str) -> Micros {
        self.console.step(text);
        self.cluster.recorder.record(Event::StepStarted { step, text: text.to_owned(), location: location.to_owned() })
    }

    fn record_end(&self, step: usize, outcome: &Result<(), StepError>) {
        let outcome = outcome.as_ref().map_or_else(StepOutcome::from, |()| StepOutcome::Done);
        self.cluster.recorder.record(Event::StepEnded { step, outcome });
    }
}
