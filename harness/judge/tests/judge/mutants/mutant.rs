//! A copy of a recording, and the edits that mutators make to it.

use super::recording::{Call, Recording};
use quorate_judge::history::*;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

/// Far above any revision, call, watch or lease of a recording.
pub const UNUSED: i64 = 1_000_000;

/// The record indexes in `original` are valid for `history` until a record is inserted or removed.
pub struct Mutant {
    pub original: &'static Recording,
    pub history: History,
    /// The targets that were picked, for the message of a failed test.
    pub picked: Vec<String>,
    random: ChaCha8Rng,
}

impl Mutant {
    /// The mutator's name is part of the seed, so that mutators do not all pick the same target.
    pub fn new(original: &'static Recording, name: &str, seed: u64) -> Mutant {
        let seed = name.bytes().fold(seed, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
        let random = ChaCha8Rng::seed_from_u64(seed);
        Mutant { original, history: original.history.clone(), picked: Vec::new(), random }
    }

    /// Tries the items in a random order, and returns the first `Some` from `accept`.
    pub fn pick<T, U>(&mut self, items: impl IntoIterator<Item = T>, accept: impl FnMut(T) -> Option<U>) -> Option<U> {
        let mut items = Vec::from_iter(items);
        items.shuffle(&mut self.random);
        items.into_iter().find_map(accept)
    }

    /// Returns a random call for which `detail` returns `Some`, with that detail.
    pub fn call_with<T>(&mut self, detail: impl Fn(&'static Call) -> Option<T>) -> Option<(&'static Call, T)> {
        let (call, detail) = self.pick(&self.original.calls, |call| Some((call, detail(call)?)))?;
        self.picked.push(format!("call {}", call.id));
        Some((call, detail))
    }

    pub fn call(&mut self, wanted: impl Fn(&'static Call) -> bool) -> Option<&'static Call> {
        self.call_with(|call| wanted(call).then_some(())).map(|(call, ())| call)
    }

    /// Returns the index of a random record for which `wanted` is true.
    pub fn record(&mut self, wanted: impl Fn(&Event) -> bool) -> Option<usize> {
        let records = self.original.history.records.iter().enumerate();
        let index = self.pick(records, |(index, record)| wanted(&record.event).then_some(index))?;
        self.picked.push(format!("line {}", index + 2));
        Some(index)
    }

    pub fn event(&mut self, record: usize) -> &mut Event {
        &mut self.history.records[record].event
    }

    pub fn request(&mut self, call: &Call) -> &mut Request {
        let Event::Invoke { request, .. } = self.event(call.invoke_record) else { unreachable!() };
        request
    }

    pub fn outcome(&mut self, call: &Call) -> &mut Outcome {
        let Event::Return { outcome, .. } = self.event(call.return_record) else { unreachable!() };
        outcome
    }

    pub fn reply(&mut self, call: &Call) -> &mut Reply {
        let Outcome::Ok(reply) = self.outcome(call) else { unreachable!() };
        reply
    }

    /// Edits the keys of the call's first result, which is a read's.
    pub fn edit_kvs(&mut self, call: &Call, edit: impl FnOnce(&mut Vec<KeyValue>)) -> Option<()> {
        let OpResult::Range { kvs, .. } = self.reply(call).results.first_mut()? else { return None };
        let mut edited = kvs.to_vec();
        edit(&mut edited);
        *kvs = edited.into();
        Some(())
    }

    pub fn set_more(&mut self, call: &Call, value: bool) -> Option<()> {
        let OpResult::Range { more, .. } = self.reply(call).results.first_mut()? else { return None };
        *more = value;
        Some(())
    }

    pub fn set_limit(&mut self, call: &Call, value: usize) -> Option<()> {
        let Request::Op(Op::Range { limit, .. }) = self.request(call) else { return None };
        *limit = value as i64;
        Some(())
    }

    /// Adds an event just after a record, at the same time.
    pub fn insert_after(&mut self, record: usize, event: Event) -> Option<()> {
        let at = self.history.records[record].at;
        self.history.records.insert(record + 1, Record { at, event });
        Some(())
    }

    /// Adds a call that begins just after `earlier` has returned, through the same member.
    pub fn insert_call(&mut self, earlier: &Call, request: Request, outcome: Outcome) -> Option<()> {
        let Event::Invoke { member, .. } = self.event(earlier.invoke_record).clone() else { unreachable!() };
        let call = UNUSED as u64;
        let invoke = Record { at: earlier.returned + 1, event: Event::Invoke { call, client: 99, member, request } };
        let returned = Record { at: earlier.returned + 2, event: Event::Return { call, outcome } };
        let place = earlier.return_record + 1;
        self.history.records.splice(place..place, [invoke, returned]);
        Some(())
    }

    /// Returns a correct reply, with no results, for a call that `insert_call` adds after `earlier`.
    pub fn reply_after(&self, earlier: &Call, ttl: Option<u16>) -> Reply {
        let calls = self.original.calls.iter();
        let known = calls.filter(|call| call.restores == earlier.restores && call.returned <= earlier.returned);
        let revision = known.map(|call| call.reply.revision).max().unwrap_or(1);
        Reply { cluster: earlier.reply.cluster, revision, succeeded: true, results: Few::default(), ttl }
    }

    /// Removes the unwanted records. Returns `None` if there were none.
    pub fn remove(&mut self, unwanted: impl Fn(&Event) -> bool) -> Option<()> {
        let before = self.history.records.len();
        self.history.records.retain(|record| !unwanted(&record.event));
        (self.history.records.len() < before).then_some(())
    }

    pub fn remove_calls(&mut self, unwanted: impl Fn(u64) -> bool) -> Option<()> {
        self.remove(|event| matches!(event, Event::Invoke { call, .. } | Event::Return { call, .. } if unwanted(*call)))
    }
}
