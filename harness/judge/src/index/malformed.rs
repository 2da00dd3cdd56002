//! Checks the rules of the history format that the checks rely on. If a history breaks a rule, the recorder made a
//! mistake, and judging the calls could blame etcd for that mistake.

use super::{KeyRange, Value};
use crate::history::{Event, Micros, Op, OpResult, Outcome, Record, Request, Text, WORKLOAD_PREFIX, WatchReply};
use foldhash::{HashMap, HashSet};
use std::ops::Bound;

/// The first key after all that start with `WORKLOAD_PREFIX`.
pub(crate) const AFTER_PREFIX: &str = "/quorate0";

/// Describes the first record that reuses an ID or a value, has a key outside `WORKLOAD_PREFIX`, or does not fit the
/// earlier records of its watch.
pub(super) fn first_format_error(records: &[Record]) -> Option<String> {
    let mut validator = Validator::default();
    validator.calls.reserve(records.len() / 2);
    validator.values.reserve(records.len() / 4);
    records.iter().find_map(|record| validator.add(record).err())
}

#[derive(Default)]
struct Validator<'a> {
    calls: HashSet<u64>,
    values: HashSet<Value<'a>>,
    leases: HashSet<i64>,
    watches: HashMap<u64, WatchSoFar<'a>>,
    /// By call ID, the ranges that a call reads and that go past the end of `WORKLOAD_PREFIX`.
    wide_reads: HashMap<u64, Vec<KeyRange<'a>>>,
}

struct WatchSoFar<'a> {
    keys: KeyRange<'a>,
    last_record: Micros,
}

impl<'a> Validator<'a> {
    fn add(&mut self, record: &'a Record) -> Result<(), String> {
        match &record.event {
            Event::Invoke { call, request, .. } => self.add_call(*call, request),
            Event::Return { call, outcome: Outcome::Ok(reply) } if let Some(ranges) = self.wide_reads.get(call) => {
                let kvs = reply.results.iter().flat_map(OpResult::kvs);
                match kvs
                    .map(|kv| &kv.key)
                    .find(|key| ranges.iter().any(|range| is_requested_outside_prefix(key, *range)))
                {
                    Some(key) => Err(format!("call {call} read {key:?}, which is outside {WORKLOAD_PREFIX}")),
                    None => Ok(()),
                }
            }
            Event::WatchOpened { watch, key, end, resumes, .. } => {
                self.add_watch(*watch, KeyRange::new(key, end), *resumes, record.at)
            }
            Event::WatchReply { watch, reply } => self.add_watch_reply(*watch, reply, record.at),
            _ => Ok(()),
        }
    }

    fn add_call(&mut self, call: u64, request: &'a Request) -> Result<(), String> {
        if !self.calls.insert(call) {
            return Err(format!("call {call} was invoked twice"));
        }
        match request {
            Request::Op(op) => self.add_op(call, op),
            Request::Txn(txn) => {
                if let Some(compare) = txn.when.iter().find(|compare| !compare.key.starts_with(WORKLOAD_PREFIX)) {
                    return Err(format!("call {call} compares {:?}, which is outside {WORKLOAD_PREFIX}", compare.key));
                }
                txn.then.iter().chain(txn.otherwise.iter()).try_for_each(|op| self.add_op(call, op))
            }
            Request::Grant { lease: 0, .. } => Err(format!("call {call} asks for a lease without choosing its ID")),
            Request::Grant { lease, .. } if !self.leases.insert(*lease) => {
                Err(format!("call {call} asks for lease {lease}, as an earlier call did"))
            }
            _ => Ok(()),
        }
    }

    fn add_op(&mut self, call: u64, op: &'a Op) -> Result<(), String> {
        let range = KeyRange::of(op);
        let (_, upper_bound) = range.bounds();
        let extends_past_prefix = match upper_bound {
            Bound::Included(_) => false,
            Bound::Excluded(end) => end > AFTER_PREFIX,
            Bound::Unbounded => true,
        };
        if !range.key.starts_with(WORKLOAD_PREFIX) || (extends_past_prefix && matches!(op, Op::Delete { .. })) {
            return Err(format!("call {call} is about {range}, which is not within {WORKLOAD_PREFIX}"));
        }
        if extends_past_prefix {
            self.wide_reads.entry(call).or_default().push(range);
        }
        match op {
            Op::Put { value, .. } if !self.values.insert(Value::of(value)) => {
                Err(format!("call {call} puts the value {value:?} again; every put needs a value of its own"))
            }
            _ => Ok(()),
        }
    }

    fn add_watch(&mut self, watch: u64, keys: KeyRange<'a>, resumes: Option<u64>, at: Micros) -> Result<(), String> {
        if !keys.key.starts_with(WORKLOAD_PREFIX) {
            return Err(format!("watch {watch} is of {keys}, which is not within {WORKLOAD_PREFIX}"));
        }
        if let Some(earlier) = resumes {
            let resumed = self.watches.get(&earlier);
            let resumed = resumed.ok_or_else(|| format!("watch {watch} resumes {earlier}, which was never opened"))?;
            if resumed.keys.bounds() != keys.bounds() {
                return Err(format!("watch {watch} resumes watch {earlier}, which was of other keys"));
            }
        }
        match self.watches.insert(watch, WatchSoFar { keys, last_record: at }) {
            Some(_) => Err(format!("watch {watch} was opened twice")),
            None => Ok(()),
        }
    }

    fn add_watch_reply(&mut self, watch: u64, reply: &WatchReply, at: Micros) -> Result<(), String> {
        let so_far = self.watches.get_mut(&watch).ok_or_else(|| format!("watch {watch} was never opened"))?;
        if at < so_far.last_record {
            return Err(format!("the records of watch {watch} go back in time"));
        }
        so_far.last_record = at;
        let WatchReply::Events(events) = reply else { return Ok(()) };
        match events.iter().find(|event| is_requested_outside_prefix(&event.key, so_far.keys)) {
            Some(event) => Err(format!("watch {watch} delivered {:?}, which is outside {WORKLOAD_PREFIX}", event.key)),
            None => Ok(()),
        }
    }
}

/// Whether the key is outside the workload's prefix, and the client asked for it. If etcd returns a key that the client
/// did not ask for, that is etcd's mistake, and a check reports it.
fn is_requested_outside_prefix(key: &Text, asked: KeyRange) -> bool {
    !key.starts_with(WORKLOAD_PREFIX) && asked.contains(key)
}
