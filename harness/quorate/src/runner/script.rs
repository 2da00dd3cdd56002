//! Scenarios whose steps are Rust code.

use super::selection::only_member;
use super::step_runner::StepRunner;
use anyhow::anyhow;
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use quorate_judge::history::Event;
use quorate_lab::StepError;
use quorate_spec::{Effect, EffectTracker, Loader, Plan, PlannedStep, Selector, Step};
use std::any::Any;
use std::panic::{AssertUnwindSafe, Location};

/// The code of a scenario that is written in Rust.
pub(crate) type Script =
    Box<dyn for<'a, 'b> Fn(&'a mut Run<'b>) -> LocalBoxFuture<'a, Result<(), Error>> + Send + Sync>;

/// A scenario that is running: its cluster is up, and its workload has started.
pub struct Run<'a> {
    runner: StepRunner<'a>,
    loader: &'a Loader,
    effects: EffectTracker,
    /// Whether the scenario has had a workload, a client, an `ensure`, or a step other than `wait` and `heal`.
    has_tested: bool,
}

/// Why a scenario stopped. `?` converts any other error to this type, and returning such an error fails the scenario.
#[derive(Debug)]
pub struct Error(Option<StepError>);

impl Error {
    /// An error that is already in the history. It decides the verdict even if the scenario's code ignores it.
    const RECORDED: Self = Self(None);
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self(Some(assertion_failed("no error", error.to_string())))
    }
}

impl<'a> Run<'a> {
    fn new(runner: StepRunner<'a>, loader: &'a Loader) -> Self {
        let plan = runner.cluster.plan;
        let mut effects = EffectTracker::new(plan);
        for planned in plan.all_steps() {
            effects.advance(&planned.step);
        }
        let has_workload = plan.scenario.workload.resolve().is_some();
        let has_tested = has_workload || plan.all_steps().any(|planned| tests_something(&planned.step, plan));
        Self { runner, loader, effects, has_tested }
    }

    /// Runs one step, written as in a scenario file: `"kill: leader"`. A step that is not valid, or that can never do
    /// or test anything, makes the run inconclusive.
    #[track_caller]
    pub fn step<'s>(&'s mut self, step: &str) -> impl Future<Output = Result<(), Error>> + use<'s, 'a> {
        let location = file_and_line(Location::caller());
        let text = step.to_owned();
        async move {
            let outcome = match self.load_step(&text, &location) {
                Ok(step) => self.runner.run_step(&step).await,
                Err(error) => self.runner.record_step(&text, &location, Err(error.into())),
            };
            outcome.map_err(|_| Error::RECORDED)
        }
    }

    /// Returns a client of one member, such as `"leader"`, `"follower"` or `"etcd-0"`. The client's calls are not
    /// recorded and have no timeout. Do not write keys under `/quorate/`, because the workload uses them.
    pub async fn client(&mut self, member: &str) -> Result<etcd_client::Client, Error> {
        self.has_tested = true;
        let connect = async {
            let cluster = &self.runner.cluster;
            let selector: Selector = member.parse().map_err(anyhow::Error::msg)?;
            let members = self.runner.selection.select(cluster, selector).await?;
            Ok(cluster.etcd.client(only_member(&members, selector)?).await?)
        };
        connect.await.map_err(|error| Error(Some(error)))
    }

    /// If `holds` is false, fails the scenario with the message "expected `expected`; saw `saw`".
    #[track_caller]
    pub fn ensure(&mut self, holds: bool, expected: &str, saw: impl std::fmt::Display) -> Result<(), Error> {
        self.has_tested = true;
        let outcome = if holds { Ok(()) } else { Err(assertion_failed(expected, saw.to_string())) };
        let location = file_and_line(Location::caller());
        self.runner.record_step(&format!("ensure {expected}"), &location, outcome).map_err(|_| Error::RECORDED)
    }

    /// Fails if the step is not valid, or can never do or test anything.
    fn load_step(&mut self, text: &str, location: &str) -> anyhow::Result<PlannedStep> {
        let plan = self.runner.cluster.plan;
        let planned = self.loader.load_step(plan, text, location).map_err(|problems| {
            let messages: Vec<String> = problems.iter().map(ToString::to_string).collect();
            anyhow!(messages.join("; "))
        })?;
        self.has_tested |= tests_something(&planned.step, plan);
        match self.effects.advance(&planned.step) {
            Some(ineffective) => Err(anyhow!("{location}: {}", ineffective.message)),
            None => Ok(planned),
        }
    }
}

/// Runs the script, and gives the runner back. A panic, as from `assert!`, fails the scenario like any other assertion.
pub(super) async fn run<'a>(script: &Script, runner: StepRunner<'a>, loader: &'a Loader) -> StepRunner<'a> {
    let mut run = Run::new(runner, loader);
    let unrecorded_error = match AssertUnwindSafe(script(&mut run)).catch_unwind().await {
        Ok(Ok(())) => None,
        Ok(Err(Error(unrecorded))) => unrecorded,
        Err(panic) => Some(assertion_failed("no panic", panic_message(&*panic))),
    };
    let Run { mut runner, has_tested, .. } = run;
    if let Some(error) = unrecorded_error {
        let location = runner.cluster.plan.source.to_string();
        let _ = runner.record_step("the scenario's code", &location, Err(error));
    } else if !has_tested {
        let reason =
            "nothing was tested: there was no workload, and the scenario's code made no step or call".to_owned();
        runner.cluster.recorder.record(Event::Ineffective { reason });
    }
    runner
}

fn assertion_failed(expected: &str, saw: String) -> StepError {
    StepError::Failed { check: "assertion", expected: expected.to_owned(), saw, timed: false }
}

fn panic_message(payload: &(dyn Any + Send)) -> String {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let literal = payload.downcast_ref::<&str>().copied();
    formatted.or(literal).unwrap_or("a panic").to_owned()
}

fn tests_something(step: &Step, plan: &Plan) -> bool {
    !matches!(step.info(plan.scenario.lab).effect, Effect::Wait | Effect::Heal(_))
}

fn file_and_line(location: &Location) -> String {
    format!("{}:{}", location.file(), location.line())
}
