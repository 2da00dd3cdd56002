//! A cluster that is up, and the steps that are played on it.

use super::expect::{self, Baseline};
use super::{Job, Monitor, evidence};
use crate::console::Console;
use crate::workload::Gate;
use quorate_judge::history::{Event, Micros, StepOutcome};
use quorate_lab::{Etcd, Faults, Lab, Member, Recorder, Stop};
use quorate_spec::{Heal, Plan, PlannedStep, Selector, Shutdown, Step};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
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
    pub(super) baseline: Baseline,
    pub(super) random: ChaCha8Rng,
    /// The members that the latest fault was aimed at.
    pub(super) last: Vec<Member>,
    /// What `etcd-N` counts in.
    pub(super) roster: Vec<String>,
    /// When the latest step that changes something began.
    pub(super) acted: Micros,
    plan: &'a Plan,
    console: &'a Console,
    /// The moment of the fault or heal that the previous step made, from which this step's time counts.
    anchor: Option<Micros>,
}

/// The history has the reason.
pub(crate) struct Stopped;

fn ended(recorder: &Recorder, step: usize, outcome: &Result<(), Stop>) {
    recorder.record(Event::StepEnded {
        step,
        outcome: outcome.as_ref().map_or_else(StepOutcome::from, |()| StepOutcome::Done),
    });
}

/// A failure that was seen through a broken lab is the lab's.
async fn attribute<T>(outcome: Result<T, Stop>, lab: &Lab, faults: &Faults) -> Result<T, Stop> {
    if let Err(Stop::Failed { .. }) = outcome {
        lab.check(&faults.stopped_nodes()).await?;
    }
    outcome
}

impl<'a> Stage<'a> {
    /// Step 0: installs the target, and waits until every member serves.
    pub(super) async fn set_up(
        lab: &'a Lab,
        faults: &'a mut Faults,
        job: &Job<'a>,
        recorder: &Recorder,
    ) -> Option<Self> {
        let (plan, etcd_spec) = (job.plan, &job.plan.scenario.etcd);
        let text = format!("set up: {{members: {}, tls: {}}}", etcd_spec.members, etcd_spec.tls);
        job.console.step(&text);
        let started = recorder.record(Event::StepStarted {
            step: 0,
            text,
            location: format!("{}:{}", plan.source, plan.set_up_line),
        });
        let mut reached = None;
        let set_up = async {
            recorder.record(Event::Corefile { text: lab.corefile().await?, loaded: true });
            let etcd = reached.insert(lab.install(plan).await?).clone();
            let monitor = Monitor::start(&etcd.separate(), &lab.view, recorder);
            let baseline = Baseline::establish(plan, &etcd, lab, recorder, started).await?;
            Ok((etcd, monitor, baseline))
        };
        match attribute(set_up.await, lab, faults).await {
            Ok((etcd, monitor, baseline)) => {
                ended(recorder, 0, &Ok(()));
                let (random, console, recorder) = (ChaCha8Rng::seed_from_u64(job.seed), job.console, recorder.clone());
                Some(Self {
                    etcd,
                    monitor,
                    gate: Arc::default(),
                    stopped: false,
                    lab,
                    faults,
                    recorder,
                    baseline,
                    random,
                    last: Vec::new(),
                    roster: lab.view.members().into_iter().map(|member| member.name).collect(),
                    acted: 0,
                    plan,
                    console,
                    anchor: None,
                })
            }
            Err(stop) => {
                ended(recorder, 0, &Err(stop));
                evidence::gather(lab, reached.as_ref(), recorder).await;
                None
            }
        }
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

    fn end(&mut self, outcome: Result<(), Stop>) -> Result<(), Stopped> {
        ended(&self.recorder, self.faults.step, &outcome);
        self.stopped |= outcome.is_err();
        outcome.map_err(|_| Stopped)
    }

    /// Records a step whose outcome is already known.
    pub fn instant(&mut self, text: &str, location: &str, outcome: Result<(), Stop>) -> Result<(), Stopped> {
        self.begin(text, location);
        self.end(outcome)
    }

    pub async fn step(&mut self, step: &PlannedStep) -> Result<(), Stopped> {
        let started = self.begin(&step.text, &step.location);
        let from = self.anchor.take().unwrap_or(started);

        let outcome = self.perform(&step.step, from).await;
        self.anchor = Some(self.faults.moment).filter(|moment| *moment >= started);
        let outcome = attribute(outcome, self.lab, self.faults).await;
        self.end(outcome)
    }

    async fn victims(&mut self, selector: Selector) -> Result<Vec<Member>, Stop> {
        self.last = self.aim(selector).await?;
        // `all` is all that are left, as long as any is.
        if selector == Selector::All && self.last.iter().any(|member| member.container.is_some()) {
            self.last.retain(|member| member.container.is_some());
        }
        Ok(self.last.clone())
    }

    async fn perform(&mut self, step: &Step, from: Micros) -> Result<(), Stop> {
        let lab = self.lab;
        if !matches!(step, Step::Wait(_) | Step::Expect(_)) {
            self.acted = self.recorder.now();
            self.faults.await_nodes(lab).await?;
        }
        match step {
            Step::Kill(selector) | Step::KillProcess(selector) => {
                let members = self.victims(*selector).await?;
                self.faults.kill(lab, &members, matches!(step, Step::Kill(_))).await?;
            }
            Step::Pause(selector) => {
                let members = self.victims(*selector).await?;
                self.faults.pause(lab, &members).await?;
            }
            Step::Partition(choice) => {
                let partition = choice.resolve();
                let members = self.victims(partition.members).await?;
                self.faults.partition(lab, &members, &partition).await?;
            }
            Step::RestartNode(selector) | Step::PowerCut(selector) => {
                let members = self.victims(*selector).await?;
                let how = if matches!(step, Step::PowerCut(_)) { Shutdown::PowerCut } else { Shutdown::Graceful };
                self.faults.restart_nodes(lab, &members, how).await?;
            }
            Step::StopNode(selector) => {
                let members = self.victims(*selector).await?;
                self.faults.stop_nodes(lab, "stop-node", &members, Shutdown::PowerCut).await?;
            }
            Step::RollNodes(how) => self.faults.roll_nodes(lab, *how).await?,
            Step::Corefile(change) => self.faults.corefile(lab, change).await?,
            Step::Snapshot(name) => {
                let leader = self.aim(Selector::Leader).await?.remove(0);
                self.gate.hold(self.faults.snapshot(lab, &self.etcd, &leader, name)).await?;
            }
            Step::Restore(name) => self.gate.hold(self.faults.restore(lab, name)).await?,
            Step::Apply(manifest) => lab.kubernetes()?.apply(manifest).await?,
            Step::Patch(patch) => lab.kubernetes()?.patch(patch).await?,
            Step::Delete(manifest) => lab.kubernetes()?.delete(manifest).await?,
            Step::Run(words) => lab.kubernetes()?.run(words, &self.plan.source).await?,
            Step::Wait(span) => tokio::time::sleep_until(self.recorder.instant(from) + span.0).await,
            Step::Heal(Heal::All) => self.faults.heal_all(lab).await?,
            Step::Heal(Heal::Last) => self.faults.heal_last(lab).await?,
            Step::Expect(expect) => expect::expect(self, expect, from).await?,
        }
        Ok(())
    }
}
