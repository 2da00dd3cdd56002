//! The time from losing a leader to the first sight of its successor.

use super::{Reading, Window};
use crate::history::MemberStatus;
use crate::run::{Poll, Run};

/// `None` where the leader kept its place.
pub(super) fn measure(run: &Run, window: Window) -> Option<Reading> {
    let injected = window.fault.injected;
    let epoch = run.epoch_at(injected);
    let (before, after) = run.polls.split_at(run.polls.partition_point(|poll| poll.at <= injected));
    let after = &after[..after.partition_point(|poll| poll.at <= window.end)];
    let leads = |status: &MemberStatus| status.leader != 0 && status.leader == status.id;
    let claims = before.iter().filter(|poll| poll.epoch == epoch).filter_map(|poll| Some((poll, poll.status?)));
    let claims = claims.filter(|(_, status)| leads(status));
    let cluster = claims.clone().next_back().map(|(_, status)| status.cluster);
    let old = claims.filter(|(_, status)| Some(status.cluster) == cluster).max_by_key(|(_, status)| status.term);
    let Some((Poll { member: old_member, .. }, old)) = old else {
        let elected = after.iter().find(|poll| poll.status.is_some_and(|status| status.leader != 0));
        return Some(
            elected.map_or(Reading::unfinished(injected, window.end), |poll| Reading::between(injected, poll.at)),
        );
    };

    // A status can pair the old leader with the new term, or the new leader with the old term.
    let is_successor = |poll: &&Poll| {
        poll.status.is_some_and(|status| {
            let later = status.term > old.term || status.cluster != old.cluster || poll.epoch != epoch;
            status.leader != 0 && later && (status.leader != old.leader || leads(status))
        })
    };
    let deposed = |poll: &&Poll| !poll.status.is_some_and(|status| leads(status) && status.term == old.term);
    let ends_deposed =
        |polls: &[Poll]| polls.iter().rfind(|poll| poll.member == *old_member).map(|poll| deposed(&poll));
    // A drain or a shutdown reaches its members only after a while.
    let sudden = !["drain", "restart-node", "restart"].contains(&window.fault.kind);
    let aimed_at = sudden && window.fault.members.iter().any(|member| member == old_member);
    let successor = after.iter().find(is_successor).map(|poll| poll.at);
    // A fault that spared the leader can still bring it down later, as a member that rejoins with a higher term does.
    let lost = match after.iter().filter(|poll| poll.member == *old_member).find(deposed) {
        Some(poll) if !aimed_at && ends_deposed(before) == Some(false) => poll.at.min(successor.unwrap_or(poll.at)),
        _ => injected,
    };
    match successor {
        Some(at) => Some(Reading::between(lost, at)),
        None if ends_deposed(after).or(ends_deposed(before).map(|deposed| deposed || aimed_at)) == Some(false) => None,
        None => Some(Reading::unfinished(lost, window.end)),
    }
}
