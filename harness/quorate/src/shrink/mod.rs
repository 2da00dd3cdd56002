//! Making a failing scenario small. How one is run and saved is the caller's.

mod cuts;
mod fairness;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, bail, ensure};
use cuts::{Cut, Remains};
use fairness::{Broken, Fairness};
use quorate_judge::{SAFETY_CHECKS, Verdict};
use quorate_report::{Row, Symptom};
use quorate_spec::{Draft, Plan, ineffective_heals};
use std::collections::HashMap;

/// A smaller scenario gets enough runs to be passed over no more often than this, if it fails as readily.
const MISSED: f64 = 0.15;
/// So many runs that fail in a row are enough for a hit rate.
const STEADY: u32 = 3;
/// In place of the runs of a cut that has been taken, that does not load, or that would test nothing.
const SETTLED: u32 = u32::MAX;

/// With the step that it came in.
type Failure = (Symptom, Option<usize>);

/// What came of running a scenario once.
pub(crate) struct Seen {
    /// The earliest first. Their steps count from 1, and the set-up is 0.
    pub failures: Vec<Failure>,
    pub inconclusive: bool,
}

impl Seen {
    pub fn in_row(row: &Row) -> Self {
        let failures = row.failures().into_iter().map(|check| (Symptom::of(row, check), check.step)).collect();
        Self { failures, inconclusive: row.judgement.verdict == Verdict::Inconclusive }
    }
}

pub(crate) trait Bench {
    /// `None` if a cut has left a mistake in it.
    fn load(&self, draft: &Draft) -> Option<Plan>;
    /// Runs it as often as it can at one time, up to `most`. Empty once the user has had enough.
    async fn run(&mut self, plan: &Plan, what: &str, most: u32) -> Result<Vec<Seen>>;
    fn save(&mut self, best: &Best) -> Result<()>;
    fn has_time(&mut self) -> bool;
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Rate {
    pub hits: u32,
    pub runs: u32,
}

impl std::ops::AddAssign for Rate {
    fn add_assign(&mut self, more: Self) {
        *self = Self { hits: self.hits + more.hits, runs: self.runs + more.runs };
    }
}

#[derive(Clone)]
pub(crate) struct Best {
    pub remains: Remains,
    pub symptom: Symptom,
    pub rate: Rate,
    /// Whether the rate is of runs that had no part in choosing it.
    pub measured: bool,
    plan: Plan,
    /// An index into its steps, with those of `before`.
    failed: Option<usize>,
}

pub(crate) enum Ending {
    Shrunk(Box<Best>),
    /// With the runs that were made, and how many of them were inconclusive.
    NoFailure(u32, u32),
}

/// Returns the draft without the heals that it shared with other cases and does not need, and its plan.
fn starting_point(bench: &impl Bench, draft: Draft) -> Result<(Draft, Plan)> {
    let load = |draft: &Draft| bench.load(draft).context("the scenario cannot be written as one file");
    let loaded = load(&draft)?;
    let heals = ineffective_heals(loaded.all_steps().map(|planned| &planned.step), loaded.scenario.lab);
    let mut remains = Remains::of(draft);
    remains.remove_steps(&heals);
    ensure!(!remains.draft.steps.is_empty(), "there is nothing to shrink: the scenario only heals");
    let plan = load(&remains.draft)?;
    if let Some(part) = plan.ineffective.first() {
        bail!("there is nothing to shrink: {}", part.message);
    }
    Ok((remains.draft, plan))
}

/// `check` is the one that must fail, if not the first to do so.
pub(crate) async fn shrink(bench: &mut impl Bench, draft: Draft, check: Option<&str>, tries: u32) -> Result<Ending> {
    let (draft, plan) = starting_point(bench, draft)?;
    let (mut runs, mut inconclusive) = (0, 0);
    let ((symptom, step), hits) = loop {
        let batch = if runs < tries { bench.run(&plan, "as it is", tries - runs).await? } else { Vec::new() };
        if batch.is_empty() {
            return Ok(Ending::NoFailure(runs, inconclusive));
        }
        runs += batch.len() as u32;
        inconclusive += batch.iter().filter(|seen| seen.inconclusive).count() as u32;
        let mut failures = batch.iter().flat_map(|seen| &seen.failures);
        if let Some(found) = failures.find(|(one, _)| check.is_none_or(|check| one.check == check)) {
            break (found.clone(), batch.iter().filter(|seen| seen.failures.contains(found)).count() as u32);
        }
    };
    let failed = step.and_then(|step| step.checked_sub(1));
    let broken = match failed {
        _ if SAFETY_CHECKS.contains(&&*symptom.check) => Broken::Safety,
        Some(index) if symptom.gist.is_none() => Broken::Step(index),
        _ => Broken::Run,
    };
    let (fairness, rate) = (Fairness::of(&plan, broken), Rate { hits, runs });
    let best = Best { remains: Remains::of(draft), symptom, rate, measured: false, plan, failed };
    bench.save(&best)?;
    let mut shrinker =
        Shrinker { bench, tries, broken, fairness, rate, line: vec![best], runs: HashMap::new(), stopped: false };
    while shrinker.cut().await? {}
    shrinker.measure().await.map(|best| Ending::Shrunk(best.into()))
}

struct Shrinker<'a, B> {
    bench: &'a mut B,
    tries: u32,
    broken: Broken,
    fairness: Fairness,
    /// Of all the scenarios in `line`.
    rate: Rate,
    /// The first scenario, and each smaller one that failed. Never empty.
    line: Vec<Best>,
    /// How many runs each cut has had, by its text.
    runs: HashMap<String, u32>,
    stopped: bool,
}

impl<B: Bench> Shrinker<'_, B> {
    fn best(&self) -> &Best {
        self.line.last().expect("the first scenario stays")
    }

    fn cuts(&self) -> Vec<Cut> {
        let Best { remains, plan, failed, symptom, .. } = self.best();
        let mut cuts = remains.fewer_steps(*failed, &self.fairness);
        cuts.extend(remains.fewer_clients(plan, symptom.check == "budget"));
        cuts.extend(remains.plainer_set_up(plan, &self.fairness, !["tls", "served"].contains(&&*symptom.check)));
        cuts.extend(remains.shorter_waits(plan).into_iter().filter(|_| self.fairness.may_shorten_waits()));
        cuts
    }

    /// If a run failed in the same way, returns the failure and its place. A cause that a safety check has may be that
    /// of a fault which happened to be there, so only other failures must keep theirs.
    fn same_failure(&self, seen: Seen, remains: &Remains) -> Option<Failure> {
        let first = &self.line[0].symptom;
        let failures = seen.failures.into_iter();
        let mut failures = failures.map(|(symptom, step)| (symptom, step.and_then(|step| step.checked_sub(1))));
        failures.find(|(symptom, place)| match self.broken {
            Broken::Safety => (&symptom.check, &symptom.gist) == (&first.check, &first.gist),
            Broken::Run => symptom == first,
            Broken::Step(index) => symptom == first && place.and_then(|place| remains.kept.get(place)) == Some(&index),
        })
    }

    /// Makes some of up to `most` runs.
    async fn sample(
        &mut self,
        plan: &Plan,
        remains: &Remains,
        what: &str,
        most: u32,
    ) -> Result<(Rate, Option<Failure>)> {
        let batch = self.bench.run(plan, what, most).await?;
        self.stopped |= batch.is_empty();
        let runs = batch.len() as u32;
        let mut failures = Vec::from_iter(batch.into_iter().filter_map(|seen| self.same_failure(seen, remains)));
        Ok((Rate { hits: failures.len() as u32, runs }, failures.pop()))
    }

    /// Takes a cut that still fails. False if there is none. Each gets a run before any gets another, so that few runs
    /// go to those that never fail, and one that fails more readily tends to win.
    async fn cut(&mut self) -> Result<bool> {
        let chance = f64::from(self.rate.hits + 1) / f64::from(self.rate.runs + 2);
        let tries = ((MISSED.ln() / (1.0 - chance).ln()).ceil() as u32).clamp(1, self.tries);
        let cuts = Vec::from_iter(self.cuts().into_iter().map(|(what, remains)| (remains.draft.text(), what, remains)));
        loop {
            let counted = cuts.iter().map(|cut| (self.runs.get(&cut.0).copied().unwrap_or(0), cut));
            let next = counted.filter(|(runs, _)| *runs < tries).min_by_key(|(runs, _)| *runs);
            let Some((runs, (text, what, remains))) = next.filter(|_| !self.stopped && self.bench.has_time()) else {
                return Ok(false);
            };
            self.runs.insert(text.clone(), SETTLED);
            let Some(plan) = self.bench.load(&remains.draft).filter(|plan| plan.ineffective.is_empty()) else {
                continue;
            };
            let (mut rate, failure) = self.sample(&plan, remains, what, tries - runs).await?;
            rate.runs += runs;
            let Some((symptom, failed)) = failure else {
                self.runs.insert(text.clone(), rate.runs);
                continue;
            };
            self.rate += rate;
            let best = Best { remains: remains.clone(), symptom, rate, measured: false, plan, failed };
            self.bench.save(&best)?;
            self.line.push(best);
            return Ok(true);
        }
    }

    /// The smallest may have failed by a stroke of luck. If it never does again, the one before it is taken.
    async fn measure(mut self) -> Result<Best> {
        loop {
            let (best, mut rate) = (self.best().clone(), Rate::default());
            while !self.stopped && rate.runs < self.tries && (rate.runs < STEADY || rate.hits < rate.runs) {
                rate += self.sample(&best.plan, &best.remains, "for its hit rate", self.tries - rate.runs).await?.0;
            }
            if rate.hits == 0 && !self.stopped && self.line.len() > 1 {
                self.line.pop();
                continue;
            }
            let best = match rate.hits {
                0 => Best { rate: Rate { runs: best.rate.runs + rate.runs, ..best.rate }, ..best },
                _ => Best { rate, measured: true, ..best },
            };
            return self.bench.save(&best).map(|()| best);
        }
    }
}
