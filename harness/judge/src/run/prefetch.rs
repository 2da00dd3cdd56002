//! Brings the text of a batch of calls into the processor's cache, ahead of the code that reads it.
//!
//! A value in a reply is four pointers from its call. Following one call's pointers at a time waits for memory at each.
//! Following a batch's, one level at a time, lets those waits overlap. Nothing here affects a result.

use super::Call;
use crate::history::{Event, KeyValue, Op, OpResult, Outcome, Record, Request};

/// A queue for each level. They are empty between batches, and kept for their capacity.
#[derive(Default)]
pub(crate) struct Prefetch<'a> {
    requests: Vec<&'a Request>,
    outcomes: Vec<&'a Outcome>,
    ops: Vec<&'a Op>,
    results: Vec<&'a OpResult>,
    kvs: Vec<&'a KeyValue>,
    texts: Vec<&'a String>,
}

impl<'a> Prefetch<'a> {
    /// So many calls or records stay in the nearest caches until they are read.
    pub const BATCH: usize = 128;

    pub fn records(&mut self, records: &'a [Record]) {
        for record in records {
            match &record.event {
                Event::Invoke { request, .. } => self.requests.push(request),
                Event::Return { outcome, .. } => self.outcomes.push(outcome),
                _ => {}
            }
        }
        self.follow();
    }

    /// Leaves out plain calls, whose records need not be read again.
    pub fn calls<'r>(&mut self, calls: impl Iterator<Item = &'r Call<'a>>)
    where
        'a: 'r,
    {
        for call in calls.filter(|call| call.plain.is_none()) {
            self.requests.push(call.request);
            self.outcomes.extend(call.outcome);
        }
        self.follow();
    }

    fn follow(&mut self) {
        for request in self.requests.drain(..) {
            match request {
                Request::Op(op) => self.ops.push(op),
                Request::Txn { when, then, otherwise } => {
                    self.texts.extend(when.iter().map(|compare| &compare.key));
                    self.ops.extend(then.iter().chain(otherwise));
                }
                _ => {}
            }
        }
        for outcome in self.outcomes.drain(..) {
            if let Outcome::Ok(reply) = outcome {
                self.results.extend(&reply.results);
            }
        }
        for op in self.ops.drain(..) {
            match op {
                Op::Put { key, value, .. } => self.texts.extend([key, value]),
                Op::Range { key, .. } | Op::Delete { key, .. } => self.texts.push(key),
            }
        }
        for result in self.results.drain(..) {
            if let OpResult::Range { kvs, .. } = result {
                self.kvs.extend(kvs);
            }
        }
        self.texts.extend(self.kvs.drain(..).flat_map(|kv| [&kv.key, &kv.value]));
        // Safe Rust has no prefetch instruction, so a byte of each text is read.
        std::hint::black_box(self.texts.drain(..).fold(0, |all, text| all ^ text.bytes().next().unwrap_or(0)));
    }
}
