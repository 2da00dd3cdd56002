//! Keep-alives do not go through Raft, so a deposed leader can make a promise that its successor never hears of.

use crate::history::Micros;
use crate::index::{Call, HistoryIndex, SECOND};
use std::collections::HashMap;

pub(super) struct Terms<'a> {
    /// By member, when it reported which term.
    own: HashMap<&'a str, Vec<(Micros, u64)>>,
    /// The highest term of the epoch that had a leader.
    highest: Vec<(Micros, u64)>,
}

impl<'a> Terms<'a> {
    /// How long polling may take to notice a new term.
    const LAG: Micros = SECOND / 5;

    pub fn of(history: &HistoryIndex<'a>) -> Terms<'a> {
        let mut terms = Terms { own: HashMap::new(), highest: Vec::new() };
        let mut highest = (0, 0);
        for (poll, status) in history.statuses().filter(|(_, status)| status.leader != 0) {
            highest = highest.max((poll.epoch, status.term));
            terms.own.entry(poll.member).or_default().push((poll.at, status.term));
            terms.highest.push((poll.at, highest.1));
        }
        terms
    }

    /// Whether the call's member may not have known of the newest leader.
    pub fn was_behind(&self, call: &Call) -> bool {
        let at =
            |terms: &[(Micros, u64)], at| terms[..terms.partition_point(|term| term.0 <= at)].last().map(|term| term.1);
        let own = self.own.get(call.member()).and_then(|terms| at(terms, call.invoked));
        own.is_some() && own < at(&self.highest, call.returned.saturating_add(Self::LAG))
    }
}
