//! Checks that no member which served exited, unless a fault, a step or an expectation accounts for that.

use super::{Conclusion, no_panic};
use crate::crashes::{self, Crash, Exit, KUBELET_LAG};
use crate::history::{Event, Micros, StepKind, expects_member_down};
use crate::index::{HistoryIndex, SECOND};
use crate::judgement::FailureCode;
use crate::store::Violation;

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    let mut members = crashes::by_member(history);
    for crashes in &mut members {
        crashes.retain(|Crash { exit, .. }| {
            stopped_serving(history, exit) && !is_expected(history, exit) && !is_judged_elsewhere(history, exit)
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

/// Whether etcd had served in a pod that was up, and then stopped answering. That leaves out the exit of a sidecar, and
/// the exits of an etcd that cannot start until its peers or its name are there.
fn stopped_serving(history: &HistoryIndex, exit: &Exit) -> bool {
    let is_in_set_up = history.step_at(exit.at).is_some_and(|step| StepKind::of(step.text) == StepKind::SetUp);
    let Some(up_since) = exit.up_since.filter(|_| !is_in_set_up) else { return false };
    let polls = history.polls_until(exit.at.saturating_add(SECOND)).iter();
    let own = polls.filter(|poll| poll.member == exit.pod.name && poll.at >= up_since);
    let mut since_serving = own.skip_while(|poll| poll.status.is_none_or(|status| status.leader == 0));
    since_serving.any(|poll| poll.status.is_none() && poll.at >= exit.at.saturating_sub(KUBELET_LAG))
}

/// Whether the scenario expected a member to be down at some time before this member served again.
fn is_expected(history: &HistoryIndex, exit: &Exit) -> bool {
    let later_polls = history.polls.iter().filter(|poll| poll.member == exit.pod.name && poll.at > exit.at);
    let mut serving = later_polls.filter(|poll| poll.status.is_some_and(|status| status.leader != 0));
    let back = serving.next().map_or(Micros::MAX, |poll| poll.at);
    let voters = history.voters_at(exit.at).unwrap_or(usize::MAX);
    history.steps.iter().any(|step| {
        let ended_before = step.ended.is_some_and(|(at, _)| at < exit.at.saturating_sub(KUBELET_LAG));
        step.started <= back && !ended_before && expects_member_down(step.text, voters)
    })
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
