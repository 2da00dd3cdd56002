//! Which members were *in service* at each time: answering, voting, and following a leader of the latest term.

use super::{POLL_LAG, POLL_TIMEOUT, Reading, Window};
use crate::history::{Event, Micros, StepKind};
use crate::index::{HistoryIndex, SECOND, sort_nearly_sorted};
use std::collections::{BTreeMap, BTreeSet};

/// A status is recorded once a second, so a status this old is from a member that is no longer polled.
const STALE_STATUS: Micros = 3 * SECOND;
/// A member is back only if it stays for this long. A start script can run a temporary etcd for a moment.
const MIN_STAY: Micros = 2 * SECOND;

type Members<'a> = BTreeSet<&'a str>;

/// A period in which the same members were in service. It lasts until the next period.
pub(crate) struct Period<'a> {
    pub since: Micros,
    pub members: Members<'a>,
}

/// A time in which too few members were in service.
struct Shortage {
    began: Micros,
    /// The first period with enough members again, as an index into `ServingMembers::periods`.
    ended: Option<usize>,
}

/// The workload's calls through one member.
#[derive(Default)]
struct MemberCalls {
    /// When each linearizable call was acknowledged, in ascending order.
    acknowledged: Vec<Micros>,
    /// When the last linearizable read that failed was sent.
    last_failed_read: Micros,
}

pub(crate) struct ServingMembers<'a> {
    periods: Vec<Period<'a>>,
    /// When each member was first in service.
    first_served: BTreeMap<&'a str, Micros>,
    calls: BTreeMap<&'a str, MemberCalls>,
    last_poll: Micros,
    /// The start times of the steps that take members out of service without a fault, such as `remove-member`.
    planned_changes: Vec<Micros>,
    /// When a member that had answered stopped listening.
    stops: Vec<(Micros, &'a str)>,
    /// The times of the faults, and the start times of the steps that may stop a member.
    actions: Vec<Micros>,
    last_step_ended: Micros,
    election_timeout: Micros,
}

fn periods<'a>(history: &HistoryIndex<'a>) -> Vec<Period<'a>> {
    /// The latest status of a voter that knows a leader.
    struct Vote {
        at: Micros,
        term: u64,
    }
    let mut periods = vec![Period { since: 0, members: Members::new() }];
    let mut votes: BTreeMap<&str, Vote> = BTreeMap::new();
    let mut previous_poll = 0;
    for poll in &history.polls {
        // If no member at all was polled for over a second, the harness stalled. The stall is not counted in the age of
        // any status.
        let stall = (poll.at - previous_poll).saturating_sub(SECOND);
        previous_poll = poll.at;
        votes.retain(|_, vote| {
            vote.at += stall;
            vote.at.saturating_add(STALE_STATUS) > poll.at
        });
        match poll.status.filter(|status| status.leader != 0 && !status.learner) {
            Some(status) => votes.insert(poll.member, Vote { at: poll.at, term: status.term }),
            None => votes.remove(poll.member),
        };
        let latest_term = votes.values().map(|vote| vote.term).max();
        let up_to_date = votes.iter().filter(|(_, vote)| Some(vote.term) == latest_term);
        let members: Members = up_to_date.map(|(member, _)| *member).collect();
        if periods.last().is_some_and(|previous| previous.members != members) {
            periods.push(Period { since: poll.at, members });
        }
    }
    periods
}

fn calls_by_member<'a>(history: &HistoryIndex<'a>) -> BTreeMap<&'a str, MemberCalls> {
    let mut by_member: BTreeMap<&str, MemberCalls> = BTreeMap::new();
    for call in history.calls.iter().filter(|call| !call.read_back && !call.through_service) {
        let calls = by_member.entry(call.member()).or_default();
        if call.is_linearizable() {
            calls.acknowledged.push(call.returned);
        } else if call.quorum_read && !call.succeeded() {
            calls.last_failed_read = call.invoked;
        }
    }
    for calls in by_member.values_mut() {
        sort_nearly_sorted(&mut calls.acknowledged, |at| *at);
    }
    by_member
}

impl<'a> ServingMembers<'a> {
    pub(super) fn of(history: &HistoryIndex<'a>, election_timeout: Micros) -> ServingMembers<'a> {
        let periods = periods(history);
        let mut first_served = BTreeMap::new();
        for period in &periods {
            for member in &period.members {
                first_served.entry(*member).or_insert(period.since);
            }
        }
        // The calls are needed only to measure the recovery from a fault.
        let calls = if history.faults.is_empty() { BTreeMap::new() } else { calls_by_member(history) };
        let last_poll = history.polls.last().map_or(0, |poll| poll.at);
        let changes = history.steps.iter().filter(|step| StepKind::of(step.text).is_planned_change());
        let planned_changes = changes.map(|step| step.started).collect();
        let stops = history.observations.iter().filter_map(|record| match &record.event {
            Event::StoppedListening { member } => Some((record.at, member.as_str())),
            _ => None,
        });
        let stops = stops.collect();
        let acting_steps = history.steps.iter().filter(|step| StepKind::of(step.text).may_stop_members());
        let actions = acting_steps.map(|step| step.started).chain(history.faults.iter().map(|fault| fault.injected));
        let last_step_ended = history.steps.last().and_then(|step| step.ended).map_or(Micros::MAX, |(at, _)| at);
        ServingMembers {
            periods,
            first_served,
            calls,
            last_poll,
            planned_changes,
            stops,
            actions: actions.collect(),
            last_step_ended,
            election_timeout,
        }
    }

    fn index_at(&self, at: Micros) -> usize {
        self.periods.partition_point(|period| period.since <= at) - 1
    }

    pub fn period_at(&self, at: Micros) -> &Period<'a> {
        &self.periods[self.index_at(at)]
    }

    /// Returns the last time, up to `at`, when the number of members in service fell below `wanted`.
    pub fn last_fell_below(&self, wanted: usize, at: Micros) -> Option<Micros> {
        self.periods[..=self.index_at(at)].windows(2).rev().find_map(|pair| match pair {
            [before, after] if before.members.len() >= wanted && after.members.len() < wanted => Some(after.since),
            _ => None,
        })
    }

    /// Measures the time until the members that the fault hit are back in service. A member with a new name counts as a
    /// replacement for one of them. Returns `None` if they all stayed in service.
    pub(super) fn rejoined(&self, window: Window) -> Option<Reading> {
        let fault = window.fault;
        let served_before = self.first_served.iter().filter(|(_, since)| **since <= fault.injected);
        let old_members: Members = served_before.map(|(member, _)| *member).collect();
        let wanted = old_members.iter().filter(|member| fault.targets(member)).count();
        self.recovery(window, wanted, |member| fault.targets(member) || !old_members.contains(member))
    }

    /// Measures the time until as many members are in service as before the fault. Returns `None` if that number never
    /// fell.
    pub(super) fn full_redundancy(&self, window: Window) -> Option<Reading> {
        self.recovery(window, self.period_at(window.fault.injected).members.len(), |_| true)
    }

    /// Returns the last time at which a new shortage is attributed to the window's fault. That is the window's end, or
    /// the start of a planned change if one comes first.
    fn attributable_until(&self, window: Window) -> Micros {
        let fault = window.fault;
        let Some(&change) = self.planned_changes.iter().find(|change| **change > fault.injected) else {
            return window.end;
        };
        // A follower that is cut off goes on naming its leader for up to two election timeouts.
        let time_to_notice = self.election_timeout.saturating_mul(2).saturating_add(POLL_TIMEOUT + POLL_LAG);
        let noticed_by = fault.injected.saturating_add(time_to_notice);
        let is_still_open = fault.healed.is_none_or(|healed| healed > change);
        window.end.min(if is_still_open { change.max(noticed_by) } else { change })
    }

    /// Returns the shortages that are attributed to the window's fault, including one that was under way at its start.
    fn shortages(&self, window: Window, is_enough: impl Fn(&Members) -> bool) -> Vec<Shortage> {
        let until = self.attributable_until(window);
        let mut shortages: Vec<Shortage> = Vec::new();
        for (index, period) in self.periods.iter().enumerate().skip(self.index_at(window.fault.injected)) {
            let has_enough = is_enough(&period.members);
            if let Some(ongoing) = shortages.last_mut().filter(|last| last.ended.is_none()) {
                ongoing.ended = has_enough.then_some(index);
            } else if period.since > until {
                break;
            } else if !has_enough {
                let just_ended = |ended: usize| period.since - self.periods[ended].since < MIN_STAY;
                let is_resumed = |last: &&mut Shortage| {
                    last.ended.is_some_and(just_ended) || self.stopped_again(window, last, period.since)
                };
                match shortages.last_mut().filter(is_resumed) {
                    Some(resumed) => resumed.ended = None,
                    None => shortages.push(Shortage { began: period.since, ended: None }),
                }
            }
        }
        shortages
    }

    /// Whether a member that came back in `shortage` stopped again by itself at about `at`, as a temporary etcd does.
    fn stopped_again(&self, window: Window, shortage: &Shortage, at: Micros) -> bool {
        let Some(ended) = shortage.ended else { return false };
        let came_back = |member: &str| {
            let is_new = self.first_served.get(member).is_some_and(|since| *since >= shortage.began);
            is_new || window.fault.targets(member)
        };
        let back_at = self.periods[ended].since;
        // The faults that are still open after the last step are healed then, which may restart a member.
        let final_heal =
            window.fault.healed.filter(|healed| *healed > self.last_step_ended).map(|_| self.last_step_ended);
        let next_action = self.actions.iter().copied().chain(final_heal).filter(|started| *started >= back_at).min();
        self.stops.iter().any(|(stopped_at, member)| {
            (back_at..next_action.unwrap_or(Micros::MAX)).contains(stopped_at)
                && stopped_at.abs_diff(at) < MIN_STAY
                && came_back(member)
        })
    }

    /// Measures the time until `wanted` of the members for which `counts` is true are in service again.
    ///
    /// If the members came back only after the fault was healed, the time runs from the healing. Otherwise it runs from
    /// the injection. If the members stayed in service for a while after that starting point, as in a drain, the time
    /// runs from when they went out of service.
    fn recovery(&self, window: Window, wanted: usize, counts: impl Fn(&str) -> bool) -> Option<Reading> {
        let fault = window.fault;
        let is_enough = |members: &Members| members.iter().filter(|member| counts(member)).count() >= wanted;
        let shortages = self.shortages(window, is_enough);
        let end_of = |shortage: &Shortage| shortage.ended.map_or(Micros::MAX, |index| self.periods[index].since);
        let start_of = |shortage: &Shortage| {
            let trigger = fault.healed.filter(|healed| *healed < end_of(shortage)).unwrap_or(fault.injected);
            let began_at_once = shortage.began.saturating_sub(trigger) <= POLL_TIMEOUT + POLL_LAG;
            if began_at_once { trigger } else { shortage.began }
        };
        // A shortage that begins after the healing is attributed to the fault only if there was no earlier shortage.
        let before_healing = shortages.iter().filter(|shortage| fault.healed.is_some_and(|at| shortage.began <= at));
        let longest = before_healing.max_by_key(|shortage| end_of(shortage).saturating_sub(start_of(shortage)));
        let shortage = longest.or(shortages.first())?;
        let from = start_of(shortage);
        let unfinished = Reading::unfinished(from, self.last_poll.max(from));
        let Some(recovered) = shortage.ended.map(|index| &self.periods[index]) else { return Some(unfinished) };

        // A member can follow a leader before it has caught up. Its first linearizable reply shows that it has caught
        // up.
        let mut caught_up = recovered.since;
        let since = recovered.since.saturating_sub(POLL_LAG).max(from);
        for member in recovered.members.iter().filter(|member| counts(member)) {
            let Some(MemberCalls { acknowledged, last_failed_read }) = self.calls.get(member) else { continue };
            match acknowledged.get(acknowledged.partition_point(|at| *at < since)) {
                Some(first_reply) => caught_up = caught_up.max(*first_reply),
                None if *last_failed_read > recovered.since.saturating_add(SECOND) => return Some(unfinished),
                None => {}
            }
        }
        Some(Reading::between(from, caught_up))
    }
}
