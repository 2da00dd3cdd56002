//! What etcd still owes once a member has lost writes that it had synced.
//!
//! As long as the leader stays, nothing changes for the cluster, as the leader has every committed entry. But in an
//! election, the member may vote for a candidate that lacks committed entries, or vote twice. From then on, etcd owes only
//! that the members which serve have the same data.

use crate::history::{Event, Micros, PodState};
use crate::index::{HistoryIndex, SECOND, seconds};
use crate::judgement::{Check, CheckKind, Verdict};

/// How long after an election the polls may first show its term.
const POLL_LAG: Micros = 2 * SECOND;

/// Makes the failures that such an election can explain inconclusive. A scenario that declares a failure is there to
/// show one, so nothing is excused in it.
pub(super) fn excuse_failures<'c>(history: &HistoryIndex, checks: impl Iterator<Item = &'c mut Check>) {
    let Some((member, election)) = first_loss_with_election(history).filter(|_| history.header.must_fail.is_none())
    else {
        return;
    };
    let is_still_owed = |check: &Check| {
        CheckKind::of(&check.name) == Some(CheckKind::MembersAgree) || check.at.is_some_and(|at| at < seconds(election))
    };
    for check in checks.filter(|check| check.verdict == Verdict::Fail && !is_still_owed(check)) {
        check.verdict = Verdict::Inconclusive;
        check.summary += &format!(", but Raft cannot prevent that, as {member} lost synced writes and may have voted");
    }
}

/// Returns the first member that ran without a part of its log while a new term began, and when that election may have
/// begun.
fn first_loss_with_election<'a>(history: &HistoryIndex<'a>) -> Option<(&'a str, Micros)> {
    let mut losses = history.lost_synced_writes();
    losses.retain(|loss| !loss.keeps_log);
    // A restore starts Raft's terms again.
    let mut latest = (0, 0);
    history.statuses().filter(|_| !losses.is_empty()).find_map(|(poll, status)| {
        let epoch_and_term = (history.epoch_at(poll.at), status.term);
        let is_new_term = epoch_and_term > latest;
        latest = latest.max(epoch_and_term);
        let mut open =
            losses.iter().filter(|loss| is_new_term && (loss.during.start..=loss.during.end).contains(&poll.at));
        open.find_map(|loss| {
            let from = poll.at.saturating_sub(POLL_LAG).max(loss.during.start);
            has_run(history, loss.member, from, poll.at).then_some((loss.member, from))
        })
    })
}

/// Whether the member's process ran at some time in this period.
fn has_run(history: &HistoryIndex, member: &str, from: Micros, to: Micros) -> bool {
    let mut has_run = false;
    for record in history.observations_between(0, to) {
        if let Event::Pod(pod) = &record.event
            && pod.name == member
        {
            // The kubelet can miss a short run, so a pod that keeps crashing counts too.
            let may_run = pod.state.is_running() || pod.state == PodState::Crashing;
            has_run = may_run || (has_run && record.at >= from);
        }
    }
    has_run
}

/// Returns a caveat for each member that never followed a leader again.
pub(super) fn describe(history: &HistoryIndex) -> Vec<String> {
    let for_good = history.lost_synced_writes().into_iter().filter(|loss| loss.during.end == Micros::MAX);
    for_good.map(|loss| format!("{} did not come back after it lost synced writes", loss.member)).collect()
}
