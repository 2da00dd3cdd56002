//! Histories that break the format's own rules, or that lack the evidence for a pass.

use super::Expected::{Malformed, NoPass};
use super::MutantRunner;
use super::mutant::{Mutant, UNUSED};
use super::recording::Call;
use quorate_judge::history::*;

pub fn mutate(runner: &mut MutantRunner) {
    calls(runner);
    watches(runner);
    missing_evidence(runner);
}

fn is_put(call: &Call) -> bool {
    matches!(call.request, Request::Op(Op::Put { .. }))
}

fn timed_out() -> Outcome {
    Outcome::Unknown { error: "timed out".to_owned() }
}

fn calls(runner: &mut MutantRunner) {
    runner.add("a call returns before it is invoked", Malformed, |mutant| {
        let call = mutant.call(|_| true)?;
        mutant.history.records[call.return_record].at = call.invoked - 1;
        Some(())
    });
    runner.add("a call returns twice", Malformed, |mutant| {
        let call = mutant.call(|_| true)?;
        let again = mutant.event(call.return_record).clone();
        mutant.insert_after(call.return_record, again)
    });
    runner.add("a call returns without being invoked", Malformed, |mutant| {
        let call = mutant.call(|_| true)?;
        mutant.history.records.remove(call.invoke_record);
        Some(())
    });
    runner.add("a delete is recorded twice", Malformed, |mutant| {
        let call = mutant.call(|call| matches!(call.reply.results[..], [OpResult::Delete { deleted: 1.. }]))?;
        let again = [call.invoke_record, call.return_record].map(|record| mutant.history.records[record].clone());
        mutant.history.records.splice(call.return_record + 1..call.return_record + 1, again);
        Some(())
    });
    runner.add("a put is retried with its value", Malformed, |mutant| {
        let call = mutant.call(is_put)?;
        mutant.insert_call(call, call.request.clone(), timed_out())
    });
    runner.add("a transaction has a put's value in a branch that does not run", Malformed, |mutant| {
        let call = mutant.call(is_put)?;
        mutant.insert_call(call, Request::txn(Vec::new(), Vec::new(), call.ops().to_vec()), timed_out())
    });
    runner.add("a lease ID is asked for twice", Malformed, |mutant| {
        let call = mutant.call(|call| matches!(call.request, Request::Grant { .. }))?;
        mutant.insert_call(call, call.request.clone(), Outcome::Ok(mutant.reply_after(call, call.reply.ttl)))
    });
    let foreign = || Text::from("/other");
    let requests = [
        ("a grant leaves the lease's ID to etcd", Request::Grant { lease: 0, ttl: 3 }),
        ("a put is outside the prefix", Request::Op(Op::Put { key: foreign(), value: "new".into(), lease: 0 })),
        (
            "a read is outside the prefix",
            Request::Op(Op::Range { key: foreign(), end: None, limit: 0, serializable: false }),
        ),
        ("a delete goes past the prefix", Request::Op(Op::Delete { key: "/quorate/z".into(), end: Some("\0".into()) })),
        (
            "a comparison is outside the prefix",
            Request::txn(vec![Compare { key: foreign(), mod_revision: 0 }], Vec::new(), Vec::new()),
        ),
    ];
    for (name, request) in requests {
        runner.add(name, Malformed, |mutant| {
            let call = mutant.call(is_put)?;
            mutant.insert_call(call, request.clone(), timed_out())
        });
    }
    runner.add("a read goes past the prefix, and finds another program's key", Malformed, |mutant| {
        let call = mutant.call(|call| call.read_back)?;
        let Request::Op(Op::Range { end, .. }) = mutant.request(call) else { return None };
        *end = Some("\0".into());
        mutant.edit_kvs(call, |kvs| {
            kvs.push(KeyValue { key: "/registry".into(), value: "x".into(), mod_revision: 2, lease: None })
        })
    });
    type Edit = fn(&mut Reply);
    let edits: [(&str, Edit); 3] = [
        ("a put has no result", |reply| reply.results = Few::default()),
        ("a put has a delete's result", |reply| reply.results[0] = OpResult::Delete { deleted: 1 }),
        ("a put has comparisons that failed", |reply| reply.succeeded = false),
    ];
    for (name, edit) in edits {
        runner.add(name, Malformed, |mutant| {
            let call = mutant.call(is_put)?;
            edit(mutant.reply(call));
            Some(())
        });
    }
    runner.add("a grant has no TTL", Malformed, |mutant| {
        let call = mutant.call(|call| matches!(call.request, Request::Grant { .. }))?;
        mutant.reply(call).ttl = None;
        Some(())
    });
    runner.add("a snapshot that was never saved is restored", Malformed, |mutant| {
        mutant.remove(|event| matches!(event, Event::Snapshot { .. }))
    });
}

fn watches(runner: &mut MutantRunner) {
    let opening = |mutant: &mut Mutant| mutant.record(|event| matches!(event, Event::WatchOpened { .. }));
    runner.add("a watch is opened twice", Malformed, |mutant| {
        let record = opening(mutant)?;
        let again = mutant.event(record).clone();
        mutant.insert_after(record, again)
    });
    runner.add("a watch has replies and was never opened", Malformed, |mutant| {
        let record = opening(mutant)?;
        mutant.history.records.remove(record);
        Some(())
    });
    runner.add("a watch has replies before it is opened", Malformed, |mutant| {
        let record = opening(mutant)?;
        mutant.history.records[record].at += 100_000_000;
        Some(())
    });
    runner.add("a watch resumes one that was never opened", Malformed, |mutant| {
        let record = opening(mutant)?;
        let Event::WatchOpened { resumes, .. } = mutant.event(record) else { return None };
        *resumes = Some(UNUSED as u64);
        Some(())
    });
    runner.add("a watch is outside the prefix", Malformed, |mutant| {
        let record = opening(mutant)?;
        let Event::WatchOpened { key, .. } = mutant.event(record) else { return None };
        *key = "/other".into();
        Some(())
    });
}

fn missing_evidence(runner: &mut MutantRunner) {
    type Unwanted = fn(&Event) -> bool;
    let removals: [(&str, Unwanted); 6] = [
        ("the history has no end", |event| *event == Event::End),
        ("the workload never starts", |event| *event == Event::WorkloadStarted),
        ("the workload never stops", |event| *event == Event::WorkloadStopped),
        ("no call returns", |event| matches!(event, Event::Return { .. })),
        ("no step ends", |event| matches!(event, Event::StepEnded { .. })),
        ("no fault has a proof", |event| matches!(event, Event::FaultProof { .. })),
    ];
    for (name, unwanted) in removals {
        runner.add(name, NoPass, |mutant| mutant.remove(unwanted));
    }
    runner.add("there are no calls", NoPass, |mutant| mutant.remove_calls(|_| true));
    runner.add("there is no read-back", NoPass, |mutant| {
        let read_back: Vec<_> =
            mutant.original.calls.iter().filter(|call| call.read_back).map(|call| call.id).collect();
        mutant.remove_calls(|id| read_back.contains(&id))
    });
    runner.add("the history is cut at a random line", NoPass, |mutant| {
        let record = mutant.record(|_| true)?;
        mutant.history.records.truncate(record);
        Some(())
    });
}
