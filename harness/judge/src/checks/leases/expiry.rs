//! Checks that a lease expires if nobody renews it. A new leader restarts the TTL of every lease, so an election delays
//! expiry.

use super::lease::{Lease, Sighting};
use crate::checks::Conclusion;
use crate::history::{Event, Micros};
use crate::index::{Call, Effect, HistoryIndex, SECOND, seconds};
use crate::judgement::FailureCode;
use crate::store::Violation;
use std::collections::{HashMap, HashSet};

/// etcd looks for expired leases every 500 ms, and the revocation then has to commit.
const EXPIRY_GRACE: Micros = 3 * SECOND;
const SHORT_STALL: Micros = SECOND / 2;
/// The words in which the runner, etcd and gRPC report a timeout or an election.
const STALL_ERRORS: [&str; 5] = ["no answer within", "timed out", "deadline exceeded", "leader changed", "no leader"];

/// The times of events that could have delayed expiry. Each list is sorted, and includes all the times of the field
/// above it.
pub(super) struct Disturbances {
    /// New leaders, faults, healings and restores.
    certain: Vec<Micros>,
    /// Adds whatever could hide an election: a timeout, a very slow call, or a member that stops answering.
    possible: Vec<Micros>,
    /// Adds the stalls that were shorter than an election timeout.
    all: Vec<Micros>,
    /// A lease's TTL may restart as late as this after a disturbance.
    grace: Micros,
}

impl Disturbances {
    pub fn of(history: &HistoryIndex) -> Self {
        let election_timeout = history.election_timeout();
        let mut certain: Vec<Micros> = history.epochs[1..].iter().map(|epoch| epoch.began).collect();
        certain.extend(history.fault_changes());
        let mut terms = HashSet::new();
        let with_leader = history.statuses().filter(|(_, status)| status.leader != 0);
        let new_leaders = with_leader.filter(|(poll, status)| terms.insert((poll.epoch, status.term, status.leader)));
        certain.extend(new_leaders.skip(1).map(|(poll, _)| poll.at));

        let mut possible = [certain.clone(), stalls(history, election_timeout.max(SHORT_STALL))].concat();
        let mut last_leader_and_term = HashMap::new();
        for poll in &history.polls {
            let leader_and_term = poll.status.map(|status| (status.leader, status.term));
            if last_leader_and_term.insert(poll.member, leader_and_term).is_some_and(|before| before != leader_and_term)
            {
                possible.push(poll.at);
            }
        }
        let mut all = [possible.clone(), stalls(history, SHORT_STALL)].concat();
        for moments in [&mut certain, &mut possible, &mut all] {
            moments.sort_unstable();
        }
        // A new leader adds one election timeout to each lease. A revocation that was lost is sent again after etcd's
        // request timeout, which is 5 s and two election timeouts. The remaining 2 s are for the revocation to commit.
        let grace = election_timeout.saturating_mul(3).saturating_add(7 * SECOND);
        Disturbances { certain, possible, all, grace }
    }

    /// Returns a conclusion if a reply shows that the lease still existed after it should have expired.
    pub fn check_expiry(&self, history: &HistoryIndex, id: i64, lease: &Lease) -> Option<Conclusion> {
        if lease.ttl == 0 {
            return None;
        }
        // Returns the first reply that shows that the lease still existed after it was due to expire. Only the
        // disturbances at `moments` delay the expiry, and `extra` is added to the time allowed.
        let first_overdue = |moments: &[Micros], extra: Micros| {
            let overdue = lease.sightings.iter().filter_map(|sighting| {
                let renewed = lease.last_renewal(sighting.call.invoked)?;
                let disturbed = moments[..moments.partition_point(|at| *at <= sighting.call.returned)].last();
                let grace_end = disturbed.map_or(0, |at| at.saturating_add(self.grace));
                let ttl_start = renewed.saturating_add(EXPIRY_GRACE).max(grace_end);
                let due = ttl_start.saturating_add(lease.ttl).saturating_add(extra);
                (due < sighting.call.invoked).then_some(Overdue { sighting, renewed, due })
            });
            overdue.min_by_key(|overdue| overdue.sighting.call.returned)
        };
        // If the lease is overdue even when every stall counts as an election, the failure is certain.
        if let Some(overdue) = first_overdue(&self.all, 0) {
            return Some(Conclusion::Failed(overdue.violation(id, lease)));
        }
        // Stalls without a visible election extend a lease only once in total, and not once for each stall.
        let one_extension = self.grace.saturating_add(lease.ttl);
        if let Some(overdue) = first_overdue(&self.possible, one_extension) {
            return Some(Conclusion::failed_unless_starved(history, overdue.renewed, overdue.violation(id, lease)));
        }
        let mut violation = first_overdue(&self.certain, one_extension)?.violation(id, lease);
        violation.summary += "; but calls or polls kept stalling, which could hide an election";
        Some(Conclusion::Doubtful(violation))
    }
}

/// A reply that shows a lease after the time `due`, by which the lease should have expired.
struct Overdue<'s, 'r, 'a> {
    sighting: &'s Sighting<'r, 'a>,
    renewed: Micros,
    due: Micros,
}

impl Overdue<'_, '_, '_> {
    fn violation(&self, id: i64, lease: &Lease) -> Violation {
        let renewal = format!("It was last renewed at {:.3} s for {} s", seconds(self.renewed), seconds(lease.ttl));
        let words = vec![
            format!("{renewal}, and so had to be gone by {:.3} s.", seconds(self.due)),
            format!("{} began after that, and {}.", self.sighting.call, self.sighting.describe()),
        ];
        Violation::new(self.sighting.call.returned, FailureCode::LeaseNotExpired, words)
            .with_summary(format!("lease {id} did not expire"))
    }
}

/// Returns the times at which a call timed out, or at which a call or the host stalled for longer than `longer_than`.
fn stalls(history: &HistoryIndex, longer_than: Micros) -> Vec<Micros> {
    // A call that was promptly refused, or was never sent, is no sign of an election.
    let stalled = |call: &&Call| {
        (call.effect != Effect::NotSent && call.returned - call.invoked > longer_than)
            || call.error().is_some_and(|error| STALL_ERRORS.iter().any(|stall| error.contains(stall)))
    };
    // A call through the Service can stall on an endpoint that has long been dead.
    let to_members = history.calls.iter().filter(|call| !call.through_service);
    let of_calls = to_members.filter(stalled).flat_map(|call| [call.invoked, call.returned]);
    let records = history.observations.iter();
    let of_host = records.filter(|record| matches!(record.event, Event::Host { late, .. } if late > longer_than));
    of_calls.chain(of_host.map(|record| record.at)).collect()
}
