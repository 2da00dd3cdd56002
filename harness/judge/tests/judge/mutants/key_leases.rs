//! Reads and watch events that have a key with the wrong lease.

use super::Expected::Failure;
use super::mutant::{Mutant, UNUSED};
use super::reads::READS;
use super::recording::Recording;
use super::{MutantRunner, RECORDINGS};
use quorate_judge::history::*;
use quorate_judge::{Verdict, judge};
use std::collections::HashMap;

/// A mistake, whether it needs a key that is on a lease, and the lease that is reported.
const MISTAKES: [(&str, bool, i64); 3] = [
    ("without its lease", true, 0),
    ("with another lease", true, UNUSED),
    ("with a lease that it is not on", false, UNUSED),
];

pub fn mutate(runner: &mut MutantRunner) {
    for (mistake, is_leased, reported) in MISTAKES {
        // The recorded workloads read leased keys only by ranges and in transactions.
        let kinds = READS.iter().filter(|(kind, _)| !is_leased || matches!(*kind, "range" | "read in a transaction"));
        for (kind, is_kind) in kinds {
            runner.add(&format!("a {kind} returns a key {mistake}"), Failure("linearizability"), |mutant| {
                let leases = add_true_leases(mutant);
                let (call, place) = mutant.call_with(|call| {
                    call.kvs().iter().position(|kv| is_kind(call) && (leases[&kv.value] != 0) == is_leased)
                })?;
                mutant.edit_kvs(call, |kvs| kvs[place].lease = Some(reported.into()))
            });
        }
        runner.add(&format!("a watch delivers a key {mistake}"), Failure("watches"), |mutant| {
            let leases = add_true_leases(mutant);
            let is_target =
                |event: &WatchEvent| event.value.as_ref().is_some_and(|value| (leases[value] != 0) == is_leased);
            let record = mutant.record(|event| match event {
                Event::WatchReply { reply: WatchReply::Events(events), .. } => events.iter().any(is_target),
                _ => false,
            })?;
            let Event::WatchReply { reply: WatchReply::Events(events), .. } = mutant.event(record) else { return None };
            events.iter_mut().find(|event| is_target(event))?.lease = Some(reported.into());
            Some(())
        });
    }
}

/// Returns the lease of every put, by the put's value.
fn leases_of_puts(recording: &Recording) -> HashMap<Text, i64> {
    let ops = recording.history.records.iter().flat_map(|record| match &record.event {
        Event::Invoke { request: Request::Op(op), .. } => vec![op],
        Event::Invoke { request: Request::Txn(txn), .. } => txn.then.iter().chain(txn.otherwise.iter()).collect(),
        _ => Vec::new(),
    });
    ops.filter_map(|op| if let Op::Put { value, lease, .. } = op { Some((value.clone(), *lease)) } else { None })
        .collect()
}

/// Gives each key in a read or an event the lease that a correct etcd reports, unless the recording has its lease.
fn add_true_leases(mutant: &mut Mutant) -> HashMap<Text, i64> {
    let leases = leases_of_puts(mutant.original);
    for record in &mut mutant.history.records {
        match &mut record.event {
            Event::Return { outcome: Outcome::Ok(reply), .. } => {
                for result in reply.results.iter_mut() {
                    let OpResult::Range { kvs, .. } = result else { continue };
                    kvs.iter_mut().for_each(|kv| _ = kv.lease.get_or_insert(leases[&kv.value].into()));
                }
            }
            Event::WatchReply { reply: WatchReply::Events(events), .. } => {
                for event in events.iter_mut() {
                    event.lease = event.lease.or(event.value.as_ref().map(|value| leases[value].into()));
                }
            }
            _ => {}
        }
    }
    leases
}

#[test]
fn every_recording_passes_with_its_true_leases() {
    for recording in RECORDINGS.iter() {
        let mut mutant = Mutant::new(recording, "", 0);
        add_true_leases(&mut mutant);
        let judgement = judge(&mutant.history);
        assert_eq!(judgement.verdict, Verdict::Pass, "{}: {:?}", recording.name, judgement.reason);
    }
}
