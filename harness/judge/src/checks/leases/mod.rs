//! No lease ends before the time that etcd promised or lives long past it, and one that ends takes its keys with it.

mod expiry;
mod grants;
mod lease;
mod terms;

use super::Conclusion;
use super::linearizability::conclude;
use crate::history::{CILIUM_PREFIX, Micros, Op, Request};
use crate::index::{Call, Effect, HistoryIndex, KeyRange, count};
use crate::judgement::FailureCode;
use crate::store::Explanation;
use expiry::Disturbances;
use lease::{Lease, Sighting};
use std::collections::{BTreeMap, HashMap};
use terms::Terms;

pub(super) struct Leases<'r, 'a> {
    history: &'r HistoryIndex<'a>,
    /// By epoch and ID.
    leases: BTreeMap<(usize, i64), Lease<'r, 'a>>,
}

impl<'r, 'a> Leases<'r, 'a> {
    pub fn of(history: &'r HistoryIndex<'a>) -> Self {
        let mut leases = Leases { history, leases: BTreeMap::new() };
        let terms = Terms::of(history);
        for (_, call) in
            history.uncommon_calls().filter(|(_, call)| matches!(call.effect, Effect::Other | Effect::Unknown))
        {
            if let Request::Grant { lease, .. } | Request::KeepAlive { lease } | Request::Revoke { lease } =
                call.request()
            {
                leases.lease(call, *lease).note(call, &terms);
            } else if let Some(lease) = only_lease(call).and_then(|id| leases.leases.get_mut(&(call.epoch(), id)))
                && lease.was_denied(call)
            {
                lease.note_gone(call);
            }
        }
        if history.puts_on_lease {
            leases.note_keys();
        }
        leases
    }

    fn lease(&mut self, call: &Call, id: i64) -> &mut Lease<'r, 'a> {
        let epoch = call.epoch();
        if !self.leases.contains_key(&(epoch, id)) {
            // A restore brings a lease back with its whole TTL, which runs from when the new cluster serves.
            let restored = (0..epoch).rev().find_map(|earlier| self.leases.get(&(earlier, id))).map(|earlier| {
                let began = self.history.epochs[epoch].began;
                let answers = &self.history.answers;
                let serving = answers.get(answers.partition_point(|answer| answer.at < began));
                earlier.restored(serving.map_or(Micros::MAX, |answer| answer.at))
            });
            self.leases.insert((epoch, id), restored.unwrap_or_default());
        }
        self.leases.entry((epoch, id)).or_default()
    }

    /// Notes the calls that put a key on a lease, and the linearizable ones that saw such a key.
    fn note_keys(&mut self) {
        let history = self.history;
        let ops = history.calls.iter().flat_map(|call| call.ops(true).iter().chain(call.ops(false)));
        let leased = ops.filter_map(|op| match op {
            Op::Put { value, lease, .. } if *lease != 0 => Some((value.as_str(), *lease)),
            _ => None,
        });
        let leased: HashMap<_, _> = leased.collect();
        for call in history.calls.iter().filter(|call| call.is_linearizable()) {
            for id in leases_of(call.ops(call.compares_held)) {
                self.lease(call, id).sightings.push(Sighting { call, key: None });
            }
            for kv in call.returned_kvs() {
                if let Some(id) = leased.get(kv.value.as_str()) {
                    self.lease(call, *id).sightings.push(Sighting { call, key: Some(&kv.key) });
                }
            }
        }
    }

    /// By epoch and lease, the moment before which its keys must stay.
    pub fn promises(&self) -> HashMap<(usize, i64), Micros> {
        self.leases.iter().filter_map(|(id, lease)| Some((*id, lease.keeps_keys_until()?))).collect()
    }

    /// `replayed` is whether the store's keys can be explained with every promise kept.
    pub fn check(&self, mut replayed: Option<Explanation>) -> Option<Conclusion> {
        if self.leases.is_empty() {
            return None;
        }
        let disturbances = Disturbances::of(self.history);
        let mut found = grants::check(self.history);
        for ((_, id), lease) in &self.leases {
            found.extend(lease.violation(*id).or_else(|| lease.changed_ttl(*id)).map(Conclusion::Broken));
            found.extend(disturbances.check_expiry(self.history, *id, lease));
        }
        // Failures come first, the earliest at the front.
        let worst = found.into_iter().min_by_key(|conclusion| match conclusion {
            Conclusion::Broken(violation) => violation.at,
            _ => Micros::MAX,
        });
        if let Some(Conclusion::Broken(_)) = worst {
            return worst;
        }
        if let Some(Explanation::Violated(violation) | Explanation::Undecided(violation)) = &mut replayed {
            violation.code = FailureCode::LeaseEndedEarly;
            violation.summary = "a lease lost its keys before its time".to_owned();
            let lease = violation.lease.and_then(|id| self.leases.get(&(self.history.epoch_at(violation.at), id)));
            violation.counterexample.splice(0..0, lease.and_then(Lease::promise_in_words));
        }
        let success = format!("{} neither ended early nor left keys behind", count(self.leases.len(), "lease"));
        match conclude(replayed, success) {
            Conclusion::Holds(_) if worst.is_some() => worst,
            Conclusion::Holds(_) if !self.leases.values().any(Lease::was_observed) => {
                let summary = "no lease was granted and then used".to_owned();
                (!self.history.stayed_down()).then_some(Conclusion::Unsure(summary, Vec::new()))
            }
            holds @ Conclusion::Holds(_) => Some(self.outlived_the_run().unwrap_or(holds)),
            other => Some(other),
        }
    }

    /// Once it has stopped, the workload lists its leased keys until they have all expired, or it gives up.
    fn outlived_the_run(&self) -> Option<Conclusion> {
        let is_waiting = |call: &&Call| {
            call.read_back
                && call.succeeded()
                && matches!(call.request(), Request::Op(op @ Op::Range { .. }) if KeyRange::of(op).key == CILIUM_PREFIX)
        };
        let last_list = self.history.uncommon_calls().map(|(_, call)| call).filter(is_waiting).last()?;
        let mut sightings = self.leases.values().flat_map(|lease| &lease.sightings);
        let left = sightings.find(|sighting| sighting.call.id() == last_list.id())?;
        let words = format!("{last_list} {}.", left.in_words());
        Some(Conclusion::Unsure("a lease had not expired when the run ended".to_owned(), vec![words]))
    }
}

/// The leases that these operations put keys on.
fn leases_of(ops: &[Op]) -> impl Iterator<Item = i64> {
    ops.iter().filter_map(|op| match op {
        Op::Put { lease, .. } if *lease != 0 => Some(*lease),
        _ => None,
    })
}

/// The lease that a call puts keys on. With several, a refusal does not say which it means.
fn only_lease(call: &Call) -> Option<i64> {
    let mut leases = leases_of(call.ops(true)).chain(leases_of(call.ops(false)));
    leases.next().filter(|first| leases.all(|lease| lease == *first))
}
