//! What simulated clients ask for.

use super::store::TTL;
use super::{Mix, Simulation};
use quorate_judge::history::*;
use rand::Rng;

fn key(number: usize) -> Text {
    Text::from(format!("/quorate/kv/{number:04}"))
}

fn get(key: Text) -> Op {
    Op::Range { key, end: None, limit: 0, serializable: false }
}

impl Simulation {
    pub(super) fn request(&mut self, client: usize) -> Request {
        let number = self.random.random_range(0..self.config.keys);
        let first = key(number);
        let second = key((number + 1) % self.config.keys);
        let end = Some(key(number + self.random.random_range(2..5)));
        let kinds = match self.config.mix {
            Mix::SingleKeys => 6,
            Mix::Transactions => 14,
            Mix::Leases => 21,
        };
        match self.random.random_range(0..kinds) {
            0..3 => Request::Op(get(first)),
            3..6 => Request::Op(self.put(first, 0)),
            6 => Request::Op(Op::Delete { key: first, end: None }),
            7 if self.random.random_bool(0.3) => Request::Op(Op::Delete { key: first, end }),
            7 | 8 => {
                let limit = self.random.random_range(0..3);
                let serializable = self.random.random_bool(0.2);
                Request::Op(Op::Range { key: first, end, limit, serializable })
            }
            9 => {
                let then = vec![self.put(first.clone(), 0)];
                self.guarded(&[first], then)
            }
            10 => self.guarded(std::slice::from_ref(&first), vec![Op::Delete { key: first.clone(), end: None }]),
            11 => {
                let then = vec![self.put(first.clone(), 0), self.put(second.clone(), 0)];
                self.guarded(&[first, second], then)
            }
            12 => {
                let list = Op::Range { key: key(0), end: Some(key(4)), limit: 0, serializable: false };
                let then = vec![
                    get(first.clone()),
                    self.put(first.clone(), 0),
                    Op::Delete { key: second.clone(), end: None },
                    list,
                ];
                Request::txn(vec![self.guard(&second)], then, vec![self.put(second, 0)])
            }
            13 if self.random.random_bool(0.02) => Request::Compact { revision: 1 },
            13 => Request::Op(self.put(Text::from(format!("/quorate/pulse/{:08}", self.calls)), 0)),
            _ => self.lease_request(client, first),
        }
    }

    /// As Cilium does: keys and locks on a lease that is kept alive, revoked, or abandoned.
    fn lease_request(&mut self, client: usize, key: Text) -> Request {
        let Some(lease) = self.client_leases[client] else {
            self.client_leases[client] = Some(self.calls as i64 + 1);
            return Request::Grant { lease: self.calls as i64 + 1, ttl: TTL };
        };
        let own = Text::from(format!("/quorate/lease/{lease:08}/{}", self.random.random_range(0..2)));
        match self.random.random_range(0..10) {
            0 | 1 => Request::KeepAlive { lease },
            2 | 3 => Request::Op(self.put(key, lease)),
            4 => Request::Op(self.put(own, lease)),
            5 => {
                let when = vec![Compare { key: key.clone(), mod_revision: 0 }];
                let otherwise = vec![get(key.clone())];
                Request::txn(when, vec![self.put(key, lease)], otherwise)
            }
            6 | 7 => {
                let key = "/quorate/lease/".into();
                let end = Some("/quorate/lease0".into());
                Request::Op(Op::Range { key, end, limit: 0, serializable: false })
            }
            choice => {
                self.client_leases[client] = None;
                if choice == 8 { Request::Revoke { lease } } else { Request::Op(self.put(own, lease)) }
            }
        }
    }

    fn put(&mut self, key: Text, lease: i64) -> Op {
        self.values += 1;
        Op::Put { key, value: Text::from(format!("v{}", self.values)), lease }
    }

    /// Returns a comparison that usually holds, as if the client had just read the key.
    fn guard(&mut self, key: &str) -> Compare {
        let store = if self.random.random_bool(0.8) { &self.store } else { &self.replica };
        Compare { key: key.into(), mod_revision: store.keys.get(key).map_or(0, |(kv, _)| kv.mod_revision) }
    }

    /// As kube-apiserver does: on a conflict, read the key.
    fn guarded(&mut self, keys: &[Text], then: Vec<Op>) -> Request {
        let when = keys.iter().map(|key| self.guard(key)).collect();
        Request::txn(when, then, vec![get(keys[0].clone())])
    }
}
