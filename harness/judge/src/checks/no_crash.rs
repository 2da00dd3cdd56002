//! Checks that no member which served exited, unless a fault, a step or an expectation accounts for that.

use super::{Conclusion, no_panic};
use crate::causes::is_start_line;
use crate::crashes::{self, Crash, Exit, KUBELET_LAG};
use crate::history::{Event, Micros, StepKind, expects_member_down};
use crate::index::{HistoryIndex, SECOND};
use crate::judgement::FailureCode;
use crate::store::Violation;

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    let mut members = crashes::by_member(history);
    for crashes in &mut members {
        crashes.retain(|Crash { exit, .. }| {
            let is_unexpected = |stopped| !is_expected(history, exit, stopped);
            stopped_serving(history, exit).is_some_and(is_unexpected) && !is_judged_elsewhere(history, exit)
        });
    }
    let first_of_each = members.iter().filter_map(|crashes| crashes.split_first());
    let Some((first, later)) = first_of_each.min_by_key(|(first, _)| first.exit.at) else {
        let summary = "no member that served exited unexpectedly and came back";
        return (!members.is_empty()).then(|| Conclusion::Passed(summary.to_owned()));
    };
    let at = first.exit.at;
    let violation = Violation::new(at, FailureCode::MemberCrashed, Vec::new());
    // On a starved host, a liveness probe can time out.
    let violation = violation.with_summary(crashes::phrase(history, first, later.len()));
    Some(Conclusion::failed_unless_starved(history, at.saturating_sub(KUBELET_LAG), violation))
}

/// If etcd had served in a pod that was up, returns when its process ended. Returns `None` for the exit of a sidecar, and
/// for the exits of an etcd that cannot start until its peers or its name are there.
fn stopped_serving(history: &HistoryIndex, exit: &Exit) -> Option<Micros> {
    let name = exit.pod.name.as_str();
    let is_in_set_up = history.step_at(exit.at).is_some_and(|step| StepKind::of(step.text) == StepKind::SetUp);
    let served = history.has_leader_from(name, exit.up_since.filter(|_| !is_in_set_up)?)?;
    // etcd can close its port long before it is killed.
    let last_answer = history.polls_until(exit.at).iter().rfind(|poll| poll.member == name && poll.status.is_some())?;
    let from = served.max(last_answer.at.min(exit.at.saturating_sub(KUBELET_LAG)));
    // A poll that only times out may mean that etcd was busy.
    let ended =
        history.observations_between(from, exit.at.saturating_add(SECOND)).iter().find(|record| match &record.event {
            Event::StoppedListening { member } => member == name,
            Event::Log { source, line, .. } => source == name && is_start_line(line),
            _ => false,
        });
    let never_answers_again = served <= exit.at && history.has_leader_from(name, exit.at).is_none();
    ended.map(|record| record.at).or((never_answers_again && exit.pod.state.has_exited()).then_some(exit.at))
}

/// Whether an expectation that a member is down held while this member was down.
fn is_expected(history: &HistoryIndex, exit: &Exit, stopped: Micros) -> bool {
    let back = history.has_leader_from(&exit.pod.name, exit.at).unwrap_or(Micros::MAX);
    let down = stopped.min(exit.at).saturating_sub(SECOND)..=back.saturating_add(SECOND);
    let voters = history.voters_at(exit.at).unwrap_or(usize::MAX);
    let expectations = history.steps.iter().filter(|step| expects_member_down(step.text, voters));
    let stayed_down = history.observations.iter().filter(|record| record.event == Event::StayedDown);
    let ends = expectations.filter_map(|step| step.ended).map(|(at, _)| at);
    ends.chain(stayed_down.map(|record| record.at)).any(|at| down.contains(&at))
}

/// `no-panic` judges a panic, and `members-serve` a member that stays down. A member that has lost synced writes may stop.
fn is_judged_elsewhere(history: &HistoryIndex, exit: &Exit) -> bool {
    let name = exit.pod.name.as_str();
    let around = exit.at.saturating_sub(KUBELET_LAG)..=exit.at.saturating_add(SECOND);
    let is_down_at_end = history.observations.iter().any(|record| {
        matches!(&record.event, Event::FinalMembers(members) if members.down.iter().any(|member| member.name == name))
    });
    is_down_at_end
        || history.lost_synced_writes().iter().any(|loss| loss.member == name && loss.during.contains(&exit.at))
        || no_panic::find(history).iter().any(|panic| panic.member == name && around.contains(&panic.at))
}
