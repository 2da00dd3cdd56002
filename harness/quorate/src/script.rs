//! Scenarios whose steps are Rust code.

use crate::runner::Stage;
use futures::future::LocalBoxFuture;
use quorate_lab::StepError;
use quorate_spec::{EffectTracker, Loader, Plan, PlannedStep, Selector, Step};
use std::panic::Location;

pub(crate) type Script =
    Box<dyn for<'a, 'b> Fn(&'a mut Run<'b>) -> LocalBoxFuture<'a, Result<(), Error>> + Send + Sync>;

/// A scenario that is running: its cluster is up, and its workload has started.
pub struct Run<'a> {
    pub(crate) stage: Stage<'a>,
    plan: &'a Plan,
    loader: &'a Loader,
    effects: EffectTracker,
    /// Whether it has had a workload, a client, an `ensure`, or a step that does more than wait.
    pub(crate) has_tested: bool,
}

/// Why a scenario stopped. Any other error becomes one with `?`, and fails the scenario.
#[derive(Debug)]
pub struct Error(pub(crate) Option<StepError>);

impl Error {
    /// The history already has it, so it stands even if the scenario goes on.
    const RECORDED: Self = Self(None);
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self(Some(StepError::Failed {
            check: "assertion",
            expected: "no error".to_owned(),
            saw: error.to_string(),
            timed: false,
        }))
    }
}

fn tests(step: &Step) -> bool {
    !matches!(step, Step::Wait(_) | Step::Heal(_))
}

fn place(location: &Location) -> String {
    format!("{}:{}", location.file(), location.line())
}

impl<'a> Run<'a> {
    pub(crate) fn new(stage: Stage<'a>, plan: &'a Plan, loader: &'a Loader) -> Self {
        let mut effects = EffectTracker::new(plan);
        for planned in plan.all_steps() {
            effects.advance(&planned.step);
        }
        let has_tested =
            plan.scenario.workload.resolve().is_some() || plan.all_steps().any(|planned| tests(&planned.step));
        Self { stage, plan, loader, effects, has_tested }
    }

    /// Fails if the step is not valid, or can never do or test anything.
    fn load_step(&mut self, text: &str, location: &str) -> anyhow::Result<PlannedStep> {
        let planned = self
            .loader
            .load_step(self.plan, text, location)
            .map_err(|problems| anyhow::anyhow!(Vec::from_iter(problems.iter().map(ToString::to_string)).join("; ")))?;
        self.has_tested |= tests(&planned.step);
        match self.effects.advance(&planned.step) {
            Some(ineffective) => Err(anyhow::anyhow!("{location}: {}", ineffective.message)),
            None => Ok(planned),
        }
    }

    /// Runs one step, written as in a scenario file: `"kill: leader"`. A step that is not valid, or that can never do or
    /// test anything, makes the run inconclusive.
    #[track_caller]
    pub fn step<'s>(&'s mut self, step: &str) -> impl Future<Output = Result<(), Error>> + use<'s, 'a> {
        let (location, text) = (place(Location::caller()), step.to_owned());
        async move {
            let outcome = match self.load_step(&text, &location) {
                Ok(step) => self.stage.step(&step).await,
                Err(error) => self.stage.instant(&text, &location, Err(error.into())),
            };
            outcome.map_err(|_| Error::RECORDED)
        }
    }

    /// A client of one member, such as `"leader"`, `"follower"` or `"etcd-0"`. Its calls are not recorded and have no
    /// time limit. Keys under `/quorate/` belong to the workload.
    pub async fn client(&mut self, member: &str) -> Result<etcd_client::Client, Error> {
        self.has_tested = true;
        let find = async {
            let selector: Selector = member.parse().map_err(anyhow::Error::msg)?;
            let members = self.stage.aim(selector).await?;
            let [member] = &members[..] else { return Err(anyhow::anyhow!("`{selector}` is not one member").into()) };
            Ok(self.stage.etcd.client(member).await?)
        };
        find.await.map_err(|stop| Error(Some(stop)))
    }

    /// Fails the scenario with "expected `expected`; saw `saw`" unless `holds`.
    #[track_caller]
    pub fn ensure(&mut self, holds: bool, expected: &str, saw: impl std::fmt::Display) -> Result<(), Error> {
        self.has_tested = true;
        let failed =
            StepError::Failed { check: "assertion", expected: expected.to_owned(), saw: saw.to_string(), timed: false };
        let outcome = if holds { Ok(()) } else { Err(failed) };
        self.stage
            .instant(&format!("ensure {expected}"), &place(Location::caller()), outcome)
            .map_err(|_| Error::RECORDED)
    }
}
