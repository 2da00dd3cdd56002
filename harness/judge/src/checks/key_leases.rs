//! Checks that reads and watch events report each key with the lease of the put that wrote its value. No two puts have
//! the same value, so this needs no order of the calls.

use crate::history::{LeaseId, Op, Text};
use crate::index::{Call, HistoryIndex, SimpleCall, Value, seconds};
use crate::judgement::FailureCode;
use crate::store::{Coverage, Violation};

pub(super) struct KeyLeases<'r, 'a> {
    history: &'r HistoryIndex<'a>,
    /// The lease of each value that was put on a lease, whatever the put's outcome.
    by_value: foldhash::HashMap<Value<'a>, i64>,
}

impl<'r, 'a> KeyLeases<'r, 'a> {
    pub fn of(history: &'r HistoryIndex<'a>) -> Self {
        let calls = if history.puts_on_lease { &history.calls[..] } else { &[] };
        let ops = calls.iter().filter(|call| call.puts_on_lease).flat_map(Call::all_ops);
        let by_value = ops.filter_map(|op| match op {
            Op::Put { value, lease, .. } if *lease != 0 => Some((Value::of(value), *lease)),
            _ => None,
        });
        KeyLeases { history, by_value: by_value.collect() }
    }

    /// Finds the first read that returned a key with the wrong lease.
    pub fn wrong_in_read(&self) -> Option<Violation> {
        // A simple get reports no lease, so its record has to be read only if its value was put on a lease.
        let may_be_wrong = |call: &&Call<'a>| match call.simple {
            Some(SimpleCall::Get { found: Some((value, _)), .. }) => self.by_value.contains_key(&value),
            Some(_) => false,
            None => true,
        };
        self.history.calls.iter().filter(may_be_wrong).find_map(|call| {
            call.returned_kvs().find_map(|kv| {
                let Mismatch { reported, put } = self.mismatch(&kv.value, kv.lease?)?;
                let words = vec![put, format!("{call} returned {} = {:?} with {reported}.", kv.key, kv.value)];
                Some(Violation::new(call.returned, FailureCode::ReadWrongLease, words))
            })
        })
    }

    /// Finds a watch event that has a key with the wrong lease.
    pub fn wrong_in_event(&self, coverages: &[Coverage]) -> Option<Violation> {
        coverages.iter().find_map(|coverage| {
            let watch = &self.history.watches[coverage.watch];
            coverage.events(self.history).find_map(|(at, event)| {
                let value = event.value.as_ref()?;
                let Mismatch { reported, put } = self.mismatch(value, event.lease?)?;
                let delivered =
                    format!("At {:.3} s, {watch} delivered {} = {value:?} with {reported}.", seconds(at), event.key);
                Some(Violation::new(at, FailureCode::WatchWrongLease, vec![put, delivered]))
            })
        })
    }

    /// Returns `None` if the lease is right. Also returns `None` if no put has this value, which the model of the store
    /// reports.
    fn mismatch(&self, value: &'a Text, reported: LeaseId) -> Option<Mismatch> {
        let expected = self.by_value.get(&Value::of(value)).copied().unwrap_or(0);
        if i64::from(reported) == expected {
            return None;
        }
        let has_value = |op: &Op| matches!(op, Op::Put { value: written, .. } if written == value);
        let call = self.history.calls.iter().find(|call| call.all_ops().any(has_value))?;
        let put = format!("{call} wrote {value:?} with {}.", describe(expected));
        Some(Mismatch { reported: describe(reported.into()), put })
    }
}

struct Mismatch {
    /// The lease that etcd reported, as a phrase.
    reported: String,
    /// A sentence about the put and its lease.
    put: String,
}

fn describe(lease: i64) -> String {
    if lease == 0 { "no lease".to_owned() } else { format!("lease {lease}") }
}
