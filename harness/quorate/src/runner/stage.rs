//! A lab, and the steps that are played on it.

use super::calls::Named;
use super::expected_down::ExpectedDown;
use super::manual_changes::ManualChanges;
use super::probes::Health;
use super::set_up::Baseline;
use super::{Job, Monitor, exits, expect};
use crate::output::Console;
use crate::workload::{Gate, Workload};
use quorate_judge::history::{Event, Micros, StepOutcome};
use quorate_lab::{Etcd, Faults, Lab, Member, Recorder, StepError};
use quorate_spec::{LabKind, Loader, Plan, PlannedStep, Release, Selector, Step};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

pub(crate) struct Stage<'a> {
    pub etcd: Etcd,
    pub monitor: Monitor,
    pub gate: Arc<Gate>,
    /// Whether a step has failed or broken.
    pub stopped: bool,
    pub(super) lab: &'a Lab,
    pub(super) faults: &'a mut Faults,
    pub(super) recorder: Recorder,
    /// There is none until the members have come up.
    pub(super) baseline: Option<Baseline>,
    pub(super) named: Named,
    pub(super) random: ChaCha8Rng,
    /// The members that the latest fault was aimed at.
    pub(super) last: Vec<Member>,
    /// What `etcd-N` counts in.
    pub(super) roster: Vec<String>,
    /// When the latest step that changes something began.
    pub(super) acted: Micros,
    /// When the latest step that is no call ended.
    pub(super) stirred: Micros,
    pub(super) plan: &'a Plan,
    pub(super) loader: &'a Loader,
    /// What the target was last asked for.
    pub(super) size: usize,
    pub(super) release: Release,
    /// While it runs.
    pub(super) workload: Option<Workload>,
    /// The cluster did not come back, and the scenario allows that.
    pub(super) stayed_down: Cell<bool>,
    /// The latest look of the running expectation at which members serve, if it takes any.
    pub(super) health: RefCell<Option<Health>>,
    pub(super) expected_down: RefCell<ExpectedDown>,
    pub(super) manual_changes: ManualChanges,
    pub(super) cluster_is_deleted: bool,
    console: &'a Console,
    /// Set if the previous step made or healed a fault.
    anchor: Option<Anchor>,
}

/// The moment from which a step's time counts.
#[derive(Clone, Copy)]
pub(super) struct Anchor {
    pub at: Micros,
    /// The previous step went on after that moment only to wait for the members.
    pub waited_for_members: bool,
}

/// The history has the reason.
pub(crate) struct Stopped;

fn ended(recorder: &Recorder, step: usize, outcome: &Result<(), StepError>) {
    recorder.record(Event::StepEnded {
        step,
        outcome: outcome.as_ref().map_or_else(StepOutcome::from, |()| StepOutcome::Done),
    });
}

/// A failure that was seen through a broken lab is the lab's, and a broken lab explains any other error. Any other
/// failure gets the last error of each member that has exited.
async fn attribute<T>(mut outcome: Result<T, StepError>, lab: &Lab, faults: &Faults) -> Result<T, StepError> {
    if outcome.is_err() {
        lab.check(&faults.stopped_nodes()).await?;
    }
    if let Err(StepError::Failed { saw, .. }) = &mut outcome {
        lab.check_pod_images()?;
        saw.push_str(&exits::describe(lab));
    }
    outcome
}

/// Whether the step leaves the cluster as it is.
fn only_reads(step: &Step) -> bool {
    match step {
        Step::Txn(txn) => txn.request.then.is_empty() && txn.request.otherwise.is_empty(),
        _ => matches!(step, Step::Wait(_) | Step::Expect(_) | Step::Get(_) | Step::Watch(_) | Step::Snapshot(_)),
    }
}

impl<'a> Stage<'a> {
    pub(super) fn new(lab: &'a Lab, faults: &'a mut Faults, job: &Job<'a>, recorder: &Recorder) -> Self {
        Self {
            etcd: lab.etcd.clone(),
            monitor: Monitor::start(&lab.etcd.separate(), &lab.view, recorder),
            gate: Arc::default(),
            stopped: false,
            lab,
            faults,
            recorder: recorder.clone(),
            baseline: None,
            named: Named::default(),
            random: ChaCha8Rng::seed_from_u64(job.seed),
            last: Vec::new(),
            roster: Vec::new(),
            acted: 0,
            stirred: 0,
            plan: job.plan,
            loader: job.loader,
            size: job.plan.scenario.etcd.members,
            release: job.plan.scenario.release,
            workload: None,
            stayed_down: Cell::default(),
            health: RefCell::default(),
            expected_down: RefCell::default(),
            manual_changes: ManualChanges::default(),
            cluster_is_deleted: false,
            console: job.console,
            anchor: None,
        }
    }

    /// The steps of `before`, and then step 0, which starts the members and waits until every one serves.
    pub(super) async fn set_up(&mut self) -> Result<(), Stopped> {
        let (plan, lab, recorder) = (self.plan, self.lab, &self.recorder.clone());
        let corefile = lab.record_corefile().await;
        for step in &plan.before {
            self.step(step).await?;
        }
        self.finish_proof().await?;
        let text = format!("set up: {{members: {}, tls: {}}}", plan.scenario.etcd.members, plan.scenario.etcd.tls);
        self.console.step(&text);
        let location = format!("{}:{}", plan.source, plan.set_up_line);
        let started = recorder.record(Event::StepStarted { step: 0, text, location });
        // Making a kind cluster is not the target's time, but making the containers is the members'.
        let from = if plan.scenario.lab == LabKind::Containers && plan.before.is_empty() { 0 } else { started };
        let set_up = async {
            corefile?;
            lab.backend().install(plan).await?;
            Box::pin(self.establish_baseline(from)).await
        };
        let outcome = tokio::select! { outcome = set_up => outcome, misfit = lab.wait_for_setup_error(plan) => Err(misfit.into()) };
        let outcome = attribute(outcome, lab, self.faults).await.map(|baseline| self.baseline = Some(baseline));
        ended(recorder, 0, &outcome);
        (self.roster, self.anchor) = (lab.view.members().into_iter().map(|member| member.name).collect(), None);
        outcome.map_err(|_| Stopped)
    }

    fn begin(&mut self, text: &str, location: &str) -> Micros {
        self.faults.step += 1;
        self.console.step(text);
        self.recorder.record(Event::StepStarted {
            step: self.faults.step,
            text: text.to_owned(),
            location: location.to_owned(),
        })
    }

    fn end(&mut self, outcome: Result<(), StepError>) -> Result<(), Stopped> {
        ended(&self.recorder, self.faults.step, &outcome);
        self.stopped |= outcome.is_err();
        outcome.map_err(|_| Stopped)
    }

    /// Records a step whose outcome is already known.
    pub fn instant(&mut self, text: &str, location: &str, outcome: Result<(), StepError>) -> Result<(), Stopped> {
        self.begin(text, location);
        self.end(outcome)
    }

    pub async fn step(&mut self, step: &PlannedStep) -> Result<(), Stopped> {
        let started = self.begin(&step.text, &step.location);
        let anchor = self.anchor.take().unwrap_or(Anchor { at: started, waited_for_members: false });

        let outcome = Box::pin(self.attempt(&step.step, anchor)).await;
        if step.step.route().is_none() {
            self.stirred = self.recorder.now();
        }
        let waited_for_members = matches!(
            step.step,
            Step::Restart(_)
                | Step::Configure(_)
                | Step::Scale(_)
                | Step::Upgrade(_)
                | Step::Release(_)
                | Step::Certificates(_)
                | Step::Restore(_)
        );
        self.anchor = Some(Anchor { at: self.faults.moment, waited_for_members }).filter(|anchor| anchor.at >= started);
        let outcome = attribute(outcome, self.lab, self.faults).await;
        self.end(outcome)
    }

    /// Aims the step, and carries it out.
    async fn attempt(&mut self, step: &Step, anchor: Anchor) -> Result<(), StepError> {
        let mut proof = self.faults.take_pending_proof();
        // The clock of `within` is already running, so its conditions must be watched during the proof.
        let is_timed = matches!(step, Step::Expect(expect) if expect.within.is_some());
        if let Some(proof) = proof.take_if(|_| !is_timed) {
            proof.finish(self.lab.backend()).await?;
        }
        if let Step::Expect(conditions) = step {
            return Box::pin(expect::expect(self, conditions, anchor, proof)).await;
        }
        let heals_nothing =
            matches!(step, Step::Heal(_)) && self.recorder.faults().iter().all(|fault| fault.healed.is_some());
        if !only_reads(step) && !heals_nothing {
            self.acted = self.recorder.now();
            // This step may bring it back, and then its data is to be read.
            self.stayed_down.set(false);
        }
        if !matches!(step, Step::Wait(_)) {
            self.faults.await_nodes(self.lab.backend()).await?;
        }
        if self.baseline.is_some() {
            self.manual_changes.add(step);
        }
        let from = anchor.at;
        let Some(selector) = step.targets() else { return self.perform(step, &[], from).await };
        let aimed = self.aim(selector).await?;
        self.last = self.located(aimed).await;
        // A fault takes `all` for all that still run, as long as any does. A change of settings is for every member.
        let settings =
            matches!(step, Step::Configure(_) | Step::Certificate(_) | Step::Trust(_) | Step::UpdateMember(_));
        if selector == Selector::All && !settings && self.last.iter().any(|member| member.container.is_some()) {
            // These steps start a member again, so they also take one that has exited by itself.
            let starts_members = self.plan.scenario.lab == LabKind::Containers
                && matches!(step, Step::Restart(_) | Step::Wipe(_) | Step::Corrupt(_));
            self.last.retain(|member| {
                member.container.is_some() || (starts_members && !self.faults.keeps_down(&member.name))
            });
        }
        self.perform(step, &self.last.clone(), from).await
    }

    /// Awaits the proof of a fault that no further step follows. The history has the reason for an error.
    async fn finish_proof(&mut self) -> Result<(), Stopped> {
        let Some(proof) = self.faults.take_pending_proof() else { return Ok(()) };
        let outcome = proof.finish(self.lab.backend()).await;
        self.stopped |= outcome.is_err();
        outcome.map_err(|_| Stopped)
    }

    /// Awaits the last step's proof, ends the clients that steps have started, and records their measures.
    pub(super) async fn finish_steps(&mut self) {
        let _ = self.finish_proof().await;
        for (_, holder) in std::mem::take(&mut self.named).leases {
            holder.finish(&self.recorder).await;
        }
    }
}
