//! Which members were in service when: answering, voting, and following the newest leader.

use super::{POLL_LAG, POLL_TIMEOUT, Reading, Window};
use crate::history::{MemberStatus, Micros};
use crate::index::{HistoryIndex, SECOND};
use crate::store::sort_nearly_sorted;
use std::collections::{BTreeMap, BTreeSet};

/// A status is recorded once a second, so one this old is from a member that is no longer polled.
const STALE: Micros = 3 * SECOND;
/// A member that leaves again sooner than this, as a start script's temporary etcd does, was not back yet.
const LASTING: Micros = 2 * SECOND;

type Members<'a> = BTreeSet<&'a str>;

/// A stretch with fewer members in service than are wanted.
struct Shortage {
    began: Micros,
    /// An index into `Service::changes`.
    ended: Option<usize>,
}

pub(crate) struct Service<'a> {
    /// Each set holds until the next.
    changes: Vec<(Micros, Members<'a>)>,
    /// When each member was first in service.
    first_served: BTreeMap<&'a str, Micros>,
    /// By member, when its linearizable calls were acknowledged, and when the last call that failed was sent.
    calls: BTreeMap<&'a str, (Vec<Micros>, Micros)>,
    last_poll: Micros,
}

impl<'a> Service<'a> {
    pub fn of(history: &HistoryIndex<'a>) -> Service<'a> {
        let mut changes = vec![(0, Members::new())];
        let mut latest: BTreeMap<&str, (Micros, &MemberStatus)> = BTreeMap::new();
        let mut last_poll = 0;
        for poll in &history.polls {
            // Silence from all members at once is a stall of the harness, and says nothing about any of them.
            let stall = (poll.at - last_poll).saturating_sub(SECOND);
            last_poll = poll.at;
            latest.retain(|_, (at, _)| {
                *at += stall;
                at.saturating_add(STALE) > poll.at
            });
            match poll.status.filter(|status| status.leader != 0 && !status.learner) {
                Some(status) => latest.insert(poll.member, (poll.at, status)),
                None => latest.remove(poll.member),
            };
            let term = latest.values().map(|(_, status)| status.term).max();
            let current = latest.iter().filter(|(_, (_, status))| Some(status.term) == term);
            let serving: Members = current.map(|(member, _)| *member).collect();
            if changes.last().is_some_and(|(_, before)| *before != serving) {
                changes.push((poll.at, serving));
            }
        }
        let mut calls: BTreeMap<_, (Vec<_>, _)> = BTreeMap::new();
        for call in history.calls.iter().filter(|call| !call.read_back && !history.faults.is_empty()) {
            let (acknowledged, failed) = calls.entry(call.member()).or_default();
            if call.is_linearizable() {
                acknowledged.push(call.returned);
            } else if call.quorum_read && !call.succeeded() {
                *failed = call.invoked;
            }
        }
        calls.values_mut().for_each(|(acknowledged, _)| sort_nearly_sorted(acknowledged, |at| *at));
        let served = changes.iter().rev().flat_map(|(since, members)| members.iter().map(|member| (*member, *since)));
        let mut first_served = BTreeMap::new();
        first_served.extend(served);
        Service { changes, first_served, calls, last_poll }
    }

    fn index_at(&self, at: Micros) -> usize {
        self.changes.partition_point(|(since, _)| *since <= at) - 1
    }

    /// Those in service at this moment, and since when it has been just those.
    pub fn at(&self, at: Micros) -> (Micros, &Members<'a>) {
        let (since, members) = &self.changes[self.index_at(at)];
        (*since, members)
    }

    /// The last moment up to `at` when the number in service fell from `wanted` or more.
    pub fn last_fell_below(&self, wanted: usize, at: Micros) -> Option<Micros> {
        let falls = self.changes[..=self.index_at(at)].windows(2);
        falls.rev().find(|pair| pair[0].1.len() >= wanted && pair[1].1.len() < wanted).map(|pair| pair[1].0)
    }

    /// Until the fault's members are back, or as many with new names. `None` if none of them left.
    pub(super) fn rejoined(&self, window: Window) -> Option<Reading> {
        let aimed_at = |member: &str| window.fault.members.iter().any(|aimed| aimed == member);
        let known = self.first_served.iter().filter(|(_, since)| **since <= window.fault.injected);
        let known: Members = known.map(|(member, _)| *member).collect();
        let wanted = known.iter().filter(|member| aimed_at(member)).count();
        self.recovery(window, wanted, |member| aimed_at(member) || !known.contains(member))
    }

    /// Until as many members are in service as before the fault. `None` if there were never fewer.
    pub(super) fn full_redundancy(&self, window: Window) -> Option<Reading> {
        self.recovery(window, self.at(window.fault.injected).1.len(), |_| true)
    }

    /// The shortages that began within the window, or were under way at its start.
    fn shortages(&self, window: Window, is_enough: impl Fn(&Members) -> bool) -> Vec<Shortage> {
        let mut shortages: Vec<Shortage> = Vec::new();
        for (index, (at, members)) in self.changes.iter().enumerate().skip(self.index_at(window.fault.injected)) {
            match (shortages.last_mut(), is_enough(members)) {
                (Some(Shortage { ended: ended @ None, .. }), enough) => *ended = enough.then_some(index),
                _ if *at > window.end => break,
                (_, true) => {}
                (Some(last), false) if last.ended.is_some_and(|ended| at - self.changes[ended].0 < LASTING) => {
                    last.ended = None;
                }
                (_, false) => shortages.push(Shortage { began: *at, ended: None }),
            }
        }
        shortages
    }

    /// Counts from the healing where the recovery had to wait for it, and otherwise from the injection. Where the
    /// members served on for a while after that, as in a drain, it counts from the moment at which they left.
    fn recovery(&self, window: Window, wanted: usize, counts: impl Fn(&str) -> bool) -> Option<Reading> {
        let fault = window.fault;
        let shortages =
            self.shortages(window, |members| members.iter().filter(|member| counts(member)).count() >= wanted);
        let end = |shortage: &Shortage| shortage.ended.map_or(Micros::MAX, |index| self.changes[index].0);
        // Whatever begins after the healing, once the members have been out and come back, is not this fault's doing.
        let before_healing = shortages.iter().filter(|shortage| fault.healed.is_some_and(|at| shortage.began <= at));
        let cause = |shortage: &Shortage| fault.healed.filter(|at| *at < end(shortage)).unwrap_or(fault.injected);
        let start = |shortage: &Shortage| match shortage.began.saturating_sub(cause(shortage)) {
            noticed_after if noticed_after <= POLL_TIMEOUT + POLL_LAG => cause(shortage),
            _ => shortage.began,
        };
        let longest = before_healing.max_by_key(|shortage| end(shortage).saturating_sub(start(shortage)));
        let shortage = longest.or(shortages.first())?;
        let from = start(shortage);
        let unfinished = Reading::unfinished(from, self.last_poll.max(from));
        let Some((polled, members)) = shortage.ended.map(|index| &self.changes[index]) else { return Some(unfinished) };

        // Following a leader is not yet having caught up with it. A linearizable reply is.
        let mut caught_up = *polled;
        for (acknowledged, failed) in
            members.iter().filter(|member| counts(member)).filter_map(|member| self.calls.get(member))
        {
            let since = polled.saturating_sub(POLL_LAG).max(from);
            match acknowledged.get(acknowledged.partition_point(|at| *at < since)) {
                Some(at) => caught_up = caught_up.max(*at),
                None if *failed > polled.saturating_add(SECOND) => return Some(unfinished),
                None => {}
            }
        }
        Some(Reading::between(from, caught_up))
    }
}
