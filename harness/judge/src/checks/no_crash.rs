//! Checks that no member which served exited, unless a fault, a step or an expectation accounts for that.

use super::{Conclusion, no_panic};
use crate::crashes::{self, Crash, EndKind, Ending, Exit, KUBELET_LAG};
use crate::history::{Event, Micros, StepKind, StepOutcome};
use crate::index::{HistoryIndex, SECOND};
use crate::judgement::FailureCode;
use crate::store::Violation;
use std::cell::LazyCell;
use std::ops::RangeInclusive;

pub(super) fn check(history: &HistoryIndex, by_member: &[Vec<Crash>]) -> Option<Conclusion> {
    let is_judged_elsewhere = LazyCell::new(|| judged_elsewhere(history));
    let mut unexpected: Vec<(&Crash, Option<&str>)> = Vec::new();
    for crash in by_member.iter().flatten() {
        let Some(down) = crash.ending.map(|ending| time_down(history, &crash.exit, ending)) else { continue };
        if !is_expected(history, crash, &down) && !is_judged_elsewhere(&crash.exit) {
            unexpected.push((crash, doubt(history, crash, &down)));
        }
    }
    let earliest = unexpected.iter().min_by_key(|(crash, doubt)| (doubt.is_some(), crash.exit.at));
    let Some((first, doubt)) = earliest else {
        let summary = "no member that served exited unexpectedly and came back";
        return (!by_member.is_empty()).then(|| Conclusion::Passed(summary.to_owned()));
    };
    let Exit { at, pod, .. } = first.exit;
    let later = unexpected.iter().filter(|(crash, _)| crash.exit.pod.name == pod.name && crash.exit.at > at);
    let summary = crashes::phrase(history, first, later.count());
    let violation = Violation::new(at, FailureCode::MemberCrashed, Vec::new());
    Some(if let Some(doubt) = doubt {
        Conclusion::Doubtful(violation.with_summary(format!("{summary}; but {doubt}")))
    } else {
        // On a starved host, a liveness probe can time out.
        Conclusion::failed_unless_starved(history, at.saturating_sub(KUBELET_LAG), violation.with_summary(summary))
    })
}

fn time_down(history: &HistoryIndex, exit: &Exit, ending: Ending) -> RangeInclusive<Micros> {
    let back = history.first_answer_with_leader(&exit.pod.name, exit.at).unwrap_or(Micros::MAX);
    ending.at.min(exit.at).saturating_sub(SECOND)..=back.saturating_add(SECOND)
}

/// Whether an expectation that this member is down held while it was down. If a fault can keep the member from serving,
/// an expectation that it does not serve is about that fault, and not about the crash.
fn is_expected(history: &HistoryIndex, crash: &Crash, down: &RangeInclusive<Micros>) -> bool {
    let name = &crash.exit.pod.name;
    history.observations_between(*down.start(), *down.end()).iter().any(|record| match &record.event {
        Event::ExpectationHeld { stopped, not_serving } => {
            stopped.contains(name) || (not_serving.contains(name) && !crash.is_during_fault)
        }
        Event::StayedDown => !crash.is_during_fault,
        _ => false,
    })
}

/// Returns why the crash may have an explanation that the history does not show.
fn doubt(history: &HistoryIndex, crash: &Crash, down: &RangeInclusive<Micros>) -> Option<&'static str> {
    if may_be_expected(history, down) {
        return Some("the history does not say whether the scenario expected that");
    }
    let Ending { at, how: EndKind::Stopped | EndKind::FailedProbe { .. } } = crash.ending? else { return None };
    let is_early_in_later_round = history.start > 0 && at <= history.start.saturating_add(KUBELET_LAG);
    is_early_in_later_round.then_some("a fault or a step of the round before may have stopped it")
}

/// Whether an expectation held while the member was down, in a history that does not record what expectations allow.
fn may_be_expected(history: &HistoryIndex, down: &RangeInclusive<Micros>) -> bool {
    let is_record = |event: &Event| matches!(event, Event::ExpectationHeld { .. } | Event::StayedDown);
    history.steps.iter().any(|step| {
        matches!(step.ended, Some((at, StepOutcome::Done)) if down.contains(&at)
            && StepKind::of(step.text) == StepKind::Other("expect".into())
            && !history.observations_between(step.started, at).iter().any(|record| is_record(&record.event)))
    })
}

/// Returns a test for the exits that this check ignores. `no-panic` judges a panic, and `members-serve` a member that stays
/// down. A member that has lost synced writes is allowed to stop.
fn judged_elsewhere(history: &HistoryIndex) -> impl Fn(&Exit) -> bool {
    let (losses, panics) = (history.lost_synced_writes(), no_panic::find(history));
    let down_at_end = history.observations.iter().flat_map(|record| match &record.event {
        Event::FinalMembers(members) => members.down.as_slice(),
        _ => &[],
    });
    let down_at_end: Vec<&String> = down_at_end.map(|member| &member.name).collect();
    move |exit| {
        let name = &exit.pod.name;
        let around = exit.at.saturating_sub(KUBELET_LAG)..=exit.at.saturating_add(SECOND);
        down_at_end.contains(&name)
            || losses.iter().any(|loss| loss.member == name && loss.during.contains(&exit.at))
            || panics.iter().any(|panic| panic.member == name && around.contains(&panic.at))
    }
}
