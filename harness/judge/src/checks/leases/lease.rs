//! What clients were told about one lease.

use super::terms::Terms;
use crate::history::{Micros, Request};
use crate::index::{Call, Effect, SECOND, seconds};
use crate::judgement::FailureCode;
use crate::store::Violation;

/// Taken off each promise, for clocks that do not run at quite one rate.
const CLOCK_SLACK: Micros = SECOND / 4;
/// Before 3.4.20 a leader could deny a lease whose grant it had yet to apply.
const GRANT_SLACK: Micros = SECOND;
/// A follower can acknowledge a revocation that the leader, which answers keep-alives, has yet to apply.
const REVOKE_SLACK: Micros = SECOND / 4;
const NOT_FOUND: &str = "requested lease not found";

/// A reply that shows that the lease was still there.
pub(super) struct Sighting<'r, 'a> {
    pub call: &'r Call<'a>,
    /// The key that the call read. Without one, the call renewed the lease, revoked it, or put a key on it.
    pub key: Option<&'a str>,
}

/// A grant or keep-alive that may have reached etcd.
struct Renewal {
    sent: Micros,
    /// The latest end of this renewal and of all that were sent before it.
    ended: Micros,
}

/// One lease in one epoch. A lease that a restore brought back has no grant there, and so no promise.
#[derive(Default)]
pub(super) struct Lease<'r, 'a> {
    /// The longest that etcd has named, or 0.
    pub ttl: Micros,
    pub sightings: Vec<Sighting<'r, 'a>>,
    grant: Option<&'r Call<'a>>,
    /// The grant or keep-alive that promised the most, and until when.
    promise: Option<(Micros, &'r Call<'a>)>,
    /// In order of sending.
    renewals: Vec<Renewal>,
    /// When a revocation was first sent.
    given_up: Option<Micros>,
    /// The revocations that were acknowledged.
    revocations: Vec<&'r Call<'a>>,
    /// The first reply that said it was gone.
    gone: Option<&'r Call<'a>>,
}

impl Sighting<'_, '_> {
    pub fn in_words(&self) -> String {
        match (self.key, self.call.request()) {
            (Some(key), _) => format!("still saw {key}"),
            (None, Request::KeepAlive { .. }) => "renewed it".to_owned(),
            (None, Request::Revoke { .. }) => "revoked it".to_owned(),
            (None, _) => "put a key on it".to_owned(),
        }
    }
}

impl<'r, 'a> Lease<'r, 'a> {
    /// The same lease in a restored cluster, which began to serve at this moment.
    pub fn restored(&self, serving: Micros) -> Self {
        Lease { ttl: self.ttl, renewals: vec![Renewal { sent: 0, ended: serving }], ..Lease::default() }
    }

    /// Takes the lease's grant, keep-alives and revocations, in order of invocation.
    pub fn note(&mut self, call: &'r Call<'a>, terms: &Terms) {
        match (call.request(), call.reply().and_then(|reply| reply.ttl)) {
            (Request::Revoke { .. }, _) if self.was_denied(call) => self.note_gone(call),
            (Request::Revoke { .. }, _) => {
                self.given_up.get_or_insert(call.invoked);
                if call.succeeded() {
                    self.revocations.push(call);
                    self.sightings.push(Sighting { call, key: None });
                    self.note_gone(call);
                }
            }
            (Request::KeepAlive { .. }, Some(0)) => {
                if self.grant.is_some_and(|grant| call.invoked > grant.returned.saturating_add(GRANT_SLACK)) {
                    self.note_gone(call);
                }
            }
            (_, ttl) => {
                let ended = self.renewals.last().map_or(0, |renewal| renewal.ended).max(call.returned);
                self.renewals.push(Renewal { sent: call.invoked, ended });
                if let Some(ttl @ 1..) = ttl {
                    self.note_promise(call, Micros::from(ttl) * SECOND, terms);
                }
            }
        }
    }

    fn note_promise(&mut self, call: &'r Call<'a>, ttl: Micros, terms: &Terms) {
        let is_grant = matches!(call.request(), Request::Grant { .. });
        if is_grant {
            self.grant = Some(call);
        }
        self.ttl = self.ttl.max(ttl);
        if terms.was_behind(call) {
            return;
        }
        let until = call.invoked.saturating_add(ttl);
        if self.promise.is_none_or(|(earlier, _)| earlier < until) {
            self.promise = Some((until, call));
        }
        if !is_grant {
            self.sightings.push(Sighting { call, key: None });
        }
    }

    /// For a write or a revocation. Those go through Raft, so they come after any grant that was acknowledged.
    pub fn was_denied(&self, call: &Call) -> bool {
        self.grant.is_some_and(|grant| grant.returned < call.invoked)
            && call.error().is_some_and(|error| error.contains(NOT_FOUND))
    }

    pub fn note_gone(&mut self, call: &'r Call<'a>) {
        if self.gone.is_none_or(|gone| call.returned < gone.returned) {
            self.gone = Some(call);
        }
    }

    /// Whether any reply after its grant says anything about it.
    pub fn was_observed(&self) -> bool {
        self.gone.is_some() || !self.sightings.is_empty()
    }

    /// The latest moment at which a call that was sent before `before` can have started the TTL again.
    pub fn last_renewal(&self, before: Micros) -> Option<Micros> {
        let sent = self.renewals.partition_point(|renewal| renewal.sent < before);
        self.renewals[..sent].last().map(|renewal| renewal.ended)
    }

    pub fn safe_until(&self) -> Option<Micros> {
        let (until, _) = self.promise.filter(|_| self.grant.is_some())?;
        Some(until.saturating_sub(CLOCK_SLACK).min(self.given_up.unwrap_or(Micros::MAX)))
    }

    /// The moment before which its keys must stay. A revocation succeeds only on a lease that has not ended.
    pub fn keeps_keys_until(&self) -> Option<Micros> {
        self.safe_until().max(self.revocations.first().map(|revocation| revocation.invoked))
    }

    /// Finds a keep-alive whose TTL is not the one that the lease was granted with.
    pub fn changed_ttl(&self, id: i64) -> Option<Violation> {
        let grant = self.grant?;
        let granted = grant.reply()?.ttl?;
        self.sightings.iter().find_map(|Sighting { call, .. }| {
            let renewed = call.reply()?.ttl.filter(|ttl| *ttl != granted)?;
            let words = vec![format!("{grant} was given {granted} s."), format!("{call} was given {renewed} s.")];
            Some(
                Violation::new(call.returned, FailureCode::LeaseTtlChanged, words)
                    .with_summary(format!("lease {id} was renewed with another TTL")),
            )
        })
    }

    pub fn promise_in_words(&self) -> Option<String> {
        self.promise.map(|(until, call)| format!("{call} was promised the lease until {:.3} s.", seconds(until)))
    }

    /// Whether the call saw or put a key at a revision that the lease's revocation had come before.
    fn is_after_revocation(&self, sighting: &Sighting) -> bool {
        let found = sighting.call.revision.saturating_sub(i64::from(sighting.call.effect == Effect::Wrote));
        sighting.call.shows_keys() && self.revocations.first().is_some_and(|revocation| revocation.revision <= found)
    }

    /// Finds an end that came too early, or that did not last.
    pub fn violation(&self, id: i64) -> Option<Violation> {
        let gone = self.gone?;
        // A promise that was made only after the end is a renewal that came too late.
        let promised_first =
            self.promise.is_some_and(|(_, call)| call.invoked <= gone.returned.saturating_add(REVOKE_SLACK));
        if promised_first && Some(gone.returned) < self.safe_until() {
            let words = self.promise_in_words().into_iter().chain([format!("{gone} was told that it was gone.")]);
            return Some(
                Violation::new(gone.returned, FailureCode::LeaseEndedEarly, words.collect())
                    .with_summary(format!("lease {id} ended before its time")),
            );
        }
        let is_renewal = |sighting: &Sighting| matches!(sighting.call.request(), Request::KeepAlive { .. });
        let too_late = self.sightings.iter().filter(|sighting| {
            let slack = if is_renewal(sighting) { REVOKE_SLACK } else { 0 };
            gone.returned.saturating_add(slack) < sighting.call.invoked || self.is_after_revocation(sighting)
        });
        if let Some(sighting) = too_late.min_by_key(|sighting| sighting.call.returned) {
            let (code, summary) = match sighting.key {
                Some(_) => (FailureCode::LeaseLeftKey, "ended but left a key behind"),
                None if !is_renewal(sighting) => (FailureCode::LeaseUsedAfterEnd, "was used after it had ended"),
                None if self.revocations.is_empty() => {
                    (FailureCode::LeaseRenewedAfterEnd, "was renewed after it had ended")
                }
                None => (FailureCode::LeaseRenewedAfterRevocation, "was renewed after its revocation"),
            };
            let order = if gone.returned < sighting.call.invoked { "began" } else { "has a revision" };
            let words = vec![
                format!("{gone} showed that the lease had ended."),
                format!("{} {order} after that, and {}.", sighting.call, sighting.in_words()),
            ];
            return Some(
                Violation::new(sighting.call.returned, code, words).with_summary(format!("lease {id} {summary}")),
            );
        }
        let [first, second, ..] = self.revocations[..] else { return None };
        let words = vec![format!("Both {first} and {second} were acknowledged.")];
        Some(
            Violation::new(first.returned.max(second.returned), FailureCode::LeaseRevokedTwice, words)
                .with_summary(format!("lease {id} was revoked twice")),
        )
    }
}
