//! etcd's keys, revisions and leases. This shares no code with the judge's model.

use quorate_judge::history::*;
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Store {
    pub cluster: u64,
    pub revision: i64,
    pub compacted: i64,
    /// Each key's current version, and its lease or 0.
    pub keys: BTreeMap<Text, (KeyValue, i64)>,
    /// When each lease expires.
    pub leases: BTreeMap<i64, Micros>,
    /// Every change, if anything watches.
    pub events: Option<Vec<WatchEvent>>,
}

pub const TTL: i64 = 2;

pub fn covers(key: &str, end: &Option<Text>, candidate: &str) -> bool {
    end.as_ref().map_or(key == candidate, |end| key <= candidate && candidate < end.as_str())
}

impl Store {
    pub fn apply(&mut self, request: &Request, now: Micros) -> Outcome {
        let mut reply = Reply { cluster: self.cluster, succeeded: true, ..Reply::default() };
        let not_found = || Outcome::Unknown { error: "etcdserver: requested lease not found".into() };
        let ops = match request {
            Request::Op(op) => std::slice::from_ref(op),
            Request::Txn(txn) => {
                let Txn { when, then, otherwise } = &**txn;
                let revision = |key| self.keys.get(key).map_or(0, |(kv, _)| kv.mod_revision);
                reply.succeeded = when.iter().all(|compare| revision(&compare.key) == compare.mod_revision);
                if reply.succeeded { then } else { otherwise }
            }
            Request::KeepAlive { lease } if !self.leases.contains_key(lease) => {
                reply.ttl = Some(0);
                &[]
            }
            Request::Grant { lease, .. } | Request::KeepAlive { lease } => {
                self.leases.insert(*lease, now + TTL as Micros * 1_000_000);
                reply.ttl = Some(TTL as u16);
                &[]
            }
            Request::Revoke { lease } if !self.leases.contains_key(lease) => return not_found(),
            Request::Revoke { lease } => {
                self.end_lease(*lease);
                &[]
            }
            Request::Compact { revision } if *revision <= self.compacted => {
                return Outcome::Unknown { error: "etcdserver: mvcc: required revision has been compacted".into() };
            }
            Request::Compact { revision } => {
                self.compacted = *revision;
                &[]
            }
        };
        if ops.iter().any(|op| matches!(op, Op::Put { lease, .. } if *lease != 0 && !self.leases.contains_key(lease))) {
            return not_found();
        }
        let next = self.revision + 1;
        reply.results = ops.iter().map(|op| self.run(op, next)).collect();
        reply.revision = self.revision;
        Outcome::Ok(reply)
    }

    fn run(&mut self, op: &Op, revision: i64) -> OpResult {
        match op {
            Op::Put { key, value, lease } => {
                let kv = KeyValue {
                    key: key.clone(),
                    value: value.clone(),
                    mod_revision: revision,
                    lease: Some((*lease).into()),
                };
                self.changed(key.clone(), Some(&kv), revision);
                self.keys.insert(key.clone(), (kv, *lease));
                OpResult::Put
            }
            Op::Range { key, end, limit, .. } => {
                let mut found = self.range(key, end);
                let kvs = found.by_ref().take(if *limit == 0 { usize::MAX } else { *limit as usize });
                let kvs = kvs.cloned().collect();
                OpResult::Range { kvs, more: found.next().is_some() }
            }
            Op::Delete { key, end } => {
                let keys: Vec<_> = self.range(key, end).map(|kv| kv.key.clone()).collect();
                OpResult::Delete { deleted: self.delete(keys, revision) }
            }
        }
    }

    fn range(&self, key: &str, end: &Option<Text>) -> impl Iterator<Item = &KeyValue> {
        self.keys.range(Text::from(key)..).map(|(_, (kv, _))| kv).take_while(move |kv| covers(key, end, &kv.key))
    }

    fn delete(&mut self, keys: Vec<Text>, revision: i64) -> i64 {
        let deleted = keys.len() as i64;
        for key in keys {
            self.keys.remove(&key);
            self.changed(key, None, revision);
        }
        deleted
    }

    fn changed(&mut self, key: Text, put: Option<&KeyValue>, revision: i64) {
        self.revision = revision;
        if let Some(events) = &mut self.events {
            let value = put.map(|kv| kv.value.clone());
            events.push(WatchEvent {
                key,
                value,
                revision,
                lease: put.and_then(|kv| kv.lease),
                ..WatchEvent::default()
            });
        }
    }

    pub fn end_lease(&mut self, lease: i64) {
        self.leases.remove(&lease);
        let keys = self.keys.values().filter(|(_, on)| *on == lease).map(|(kv, _)| kv.key.clone()).collect();
        self.delete(keys, self.revision + 1);
    }
}
