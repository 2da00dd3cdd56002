//! Checks that no lease ends before its TTL or lives long past its TTL, and that the end of a lease deletes its keys.
//!
//! A grant or keep-alive with a TTL is a *promise*: the lease lasts for at least that TTL from when the call was sent.

mod expiry;
mod grants;
mod lease;
mod terms;

use super::Conclusion;
use super::linearizability::conclude;
use crate::history::{CILIUM_PREFIX, Micros, Op, Request};
use crate::index::{Call, Effect, HistoryIndex, KeyRange, count};
use crate::judgement::FailureCode;
use crate::store::{Explanation, LeaseKey};
use expiry::Disturbances;
use lease::{Lease, Sighting};
use std::collections::{BTreeMap, HashMap};
use terms::Terms;

pub(super) struct Leases<'r, 'a> {
    history: &'r HistoryIndex<'a>,
    leases: BTreeMap<LeaseKey, Lease<'r, 'a>>,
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
                leases.lease(call, *lease).add_call(call, &terms);
            } else if let Some(lease) =
                only_lease(call).and_then(|id| leases.leases.get_mut(&LeaseKey { epoch: call.epoch(), id }))
                && lease.was_reported_missing(call)
            {
                lease.add_proof_of_end(call);
            }
        }
        if history.puts_on_lease {
            leases.add_key_sightings();
        }
        leases
    }

    /// Returns the lease with this ID in the call's epoch, and adds it if it is new.
    fn lease(&mut self, call: &Call, id: i64) -> &mut Lease<'r, 'a> {
        let key = LeaseKey { epoch: call.epoch(), id };
        if !self.leases.contains_key(&key) {
            let lease = self.restored_lease(key).unwrap_or_default();
            self.leases.insert(key, lease);
        }
        self.leases.entry(key).or_default()
    }

    /// Returns the lease as a restore brought it back, or `None` if no earlier epoch has it. A restored lease has its
    /// whole TTL again, from when the new cluster first answers.
    fn restored_lease(&self, key: LeaseKey) -> Option<Lease<'r, 'a>> {
        let original = (0..key.epoch).rev().find_map(|epoch| self.leases.get(&LeaseKey { epoch, id: key.id }))?;
        let restored_at = self.history.epochs[key.epoch].began;
        let answers = &self.history.answers;
        let first_answer = answers.get(answers.partition_point(|answer| answer.at < restored_at));
        Some(original.restored(first_answer.map_or(Micros::MAX, |answer| answer.at)))
    }

    /// Adds a sighting for each call that put a key on a lease, and for each linearizable call that read such a key.
    fn add_key_sightings(&mut self) {
        let history = self.history;
        let ops = history.calls.iter().flat_map(|call| call.all_ops());
        let leased = ops.filter_map(|op| match op {
            Op::Put { value, lease, .. } if *lease != 0 => Some((value.as_str(), *lease)),
            _ => None,
        });
        let leased: HashMap<_, _> = leased.collect();
        for call in history.calls.iter().filter(|call| call.is_linearizable()) {
            for id in call.executed_ops().iter().filter_map(Op::lease) {
                self.lease(call, id).sightings.push(Sighting { call, key: None });
            }
            for kv in call.returned_kvs() {
                if let Some(id) = leased.get(kv.value.as_str()) {
                    self.lease(call, *id).sightings.push(Sighting { call, key: Some(&kv.key) });
                }
            }
        }
    }

    /// Returns, for each lease, the time before which its keys must not be deleted.
    pub fn promises(&self) -> HashMap<LeaseKey, Micros> {
        self.leases.iter().filter_map(|(key, lease)| Some((*key, lease.keeps_keys_until()?))).collect()
    }

    /// `replayed` says whether the model of the store can explain the history without ending any lease early.
    pub fn check(&self, mut replayed: Option<Explanation>) -> Option<Conclusion> {
        if self.leases.is_empty() {
            return None;
        }
        let disturbances = Disturbances::of(self.history);
        let mut conclusions = grants::check(self.history);
        for (LeaseKey { id, .. }, lease) in &self.leases {
            conclusions.extend(lease.violation(*id).or_else(|| lease.changed_ttl(*id)).map(Conclusion::Failed));
            conclusions.extend(disturbances.check_expiry(self.history, *id, lease));
        }
        // The worst conclusion is the earliest failure, if there is a failure.
        let worst = conclusions.into_iter().min_by_key(|conclusion| match conclusion {
            Conclusion::Failed(violation) => violation.at,
            _ => Micros::MAX,
        });
        if let Some(Conclusion::Failed(_)) = worst {
            return worst;
        }
        if let Some(Explanation::Violated(violation) | Explanation::Undecided(violation)) = &mut replayed {
            violation.code = FailureCode::LeaseEndedEarly;
            violation.summary = "a lease lost its keys before its time".to_owned();
            let epoch = self.history.epoch_at(violation.at);
            let lease = violation.lease.and_then(|id| self.leases.get(&LeaseKey { epoch, id }));
            violation.counterexample.splice(0..0, lease.and_then(Lease::describe_promise));
        }
        let success = format!("{} neither ended early nor left keys behind", count(self.leases.len(), "lease"));
        match conclude(replayed, success) {
            Conclusion::Passed(_) if worst.is_some() => worst,
            Conclusion::Passed(_) if !self.leases.values().any(Lease::was_observed) => {
                let summary = "no lease was granted and then used".to_owned();
                (!self.history.stayed_down()).then_some(Conclusion::TooLittleEvidence(summary, Vec::new()))
            }
            passed @ Conclusion::Passed(_) => Some(self.unexpired_at_end().unwrap_or(passed)),
            other => Some(other),
        }
    }

    /// Returns an inconclusive result if a leased key was still there when the workload last listed the leased keys.
    /// After the last step, the workload keeps listing them until they have all expired, or until it gives up.
    fn unexpired_at_end(&self) -> Option<Conclusion> {
        let is_final_list = |call: &&Call| {
            call.read_back
                && call.succeeded()
                && matches!(call.request(), Request::Op(op @ Op::Range { .. }) if KeyRange::of(op).key == CILIUM_PREFIX)
        };
        let last_list = self.history.uncommon_calls().map(|(_, call)| call).filter(is_final_list).last()?;
        let mut sightings = self.leases.values().flat_map(|lease| &lease.sightings);
        let left = sightings.find(|sighting| sighting.call.id() == last_list.id())?;
        let words = format!("{last_list} {}.", left.describe());
        Some(Conclusion::TooLittleEvidence("a lease had not expired when the run ended".to_owned(), vec![words]))
    }
}

/// Returns the lease that a call puts keys on, if there is exactly one. With several, an error would not say which
/// lease is missing.
fn only_lease(call: &Call) -> Option<i64> {
    let mut leases = call.all_ops().filter_map(Op::lease);
    leases.next().filter(|first| leases.all(|lease| lease == *first))
}
