//! The search for a smaller scenario that still fails, and the measurement of its hit rate.

use super::candidate::{Candidate, Reduction};
use super::fairness::{FailureKind, Fairness};
use super::trial::{Failure, HitRate, Reproduction, TrialResult, TrialRunner};
use anyhow::Result;
use quorate_judge::{CheckKind, SAFETY_CHECKS};
use quorate_spec::{ConditionKind, Plan};
use std::collections::HashMap;

/// The highest acceptable chance of wrongly rejecting a candidate that fails as often as the accepted ones did.
const MAX_MISS_CHANCE: f64 = 0.15;
/// Measuring the final hit rate stops after this many runs if all of them show the failure.
const RUNS_IF_ALL_FAIL: u32 = 3;
/// Stands in for the run count of a candidate that needs no more runs: it was accepted, is invalid, or tests nothing.
const FINISHED: u32 = u32::MAX;

pub(super) struct Shrinker<'a, R> {
    runner: &'a mut R,
    /// The most runs that one candidate gets.
    tries: u32,
    failure_kind: FailureKind,
    fairness: Fairness,
    /// The original scenario, followed by each smaller one that failed. Never empty.
    accepted: Vec<Reproduction>,
    /// The hit rate over all of `accepted`.
    overall_rate: HitRate,
    /// The number of runs that each candidate has had, by the candidate's text.
    runs_by_text: HashMap<String, u32>,
    interrupted: bool,
}

/// The result of running a candidate one or more times.
struct Sample {
    rate: HitRate,
    last_failure: Option<Failure>,
}

impl<'a, R: TrialRunner> Shrinker<'a, R> {
    pub fn new(runner: &'a mut R, original: Reproduction, tries: u32) -> Self {
        let failure_kind = match original.failed_position {
            _ if SAFETY_CHECKS.contains(&original.symptom.check.as_str()) => FailureKind::SafetyCheck,
            Some(index) if original.symptom.violation.is_none() => FailureKind::Step(index),
            _ => FailureKind::WholeRun,
        };
        Self {
            runner,
            tries,
            failure_kind,
            fairness: Fairness::of(&original.plan, failure_kind),
            overall_rate: original.rate,
            accepted: vec![original],
            runs_by_text: HashMap::new(),
            interrupted: false,
        }
    }

    /// Returns the smallest scenario that still fails. Each improvement is saved as soon as it is found.
    pub async fn run(mut self) -> Result<Reproduction> {
        while self.reduce_once().await? {}
        let smallest = self.confirm_smallest().await?;
        self.runner.save(&smallest)?;
        Ok(smallest)
    }

    fn smallest(&self) -> &Reproduction {
        self.accepted.last().expect("the original is never removed")
    }

    fn reductions(&self) -> Vec<Reduction> {
        let Reproduction { candidate, plan, failed_position, symptom, .. } = self.smallest();
        let keep_budgets = CheckKind::of(&symptom.check) == Some(CheckKind::Budget);
        let keep_tls = [ConditionKind::Tls, ConditionKind::Served].iter().any(|kind| kind.name() == symptom.check);
        let mut reductions = candidate.with_fewer_steps(*failed_position, &self.fairness);
        reductions.extend(candidate.with_fewer_clients(plan, keep_budgets));
        reductions.extend(candidate.with_simpler_set_up(plan, &self.fairness, keep_tls));
        if self.fairness.may_shorten_waits() {
            reductions.extend(candidate.with_shorter_waits(plan));
        }
        reductions
    }

    /// Returns the number of runs after which a candidate that has not failed is rejected.
    fn runs_per_candidate(&self) -> u32 {
        let HitRate { hits, runs } = self.overall_rate;
        // Laplace's estimate, which is never 0 or 1.
        let hit_chance = f64::from(hits + 1) / f64::from(runs + 2);
        let needed = MAX_MISS_CHANCE.ln() / (1.0 - hit_chance).ln();
        (needed.ceil() as u32).clamp(1, self.tries)
    }

    /// Accepts one smaller candidate that still fails. Returns false if there is none, or no time is left.
    ///
    /// Every candidate gets one run before any gets a second, which favours the candidates that fail most often.
    async fn reduce_once(&mut self) -> Result<bool> {
        let max_runs = self.runs_per_candidate();
        let reductions = self.reductions();
        let texts = Vec::from_iter(reductions.iter().map(|reduction| reduction.candidate.draft.text()));
        loop {
            let run_counts = texts.iter().map(|text| self.runs_by_text.get(text).copied().unwrap_or(0)).enumerate();
            let least_run = run_counts.filter(|(_, runs)| *runs < max_runs).min_by_key(|(_, runs)| *runs);
            let Some((index, earlier_runs)) = least_run else { return Ok(false) };
            if self.interrupted || !self.runner.has_time() {
                return Ok(false);
            }
            let Reduction { description, candidate } = &reductions[index];
            self.runs_by_text.insert(texts[index].clone(), FINISHED);
            let Some(plan) = self.runner.load(&candidate.draft).filter(|plan| plan.ineffective.is_empty()) else {
                continue;
            };
            let Sample { mut rate, last_failure } =
                self.sample(&plan, candidate, description, max_runs - earlier_runs).await?;
            rate.runs += earlier_runs;
            let Some(failure) = last_failure else {
                self.runs_by_text.insert(texts[index].clone(), rate.runs);
                continue;
            };
            self.overall_rate += rate;
            let reproduction = Reproduction::new(candidate.clone(), plan, failure, rate);
            self.runner.save(&reproduction)?;
            self.accepted.push(reproduction);
            return Ok(true);
        }
    }

    /// Measures the hit rate of the smallest scenario. If that scenario never fails again, its earlier failure was
    /// luck, and the next larger scenario takes its place.
    async fn confirm_smallest(&mut self) -> Result<Reproduction> {
        loop {
            let mut smallest = self.smallest().clone();
            let rate = self.measure_rate(&smallest).await?;
            if rate.hits > 0 {
                return Ok(Reproduction { rate, is_rate_unbiased: true, ..smallest });
            }
            if self.interrupted || self.accepted.len() == 1 {
                smallest.rate += rate;
                return Ok(smallest);
            }
            self.accepted.pop();
        }
    }

    async fn measure_rate(&mut self, Reproduction { plan, candidate, .. }: &Reproduction) -> Result<HitRate> {
        let mut rate = HitRate::default();
        let always_fails = |rate: HitRate| rate.runs >= RUNS_IF_ALL_FAIL && rate.hits == rate.runs;
        while !self.interrupted && rate.runs < self.tries && !always_fails(rate) {
            rate += self.sample(plan, candidate, "for its hit rate", self.tries - rate.runs).await?.rate;
        }
        Ok(rate)
    }

    /// Runs one batch of at most `max_runs` runs.
    async fn sample(&mut self, plan: &Plan, candidate: &Candidate, description: &str, max_runs: u32) -> Result<Sample> {
        let results = self.runner.run(plan, description, max_runs).await?;
        self.interrupted |= results.is_empty();
        let runs = results.len() as u32;
        let mut failures =
            Vec::from_iter(results.into_iter().filter_map(|result| self.matching_failure(result, candidate)));
        Ok(Sample { rate: HitRate { hits: failures.len() as u32, runs }, last_failure: failures.pop() })
    }

    /// Returns the run's failure that is the same as the original failure, if there is one.
    fn matching_failure(&self, result: TrialResult, candidate: &Candidate) -> Option<Failure> {
        let original = &self.accepted[0].symptom;
        result.failures.into_iter().find(|Failure { symptom, position }| match self.failure_kind {
            // The cause may differ, because it can belong to an unrelated fault that has been removed.
            FailureKind::SafetyCheck => symptom.check == original.check && symptom.violation == original.violation,
            FailureKind::WholeRun => symptom == original,
            FailureKind::Step(index) => {
                symptom == original && position.and_then(|position| candidate.kept.get(position)) == Some(&index)
            }
        })
    }
}
