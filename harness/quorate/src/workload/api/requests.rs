//! Draws a session's operations at random, with every option that etcd has.

use quorate_judge::history::api::{Bounds, Compare, Keys, Op, Operand, Put, Range, Relation, Sort, SortTarget, Txn};
use rand::Rng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;

const KEYS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
/// Few values, so that comparisons and sorts often meet equal ones.
const VALUES: [&str; 4] = ["1", "2", "3", "4"];
/// No store reaches this revision, and no session is granted this lease.
const UNREACHABLE: i64 = 1 << 40;

/// What a session has been told so far, from which its next request takes its numbers.
#[derive(Default)]
pub(super) struct Known {
    /// The revisions in the replies, in ascending order.
    pub revisions: Vec<i64>,
    /// Every lease that the session was granted, including those that it has revoked.
    pub leases: Vec<i64>,
}

pub(super) struct Requests<'a> {
    pub random: &'a mut ChaCha8Rng,
    pub known: &'a Known,
    /// Whether a read inside a transaction may name a revision.
    pub revisions_in_txn: bool,
}

pub(super) fn all_keys() -> Keys {
    Keys { key: "a".to_owned(), end: Some("z".to_owned()) }
}

impl Requests<'_> {
    pub fn op(&mut self) -> Op {
        let key = self.pick(&KEYS);
        match self.random.random_range(0..100) {
            0..25 => Op::Put(self.put(key)),
            25..32 => Op::Delete { keys: self.keys(), prev_kv: self.chance(0.5) },
            32..37 => Op::Range(Range { serializable: true, ..self.range(false) }),
            37..60 => Op::Range(self.range(true)),
            60..64 => self.invalid_op(key, true),
            64..93 => {
                let mut unwritten = self.shuffled_keys();
                let mut txn = self.txn(&mut unwritten, 2);
                // etcd answers a transaction without operations as a serializable read; see `findings/stale-comparison`.
                if txn.then.is_empty() && txn.otherwise.is_empty() {
                    txn.otherwise.push(Op::Range(self.range(false)));
                }
                Op::Txn(txn)
            }
            _ => Op::Txn(self.invalid_txn()),
        }
    }

    /// Returns one of the latest revisions, or 0 if there is none.
    pub fn revision(&mut self) -> i64 {
        let revisions = &self.known.revisions;
        let span = if self.chance(0.8) { 12 } else { revisions.len() };
        revisions[revisions.len().saturating_sub(span)..].choose(self.random).copied().unwrap_or(0)
    }

    /// Returns one of the latest leases, or 0 if there is none.
    pub fn lease(&mut self) -> i64 {
        let leases = &self.known.leases;
        leases[leases.len().saturating_sub(2)..].choose(self.random).copied().unwrap_or(0)
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.random_range(0..choices.len())]
    }

    fn shuffled_keys(&mut self) -> Vec<&'static str> {
        let mut keys = KEYS.to_vec();
        keys.shuffle(self.random);
        keys
    }

    fn keys(&mut self) -> Keys {
        let end = self.chance(0.5).then(|| self.pick(&["c", "e", "z"]).to_owned());
        Keys { key: self.pick(&KEYS).to_owned(), end }
    }

    fn put(&mut self, key: &str) -> Put {
        let (ignore_value, ignore_lease) = (self.chance(0.08), self.chance(0.08));
        Put {
            key: key.to_owned(),
            value: if ignore_value { "" } else { self.pick(&VALUES) }.to_owned(),
            lease: if !ignore_lease && self.chance(0.2) { self.lease() } else { 0 },
            prev_kv: self.chance(0.5),
            ignore_value,
            ignore_lease,
        }
    }

    fn range(&mut self, may_name_revision: bool) -> Range {
        let targets = [SortTarget::Key, SortTarget::Version, SortTarget::Create, SortTarget::Mod, SortTarget::Value];
        Range {
            keys: if self.chance(0.6) { all_keys() } else { self.keys() },
            revision: if may_name_revision && self.chance(0.4) { self.revision() } else { 0 },
            limit: self.pick(&[0, 0, 1, 2, 3]),
            sort: self.chance(0.4).then(|| Sort { by: self.pick(&targets), descending: self.chance(0.5) }),
            keys_only: self.chance(0.2),
            count_only: self.chance(0.1),
            serializable: false,
            mod_revisions: self.bounds(),
            create_revisions: self.bounds(),
        }
    }

    fn bounds(&mut self) -> Bounds {
        let [min, max] = [(); 2].map(|()| if self.chance(0.12) { self.revision() } else { 0 });
        Bounds { min, max }
    }

    fn compare(&mut self) -> Compare {
        let revision = if self.chance(0.3) { 0 } else { self.revision() };
        let operand = match self.random.random_range(0..5) {
            0 => Operand::Version(self.random.random_range(0..4)),
            1 => Operand::Create(revision),
            2 => Operand::Mod(revision),
            3 => Operand::Value(self.pick(&VALUES).to_owned()),
            _ => Operand::Lease(if self.chance(0.5) { self.lease() } else { 0 }),
        };
        let relation = self.pick(&[Relation::Equal, Relation::NotEqual, Relation::Greater, Relation::Less]);
        Compare { keys: self.keys(), relation, operand }
    }

    /// Each write takes its key out of `unwritten`, as etcd refuses a transaction that writes a key twice.
    fn txn(&mut self, unwritten: &mut Vec<&'static str>, depth: u32) -> Txn {
        let when = (0..self.random.random_range(0..3)).map(|_| self.compare()).collect();
        let [then, otherwise] = [(); 2].map(|()| {
            let length = self.random.random_range(0..4);
            (0..length).map(|_| self.op_in_txn(unwritten, depth)).collect()
        });
        Txn { when, then, otherwise }
    }

    fn op_in_txn(&mut self, unwritten: &mut Vec<&'static str>, depth: u32) -> Op {
        let kind = self.random.random_range(0..10);
        match (kind, unwritten.pop_if(|_| kind < 5)) {
            (0..=3, Some(key)) => Op::Put(self.put(key)),
            (_, Some(key)) => Op::Delete { keys: Keys { key: key.to_owned(), end: None }, prev_kv: self.chance(0.5) },
            (5 | 6, None) if depth > 0 => Op::Txn(self.txn(unwritten, depth - 1)),
            _ => Op::Range(self.range(self.revisions_in_txn)),
        }
    }

    fn invalid_op(&mut self, key: &str, may_name_revision: bool) -> Op {
        let put = Put { key: key.to_owned(), value: "invalid".to_owned(), ..Put::default() };
        match self.random.random_range(0..if may_name_revision { 7 } else { 5 }) {
            0 => Op::Put(Put { key: String::new(), ..put }),
            1 => Op::Put(Put { lease: UNREACHABLE, ..put }),
            2 => Op::Put(Put { ignore_value: true, ..put }),
            3 => Op::Put(Put { ignore_lease: true, lease: UNREACHABLE, ..put }),
            4 => Op::Put(Put { key: "never-written".to_owned(), ignore_lease: true, ..put }),
            _ => Op::Range(Range { keys: all_keys(), revision: UNREACHABLE, ..Range::default() }),
        }
    }

    /// Returns a transaction with a valid write and an invalid operation, in either order.
    fn invalid_txn(&mut self) -> Txn {
        let keys = self.shuffled_keys();
        let valid = Op::Put(Put { key: keys[0].to_owned(), value: "refused".to_owned(), ..Put::default() });
        let invalid = match self.random.random_range(0..8) {
            0 => valid.clone(),
            1 => Op::Delete { keys: all_keys(), prev_kv: false },
            2 => Op::Txn(Txn { then: vec![self.invalid_op(keys[1], self.revisions_in_txn)], ..Txn::default() }),
            _ => self.invalid_op(keys[1], self.revisions_in_txn),
        };
        let mut then = vec![valid, invalid];
        then.shuffle(self.random);
        Txn { then, ..Txn::default() }
    }
}
