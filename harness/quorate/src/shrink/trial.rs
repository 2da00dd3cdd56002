//! What the shrinker needs from its caller: a way to load, run and save scenarios.

use super::Candidate;
use anyhow::Result;
use quorate_judge::Verdict;
use quorate_report::{Row, Symptom};
use quorate_spec::{Draft, Plan};

pub(crate) trait TrialRunner {
    /// Returns `None` if the draft is not a valid scenario.
    fn load(&self, draft: &Draft) -> Option<Plan>;
    /// Runs the plan as many times as can run in parallel, and at most `max_runs` times. Returns no results if the user
    /// has interrupted the command.
    async fn run(&mut self, plan: &Plan, description: &str, max_runs: u32) -> Result<Vec<TrialResult>>;
    fn save(&mut self, reproduction: &Reproduction) -> Result<()>;
    /// False once the time for trying smaller scenarios is used up.
    fn has_time(&mut self) -> bool;
}

/// The result of running a scenario once.
pub(crate) struct TrialResult {
    /// In order of time.
    pub(super) failures: Vec<Failure>,
    pub(super) inconclusive: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct Failure {
    pub symptom: Symptom,
    /// The position of the step that was running, counting the steps of `before`. `None` if no step was running.
    pub position: Option<usize>,
}

impl TrialResult {
    pub fn of(row: &Row) -> Self {
        // A check counts steps from 1, and uses 0 for the set-up.
        let failures = row.failures().into_iter().map(|check| Failure {
            symptom: Symptom::of(row, check),
            position: check.step.and_then(|step| step.checked_sub(1)),
        });
        Self { failures: failures.collect(), inconclusive: row.judgement.verdict == Verdict::Inconclusive }
    }
}

/// How many of a scenario's runs showed the failure.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct HitRate {
    pub hits: u32,
    pub runs: u32,
}

impl std::ops::AddAssign for HitRate {
    fn add_assign(&mut self, other: Self) {
        self.hits += other.hits;
        self.runs += other.runs;
    }
}

/// A candidate that has shown the failure.
#[derive(Clone)]
pub(crate) struct Reproduction {
    pub candidate: Candidate,
    pub symptom: Symptom,
    pub rate: HitRate,
    /// True if `rate` comes from fresh runs. Otherwise it includes the runs that selected this candidate, and is
    /// biased.
    pub is_rate_unbiased: bool,
    pub(super) plan: Plan,
    /// The position of the step during which the failure happened.
    pub(super) failed_position: Option<usize>,
}

impl Reproduction {
    pub(super) fn new(candidate: Candidate, plan: Plan, failure: Failure, rate: HitRate) -> Self {
        Self {
            candidate,
            symptom: failure.symptom,
            rate,
            is_rate_unbiased: false,
            plan,
            failed_position: failure.position,
        }
    }
}
