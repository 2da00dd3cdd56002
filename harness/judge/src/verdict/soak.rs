//! Combines the judgements of a soak's rounds. At most two rounds are in memory at a time.

use crate::history::{self, Event, History, ReadError, Round};
use crate::judgement::{Check, Judgement, Soak, Verdict};
use std::collections::BTreeMap;
use std::path::Path;

/// A pass quotes the caveats of at most this many rounds.
const MOST_CAVEATS: usize = 5;

/// Judges each round of the history with `judge_round`. Returns the round that matters most, and the judgement of the
/// whole run. That round is the first with the worst verdict, or the last if all passed.
pub fn judge_file(
    path: &Path,
    judge_round: impl Fn(&mut History) -> Judgement,
) -> Result<(History, Judgement), ReadError> {
    let mut totals = Totals::default();
    let mut shown: Option<(u32, History, Judgement)> = None;
    for round in history::rounds(path)? {
        let Round { history: mut round, is_last } = round?;
        let judgement = judge_round(&mut round);
        totals.add(&round, &judgement);
        let worst = shown.as_ref().map_or(Severity::Pass, |(.., worst)| Severity::of(worst));
        if Severity::of(&judgement) > worst || (is_last && shown.is_none()) {
            shown = Some((totals.rounds, round, judgement));
        }
    }
    let (number, round, judgement) = shown.expect("a history has a last round");
    Ok((round, if totals.rounds == 1 { judgement } else { totals.extend(judgement, number) }))
}

#[derive(PartialEq, PartialOrd)]
enum Severity {
    Pass,
    Inconclusive,
    /// A known bug must not hide another failure.
    KnownBug,
    Failure,
}

impl Severity {
    fn of(judgement: &Judgement) -> Self {
        let is_new = |check: &Check| check.verdict == Verdict::Fail && check.known_bug.is_none();
        match judgement.verdict {
            Verdict::Pass => Self::Pass,
            Verdict::Inconclusive | Verdict::Skipped => Self::Inconclusive,
            Verdict::Fail if judgement.checks.iter().any(is_new) => Self::Failure,
            Verdict::Fail => Self::KnownBug,
        }
    }
}

#[derive(Default)]
struct Totals {
    rounds: u32,
    failed: u32,
    calls: u64,
    measures: BTreeMap<String, f64>,
    not_recovered: BTreeMap<String, f64>,
    /// The first of each kind of check that did not pass, with a sentence that names its round.
    problems: Vec<Check>,
    caveats: Vec<String>,
    has_more_caveats: bool,
    tested_less: bool,
    has_doubt: bool,
}

fn is_same_problem(a: &Check, b: &Check) -> bool {
    (&a.name, a.verdict, a.code, &a.measure, &a.known_bug) == (&b.name, b.verdict, b.code, &b.measure, &b.known_bug)
}

fn in_round(round: u32) -> String {
    format!("This was in round {round}.")
}

fn keep_longest(longest: &mut BTreeMap<String, f64>, measures: &BTreeMap<String, f64>) {
    for (name, seconds) in measures {
        let longest = longest.entry(name.clone()).or_insert(*seconds);
        *longest = longest.max(*seconds);
    }
}

impl Totals {
    fn add(&mut self, round: &History, judgement: &Judgement) {
        self.rounds += 1;
        self.failed += u32::from(judgement.verdict == Verdict::Fail);
        let start = round.start();
        let own_records = round.records.iter().filter(|record| record.at >= start);
        self.calls +=
            own_records.filter(|record| matches!(record.event, Event::Invoke { .. } | Event::Api(_))).count() as u64;
        keep_longest(&mut self.measures, &judgement.measures);
        keep_longest(&mut self.not_recovered, &judgement.not_recovered);
        for check in judgement.checks.iter().filter(|check| check.verdict != Verdict::Pass) {
            if !self.problems.iter().any(|known| is_same_problem(known, check)) {
                let mut problem = check.clone();
                problem.counterexample.push(in_round(self.rounds));
                self.problems.push(problem);
            }
        }
        let caveat = judgement.reason.as_ref().filter(|_| judgement.verdict == Verdict::Pass);
        match caveat.filter(|caveat| !self.caveats.contains(caveat)) {
            Some(caveat) if self.caveats.len() < MOST_CAVEATS => self.caveats.push(caveat.clone()),
            left_out => self.has_more_caveats |= left_out.is_some(),
        }
        self.tested_less |= judgement.tested_less;
        self.has_doubt |= judgement.also_inconclusive || judgement.verdict == Verdict::Inconclusive;
    }

    /// Extends the judgement of the round that is shown to the whole soak.
    fn extend(mut self, mut judgement: Judgement, shown: u32) -> Judgement {
        for check in judgement.checks.iter_mut().filter(|check| check.verdict != Verdict::Pass) {
            check.counterexample.push(in_round(shown));
        }
        for problem in self.problems {
            let checks = &mut judgement.checks;
            if !checks.iter().any(|check| is_same_problem(check, &problem)) {
                let is_contradicted =
                    |check: &Check| (&check.name, &check.measure) == (&problem.name, &problem.measure);
                checks.retain(|check| check.verdict != Verdict::Pass || !is_contradicted(check));
                checks.push(problem);
            }
        }
        if judgement.verdict == Verdict::Pass {
            self.caveats.extend(self.has_more_caveats.then(|| "later rounds have more caveats".to_owned()));
            judgement.reason = (!self.caveats.is_empty()).then(|| self.caveats.join("; "));
        }
        self.measures.retain(|name, seconds| self.not_recovered.get(name).is_none_or(|at_least| *at_least < *seconds));
        Judgement {
            measures: self.measures,
            not_recovered: self.not_recovered,
            tested_less: self.tested_less,
            also_inconclusive: self.has_doubt && judgement.verdict == Verdict::Fail,
            soak: Some(Soak { rounds: self.rounds, failed: self.failed, calls: self.calls, shown }),
            ..judgement
        }
    }
}
