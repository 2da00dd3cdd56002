//! Compares the check `api` with porcupine-rs, on the calls of a real history and on wrong replies to them.
//!
//! The judge keeps a list of events. This model shares none of its code, and keeps a copy of the keys for each revision.
//! Watches and contests are not single operations, so they are left out.

use crate::api::{recorded, verdict, wrong_outcomes};
use porcupine_rs::{Model, Operation};
use quorate_judge::Verdict;
use quorate_judge::history::api::*;
use quorate_judge::history::{Event as HistoryEvent, History};
use std::collections::{BTreeMap, BTreeSet};

/// A key's value, create revision, mod revision, version and lease.
type Fields = (String, i64, i64, i64, i64);
type Data = BTreeMap<String, Fields>;

#[derive(Clone, Debug, Default, Hash, PartialEq, Eq)]
struct Store {
    data: Data,
    copies: BTreeMap<i64, Data>,
    leases: BTreeSet<i64>,
}

fn select(data: &Data, keys: &Keys) -> Vec<KeyValue> {
    let found = data.clone().into_iter().filter(|(key, _)| keys.contains(key));
    let to_kv = |(key, (value, create_revision, mod_revision, version, lease))| KeyValue {
        key,
        value,
        create_revision,
        mod_revision,
        version,
        lease,
    };
    found.map(to_kv).collect()
}

fn holds(data: &Data, compare: &Compare) -> bool {
    let mut kvs = select(data, &compare.keys);
    if kvs.is_empty() && matches!(compare.operand, Operand::Value(_)) {
        return false;
    }
    kvs.resize(kvs.len().max(1), KeyValue::default());
    kvs.iter().all(|kv| {
        let sign = match &compare.operand {
            Operand::Version(version) => (kv.version - version).signum(),
            Operand::Create(revision) => (kv.create_revision - revision).signum(),
            Operand::Mod(revision) => (kv.mod_revision - revision).signum(),
            Operand::Lease(lease) => (kv.lease - lease).signum(),
            Operand::Value(value) => kv.value.cmp(value) as i64,
        };
        let pair = (compare.relation, sign);
        matches!(
            pair,
            (Relation::Equal, 0) | (Relation::NotEqual, -1 | 1) | (Relation::Greater, 1) | (Relation::Less, -1)
        )
    })
}

/// Returns the reason for which etcd refuses the request before it looks at the store.
fn malformation(op: &Op) -> Option<Refusal> {
    match op {
        Op::Put(Put { key, .. })
        | Op::Range(Range { keys: Keys { key, .. }, .. })
        | Op::Delete { keys: Keys { key, .. }, .. }
            if key.is_empty() =>
        {
            Some(Refusal::EmptyKey)
        }
        Op::Put(put) if put.ignore_value && !put.value.is_empty() => Some(Refusal::ValueProvided),
        Op::Put(put) if put.ignore_lease && put.lease != 0 => Some(Refusal::LeaseProvided),
        Op::Txn(txn) => txn.then.iter().chain(&txn.otherwise).find_map(malformation).or_else(|| {
            let overlap = |first: &Op, second: &Op| match (first, second) {
                (Op::Put(first), Op::Put(second)) => first.key == second.key,
                (Op::Put(put), Op::Delete { keys, .. }) | (Op::Delete { keys, .. }, Op::Put(put)) => {
                    keys.contains(&put.key)
                }
                _ => false,
            };
            let has_overlap = |ops: &[Op]| (0..ops.len()).any(|n| ops[..n].iter().any(|op| overlap(op, &ops[n])));
            (has_overlap(&txn.then) || has_overlap(&txn.otherwise)).then_some(Refusal::DuplicateKey)
        }),
        _ => None,
    }
}

impl Store {
    fn read(&self, range: &Range, revision: i64) -> Reply {
        let at = if range.revision > 0 { range.revision } else { revision };
        let empty = Data::new();
        let old = self.copies.range(..=at).next_back().map_or(&empty, |(_, data)| data);
        let mut kvs = select(if at >= revision && !range.serializable { &self.data } else { old }, &range.keys);
        let count = kvs.len() as i64;
        let is_outside = |bounds: Bounds, at: i64| at < bounds.min || (bounds.max > 0 && at > bounds.max);
        kvs.retain(|kv| {
            !(range.count_only
                || is_outside(range.mod_revisions, kv.mod_revision)
                || is_outside(range.create_revisions, kv.create_revision))
        });
        // Go sorts so few keys by insertion, which keeps keys that tie in order.
        if let Some(Sort { by, descending }) = range.sort {
            let field = |kv: &KeyValue| match by {
                SortTarget::Key => (kv.key.clone(), 0),
                SortTarget::Value => (kv.value.clone(), 0),
                SortTarget::Version => (String::new(), kv.version),
                SortTarget::Create => (String::new(), kv.create_revision),
                SortTarget::Mod => (String::new(), kv.mod_revision),
            };
            kvs.sort_by(|a, b| if descending { field(b).cmp(&field(a)) } else { field(a).cmp(&field(b)) });
        }
        let more = (1..kvs.len() as i64).contains(&range.limit);
        kvs.truncate(if more { range.limit as usize } else { kvs.len() });
        kvs.iter_mut().filter(|_| range.keys_only).for_each(|kv| kv.value.clear());
        Reply::Range { kvs, count, more }
    }

    /// `before` is the data at the start of the request, which decides every comparison.
    fn run(&mut self, op: &Op, before: &Data, revision: i64) -> Result<Reply, Refusal> {
        Ok(match op {
            Op::Range(range) => self.read(range, revision),
            Op::Put(put) => {
                let old = select(&self.data, &Keys { key: put.key.clone(), end: None }).pop();
                if put.lease != 0 && !self.leases.contains(&put.lease) {
                    return Err(Refusal::LeaseNotFound);
                } else if old.is_none() && (put.ignore_value || put.ignore_lease) {
                    return Err(Refusal::KeyNotFound);
                }
                let fields = self.data.entry(put.key.clone()).or_insert((String::new(), revision, 0, 0, 0));
                let value = if put.ignore_value { fields.0.clone() } else { put.value.clone() };
                *fields =
                    (value, fields.1, revision, fields.3 + 1, if put.ignore_lease { fields.4 } else { put.lease });
                Reply::Put { previous: old.filter(|_| put.prev_kv) }
            }
            Op::Delete { keys, prev_kv } => {
                let old = select(&self.data, keys);
                self.data.retain(|key, _| !keys.contains(key));
                Reply::Delete { deleted: old.len() as i64, previous: if *prev_kv { old } else { Vec::new() } }
            }
            Op::Txn(txn) => {
                let succeeded = txn.when.iter().all(|compare| holds(before, compare));
                let branch = if succeeded { &txn.then } else { &txn.otherwise };
                let replies = branch.iter().map(|op| self.run(op, before, revision)).collect::<Result<_, _>>()?;
                Reply::Txn { succeeded, replies }
            }
        })
    }

    fn answer(&mut self, request: &Request, revision: i64) -> Result<Reply, Refusal> {
        let before = self.data.clone();
        let reply = match request {
            Request::Op(op) => malformation(op).map_or_else(|| self.run(op, &before, revision), Err)?,
            Request::Grant { lease } => {
                self.leases.insert(*lease).then_some(Reply::Done).ok_or(Refusal::LeaseExists)?
            }
            Request::Revoke { lease } => {
                self.data.retain(|_, fields| fields.4 != *lease);
                self.leases.remove(lease).then_some(Reply::Done).ok_or(Refusal::LeaseNotFound)?
            }
            Request::Watch(_) | Request::Contend(_) => unreachable!("they are left out"),
        };
        if self.data != before {
            self.copies.insert(revision, self.data.clone());
        }
        Ok(reply)
    }
}

#[derive(Clone)]
struct Session;

impl Model for Session {
    type State = Store;
    type Op = Call;
    type Metadata = ();

    fn init() -> Store {
        Store::default()
    }

    fn step(store: &Store, call: &Call) -> (bool, Store) {
        let mut next = store.clone();
        match &call.outcome {
            Outcome::Ok { revision, reply } => (next.answer(&call.request, *revision).as_ref() == Ok(reply), next),
            // Other programs decide which revisions exist.
            Outcome::Unknown { .. } | Outcome::Refused(Refusal::Compacted | Refusal::FutureRevision) => (true, next),
            Outcome::Refused(refusal) => (next.answer(&call.request, i64::MAX) == Err(*refusal), store.clone()),
        }
    }
}

fn single_operation(event: &HistoryEvent) -> Option<&Call> {
    let HistoryEvent::Api(call) = event else { return None };
    (!matches!(call.request, Request::Watch(_) | Request::Contend(_))).then_some(call)
}

fn is_linearizable(history: &History, session: u64) -> bool {
    let operations = history.records.iter().filter_map(|record| {
        let call = single_operation(&record.event).filter(|call| call.session == session)?;
        let (call_time, return_time) = (call.invoked as i64, record.at as i64);
        Some(Operation::<Session> { client_id: None, call_time, return_time, op: call.clone(), metadata: None })
    });
    porcupine_rs::check_operations(&Vec::from_iter(operations))
}

/// Tries each kind of wrong reply on up to `per_kind` calls, and returns the number of histories that were compared.
fn compare(per_kind: usize) -> usize {
    let real = recorded();
    assert_eq!(verdict(&real), Some(Verdict::Pass));
    let calls =
        Vec::from_iter((0..).zip(&real.records).filter_map(|(n, record)| Some((n, single_operation(&record.event)?))));
    for session in BTreeSet::from_iter(calls.iter().map(|(_, call)| call.session)) {
        assert!(is_linearizable(&real, session), "session {session}");
    }
    let mut tries = BTreeMap::<String, usize>::new();
    for (index, call) in calls {
        for (kind, outcome) in wrong_outcomes(&call.request, &call.outcome) {
            let tried = tries.entry(kind.clone()).or_default();
            if *tried < per_kind {
                *tried += 1;
                let mut mutant = History { header: real.header.clone(), records: real.records[..=index].to_vec() };
                mutant.records[index].event = HistoryEvent::Api(Call { outcome, ..call.clone() }.into());
                let is_rejected = verdict(&mutant) == Some(Verdict::Fail);
                assert_eq!(is_rejected, !is_linearizable(&mutant, call.session), "{kind} in record {index}");
            }
        }
    }
    tries.values().sum()
}

#[test]
fn porcupine_agrees_on_each_kind_of_wrong_reply() {
    assert!(compare(1) > 50);
}

#[test]
#[ignore = "slow; run with --release"]
fn porcupine_agrees_on_every_wrong_reply() {
    let histories = compare(usize::MAX);
    println!("{histories} histories of `api` calls, no disagreement");
    assert!(histories > 500);
}
