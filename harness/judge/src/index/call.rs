//! One request joined with its outcome.

use super::{Keys, SimpleCall, seconds};
use crate::history::{Compare, Event, KeyValue, Micros, Op, OpResult, Outcome, Reply, Request, Text};
use std::fmt;
use std::ops::Bound;

/// The keys that an operation or a watch covers.
#[derive(Clone, Copy)]
pub(crate) struct KeyRange<'a> {
    pub key: &'a str,
    pub end: Option<&'a str>,
}

impl<'a> KeyRange<'a> {
    pub fn new(key: &'a str, end: &'a Option<Text>) -> KeyRange<'a> {
        KeyRange { key, end: end.as_deref() }
    }

    pub fn of(op: &'a Op) -> KeyRange<'a> {
        match op {
            Op::Put { key, .. } => KeyRange { key, end: None },
            Op::Range { key, end, .. } | Op::Delete { key, end } => KeyRange::new(key, end),
        }
    }

    /// Never inverted, so a `BTreeMap` accepts them. As in etcd, an end of one zero byte is no end.
    pub fn bounds(self) -> (Bound<&'a str>, Bound<&'a str>) {
        let end = match self.end {
            None => Bound::Included(self.key),
            Some("\0") => Bound::Unbounded,
            Some(end) => Bound::Excluded(end.max(self.key)),
        };
        (Bound::Included(self.key), end)
    }

    pub fn contains(self, key: &str) -> bool {
        match self.end {
            None => key == self.key,
            Some(end) => self.key <= key && (key < end || end == "\0"),
        }
    }
}

impl fmt::Display for KeyRange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.end {
            None => write!(f, "{}", self.key.escape_debug()),
            Some(end) => write!(f, "[{}, {})", self.key.escape_debug(), end.escape_debug()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Acknowledged, and made a revision.
    Wrote,
    /// Acknowledged, linearizable, and changed nothing: a read, a failed comparison, a delete of nothing.
    Read,
    SerializableRead,
    /// Acknowledged, and shows no keys: a compaction, a call about a lease, or a transaction with unusable results.
    Other,
    Unknown,
    NotSent,
}

pub(crate) struct Call<'a> {
    /// Always an `Event::Invoke`. What is seldom needed stays there, as every pass pays for a call's size.
    invocation: &'a Event,
    pub outcome: Option<&'a Outcome>,
    pub invoked: Micros,
    /// `Micros::MAX` if it never did.
    pub returned: Micros,
    /// From the reply, or 0.
    pub revision: i64,
    epoch: u16,
    pub effect: Effect,
    /// Whether it is a plain linearizable range or get, which needs a quorum but no commit.
    pub quorum_read: bool,
    pub read_back: bool,
    pub puts_on_lease: bool,
    /// Whether the reply says that the comparisons held.
    pub compares_held: bool,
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
            puts_on_lease: false,
            compares_held: false,
            simple: None,
        };
        let on_lease = |op: &Op| matches!(op, Op::Put { lease, .. } if *lease != 0);
        call.puts_on_lease = call.ops(true).iter().any(on_lease) || call.ops(false).iter().any(on_lease);
        call
    }

    /// An outcome that does not fit the request is an error, and leaves the call unknown.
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
                (self.revision, self.compares_held) = (reply.revision, reply.succeeded);
            }
        }
        (self.returned, self.outcome) = (at, Some(outcome));
        Ok(())
    }

    fn effect_of(&self, reply: &Reply) -> Result<Effect, String> {
        let fits = results_fit(self.ops(reply.succeeded), &reply.results);
        let has_ttl = matches!(self.request(), Request::Grant { .. } | Request::KeepAlive { .. });
        // etcd lists the results of a transaction. For any other request, the recorder does.
        if !matches!(self.request(), Request::Txn(_)) && (!fits || !reply.succeeded || (has_ttl && reply.ttl.is_none()))
        {
            return Err(format!("the results of call {} do not fit its request", self.id()));
        }
        let mut both_branches = self.ops(true).iter().chain(self.ops(false));
        if !fits || (both_branches.clone().next().is_none() && self.compares().is_empty()) {
            return Ok(Effect::Other);
        }
        Ok(if reply.results.iter().any(|result| matches!(result, OpResult::Put | OpResult::Delete { deleted: 1.. })) {
            Effect::Wrote
        } else if both_branches.all(|op| matches!(op, Op::Range { serializable: true, .. })) {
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

    /// From the reply, or 0.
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

    /// The operations that run if the comparisons hold, or if they do not.
    pub fn ops(&self, compares_held: bool) -> &'a [Op] {
        match self.request() {
            Request::Op(op) if compares_held => std::slice::from_ref(op),
            Request::Txn(txn) if compares_held => &txn.then,
            Request::Txn(txn) => &txn.otherwise,
            _ => &[],
        }
    }

    /// Every key and value in the reply.
    pub fn returned_kvs(&self) -> impl Iterator<Item = &'a KeyValue> + use<'a> {
        self.reply().into_iter().flat_map(|reply| reply.results.iter()).flat_map(|result| match result {
            OpResult::Range { kvs, .. } => &kvs[..],
            _ => &[],
        })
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
