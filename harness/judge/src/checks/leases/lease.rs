//! What clients were told about one lease. A successful grant or keep-alive is a *promise* that the lease will last for
//! its TTL.

use super::terms::Terms;
use crate::history::{Micros, Request};
use crate::index::{Call, SECOND, seconds};
use crate::judgement::FailureCode;
use crate::store::Violation;

/// Subtracted from each promise, because the clocks of the client and the leader may run at slightly different rates.
const CLOCK_SLACK: Micros = SECOND / 4;
/// Before etcd 3.4.20, a leader could report a lease as missing if it had not yet applied the grant.
const GRANT_SLACK: Micros = SECOND;
/// A follower can acknowledge a revocation before the leader has applied it, and the leader answers keep-alives.
const REVOKE_SLACK: Micros = SECOND / 4;
const NOT_FOUND: &str = "requested lease not found";

/// A reply that shows that the lease still existed.
pub(super) struct Sighting<'r, 'a> {
    pub call: &'r Call<'a>,
    /// The leased key that the call read. If this is `None`, the call renewed the lease, revoked it, or put a key on
    /// it.
    pub key: Option<&'a str>,
}

/// A grant or keep-alive that may have reached etcd.
struct Renewal {
    sent: Micros,
    /// The time of the latest reply to this renewal or to any renewal that was sent before it.
    ended: Micros,
}

#[derive(Clone, Copy)]
struct Promise<'r, 'a> {
    /// A grant or keep-alive.
    call: &'r Call<'a>,
    until: Micros,
}

/// One lease in one epoch. Each restore starts a new epoch. A lease that a restore brought back has no grant in the new
/// epoch, so it may end at any time.
#[derive(Default)]
pub(super) struct Lease<'r, 'a> {
    /// The longest TTL in any reply, or 0.
    pub ttl: Micros,
    pub sightings: Vec<Sighting<'r, 'a>>,
    grant: Option<&'r Call<'a>>,
    /// The promise that lasts longest.
    promise: Option<Promise<'r, 'a>>,
    /// In order of sending.
    renewals: Vec<Renewal>,
    /// When a revocation was first sent.
    revocation_sent: Option<Micros>,
    /// The revocations that were acknowledged.
    revocations: Vec<&'r Call<'a>>,
    /// The first reply that showed that the lease had ended.
    gone: Option<&'r Call<'a>>,
}

impl Sighting<'_, '_> {
    pub fn describe(&self) -> String {
        match (self.key, self.call.request()) {
            (Some(key), _) => format!("still saw {key}"),
            (None, Request::KeepAlive { .. }) => "renewed it".to_owned(),
            (None, Request::Revoke { .. }) => "revoked it".to_owned(),
            (None, _) => "put a key on it".to_owned(),
        }
    }
}

impl<'r, 'a> Lease<'r, 'a> {
    /// Returns the same lease in a restored cluster, which first answered at the time `serving`.
    pub fn restored(&self, serving: Micros) -> Self {
        Lease { ttl: self.ttl, renewals: vec![Renewal { sent: 0, ended: serving }], ..Lease::default() }
    }

    /// Adds a grant, keep-alive or revocation of this lease. Add the calls in order of invocation.
    pub fn add_call(&mut self, call: &'r Call<'a>, terms: &Terms) {
        match (call.request(), call.reply().and_then(|reply| reply.ttl)) {
            (Request::Revoke { .. }, _) if self.was_reported_missing(call) => self.add_proof_of_end(call),
            (Request::Revoke { .. }, _) => {
                self.revocation_sent.get_or_insert(call.invoked);
                if call.succeeded() {
                    self.revocations.push(call);
                    self.sightings.push(Sighting { call, key: None });
                    self.add_proof_of_end(call);
                }
            }
            // A TTL of 0 means that the member does not know the lease.
            (Request::KeepAlive { .. }, Some(0)) => {
                if self.grant.is_some_and(|grant| call.invoked > grant.returned.saturating_add(GRANT_SLACK)) {
                    self.add_proof_of_end(call);
                }
            }
            (_, ttl) => {
                let ended = self.renewals.last().map_or(0, |renewal| renewal.ended).max(call.returned);
                self.renewals.push(Renewal { sent: call.invoked, ended });
                if let Some(ttl) = ttl.filter(|ttl| *ttl > 0) {
                    self.add_promise(call, Micros::from(ttl) * SECOND, terms);
                }
            }
        }
    }

    fn add_promise(&mut self, call: &'r Call<'a>, ttl: Micros, terms: &Terms) {
        let is_grant = matches!(call.request(), Request::Grant { .. });
        if is_grant {
            self.grant = Some(call);
        }
        self.ttl = self.ttl.max(ttl);
        if terms.was_behind(call) {
            // A deposed leader may have sent this reply, so the new leader need not honour its TTL. But the deposed
            // leader must not renew a lease that was revoked while it still led.
            let was_known = |revocation: &&Call| !terms.was_behind_at(call, revocation.returned);
            if !is_grant && self.revocations.iter().any(was_known) {
                self.sightings.push(Sighting { call, key: None });
            }
            return;
        }
        let until = call.invoked.saturating_add(ttl);
        if self.promise.is_none_or(|earlier| earlier.until < until) {
            self.promise = Some(Promise { call, until });
        }
        if !is_grant {
            self.sightings.push(Sighting { call, key: None });
        }
    }

    /// Whether etcd refused this write or revocation with "lease not found", although the lease's grant had already
    /// been acknowledged. Writes and revocations go through Raft, so they cannot overtake the grant.
    pub fn was_reported_missing(&self, call: &Call) -> bool {
        self.grant.is_some_and(|grant| grant.returned < call.invoked)
            && call.error().is_some_and(|error| error.contains(NOT_FOUND))
    }

    pub fn add_proof_of_end(&mut self, call: &'r Call<'a>) {
        if self.gone.is_none_or(|gone| call.returned < gone.returned) {
            self.gone = Some(call);
        }
    }

    /// Whether any reply other than the grant's says anything about the lease.
    pub fn was_observed(&self) -> bool {
        self.gone.is_some() || !self.sightings.is_empty()
    }

    /// Returns the latest time at which the TTL can have restarted, counting the renewals that were sent before
    /// `before`.
    pub fn last_renewal(&self, before: Micros) -> Option<Micros> {
        let sent = self.renewals.partition_point(|renewal| renewal.sent < before);
        self.renewals[..sent].last().map(|renewal| renewal.ended)
    }

    /// Returns the time before which the lease must not end, or `None` if it has no grant or no promise.
    pub fn safe_until(&self) -> Option<Micros> {
        let Promise { until, .. } = self.promise.filter(|_| self.grant.is_some())?;
        Some(until.saturating_sub(CLOCK_SLACK).min(self.revocation_sent.unwrap_or(Micros::MAX)))
    }

    /// Returns the time before which the lease's keys must not be deleted. An acknowledged revocation also shows that
    /// the lease existed until that revocation was sent.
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

    pub fn describe_promise(&self) -> Option<String> {
        self.promise
            .map(|Promise { call, until }| format!("{call} was promised the lease until {:.3} s.", seconds(until)))
    }

    /// Whether the call read or put a leased key at a revision at which the lease had already been revoked.
    fn is_after_revocation(&self, sighting: &Sighting) -> bool {
        let revision = sighting.call.revision_before();
        sighting.call.shows_keys() && self.revocations.first().is_some_and(|revocation| revocation.revision <= revision)
    }

    /// Finds a lease that ended too early, was used after its end, or was revoked twice.
    pub fn violation(&self, id: i64) -> Option<Violation> {
        let gone = self.gone?;
        // If the promise was made after the lease had ended, the lease did not end early. That case is reported below,
        // as a renewal after the end.
        let promised_first =
            self.promise.is_some_and(|promise| promise.call.invoked <= gone.returned.saturating_add(REVOKE_SLACK));
        if promised_first && self.safe_until().is_some_and(|until| gone.returned < until) {
            let words = self.describe_promise().into_iter().chain([format!("{gone} was told that it was gone.")]);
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
                format!("{} {order} after that, and {}.", sighting.call, sighting.describe()),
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
