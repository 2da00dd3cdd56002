//! The writes that may have happened although nobody saw them.

use super::order::{Order, SeenWrites};
use super::{Constraints, LeaseKey};
use crate::history::Op;
use crate::index::{HistoryIndex, KeyRange};
use std::collections::{BTreeMap, HashMap};

/// The source of a revision. Each writer makes at most one revision.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Writer {
    /// An index into `HistoryIndex::calls`.
    Call(u32),
    /// The end of this lease, whether it expired or was revoked.
    LeaseEnd(i64),
}

#[derive(Clone, Copy)]
pub(super) struct UnseenWrite {
    pub writer: Writer,
    /// For a transaction: true if this write is its `then` branch, and false if it is its `otherwise` branch.
    pub compares_held: bool,
    /// The lowest and highest revisions that the write can have, given when it was sent.
    pub first: i64,
    pub last: i64,
}

/// `writes` has the lease ends first, and then the calls in order of invocation. The other fields hold indexes into
/// `writes`.
#[derive(Default)]
pub(super) struct UnseenWrites<'a> {
    pub writes: Vec<UnseenWrite>,
    /// For each key, the index and the lease of each put.
    pub puts: BTreeMap<&'a str, Vec<(usize, i64)>>,
    pub lease_ends: HashMap<i64, usize>,
    deletes: HashMap<&'a str, Vec<usize>>,
    range_deletes: Vec<(usize, KeyRange<'a>)>,
}

impl<'a> UnseenWrites<'a> {
    pub fn of(
        history: &HistoryIndex<'a>,
        order: &Order,
        seen_writes: &SeenWrites,
        constraints: Constraints,
    ) -> UnseenWrites<'a> {
        let mut unseen = UnseenWrites::default();
        if history.puts_on_lease {
            unseen.add_lease_ends(history, order, constraints);
        }
        for (index, call) in history.unknown_calls() {
            let Some(inherited) = order.inherited[call.epoch()] else { continue };
            if seen_writes.contains_key(&index) {
                continue;
            }
            let first = order.known_revision(call.epoch(), call.invoked).saturating_add(1);
            for compares_held in [true, false] {
                let write =
                    UnseenWrite { writer: Writer::Call(index as u32), compares_held, first, last: inherited.until };
                unseen.add(write, call.ops(compares_held));
            }
        }
        unseen
    }

    fn add(&mut self, write: UnseenWrite, ops: &'a [Op]) {
        if ops.iter().all(|op| matches!(op, Op::Range { .. })) {
            return;
        }
        let index = self.writes.len();
        self.writes.push(write);
        for op in ops {
            match op {
                Op::Put { key, lease, .. } => self.puts.entry(key).or_default().push((index, *lease)),
                Op::Delete { key, end: None } => self.deletes.entry(key).or_default().push(index),
                Op::Delete { .. } => self.range_deletes.push((index, KeyRange::of(op))),
                Op::Range { .. } => {}
            }
        }
    }

    fn add_lease_ends(&mut self, history: &HistoryIndex, order: &Order, constraints: Constraints) {
        // For each lease, the last revision at which it is known to have existed. etcd refuses a put on a lease that
        // has ended, so a lease existed at the revision of every successful put on that lease.
        let mut last_alive = BTreeMap::new();
        for (_, call) in history.unknown_calls() {
            last_alive.extend(call.all_ops().filter_map(Op::lease).map(|lease| (lease, 1)));
        }
        for entry in order.entries.iter().filter(|entry| !entry.read) {
            let call = &history.calls[entry.call as usize];
            if call.puts_on_lease {
                let leases = call.ops(entry.compares_held).iter().filter_map(Op::lease);
                last_alive.extend(leases.map(|lease| (lease, entry.revision)));
            }
        }
        for (id, mut alive_at) in last_alive {
            if let Some(&promised_until) = constraints.promises.get(&LeaseKey { epoch: order.epoch, id }) {
                alive_at = alive_at.max(order.known_revision(order.epoch, promised_until));
            }
            self.lease_ends.insert(id, self.writes.len());
            let first = alive_at.saturating_add(1);
            self.writes.push(UnseenWrite { writer: Writer::LeaseEnd(id), compares_held: true, first, last: i64::MAX });
        }
    }

    /// Returns the unseen deletes that cover this key, as indexes into `writes`.
    pub fn deletes_of(&self, key: &'a str) -> impl Iterator<Item = usize> {
        let ranges = self.range_deletes.iter().filter(move |(_, range)| range.contains(key)).map(|(index, _)| *index);
        self.deletes.get(key).into_iter().flatten().copied().chain(ranges)
    }
}
