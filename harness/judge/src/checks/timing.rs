//! Checks for failed steps and exceeded budgets. A starved host makes such a failure inconclusive.

use super::Conclusion;
use crate::history::{Event, Micros, StepOutcome};
use crate::index::{HistoryIndex, host, seconds};
use crate::judgement::{Check, CheckKind, FailureCode};
use crate::measures::{Measured, OWED_OUTAGE, Reading};
use crate::store::Violation;

pub(super) fn failed_steps(history: &HistoryIndex) -> Vec<Check> {
    let mut checks = Vec::new();
    for step in &history.steps {
        let Some((at, StepOutcome::Failed { check, expected, saw, timed })) = step.ended else { continue };
        let violation = Violation::new(at, FailureCode::StepFailed, Vec::new())
            .with_summary(format!("expected {expected}; saw {saw}"));
        let since = failed_evaluation_start(history, step.started, at).unwrap_or(step.started);
        let conclusion = if *timed {
            Conclusion::failed_unless_starved(history, since, violation)
        } else {
            Conclusion::Failed(violation)
        };
        let location = Some(step.location.to_owned()).filter(|location| !location.is_empty());
        checks.push(Check { step: Some(step.number), location, ..conclusion.into_check(check, history) });
    }
    checks
}

/// If a step failed on a single evaluation of its condition, returns when that evaluation began. Returns `None` if the
/// step failed after a long wait.
fn failed_evaluation_start(history: &HistoryIndex, started: Micros, ended: Micros) -> Option<Micros> {
    history.observations_between(started, ended).iter().find_map(|record| match record.event {
        Event::FailedLook { since } => Some(since),
        _ => None,
    })
}

/// Returns an inconclusive check for each condition that held only because calls timed out while the host was starved.
pub(super) fn held_by_timeouts(history: &HistoryIndex) -> impl Iterator<Item = Check> {
    history.observations.iter().filter_map(|record| {
        let Event::HeldByTimeouts { check, since } = &record.event else { return None };
        let summary = format!("it held because calls timed out; but {}", host::starvation(history, *since, record.at)?);
        Some(
            Conclusion::Doubtful(
                Violation::new(record.at, FailureCode::HeldByTimeouts, Vec::new()).with_summary(summary),
            )
            .into_check(check, history),
        )
    })
}

pub(super) fn budgets(history: &HistoryIndex, measured: &Measured) -> impl Iterator<Item = Check> {
    history.header.budgets.iter().map(|(name, limit)| {
        let conclusion = budget(history, name, *limit, measured.readings(name));
        Check { measure: Some(name.clone()), ..conclusion.into_check(CheckKind::Budget.into_str(), history) }
    })
}

/// `readings` is `None` if the measure could not be taken, and empty if there was nothing for it to measure.
fn budget(history: &HistoryIndex, name: &str, limit: f64, readings: Option<&[Reading]>) -> Conclusion {
    let never_measured = || format!("{name} has a budget of {limit} s, but was never measured");
    let Some(readings) = readings else { return Conclusion::TooLittleEvidence(never_measured(), Vec::new()) };
    let mut readings = readings.to_vec();
    readings.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let mut excused = None;
    let mut over_budget = Vec::from_iter(readings.iter().take_while(|reading| reading.seconds > limit));
    // A missed heal excuses only the readings that end after it, so the others go first.
    if let Some((missed_at, _)) = history.missed_heal() {
        over_budget.sort_by_key(|reading| reading.to > missed_at);
    }
    for reading in over_budget {
        let was = if reading.finished { "was" } else { "had not ended after" };
        let summary = format!("{name} {was} {:.3} s; its budget is {limit} s", reading.seconds);
        let when = format!("It was measured from {:.3} to {:.3} s.", seconds(reading.from), seconds(reading.to));
        match Conclusion::failed_unless_starved(
            history,
            reading.from,
            Violation::new(reading.to, FailureCode::OverBudget, vec![when]).with_summary(summary),
        ) {
            failed @ Conclusion::Failed(_) => return failed,
            doubtful => excused = excused.or(Some(doubtful)),
        }
    }
    excused.unwrap_or_else(|| match (readings.iter().find(|reading| !reading.finished), readings.first()) {
        (Some(unfinished), _) => Conclusion::TooLittleEvidence(
            never_measured(),
            vec![format!("It had not ended when the run did, after {:.3} s.", unfinished.seconds)],
        ),
        (None, Some(worst)) => {
            Conclusion::Passed(format!("{name} was {:.3} s; its budget is {limit} s", worst.seconds))
        }
        (None, None) => budget_without_readings(history, name, limit),
    })
}

fn budget_without_readings(history: &HistoryIndex, name: &str, limit: f64) -> Conclusion {
    if name == OWED_OUTAGE {
        // The writes were observed throughout the run, so a lack of readings means that there was no such outage.
        Conclusion::Passed(format!("there was no outage while service was owed; the budget of {name} is {limit} s"))
    } else if history.header.suite_budgets.contains(name) {
        Conclusion::Passed(format!("no fault called for {name}, so its budget did not apply"))
    } else {
        let summary = format!("{name} has a budget of {limit} s, but no fault called for it, so it was never measured");
        Conclusion::TooLittleEvidence(summary, Vec::new())
    }
}
