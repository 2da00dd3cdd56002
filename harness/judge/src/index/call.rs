//! One request joined with its outcome.

use super::{KeyRange, Keys, SimpleCall, seconds};
use crate::history::{Compare, Event, KeyValue, Micros, Op, OpResult, Outcome, Reply, Request, SERVICE_PREFIX};
use std::fmt;

/// What a call did, as far as the client knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Acknowledged, and made a revision.
    Wrote,
    /// Acknowledged, linearizable, and changed nothing: a read, a failed comparison, a delete of nothing.
    Read,
    SerializableRead,
    /// Acknowledged, but the reply says nothing about any key: a compaction, a call about a lease, or a transaction
    /// with unusable results.
    Other,
    /// Sent, and failed or timed out. A write may still have taken effect.
    Unknown,
    NotSent,
}

pub(crate) struct Call<'a> {
    /// Always an `Event::Invoke`. Fields that are seldom needed are read from it, because a smaller `Call` is faster to
    /// scan.
    invocation: &'a Event,
    pub outcome: Option<&'a Outcome>,
    pub invoked: Micros,
    /// `Micros::MAX` if the call never returned.
    pub returned: Micros,
    /// The revision in the reply's header, or 0 if there is no reply.
    pub revision: i64,
    epoch: u16,
    pub effect: Effect,
    /// Whether the call is a linearizable read outside a transaction, which needs a quorum but no commit.
    pub quorum_read: bool,
    /// Whether the call is part of the final read-back, which means that it began after the workload had stopped.
    pub read_back: bool,
    /// Whether the call went through the client Service, so that `member` does not name a member.
    pub through_service: bool,
    pub puts_on_lease: bool,
    /// Whether the reply says that the comparisons held.
    pub compares_held: bool,
    /// A compact copy of the request and reply, if the call is simple enough.
    pub simple: Option<SimpleCall<'a>>,
}

const _: () = assert!(size_of::<Call>() <= 80);

impl<'a> Call<'a> {
    pub fn invoked(invocation: &'a Event, request: &'a Request, at: Micros, epoch: u16, read_back: bool) -> Self {
        let mut call = Call {
            invocation,
            outcome: None,
            invoked: at,
            returned: Micros::MAX,
            revision: 0,
            epoch,
            effect: Effect::Unknown,
            quorum_read: matches!(request, Request::Op(Op::Range { serializable: false, .. })),
            read_back,
            through_service: false,
            puts_on_lease: false,
            compares_held: false,
            simple: None,
        };
        call.through_service = call.member().starts_with(SERVICE_PREFIX);
        call.puts_on_lease = call.all_ops().any(|op| op.lease().is_some());
        call
    }

    /// Records the call's outcome. If the outcome does not fit the request, returns an error and leaves the outcome
    /// unknown.
    pub fn finish(&mut self, at: Micros, outcome: &'a Outcome, keys: &mut Keys<'a>) -> Result<(), String> {
        if at < self.invoked {
            return Err(format!("call {} returned before it was invoked", self.id()));
        }
        match outcome {
            Outcome::Unknown { .. } => {}
            Outcome::NotSent { .. } => self.effect = Effect::NotSent,
            Outcome::Ok(reply) => {
                self.simple = SimpleCall::of(self.request(), reply, keys);
                self.effect = match self.simple {
                    Some(SimpleCall::Put { .. }) => Effect::Wrote,
                    Some(SimpleCall::Get { .. }) if self.quorum_read => Effect::Read,
                    Some(SimpleCall::Get { .. }) => Effect::SerializableRead,
                    None => {
                        keys.add_puts(self.ops(reply.succeeded));
                        self.effect_of(reply)?
                    }
                };
                self.revision = reply.revision;
                self.compares_held = reply.succeeded;
            }
        }
        self.returned = at;
        self.outcome = Some(outcome);
        Ok(())
    }

    fn effect_of(&self, reply: &Reply) -> Result<Effect, String> {
        let fits = results_fit(self.ops(reply.succeeded), &reply.results);
        let needs_ttl = matches!(self.request(), Request::Grant { .. } | Request::KeepAlive { .. });
        let is_well_formed = fits && reply.succeeded && (!needs_ttl || reply.ttl.is_some());
        // The results of a transaction come from etcd, so a check reports them if they are wrong. For any other
        // request the recorder writes the results, so wrong ones are an error in the history.
        if !is_well_formed && !matches!(self.request(), Request::Txn(_)) {
            return Err(format!("the results of call {} do not fit its request", self.id()));
        }
        let touches_keys = self.all_ops().next().is_some() || !self.compares().is_empty();
        Ok(if !fits || !touches_keys {
            Effect::Other
        } else if reply.results.iter().any(OpResult::changed_keys) {
            Effect::Wrote
        } else if self.all_ops().all(|op| matches!(op, Op::Range { serializable: true, .. })) {
            Effect::SerializableRead
        } else {
            Effect::Read
        })
    }

    /// Whether the reply has one result of the right kind for each operation that ran.
    pub fn results_fit_request(&self) -> bool {
        self.reply().is_none_or(|reply| results_fit(self.ops(reply.succeeded), &reply.results))
    }

    pub fn id(&self) -> u64 {
        if let Event::Invoke { call, .. } = self.invocation { *call } else { unreachable!() }
    }

    pub fn client(&self) -> u32 {
        if let Event::Invoke { client, .. } = self.invocation { *client } else { unreachable!() }
    }

    pub fn member(&self) -> &'a str {
        if let Event::Invoke { member, .. } = self.invocation { member } else { unreachable!() }
    }

    pub fn request(&self) -> &'a Request {
        if let Event::Invoke { request, .. } = self.invocation { request } else { unreachable!() }
    }

    /// An index into `HistoryIndex::epochs`.
    pub fn epoch(&self) -> usize {
        self.epoch.into()
    }

    /// Returns the cluster ID in the reply, or 0 if there is no reply.
    pub fn cluster(&self) -> u64 {
        self.reply().map_or(0, |reply| reply.cluster)
    }

    pub fn reply(&self) -> Option<&'a Reply> {
        match self.outcome {
            Some(Outcome::Ok(reply)) => Some(reply),
            _ => None,
        }
    }

    /// The error of a call that was sent and got no reply.
    pub fn error(&self) -> Option<&'a str> {
        match self.outcome {
            Some(Outcome::Unknown { error }) => Some(error),
            _ => None,
        }
    }

    pub fn succeeded(&self) -> bool {
        !matches!(self.effect, Effect::Unknown | Effect::NotSent)
    }

    /// Whether the reply describes the workload's keys at its revision.
    pub fn shows_keys(&self) -> bool {
        matches!(self.effect, Effect::Wrote | Effect::Read | Effect::SerializableRead)
    }

    pub fn is_linearizable(&self) -> bool {
        matches!(self.effect, Effect::Wrote | Effect::Read)
    }

    pub fn compares(&self) -> &'a [Compare] {
        match self.request() {
            Request::Txn(txn) => &txn.when,
            _ => &[],
        }
    }

    /// Returns `then` if `compares_held`, and `otherwise` if not. A single operation counts as `then`.
    pub fn ops(&self, compares_held: bool) -> &'a [Op] {
        match self.request() {
            Request::Op(op) if compares_held => std::slice::from_ref(op),
            Request::Txn(txn) if compares_held => &txn.then,
            Request::Txn(txn) => &txn.otherwise,
            _ => &[],
        }
    }

    /// Returns the operations of both branches.
    pub fn all_ops(&self) -> impl Iterator<Item = &'a Op> + use<'a> {
        self.ops(true).iter().chain(self.ops(false))
    }

    /// Returns the operations that ran, according to the reply.
    pub fn executed_ops(&self) -> &'a [Op] {
        self.ops(self.compares_held)
    }

    /// Returns the revision of the store just before the call ran.
    pub fn revision_before(&self) -> i64 {
        self.revision.saturating_sub(i64::from(self.effect == Effect::Wrote))
    }

    /// Returns the time at which to report a violation by this call: its reply, or its start if it had no reply.
    pub fn reported_at(&self) -> Micros {
        if self.succeeded() { self.returned } else { self.invoked }
    }

    /// Returns every key and value in the reply.
    pub fn returned_kvs(&self) -> impl Iterator<Item = &'a KeyValue> + use<'a> {
        self.reply().into_iter().flat_map(|reply| reply.results.iter()).flat_map(OpResult::kvs)
    }
}

/// Names the call so that it can be found in the history: `call 7 (put /quorate/a through etcd-0, 1.200 to 1.204 s)`.
impl fmt::Display for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.request() {
            Request::Op(op) => describe(op),
            Request::Txn(txn) => format!("txn: {}", txn.then.iter().map(describe).collect::<Vec<_>>().join(", ")),
            Request::Compact { revision } => format!("compact to {revision}"),
            Request::Grant { lease, .. } => format!("grant lease {lease}"),
            Request::KeepAlive { lease } => format!("keep lease {lease} alive"),
            Request::Revoke { lease } => format!("revoke lease {lease}"),
        };
        write!(f, "call {} ({what} through {}, {:.3}", self.id(), self.member(), seconds(self.invoked))?;
        if self.succeeded() {
            write!(f, " to {:.3} s)", seconds(self.returned))
        } else {
            write!(f, " s, outcome unknown)")
        }
    }
}

fn results_fit(ops: &[Op], results: &[OpResult]) -> bool {
    let fits = |pair| {
        matches!(
            pair,
            (&Op::Put { .. }, &OpResult::Put)
                | (&Op::Range { .. }, &OpResult::Range { .. })
                | (&Op::Delete { .. }, &OpResult::Delete { .. })
        )
    };
    ops.len() == results.len() && ops.iter().zip(results).all(fits)
}

fn describe(op: &Op) -> String {
    let verb = match op {
        Op::Put { .. } => "put",
        Op::Range { serializable: true, .. } => "serializable read",
        Op::Range { .. } => "read",
        Op::Delete { .. } => "delete",
    };
    format!("{verb} {}", KeyRange::of(op))
}
