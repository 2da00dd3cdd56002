//! A model of one session's keys and leases, with every revision.

use crate::history::api::{
    Bounds, Compare, Event, KeyValue, Keys, Op, Operand, Put, Range, Refusal, Relation, Reply, SortTarget,
};
use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(super) struct Store {
    /// Every change so far, in order.
    pub events: Vec<Event>,
    pub leases: BTreeSet<i64>,
}

/// An operation with its comparisons decided. etcd decides all of them, also the nested ones, before it changes a key.
pub(super) enum Path<'a> {
    Op(&'a Op),
    Txn { succeeded: bool, branch: Vec<Path<'a>> },
}

impl<'a> Path<'a> {
    /// Returns the operations that run, other than transactions.
    pub fn ops(&self) -> Vec<&'a Op> {
        match self {
            Self::Op(op) => vec![op],
            Self::Txn { branch, .. } => branch.iter().flat_map(Self::ops).collect(),
        }
    }
}

impl Store {
    /// Returns the keys that existed at `revision`, in ascending order.
    fn keys_at(&self, keys: &Keys, revision: i64) -> Vec<KeyValue> {
        let mut latest = BTreeMap::new();
        for event in self.events.iter().filter(|event| event.kv.mod_revision <= revision) {
            latest.insert(&event.kv.key, event);
        }
        let live = latest.into_values().filter(|event| event.is_put && keys.contains(&event.kv.key));
        live.map(|event| event.kv.clone()).collect()
    }

    fn get(&self, key: &str) -> Option<&KeyValue> {
        self.events.iter().rfind(|event| event.kv.key == key).filter(|event| event.is_put).map(|event| &event.kv)
    }

    pub fn path_of<'a>(&self, op: &'a Op) -> Path<'a> {
        let Op::Txn(txn) = op else { return Path::Op(op) };
        let succeeded = txn.when.iter().all(|compare| self.holds(compare));
        let branch = if succeeded { &txn.then } else { &txn.otherwise };
        Path::Txn { succeeded, branch: branch.iter().map(|op| self.path_of(op)).collect() }
    }

    fn holds(&self, Compare { keys, relation, operand }: &Compare) -> bool {
        let holds_for = |kv: &KeyValue| {
            let order = match operand {
                Operand::Version(version) => kv.version.cmp(version),
                Operand::Create(revision) => kv.create_revision.cmp(revision),
                Operand::Mod(revision) => kv.mod_revision.cmp(revision),
                Operand::Value(value) => kv.value.cmp(value),
                Operand::Lease(lease) => kv.lease.cmp(lease),
            };
            match relation {
                Relation::Equal => order.is_eq(),
                Relation::NotEqual => order.is_ne(),
                Relation::Greater => order.is_gt(),
                Relation::Less => order.is_lt(),
            }
        };
        match &self.keys_at(keys, i64::MAX)[..] {
            // A missing key's numbers are 0, but it has no value, not even an empty one.
            [] => !matches!(operand, Operand::Value(_)) && holds_for(&KeyValue::default()),
            found => found.iter().all(holds_for),
        }
    }

    /// Returns the reasons for which etcd must refuse `op`, other than the revisions of its reads.
    pub fn refusals(&self, op: &Op) -> Vec<Refusal> {
        let mut refusals = malformations(op);
        for op in self.path_of(op).ops() {
            let Op::Put(put) = op else { continue };
            let lacks_key = (put.ignore_value || put.ignore_lease) && self.get(&put.key).is_none();
            refusals.extend(lacks_key.then_some(Refusal::KeyNotFound));
            refusals.extend((put.lease != 0 && !self.leases.contains(&put.lease)).then_some(Refusal::LeaseNotFound));
        }
        refusals
    }

    /// Runs the operations at `revision`, and returns the reply that etcd must give. Where etcd has a choice, the result
    /// follows `seen`.
    pub fn run(&mut self, path: &Path, revision: i64, seen: Option<&Reply>) -> Reply {
        match path {
            Path::Op(Op::Put(put)) => self.put(put, revision),
            Path::Op(Op::Range(range)) => {
                let seen = if let Some(Reply::Range { kvs, .. }) = seen { &kvs[..] } else { &[] };
                self.range(range, revision, seen)
            }
            Path::Op(Op::Delete { keys, prev_kv }) => {
                let found = self.keys_at(keys, i64::MAX);
                self.delete(found.clone(), revision);
                Reply::Delete { deleted: found.len() as i64, previous: if *prev_kv { found } else { Vec::new() } }
            }
            Path::Op(Op::Txn(_)) => unreachable!("`path_of` decides every transaction"),
            Path::Txn { succeeded, branch } => {
                let seen = if let Some(Reply::Txn { replies, .. }) = seen { &replies[..] } else { &[] };
                let replies = branch.iter().enumerate().map(|(index, path)| self.run(path, revision, seen.get(index)));
                Reply::Txn { succeeded: *succeeded, replies: replies.collect() }
            }
        }
    }

    fn put(&mut self, put: &Put, revision: i64) -> Reply {
        let previous = self.get(&put.key).cloned();
        let old = previous.clone().unwrap_or(KeyValue { create_revision: revision, ..KeyValue::default() });
        let kv = KeyValue {
            key: put.key.clone(),
            value: if put.ignore_value { old.value } else { put.value.clone() },
            create_revision: old.create_revision,
            mod_revision: revision,
            version: old.version + 1,
            lease: if put.ignore_lease { old.lease } else { put.lease },
        };
        self.events.push(Event { is_put: true, kv, previous: previous.clone() });
        Reply::Put { previous: previous.filter(|_| put.prev_kv) }
    }

    fn delete(&mut self, found: Vec<KeyValue>, revision: i64) {
        for old in found {
            let kv = KeyValue { key: old.key.clone(), mod_revision: revision, ..KeyValue::default() };
            self.events.push(Event { is_put: false, kv, previous: Some(old) });
        }
    }

    pub fn revoke(&mut self, lease: i64, revision: i64) {
        let mut attached = self.keys_at(&Keys { key: String::new(), end: Some(char::MAX.into()) }, i64::MAX);
        attached.retain(|kv| kv.lease == lease);
        self.delete(attached, revision);
        self.leases.remove(&lease);
    }

    fn range(&self, range: &Range, current: i64, seen: &[KeyValue]) -> Reply {
        let mut kvs = self.keys_at(&range.keys, if range.revision > 0 { range.revision } else { current });
        // The count ignores the limit and the filters.
        let count = kvs.len() as i64;
        let is_within = |Bounds { min, max }: Bounds, revision: i64| revision >= min && (max == 0 || revision <= max);
        kvs.retain(|kv| {
            !range.count_only
                && is_within(range.mod_revisions, kv.mod_revision)
                && is_within(range.create_revisions, kv.create_revision)
        });
        let position = |kv: &KeyValue| seen.iter().position(|other| other.key == kv.key);
        if let Some(sort) = range.sort {
            // Keys that tie may come in any order.
            kvs.sort_by_key(|kv| position(kv).unwrap_or(usize::MAX));
            kvs.sort_by(|a, b| if sort.descending { order_by(sort.by, b, a) } else { order_by(sort.by, a, b) });
        }
        let more = range.limit > 0 && kvs.len() as i64 > range.limit;
        kvs.truncate(if more { range.limit as usize } else { usize::MAX });
        for kv in kvs.iter_mut().filter(|_| range.keys_only) {
            kv.value.clear();
            // A release may answer from its index alone, which has no leases.
            if position(kv).is_some_and(|index| seen[index].lease == 0) {
                kv.lease = 0;
            }
        }
        Reply::Range { kvs, count, more }
    }
}

fn order_by(target: SortTarget, a: &KeyValue, b: &KeyValue) -> Ordering {
    match target {
        SortTarget::Key => a.key.cmp(&b.key),
        SortTarget::Version => a.version.cmp(&b.version),
        SortTarget::Create => a.create_revision.cmp(&b.create_revision),
        SortTarget::Mod => a.mod_revision.cmp(&b.mod_revision),
        SortTarget::Value => a.value.cmp(&b.value),
    }
}

/// Returns what is wrong with the request whatever the store holds. That counts in a branch that does not run, too.
fn malformations(op: &Op) -> Vec<Refusal> {
    let reasons = match op {
        Op::Put(put) => vec![
            (put.key.is_empty(), Refusal::EmptyKey),
            (put.ignore_value && !put.value.is_empty(), Refusal::ValueProvided),
            (put.ignore_lease && put.lease != 0, Refusal::LeaseProvided),
        ],
        Op::Range(Range { keys, .. }) | Op::Delete { keys, .. } => vec![(keys.key.is_empty(), Refusal::EmptyKey)],
        Op::Txn(txn) => {
            let inside = txn.then.iter().chain(&txn.otherwise).flat_map(malformations).map(|refusal| (true, refusal));
            let has_duplicate = writes_a_key_twice(&txn.then) || writes_a_key_twice(&txn.otherwise);
            inside.chain([(has_duplicate, Refusal::DuplicateKey)]).collect()
        }
    };
    reasons.into_iter().filter(|(applies, _)| *applies).map(|(_, refusal)| refusal).collect()
}

/// Whether one of these operations puts a key that another puts or deletes. A session never lets a nested transaction
/// write a key that is written outside it.
fn writes_a_key_twice(ops: &[Op]) -> bool {
    let writers_of = |key: &str| {
        let writes = |op: &&Op| match op {
            Op::Put(put) => put.key == key,
            Op::Delete { keys, .. } => keys.contains(key),
            Op::Range(_) | Op::Txn(_) => false,
        };
        ops.iter().filter(writes).count()
    };
    ops.iter().any(|op| matches!(op, Op::Put(put) if writers_of(&put.key) > 1))
}
