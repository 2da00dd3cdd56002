//! The writes that may have happened although nobody saw them.

use super::Constraints;
use super::order::{Order, SeenWrites};
use crate::history::Op;
use crate::index::{HistoryIndex, KeyRange};
use std::collections::{BTreeMap, HashMap};

/// What made a revision. Each can happen once at most.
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
    /// For a transaction, which branch.
    pub compares_held: bool,
    /// The revisions that real time allows it.
    pub first: i64,
    pub last: i64,
}

/// The lists hold indexes into `writes`, where lease ends come first and then calls in order of invocation.
#[derive(Default)]
pub(super) struct UnseenWrites<'a> {
    pub writes: Vec<UnseenWrite>,
    /// By key, each with its lease.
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
        let leases = |ops: &'_ [Op]| -> Vec<i64> {
            let lease = |op: &Op| if let Op::Put { lease, .. } = op { Some(*lease) } else { None };
            ops.iter().filter_map(lease).filter(|lease| *lease != 0).collect()
        };
        // A put on a lease that has ended is refused, so the lease outlived every known one.
        let mut alive = BTreeMap::new();
        for (_, call) in history.unknown_calls() {
            alive.extend(
                [true, false]
                    .into_iter()
                    .flat_map(|compares_held| leases(call.ops(compares_held)))
                    .map(|lease| (lease, 1)),
            );
        }
        for entry in
            order.entries.iter().filter(|entry| !entry.read && history.calls[entry.call as usize].puts_on_lease)
        {
            let ops = history.calls[entry.call as usize].ops(entry.compares_held);
            alive.extend(leases(ops).into_iter().map(|lease| (lease, entry.revision)));
        }
        for (lease, mut known_revision) in alive {
            if let Some(&until) = constraints.promises.get(&(order.epoch, lease)) {
                known_revision = known_revision.max(order.known_revision(order.epoch, until));
            }
            self.lease_ends.insert(lease, self.writes.len());
            let first = known_revision.saturating_add(1);
            self.writes.push(UnseenWrite {
                writer: Writer::LeaseEnd(lease),
                compares_held: true,
                first,
                last: i64::MAX,
            });
        }
    }

    pub fn deletes_of(&self, key: &'a str) -> impl Iterator<Item = usize> {
        let ranges = self.range_deletes.iter().filter(move |(_, range)| range.contains(key)).map(|(index, _)| *index);
        self.deletes.get(key).into_iter().flatten().copied().chain(ranges)
    }
}
