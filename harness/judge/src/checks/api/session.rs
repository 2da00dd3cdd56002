//! Compares one session's calls with the model, in order.

use super::difference::{self, to_json};
use super::store::Store;
use crate::history::api::{
    CANDIDATES, Contest, Event, Filter, Op, Outcome, Range, Refusal, Reply, Request, Watch, WatchEnd,
};
use crate::judgement::FailureCode;

/// What is wrong with a call: the kind of violation, and what etcd should have done.
pub(super) type Wrong = (FailureCode, String);

#[derive(Default)]
pub(super) struct Session {
    store: Store,
    /// The highest revision in a linearizable reply.
    pub revision: i64,
    /// etcd has shown that it has compacted every revision below this one. Other programs may compact too, so a claim
    /// of a compaction is wrong only once a later reply contradicts it.
    pub compacted: i64,
}

fn require(holds: bool, code: FailureCode, words: impl FnOnce() -> String) -> Result<(), Wrong> {
    if holds { Ok(()) } else { Err((code, words())) }
}

impl Session {
    pub fn add(&mut self, request: &Request, outcome: &Outcome) -> Result<(), Wrong> {
        let (revision, reply) = match outcome {
            Outcome::Ok { revision, reply } => (*revision, reply),
            Outcome::Refused(refusal) => return self.refused(request, *refusal),
            Outcome::Unknown { .. } => return Ok(()),
        };
        let old_reads = self.revisions_read(request);
        let mut refusals = self.refusals(request);
        refusals.extend(old_reads.iter().any(|read| *read < self.compacted).then_some(Refusal::Compacted));
        refusals.extend(old_reads.iter().any(|read| *read > revision).then_some(Refusal::FutureRevision));
        if let Some(refusal) = refusals.first() {
            return Err((FailureCode::InvalidRequestAccepted, format!("etcd must answer `{}`.", refusal.message())));
        }

        let events_before = self.store.events.len();
        let expected = match request {
            Request::Op(op) => self.store.run(&self.store.path_of(op), revision, Some(reply)),
            Request::Grant { lease } => {
                self.store.leases.insert(*lease);
                Reply::Done
            }
            Request::Revoke { lease } => {
                self.store.revoke(*lease, revision);
                Reply::Done
            }
            Request::Watch(watch) => return self.watched(watch, reply),
            Request::Contend(contest) => return contended(*contest, reply),
        };
        if !matches!(request, Request::Op(Op::Range(Range { serializable: true, .. }))) {
            let least = self.revision.saturating_add((self.store.events.len() > events_before).into());
            require(revision >= least, FailureCode::StaleReply, || format!("Its revision must be at least {least}."))?;
            self.revision = revision;
        }
        require(*reply == expected, FailureCode::WrongReply, || difference::describe(reply, &expected))
    }

    fn refusals(&self, request: &Request) -> Vec<Refusal> {
        match request {
            Request::Op(op) => self.store.refusals(op),
            Request::Grant { lease } if self.store.leases.contains(lease) => vec![Refusal::LeaseExists],
            Request::Revoke { lease } if !self.store.leases.contains(lease) => vec![Refusal::LeaseNotFound],
            Request::Grant { .. } | Request::Revoke { .. } | Request::Watch(_) | Request::Contend(_) => Vec::new(),
        }
    }

    /// Returns the revisions that the request's reads name, in the branches that run.
    fn revisions_read(&self, request: &Request) -> Vec<i64> {
        let Request::Op(op) = request else { return Vec::new() };
        let revision_of = |op: &Op| if let Op::Range(range) = op { range.revision } else { 0 };
        self.store.path_of(op).ops().into_iter().map(revision_of).filter(|revision| *revision > 0).collect()
    }

    fn refused(&mut self, request: &Request, refusal: Refusal) -> Result<(), Wrong> {
        let old_reads = self.revisions_read(request);
        let is_right = match (refusal, old_reads.iter().min()) {
            (Refusal::Compacted, Some(oldest)) if *oldest <= self.revision => {
                self.compacted = self.compacted.max(oldest + 1);
                true
            }
            (Refusal::FutureRevision, _) => old_reads.iter().any(|read| *read > self.revision),
            _ => self.refusals(request).contains(&refusal),
        };
        require(is_right, FailureCode::ValidRequestRefused, || "That reason does not apply to the request.".to_owned())
    }

    fn watched(&mut self, watch: &Watch, reply: &Reply) -> Result<(), Wrong> {
        let Reply::Events { events, end } = reply else {
            return Err((FailureCode::WrongReply, "A watch delivers events.".to_owned()));
        };
        let is_wanted = |event: &&Event| {
            let filtered_by = if event.is_put { Filter::NoPut } else { Filter::NoDelete };
            event.kv.mod_revision >= watch.from && watch.filter != Some(filtered_by)
        };
        let mut expected = self.store.events.iter().filter(is_wanted).cloned();
        for event in events {
            let revision = event.kv.mod_revision;
            require(revision >= watch.from, FailureCode::WatchBeganEarly, || {
                format!("{} is too old.", to_json(event))
            })?;
            let invented = || (FailureCode::WatchInventedEvent, format!("{} did not happen.", to_json(event)));
            let mut next = expected.next().ok_or_else(invented)?;
            // etcd leaves a previous value out if that has been compacted.
            if watch.prev_kv && next.previous.is_some() && event.previous.is_none() {
                self.compacted = self.compacted.max(next.kv.mod_revision);
            }
            next.previous = next.previous.filter(|_| watch.prev_kv && event.previous.is_some());
            let skipped = next.kv.mod_revision < revision || next.kv.key != event.kv.key;
            let code = if skipped { FailureCode::WatchSkippedEvent } else { FailureCode::WrongReply };
            require(*event == next, code, || difference::describe(event, &next))?;
        }
        match (end, expected.next()) {
            (WatchEnd::CaughtUp, Some(next)) => {
                Err((FailureCode::WatchSkippedEvent, format!("It lacks {}.", to_json(&next))))
            }
            (&WatchEnd::Compacted(revision), _) => {
                self.compacted = self.compacted.max(revision);
                let words = || format!("A compaction at {revision} keeps the revisions from {} on.", watch.from);
                require(revision > watch.from, FailureCode::WatchWronglyCancelled, words)
            }
            (WatchEnd::CaughtUp | WatchEnd::Cancelled(_) | WatchEnd::Lost | WatchEnd::Silent, _) => Ok(()),
        }
    }
}

fn contended(contest: Contest, reply: &Reply) -> Result<(), Wrong> {
    let leaders = if contest == Contest::Election { CANDIDATES.map(str::to_owned).to_vec() } else { Vec::new() };
    let expected = Reply::Contended { overlapped: false, leaders };
    require(*reply == expected, FailureCode::TwoOwners, || difference::describe(reply, &expected))
}
