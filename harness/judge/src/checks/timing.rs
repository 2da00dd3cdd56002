//! Failed steps and exceeded budgets, each held against the state of the host.

use super::Conclusion;
use crate::Check;
use crate::history::{Event, Micros, StepOutcome};
use crate::index::{HistoryIndex, seconds};
use crate::judgement::{CheckKind, FailureCode};
use crate::measures::{Measured, Reading};
use crate::store::Violation;

pub(super) fn failed_steps(history: &HistoryIndex) -> Vec<Check> {
    let mut checks = Vec::new();
    for step in &history.steps {
        let Some((at, StepOutcome::Failed { check, expected, saw, timed })) = step.ended else { continue };
        let violation = Violation::new(at, FailureCode::StepFailed, Vec::new())
            .with_summary(format!("expected {expected}; saw {saw}"));
        let since = failed_look(history, step.started, at).unwrap_or(step.started);
        let conclusion =
            if *timed { Conclusion::slow(history, since, violation) } else { Conclusion::Broken(violation) };
        let location = Some(step.location.to_owned()).filter(|location| !location.is_empty());
        checks.push(Check { step: Some(step.number), location, ..conclusion.named(check, history) });
    }
    checks
}

/// When the look began on which a step failed, if the step failed on one look and not after a long wait.
fn failed_look(history: &HistoryIndex, started: Micros, ended: Micros) -> Option<Micros> {
    history.observations_between(started, ended).iter().find_map(|record| match record.event {
        Event::FailedLook { since } => Some(since),
        _ => None,
    })
}

/// An inconclusive check for each condition that held only because calls timed out while the host was starved.
pub(super) fn held_by_timeouts(history: &HistoryIndex) -> impl Iterator<Item = Check> {
    history.observations.iter().filter_map(|record| {
        let Event::HeldByTimeouts { check, since } = &record.event else { return None };
        let summary = format!("it held because calls timed out; but {}", history.starvation(*since, record.at)?);
        Some(
            Conclusion::Suspect(
                Violation::new(record.at, FailureCode::HeldByTimeouts, Vec::new()).with_summary(summary),
            )
            .named(check, history),
        )
    })
}

pub(super) fn budgets(history: &HistoryIndex, measured: &Measured) -> impl Iterator<Item = Check> {
    history.header.budgets.iter().map(|(name, limit)| {
        let conclusion = budget(history, name, *limit, measured.readings(name));
        Check { measure: Some(name.clone()), ..conclusion.named(CheckKind::Budget.into_str(), history) }
    })
}

/// `readings` is `None` where the measure was never taken, and empty where nothing called for it.
fn budget(history: &HistoryIndex, name: &str, limit: f64, readings: Option<&[Reading]>) -> Conclusion {
    let never = || format!("{name} has a budget of {limit} s, but was never measured");
    let Some(readings) = readings else { return Conclusion::Unsure(never(), Vec::new()) };
    let mut readings = readings.to_vec();
    readings.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let mut excused = None;
    for reading in readings.iter().take_while(|reading| reading.seconds > limit) {
        let was = if reading.finished { "was" } else { "had not ended after" };
        let summary = format!("{name} {was} {:.3} s; its budget is {limit} s", reading.seconds);
        let when = format!("It was measured from {:.3} to {:.3} s.", seconds(reading.from), seconds(reading.to));
        match Conclusion::slow(
            history,
            reading.from,
            Violation::new(reading.to, FailureCode::OverBudget, vec![when]).with_summary(summary),
        ) {
            broken @ Conclusion::Broken(_) => return broken,
            suspect => excused = excused.or(Some(suspect)),
        }
    }
    excused.unwrap_or_else(|| match (readings.iter().find(|reading| !reading.finished), readings.first()) {
        (Some(open), _) => Conclusion::Unsure(
            never(),
            vec![format!("It had not ended when the run did, after {:.3} s.", open.seconds)],
        ),
        (None, Some(worst)) => Conclusion::Holds(format!("{name} was {:.3} s; its budget is {limit} s", worst.seconds)),
        (None, None) => budget_without_readings(history, name, limit),
    })
}

fn budget_without_readings(history: &HistoryIndex, name: &str, limit: f64) -> Conclusion {
    if name == "owed-outage" {
        // The writes were observed throughout, and this is the best result that there can be.
        Conclusion::Holds(format!("there was no outage while service was owed; the budget of {name} is {limit} s"))
    } else if history.header.suite_budgets.contains(name) {
        Conclusion::Holds(format!("no fault called for {name}, so its budget did not apply"))
    } else {
        let summary = format!("{name} has a budget of {limit} s, but no fault called for it, so it was never measured");
        Conclusion::Unsure(summary, Vec::new())
    }
}
