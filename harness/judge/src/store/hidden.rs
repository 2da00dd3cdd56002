//! The writes that may have happened although nobody saw them.

use super::Constraints;
use super::order::{Order, Pins};
use crate::history::Op;
use crate::run::{Run, Span};
use std::collections::{BTreeMap, HashMap};

/// What made a revision. Each can happen once at most.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Author {
    /// An index into `Run::calls`.
    Call(u32),
    /// The end of this lease, whether it expired or was revoked.
    LeaseEnd(i64),
}

#[derive(Clone, Copy)]
pub(super) struct HiddenWrite {
    pub author: Author,
    /// For a transaction, which branch.
    pub held: bool,
    /// The revisions that real time allows it.
    pub first: i64,
    pub last: i64,
}

/// The lists hold indexes into `writes`, where lease ends come first and then calls in order of invocation.
#[derive(Default)]
pub(super) struct Hidden<'a> {
    pub writes: Vec<HiddenWrite>,
    /// By key, each with its lease.
    pub puts: BTreeMap<&'a str, Vec<(usize, i64)>>,
    pub lease_ends: HashMap<i64, usize>,
    deletes: HashMap<&'a str, Vec<usize>>,
    range_deletes: Vec<(usize, Span<'a>)>,
}

impl<'a> Hidden<'a> {
    pub fn of(run: &Run<'a>, order: &Order, pins: &Pins, constraints: Constraints) -> Hidden<'a> {
        let mut hidden = Hidden::default();
        if run.puts_on_lease {
            hidden.add_lease_ends(run, order, constraints);
        }
        for (index, call) in run.unknown() {
            let Some(share) = order.shares[call.epoch()] else { continue };
            if pins.contains_key(&index) {
                continue;
            }
            let first = order.floor(call.epoch(), call.invoked).saturating_add(1);
            for held in [true, false] {
                let write = HiddenWrite { author: Author::Call(index as u32), held, first, last: share.until };
                hidden.add(write, call.ops(held));
            }
        }
        hidden
    }

    fn add(&mut self, write: HiddenWrite, ops: &'a [Op]) {
        if ops.iter().all(|op| matches!(op, Op::Range { .. })) {
            return;
        }
        let index = self.writes.len();
        self.writes.push(write);
        for op in ops {
            match op {
                Op::Put { key, lease, .. } => self.puts.entry(key).or_default().push((index, *lease)),
                Op::Delete { key, end: None } => self.deletes.entry(key).or_default().push(index),
                Op::Delete { .. } => self.range_deletes.push((index, Span::of(op))),
                Op::Range { .. } => {}
            }
        }
    }

    fn add_lease_ends(&mut self, run: &Run, order: &Order, constraints: Constraints) {
        let leases = |ops: &'_ [Op]| -> Vec<i64> {
            let lease = |op: &Op| if let Op::Put { lease, .. } = op { Some(*lease) } else { None };
            ops.iter().filter_map(lease).filter(|lease| *lease != 0).collect()
        };
        // A put on a lease that has ended is refused, so the lease outlived every known one.
        let mut alive = BTreeMap::new();
        for (_, call) in run.unknown() {
            alive.extend([true, false].into_iter().flat_map(|held| leases(call.ops(held))).map(|lease| (lease, 1)));
        }
        for entry in order.entries.iter().filter(|entry| !entry.read && run.calls[entry.call as usize].puts_on_lease) {
            let ops = run.calls[entry.call as usize].ops(entry.held);
            alive.extend(leases(ops).into_iter().map(|lease| (lease, entry.revision)));
        }
        for (lease, mut floor) in alive {
            if let Some(&until) = constraints.promises.get(&(order.epoch, lease)) {
                floor = floor.max(order.floor(order.epoch, until));
            }
            self.lease_ends.insert(lease, self.writes.len());
            let first = floor.saturating_add(1);
            self.writes.push(HiddenWrite { author: Author::LeaseEnd(lease), held: true, first, last: i64::MAX });
        }
    }

    pub fn deletes_of(&self, key: &'a str) -> impl Iterator<Item = usize> {
        let ranges = self.range_deletes.iter().filter(move |(_, span)| span.contains(key)).map(|(index, _)| *index);
        self.deletes.get(key).into_iter().flatten().copied().chain(ranges)
    }
}
