//! What etcd still owes once a member has lost writes that it had synced.
//!
//! As long as the leader stays, nothing changes for the cluster, as the leader has every committed entry. But in an
//! election, the member may vote for a candidate that lacks committed entries, or vote twice. From then on, etcd owes only
//! that the members which serve have the same data.

use crate::history::Micros;
use crate::index::{HistoryIndex, seconds};
use crate::judgement::{Check, CheckKind, Verdict};

/// Makes the failures that such an election can explain inconclusive. A scenario that declares a failure is there to
/// show one, so nothing is excused in it.
pub(super) fn excuse_failures<'c>(history: &HistoryIndex, checks: impl Iterator<Item = &'c mut Check>) {
    let Some((member, lost_at)) = first_loss_with_election(history).filter(|_| history.header.must_fail.is_none())
    else {
        return;
    };
    let is_still_owed = |check: &Check| {
        CheckKind::of(&check.name) == Some(CheckKind::MembersAgree) || check.at.is_some_and(|at| at < seconds(lost_at))
    };
    for check in checks.filter(|check| check.verdict == Verdict::Fail && !is_still_owed(check)) {
        check.verdict = Verdict::Inconclusive;
        check.summary += &format!(", but Raft cannot prevent that, as {member} lost synced writes and may have voted");
    }
}

/// Returns the first member that lost synced writes and that had not caught up when a new term began, and the time of
/// its loss.
fn first_loss_with_election<'a>(history: &HistoryIndex<'a>) -> Option<(&'a str, Micros)> {
    let term_at = |at: Micros| history.polls_until(at).iter().filter_map(|poll| Some(poll.status?.term)).max();
    let losses = history.lost_synced_writes();
    let loss = losses.iter().find(|loss| term_at(loss.during.end) > term_at(loss.during.start))?;
    Some((loss.member, loss.during.start))
}

/// Returns a caveat for each member that never followed a leader again.
pub(super) fn describe(history: &HistoryIndex) -> Vec<String> {
    let for_good = history.lost_synced_writes().into_iter().filter(|loss| loss.during.end == Micros::MAX);
    for_good.map(|loss| format!("{} did not come back after it lost synced writes", loss.member)).collect()
}
