//! The `new-leader` measure: the time from losing a leader to the first status that names its successor.
//!
//! A leader that stops answering may still lead. In a graceful shutdown, etcd closes its client port, waits several
//! seconds for open streams to end, and only then transfers the leadership. So the measure starts at the last sign that
//! the old leader still led.

use super::outage::Outages;
use super::{POLL_LAG, POLL_TIMEOUT, Reading, Window};
use crate::history::{Event, MemberStatus, Micros, ProcessEnd};
use crate::index::{HistoryIndex, Poll, SECOND};
use std::collections::HashMap;

/// What raft logs on a leader that begins to hand over.
const HANDOVER: &str = "starts to transfer leadership";

/// A status that does not change is recorded again within this time, unless the polls are held up.
const RECORDED_WITHIN: Micros = SECOND + POLL_TIMEOUT;

/// The member that led when the fault was injected.
#[derive(Clone, Copy)]
struct OldLeader<'a> {
    member: &'a str,
    status: &'a MemberStatus,
    epoch: usize,
}

fn leads(status: &MemberStatus) -> bool {
    status.leader != 0 && status.leader == status.id
}

/// One entry for each poll in which a member claimed to lead: the poll's time, and the leader at that time. The leader
/// is whichever member of the polled member's cluster has claimed the highest term so far.
pub(super) struct Leaders<'a>(Vec<(Micros, OldLeader<'a>)>);

impl<'a> Leaders<'a> {
    pub fn of(history: &HistoryIndex<'a>) -> Self {
        let mut highest = HashMap::new();
        let claims = history.statuses().filter(|(_, status)| leads(status)).map(|(poll, status)| {
            let claim = OldLeader { member: poll.member, status, epoch: poll.epoch };
            let leader = highest.entry((poll.epoch, status.cluster)).or_insert(claim);
            if status.term >= leader.status.term {
                *leader = claim;
            }
            (poll.at, *leader)
        });
        Leaders(claims.collect())
    }

    /// Returns the member that led at this time.
    fn at(&self, at: Micros, epoch: usize) -> Option<OldLeader<'a>> {
        let earlier = &self.0[..self.0.partition_point(|(claimed, _)| *claimed <= at)];
        earlier.last().map(|(_, leader)| *leader).filter(|leader| leader.epoch == epoch)
    }
}

impl OldLeader<'_> {
    /// Whether this poll shows a successor. A status taken during an election can pair the old leader with the new
    /// term, or the new leader with the old term. Neither counts.
    fn is_succeeded_in(&self, poll: &Poll) -> bool {
        poll.status.is_some_and(|status| {
            let old = self.status;
            let later = status.term > old.term || status.cluster != old.cluster || poll.epoch != self.epoch;
            status.leader != 0 && later && (status.leader != old.leader || leads(status))
        })
    }

    /// Whether this is a poll of the old leader, in which it says that it still leads.
    fn claims_lead_in(&self, poll: &Poll) -> bool {
        poll.member == self.member && poll.status.is_some_and(|status| leads(status) && status.term == self.status.term)
    }

    /// Whether the old leader claims to lead in its last poll among `polls`. Returns `None` if it was not polled.
    fn claims_lead_after(&self, polls: &[Poll]) -> Option<bool> {
        polls.iter().rfind(|poll| poll.member == self.member).map(|poll| self.claims_lead_in(poll))
    }

    /// Returns the last time, up to `until`, at which another voter named the old leader as its leader.
    fn last_followed(&self, history: &HistoryIndex, until: Micros) -> Option<Micros> {
        let polls = history.polls_until(until).iter();
        let followed = polls.filter_map(|poll| Some((poll, poll.status?))).rfind(|(poll, status)| {
            let is_follower = poll.member != self.member && !status.learner;
            is_follower && status.leader == self.status.id && status.term == self.status.term
        });
        followed.map(|(poll, _)| poll.at)
    }

    /// Returns how long the successor can have led before a poll first showed it, at the time `seen`.
    fn polling_delay(&self, history: &HistoryIndex, seen: Micros) -> Micros {
        let unobserved = seen - self.last_followed(history, seen).unwrap_or(0);
        if unobserved > RECORDED_WITHIN { unobserved } else { POLL_TIMEOUT + POLL_LAG }
    }

    /// Returns the last sign of the old leader's leadership in a run with no workload. That is the later of two times.
    /// One is when the old leader logged that it began to hand over. The other is two election timeouts before a
    /// follower last named it as leader. A follower gives up on its leader within two election timeouts.
    fn last_sign_without_calls(
        &self,
        history: &HistoryIndex,
        election_timeout: Micros,
        until: Micros,
    ) -> Option<Micros> {
        let handover = history.observations.iter().rfind(|record| match &record.event {
            Event::Log { source, line, .. } => {
                record.at <= until && **source == *self.member && line.contains(HANDOVER)
            }
            _ => false,
        });
        let heard = self.last_followed(history, until).map(|at| at.saturating_sub(election_timeout.saturating_mul(2)));
        handover.map(|record| record.at).max(heard)
    }
}

/// Measures `new-leader` for one fault. Returns `None` if the leader kept its place. `writes` is `None` if there was no
/// workload.
pub(super) fn measure(
    history: &HistoryIndex,
    window: Window,
    leaders: &Leaders,
    writes: Option<&Outages>,
    election_timeout: Micros,
) -> Option<Reading> {
    let injected = window.fault.injected;
    let (before, after) = history.polls.split_at(history.polls.partition_point(|poll| poll.at <= injected));
    let (during, later) = after.split_at(after.partition_point(|poll| poll.at <= window.end));
    let last_poll = history.polls.last().map_or(window.end, |poll| poll.at);
    let Some(old) = leaders.at(injected, history.epoch_at(injected)) else {
        let elected = after.iter().find(|poll| poll.status.is_some_and(|status| status.leader != 0));
        return Some(match elected {
            Some(poll) => Reading::between(injected, poll.at),
            None => Reading::unfinished(injected, last_poll),
        });
    };

    let was_leading = old.claims_lead_after(before) == Some(true);
    let is_gradual = window.fault.kind.info().process_end == ProcessEnd::Graceful;
    let was_targeted = !is_gradual && window.fault.targets(old.member);
    let mut successor = during.iter().find(|poll| old.is_succeeded_in(poll));
    if successor.is_none() {
        let still_leads = old.claims_lead_after(during).unwrap_or(was_leading && !was_targeted);
        if still_leads {
            return None;
        }
        // The next fault may come before the election is over.
        successor = later.iter().find(|poll| old.is_succeeded_in(poll) || old.claims_lead_in(poll));
        if successor.is_some_and(|poll| !old.is_succeeded_in(poll)) {
            return None;
        }
    }
    let until = successor.map_or(last_poll, |poll| poll.at);

    // A fault on another member can still depose the leader later, as when that member rejoins with a higher term.
    let own_polls = during.iter().filter(|poll| poll.member == old.member && poll.at <= until);
    let last_claim = own_polls.clone().rfind(|poll| old.claims_lead_in(poll)).map_or(injected, |poll| poll.at);
    let first_poll_without_lead = own_polls.clone().find(|poll| poll.at > last_claim);
    // Polls go on after the workload has stopped. The writes say nothing about an election that ended after the
    // workload did.
    let writes = writes.filter(|writes| successor.is_none() || until <= writes.end());
    // The earliest time at which the old leader can have lost its place.
    let earliest = match first_poll_without_lead {
        _ if was_targeted || !was_leading => injected,
        // A poll records that a member did not answer only once the poll has timed out. The writes show more exactly
        // when the member stopped answering.
        Some(poll) if poll.status.is_none() && writes.is_some() => poll.at.saturating_sub(POLL_TIMEOUT).max(last_claim),
        Some(poll) => poll.at,
        None => last_claim,
    };
    // The last time at which the old leader is known to have led.
    let last_sign = match writes {
        // Only a leader commits, so the time without a leader lies within the write outage that the successor ended.
        Some(writes) => match writes.longest_before(until.min(writes.end()), old.polling_delay(history, until)) {
            Some(outage) => Some(outage.from),
            // Writes were still being committed when the workload stopped.
            None if successor.is_none() => return None,
            None => Some(until.saturating_sub(POLL_LAG / 2)),
        },
        None => old.last_sign_without_calls(history, election_timeout, until),
    };
    let lost = earliest.max(last_sign.unwrap_or(injected));
    Some(if successor.is_some() { Reading::between(lost, until) } else { Reading::unfinished(lost, until) })
}
