//! Compares the linearizability verdict with that of porcupine-rs, which searches every order.
//!
//! Porcupine's model has one next state, but an unknown write may take any free revision or none. So a state here is
//! the set of all stores that the calls so far allow.

use crate::corruption::corrupt;
use crate::simulator::{Config, Mix, covers, simulate};
use porcupine_rs::{Model, Operation};
use quorate_judge::history::*;
use quorate_judge::{Verdict, judge};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
struct Store {
    revision: i64,
    keys: BTreeMap<Text, Version>,
    ended: BTreeSet<i64>,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
struct Version {
    value: Text,
    revision: i64,
    lease: i64,
}

/// What running a request on a store gives.
struct Applied {
    store: Store,
    held: bool,
    results: Vec<OpResult>,
}

#[derive(Clone, Debug)]
enum Step {
    Answered(Request, Reply),
    /// With the revisions that it might take.
    Unknown(Request, Vec<i64>),
    LeaseEnd(i64, Vec<i64>),
}

impl Store {
    /// Runs a request as if its changes took `revision`. `None` if etcd would refuse it.
    fn run(&self, request: &Request, revision: i64) -> Option<Applied> {
        let (held, ops) = match request {
            Request::Op(op) => (true, std::slice::from_ref(op)),
            Request::Txn(txn) => {
                let Txn { when, then, otherwise } = &**txn;
                let held = when
                    .iter()
                    .all(|compare| self.keys.get(&compare.key).map_or(0, |kv| kv.revision) == compare.mod_revision);
                (held, if held { &then[..] } else { otherwise })
            }
            _ => (true, &[][..]),
        };
        let mut next = Store { revision, ..self.clone() };
        let mut results = Vec::new();
        for op in ops {
            results.push(match op {
                Op::Put { lease, .. } if self.ended.contains(lease) => return None,
                Op::Put { key, value, lease } => {
                    next.keys.insert(key.clone(), Version { value: value.clone(), revision, lease: *lease });
                    OpResult::Put
                }
                Op::Delete { key, end } => {
                    let before = next.keys.len();
                    next.keys.retain(|candidate, _| !covers(key, end, candidate));
                    OpResult::Delete { deleted: (before - next.keys.len()) as i64 }
                }
                Op::Range { key, end, limit, .. } => {
                    let found = next.keys.iter().filter(|(candidate, _)| covers(key, end, candidate));
                    let mut kvs: Vec<_> = found
                        .map(|(key, kv)| KeyValue {
                            key: key.clone(),
                            value: kv.value.clone(),
                            mod_revision: kv.revision,
                            lease: Some(kv.lease.into()),
                        })
                        .collect();
                    let more = *limit > 0 && kvs.len() > *limit as usize;
                    kvs.truncate(if more { *limit as usize } else { kvs.len() });
                    OpResult::Range { kvs: kvs.into(), more }
                }
            });
        }
        Some(Applied { store: next, held, results })
    }

    fn successors(&self, step: &Step) -> Vec<Store> {
        let later =
            |free: &[i64]| free.iter().copied().filter(|revision| *revision > self.revision).collect::<Vec<_>>();
        match step {
            Step::Answered(request, reply) => {
                let in_order = reply.revision >= self.revision + i64::from(wrote(reply));
                let run = self.run(request, reply.revision);
                let agreed = run.filter(|Applied { held, results, .. }| {
                    in_order && *held == reply.succeeded && *results == *reply.results
                });
                agreed.map(|applied| applied.store).into_iter().collect()
            }
            Step::Unknown(request, free) => {
                let landed = later(free).into_iter().filter_map(|revision| Some(self.run(request, revision)?.store));
                landed.filter(|next| next.keys != self.keys).chain([self.clone()]).collect()
            }
            Step::LeaseEnd(lease, free) => {
                let mut ended = self.clone();
                ended.keys.retain(|_, kv| kv.lease != *lease);
                ended.ended.insert(*lease);
                let landed = later(free).into_iter().map(|revision| Store { revision, ..ended.clone() });
                landed.filter(|next| next.keys != self.keys).chain([self.clone()]).collect()
            }
        }
    }
}

fn wrote(reply: &Reply) -> bool {
    reply.results.iter().any(|result| matches!(result, OpResult::Put | OpResult::Delete { deleted: 1.. }))
}

#[derive(Clone)]
struct Etcd;

impl Model for Etcd {
    type State = BTreeSet<Store>;
    type Op = Step;
    type Metadata = ();

    fn init() -> Self::State {
        BTreeSet::from([Store { revision: 1, keys: BTreeMap::new(), ended: BTreeSet::new() }])
    }

    fn step(stores: &Self::State, step: &Step) -> (bool, Self::State) {
        let next: Self::State = stores.iter().flat_map(|store| store.successors(step)).collect();
        (!next.is_empty(), next)
    }
}

fn operations(history: &History) -> Vec<Operation<Etcd>> {
    let mut outcomes = BTreeMap::new();
    let mut taken = BTreeSet::new();
    let mut highest = 1;
    for record in &history.records {
        if let Event::Return { call, outcome } = &record.event {
            outcomes.insert(*call, (record.at as i64, outcome));
            if let Outcome::Ok(reply) = outcome {
                highest = highest.max(reply.revision);
                taken.extend(wrote(reply).then_some(reply.revision));
            }
        }
    }
    let free: Vec<_> = (2..=highest).filter(|revision| !taken.contains(revision)).collect();
    let operation =
        |call_time, return_time, op| Operation { client_id: None, call_time, return_time, op, metadata: None };
    let mut operations = Vec::new();
    let mut leases = BTreeSet::new();
    for record in &history.records {
        let Event::Invoke { call, request, .. } = &record.event else { continue };
        let ops = match request {
            Request::Op(op) => std::slice::from_ref(op),
            Request::Txn(txn) => &txn.then,
            _ => &[],
        };
        leases.extend(
            ops.iter().filter_map(|op| if let Op::Put { lease: lease @ 1.., .. } = op { Some(*lease) } else { None }),
        );
        let is_serializable = matches!(ops, [Op::Range { serializable: true, .. }]) && !history.header.strict_reads;
        let may_be_stale = is_serializable || matches!(request, Request::KeepAlive { .. });
        let invoked = if may_be_stale { 0 } else { record.at as i64 };
        match outcomes[call] {
            (at, Outcome::Ok(reply)) => {
                operations.push(operation(invoked, at, Step::Answered(request.clone(), reply.clone())))
            }
            (_, Outcome::Unknown { .. }) if !matches!(ops, [] | [Op::Range { .. }]) => {
                operations.push(operation(invoked, i64::MAX, Step::Unknown(request.clone(), free.clone())));
            }
            _ => {}
        }
    }
    operations.extend(leases.into_iter().map(|lease| operation(0, i64::MAX, Step::LeaseEnd(lease, free.clone()))));
    operations
}

/// Returns how many of the histories are linearizable, and how many are not.
fn compare(seeds: std::ops::Range<u64>) -> (usize, usize) {
    let total = seeds.clone().count();
    let mut linearizable_count = 0;
    for seed in seeds {
        let mut random = ChaCha8Rng::seed_from_u64(!seed);
        let mut history = simulate(Config {
            seed,
            clients: random.random_range(1..4),
            calls: random.random_range(6..20),
            keys: random.random_range(2..4),
            mix: [Mix::Transactions, Mix::Leases][random.random_range(0..2)],
            unknown: 0.2,
            foreign: 0.1,
            latency: 300_000,
            watches: random.random_range(0..2),
            restore: false,
        });
        history.header.strict_reads = seed % 5 == 0;
        (0..seed % 4).for_each(|_| corrupt(&mut history, &mut random));
        let linearizable = porcupine_rs::check_operations(&operations(&history));
        let check = judge(&history).checks.into_iter().find(|check| check.name == "linearizability");
        let expected = if linearizable { Verdict::Pass } else { Verdict::Fail };
        assert_eq!(check.as_ref().map_or(Verdict::Pass, |check| check.verdict), expected, "seed {seed}: {check:?}");
        linearizable_count += usize::from(linearizable);
    }
    (linearizable_count, total - linearizable_count)
}

#[test]
fn porcupine_agrees_on_a_few_hundred_histories() {
    let (linearizable, not) = compare(0..300);
    assert!(linearizable > 75 && not > 75, "{linearizable} linearizable, {not} not");
}

fn compare_many(seeds: std::ops::Range<u64>) {
    let (linearizable, not) = compare(seeds);
    println!("{linearizable} linearizable, {not} not, no disagreement");
    assert!(linearizable > 1_500 && not > 1_500);
}

#[test]
#[ignore = "slow; run with --release"]
fn porcupine_agrees_on_six_thousand_histories() {
    compare_many(0..6_000);
}

#[test]
#[ignore = "slow; run with --release"]
fn porcupine_agrees_on_six_thousand_more() {
    compare_many(6_000..12_000);
}
