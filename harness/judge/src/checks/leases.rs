//! No lease ends before the time that etcd promised, and one that ends takes its keys with it.

use super::Conclusion;
use super::linearizability::conclude;
use crate::history::{Event, Micros, Op, Request};
use crate::run::{Call, Effect, Run, SECOND, count, seconds};
use crate::store::{Finding, Violation};
use std::collections::{BTreeMap, HashMap};

/// Taken off each promise, for clocks that do not run at quite one rate.
const CLOCK_SLACK: Micros = SECOND / 4;
/// Before 3.4.20 a leader could deny a lease whose grant it had yet to apply.
const GRANT_SLACK: Micros = SECOND;
/// A follower can acknowledge a revocation that the leader, which answers keep-alives, has yet to apply.
const REVOKE_SLACK: Micros = SECOND / 4;
/// etcd revokes on a tick of 500 ms, and the revocation then has to commit.
const EXPIRY_GRACE: Micros = 3 * SECOND;
/// A new leader starts every lease afresh and adds an election time-out.
const DISTURBANCE_GRACE: Micros = 10 * SECOND;
const SLOW: Micros = SECOND / 2;
/// How the runner, etcd and gRPC word a time-out or an election.
const STALLS: [&str; 5] = ["no answer within", "timed out", "deadline exceeded", "leader changed", "no leader"];
const NOT_FOUND: &str = "requested lease not found";

/// One lease in one epoch. A lease that a restore brought back has no grant there, and so no promise.
#[derive(Default)]
struct Lease<'r, 'a> {
    grant: Option<&'r Call<'a>>,
    ttl: Micros,
    /// The grant or keep-alive that promised the most, and until when.
    promise: Option<(Micros, &'r Call<'a>)>,
    last_renewal: Micros,
    /// When a revocation was first sent.
    given_up: Option<Micros>,
    /// The first revocation to be acknowledged.
    revoked: Option<&'r Call<'a>>,
    /// A keep-alive that renewed it after that.
    risen: Option<&'r Call<'a>>,
    /// The first reply that said it was gone.
    gone: Option<&'r Call<'a>>,
    /// The linearizable call that was the last to begin of those that saw one of its keys.
    last_seen: Option<(&'r Call<'a>, &'a str)>,
}

pub(super) struct Leases<'r, 'a> {
    run: &'r Run<'a>,
    leases: BTreeMap<(usize, i64), Lease<'r, 'a>>,
}

impl<'r, 'a> Leases<'r, 'a> {
    pub fn of(run: &'r Run<'a>) -> Self {
        let mut leases: BTreeMap<_, Lease> = BTreeMap::new();
        let terms = Terms::of(run);
        for (_, call) in run.unusual().filter(|(_, call)| matches!(call.effect, Effect::Other | Effect::Unknown)) {
            if let Request::Grant { lease, .. } | Request::KeepAlive { lease } | Request::Revoke { lease } =
                call.request()
            {
                leases.entry((call.epoch(), *lease)).or_default().note(call, &terms);
            } else if let Some(lease) = only_lease(call).and_then(|id| leases.get_mut(&(call.epoch(), id)))
                && lease.was_denied(call)
            {
                lease.note_gone(call);
            }
        }
        if !leases.is_empty() {
            let ops = run.calls.iter().flat_map(|call| call.ops(true).iter().chain(call.ops(false)));
            let leased = ops.filter_map(|op| match op {
                Op::Put { value, lease, .. } if *lease != 0 => Some((value.as_str(), *lease)),
                _ => None,
            });
            let leased: HashMap<_, _> = leased.collect();
            for call in run.calls.iter().filter(|call| call.is_linearizable()) {
                for kv in call.seen() {
                    if let Some(lease) =
                        leased.get(kv.value.as_str()).and_then(|id| leases.get_mut(&(call.epoch(), *id)))
                    {
                        lease.last_seen = Some((call, &kv.key));
                    }
                }
            }
        }
        Leases { run, leases }
    }

    /// By epoch and lease, the moment before which its keys must stay.
    pub fn promises(&self) -> HashMap<(usize, i64), Micros> {
        self.leases.iter().filter_map(|(id, lease)| Some((*id, lease.safe_until()?))).collect()
    }

    /// `replayed` is whether the store's keys can be explained with every promise kept.
    pub fn check(&self, mut replayed: Option<Finding>) -> Option<Conclusion> {
        if self.leases.values().all(|lease| lease.grant.is_none()) {
            return None;
        }
        let disturbances = disturbances(self.run);
        let violations = self.leases.iter().filter_map(|((_, id), lease)| lease.violation(*id, &disturbances));
        if let Some(violation) = violations.min_by_key(|violation| violation.at) {
            return Some(Conclusion::Broken(violation));
        }
        if let Some(Finding::Violated(violation) | Finding::Undecided(violation)) = &mut replayed {
            violation.summary = "a lease lost its keys before its time".to_owned();
            let lease = violation.lease.and_then(|id| self.leases.get(&(self.run.epoch_at(violation.at), id)));
            violation.counterexample.splice(0..0, lease.and_then(Lease::promise_in_words));
        }
        Some(conclude(
            replayed,
            format!("{} neither ended early nor left keys behind", count(self.leases.len(), "lease")),
        ))
    }
}

impl<'r, 'a> Lease<'r, 'a> {
    fn note(&mut self, call: &'r Call<'a>, terms: &Terms) {
        let ttl = call.reply().and_then(|reply| reply.ttl);
        let granted = self.grant.map_or(Micros::MAX, |grant| grant.returned);
        let mut ended = false;
        if let Request::Revoke { .. } = call.request() {
            let denied = self.was_denied(call);
            if !denied {
                self.given_up.get_or_insert(call.invoked);
            }
            if call.succeeded() && self.revoked.is_none_or(|revoked| call.returned < revoked.returned) {
                self.revoked = Some(call);
            }
            ended = denied || call.succeeded();
        } else {
            self.last_renewal = self.last_renewal.max(call.returned);
            match (ttl, call.request()) {
                (Some(ttl @ 1..), request) => {
                    if let Request::Grant { .. } = request {
                        self.grant = Some(call);
                    }
                    let ttl = Micros::from(ttl) * SECOND;
                    self.ttl = self.ttl.max(ttl);
                    let until = call.invoked.saturating_add(ttl);
                    if terms.was_behind(call) {
                        return;
                    }
                    if self.promise.is_none_or(|(earlier, _)| earlier < until) {
                        self.promise = Some((until, call));
                    }
                    if let (Request::KeepAlive { .. }, Some(revoked)) = (request, self.revoked)
                        && revoked.returned.saturating_add(REVOKE_SLACK) < call.invoked
                    {
                        self.risen.get_or_insert(call);
                    }
                }
                (Some(_), Request::KeepAlive { .. }) => ended = call.invoked > granted.saturating_add(GRANT_SLACK),
                _ => {}
            }
        }
        if ended {
            self.note_gone(call);
        }
    }

    /// For a write or a revocation. Those go through Raft, so they come after any grant that was acknowledged.
    fn was_denied(&self, call: &Call) -> bool {
        self.grant.is_some_and(|grant| grant.returned < call.invoked)
            && call.error().is_some_and(|error| error.contains(NOT_FOUND))
    }

    fn note_gone(&mut self, call: &'r Call<'a>) {
        if self.gone.is_none_or(|gone| call.returned < gone.returned) {
            self.gone = Some(call);
        }
    }

    fn safe_until(&self) -> Option<Micros> {
        let (until, _) = self.promise.filter(|_| self.grant.is_some())?;
        Some(until.saturating_sub(CLOCK_SLACK).min(self.given_up.unwrap_or(Micros::MAX)))
    }

    fn promise_in_words(&self) -> Option<String> {
        self.promise.map(|(until, call)| format!("{call} was promised the lease until {:.3} s.", seconds(until)))
    }

    fn violation(&self, id: i64, disturbances: &[Micros]) -> Option<Violation> {
        if let Some(gone) = self.gone.filter(|gone| Some(gone.returned) < self.safe_until()) {
            let words = self.promise_in_words().into_iter().chain([format!("{gone} was told that it was gone.")]);
            return Some(Violation::new(gone.returned, format!("lease {id} ended before its time"), words.collect()));
        }
        if let Some((revoked, risen)) = self.revoked.zip(self.risen) {
            let words =
                vec![format!("{revoked} was acknowledged."), format!("{risen} began after that, and renewed it.")];
            return Some(Violation::new(risen.returned, format!("lease {id} was renewed after its revocation"), words));
        }
        let (read, key) = self.last_seen?;
        let still = format!("{read} began after that, and still saw {key}.");
        if let Some(gone) = self.gone.filter(|gone| gone.returned < read.invoked) {
            let words = vec![format!("{gone} showed that the lease had ended."), still];
            return Some(Violation::new(read.returned, format!("lease {id} ended but left a key behind"), words));
        }
        let disturbed = disturbances[..disturbances.partition_point(|at| *at <= read.returned)].last();
        let calm = disturbed.map_or(0, |at| at.saturating_add(DISTURBANCE_GRACE));
        let due = self.last_renewal.saturating_add(EXPIRY_GRACE).max(calm).saturating_add(self.ttl);
        (self.grant.is_some() && due < read.invoked).then(|| {
            let (renewed, ttl, due) = (seconds(self.last_renewal), seconds(self.ttl), seconds(due));
            let words =
                format!("It was last renewed at {renewed:.3} s for {ttl} s, and so had to be gone by {due:.3} s.");
            Violation::new(read.returned, format!("lease {id} did not expire"), vec![words, still])
        })
    }
}

/// The lease that a call puts keys on. With several, a refusal does not say which it means.
fn only_lease(call: &Call) -> Option<i64> {
    let mut leases = call.ops(true).iter().chain(call.ops(false)).filter_map(|op| match op {
        Op::Put { lease, .. } if *lease != 0 => Some(*lease),
        _ => None,
    });
    leases.next().filter(|first| leases.all(|lease| lease == *first))
}

/// A prompt refusal, or a call that was never sent, says nothing of the leader.
fn stalled(call: &Call) -> bool {
    (call.effect != Effect::NotSent && call.returned - call.invoked > SLOW)
        || (call.effect == Effect::Unknown
            && call.error().is_some_and(|error| STALLS.iter().any(|stall| error.contains(stall))))
}

/// In order, the moments at which an election or a stall could have put expiry off.
fn disturbances(run: &Run) -> Vec<Micros> {
    let mut moments = Vec::new();
    for call in run.calls.iter().filter(|call| stalled(call)) {
        moments.extend([call.invoked, call.returned]);
    }
    moments.extend(run.faults.iter().flat_map(|fault| [Some(fault.injected), fault.healed]).flatten());
    let late = run.observations.iter().filter(|record| matches!(record.event, Event::Host { late, .. } if late > SLOW));
    moments.extend(late.map(|record| record.at));
    let mut last = HashMap::new();
    for poll in &run.polls {
        let now = poll.status.map(|status| (status.leader, status.term));
        if last.insert(poll.member, now).is_some_and(|before| before != now) {
            moments.push(poll.at);
        }
    }
    moments.sort_unstable();
    moments
}

/// Keep-alives do not go through Raft, so a deposed leader can make a promise that its successor never hears of.
struct Terms<'a> {
    /// By member, when it reported which term.
    own: HashMap<&'a str, Vec<(Micros, u64)>>,
    /// The highest term of the epoch that had a leader.
    highest: Vec<(Micros, u64)>,
}

impl<'a> Terms<'a> {
    /// How long polling may take to notice a new term.
    const LAG: Micros = SECOND / 5;

    fn of(run: &Run<'a>) -> Terms<'a> {
        let mut terms = Terms { own: HashMap::new(), highest: Vec::new() };
        let mut highest = (0, 0);
        for (poll, status) in run.statuses().filter(|(_, status)| status.leader != 0) {
            highest = highest.max((poll.epoch, status.term));
            terms.own.entry(poll.member).or_default().push((poll.at, status.term));
            terms.highest.push((poll.at, highest.1));
        }
        terms
    }

    /// Whether the call's member may not have known of the newest leader.
    fn was_behind(&self, call: &Call) -> bool {
        let at =
            |terms: &[(Micros, u64)], at| terms[..terms.partition_point(|term| term.0 <= at)].last().map(|term| term.1);
        let own = self.own.get(call.member()).and_then(|terms| at(terms, call.invoked));
        own.is_some() && own < at(&self.highest, call.returned.saturating_add(Self::LAG))
    }
}
