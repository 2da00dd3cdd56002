//! Finds keep-alives that a deposed leader answered. A keep-alive does not go through Raft, so the new leader never
//! learns of such a keep-alive, and need not honour the TTL in its reply.

use crate::history::Micros;
use crate::index::{Call, HistoryIndex, SECOND};
use std::collections::HashMap;

/// How long polling may take to notice a new term.
const POLL_LAG: Micros = SECOND / 5;

struct TermAt {
    at: Micros,
    term: u64,
}

/// The Raft terms that members reported over time. Only statuses that name a leader count. Each list is in order of
/// time.
pub(super) struct Terms<'a> {
    by_member: HashMap<&'a str, Vec<TermAt>>,
    /// The highest term that any member had reported since the last restore.
    highest: Vec<TermAt>,
}

impl<'a> Terms<'a> {
    pub fn of(history: &HistoryIndex<'a>) -> Terms<'a> {
        let mut terms = Terms { by_member: HashMap::new(), highest: Vec::new() };
        let mut highest_epoch_and_term = (0, 0);
        for (poll, status) in history.statuses().filter(|(_, status)| status.leader != 0) {
            highest_epoch_and_term = highest_epoch_and_term.max((poll.epoch, status.term));
            let (_, highest_term) = highest_epoch_and_term;
            terms.by_member.entry(poll.member).or_default().push(TermAt { at: poll.at, term: status.term });
            terms.highest.push(TermAt { at: poll.at, term: highest_term });
        }
        terms
    }

    /// Whether the member that answered the call may not have known of the newest leader.
    pub fn was_behind(&self, call: &Call) -> bool {
        self.was_behind_at(call, call.returned)
    }

    /// Whether the member that answered the call may not have known of the leader that was newest at the time `at`.
    pub fn was_behind_at(&self, call: &Call, at: Micros) -> bool {
        let member_term = self.by_member.get(call.member()).and_then(|terms| term_at(terms, call.invoked));
        let highest_term = term_at(&self.highest, at.saturating_add(POLL_LAG));
        member_term.is_some() && member_term < highest_term
    }
}

fn term_at(terms: &[TermAt], at: Micros) -> Option<u64> {
    let earlier = &terms[..terms.partition_point(|entry| entry.at <= at)];
    earlier.last().map(|entry| entry.term)
}
