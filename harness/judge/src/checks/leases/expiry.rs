//! A lease that nobody renews expires. A new leader starts every lease afresh, so elections put that off.

use super::lease::{Lease, Sighting};
use crate::checks::Conclusion;
use crate::history::{Event, Micros};
use crate::index::{Call, Effect, HistoryIndex, SECOND, seconds};
use crate::judgement::FailureCode;
use crate::store::Violation;
use std::collections::{HashMap, HashSet};

/// etcd revokes on a tick of 500 ms, and the revocation then has to commit.
const EXPIRY_GRACE: Micros = 3 * SECOND;
const SLOW: Micros = SECOND / 2;
/// How the runner, etcd and gRPC word a time-out or an election.
const STALLS: [&str; 5] = ["no answer within", "timed out", "deadline exceeded", "leader changed", "no leader"];

/// What could have put expiry off. Each list is in order of time, and includes the list before it.
pub(super) struct Disturbances {
    /// New leaders, faults, healings and restores.
    certain: Vec<Micros>,
    /// Also whatever could hide an election: a time-out, a very slow call, a member that stops answering.
    possible: Vec<Micros>,
    /// Also the stalls that were shorter than an election timeout.
    all: Vec<Micros>,
    /// How long after a disturbance a lease's TTL may only begin to run.
    grace: Micros,
}

impl Disturbances {
    pub fn of(history: &HistoryIndex) -> Self {
        let election_timeout = history.election_timeout();
        let mut certain: Vec<Micros> = history.epochs[1..].iter().map(|epoch| epoch.began).collect();
        certain.extend(history.faults.iter().flat_map(|fault| [Some(fault.injected), fault.healed]).flatten());
        let mut terms = HashSet::new();
        let led = history.statuses().filter(|(_, status)| status.leader != 0);
        let new_leaders = led.filter(|(poll, status)| terms.insert((poll.epoch, status.term, status.leader)));
        certain.extend(new_leaders.skip(1).map(|(poll, _)| poll.at));

        let mut possible = [certain.clone(), stalls(history, election_timeout.max(SLOW))].concat();
        let mut last = HashMap::new();
        for poll in &history.polls {
            let now = poll.status.map(|status| (status.leader, status.term));
            if last.insert(poll.member, now).is_some_and(|before| before != now) {
                possible.push(poll.at);
            }
        }
        let mut all = [possible.clone(), stalls(history, SLOW)].concat();
        for moments in [&mut certain, &mut possible, &mut all] {
            moments.sort_unstable();
        }
        // A new leader adds one election timeout to each lease. A revocation that was lost is sent again after etcd's
        // request timeout, which is 5 s and two election timeouts. The remaining 2 s are for it to commit.
        let grace = election_timeout.saturating_mul(3).saturating_add(7 * SECOND);
        Disturbances { certain, possible, all, grace }
    }

    /// Judges the replies that show the lease still there after it had to be gone.
    pub fn check_expiry(&self, history: &HistoryIndex, id: i64, lease: &Lease) -> Option<Conclusion> {
        if lease.ttl == 0 {
            return None;
        }
        // The first such reply, if only these moments put expiry off and it then has `extra` time.
        let overdue = |moments: &[Micros], extra: Micros| {
            let overdue = lease.sightings.iter().filter_map(|sighting| {
                let renewed = lease.last_renewal(sighting.call.invoked)?;
                let disturbed = moments[..moments.partition_point(|at| *at <= sighting.call.returned)].last();
                let calm = disturbed.map_or(0, |at| at.saturating_add(self.grace));
                let due =
                    renewed.saturating_add(EXPIRY_GRACE).max(calm).saturating_add(lease.ttl).saturating_add(extra);
                (due < sighting.call.invoked).then_some(Overdue { sighting, renewed, due })
            });
            overdue.min_by_key(|overdue| overdue.sighting.call.returned)
        };
        if let Some(overdue) = overdue(&self.all, 0) {
            return Some(Conclusion::Broken(overdue.violation(id, lease)));
        }
        // Stalls with no election in sight earn a lease one more life, and not one for each stall.
        let one_more_life = self.grace.saturating_add(lease.ttl);
        if let Some(overdue) = overdue(&self.possible, one_more_life) {
            return Some(Conclusion::slow(history, overdue.renewed, overdue.violation(id, lease)));
        }
        let mut violation = overdue(&self.certain, one_more_life)?.violation(id, lease);
        violation.summary += "; but calls or polls kept stalling, which could hide an election";
        Some(Conclusion::Suspect(violation))
    }
}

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
            format!("{} began after that, and {}.", self.sighting.call, self.sighting.in_words()),
        ];
        Violation::new(self.sighting.call.returned, FailureCode::LeaseNotExpired, words)
            .with_summary(format!("lease {id} did not expire"))
    }
}

/// When calls timed out, and when calls or the host stood still for longer than `longer_than`.
fn stalls(history: &HistoryIndex, longer_than: Micros) -> Vec<Micros> {
    // A prompt refusal, or a call that was never sent, says nothing of the leader.
    let stalled = |call: &&Call| {
        (call.effect != Effect::NotSent && call.returned - call.invoked > longer_than)
            || call.error().is_some_and(|error| STALLS.iter().any(|stall| error.contains(stall)))
    };
    let of_calls = history.calls.iter().filter(stalled).flat_map(|call| [call.invoked, call.returned]);
    let records = history.observations.iter();
    let of_host = records.filter(|record| matches!(record.event, Event::Host { late, .. } if late > longer_than));
    of_calls.chain(of_host.map(|record| record.at)).collect()
}
