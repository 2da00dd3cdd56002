//! Writes, transactions, compactions and restores that no correct etcd answers in this way.

use super::Expected::Failure;
use super::mutant::{Mutant, UNUSED};
use super::recording::{Call, keys_of};
use super::{Expected, MutantRunner};
use quorate_judge::history::*;

const CHECK_FAILS: Expected = Failure("linearizability");

pub fn mutate(runner: &mut MutantRunner) {
    puts(runner);
    deletes(runner);
    transactions(runner);
    compactions(runner);
    restores(runner);
}

/// A put whose value some read returned.
fn seen_put(mutant: &mut Mutant) -> Option<&'static Call> {
    let calls = &mutant.original.calls;
    mutant.call(|call| {
        let Request::Op(Op::Put { value, .. }) = &call.request else { return false };
        calls.iter().flat_map(Call::kvs).any(|kv| kv.value == *value)
    })
}

fn puts(runner: &mut MutantRunner) {
    runner.add("a put that was never sent is read", CHECK_FAILS, |mutant| {
        let call = seen_put(mutant)?;
        *mutant.outcome(call) = Outcome::NotSent { error: "connection refused".to_owned() };
        Some(())
    });
    runner.add("a put that no client made is read", CHECK_FAILS, |mutant| {
        let call = seen_put(mutant)?;
        mutant.remove_calls(|id| id == call.id)
    });
    for is_acknowledged in [true, false] {
        let name = if is_acknowledged { "an acknowledged put" } else { "a put of unknown outcome" };
        runner.add(&format!("{name} takes effect before it is sent"), CHECK_FAILS, |mutant| {
            let call = seen_put(mutant)?;
            let is_later =
                |other: &&Call| other.restores == call.restores && other.reply.revision > call.reply.revision;
            let later = mutant.original.calls.iter().find(is_later)?;
            mutant.history.records[call.invoke_record].at = later.returned + 1;
            mutant.history.records[call.return_record].at = later.returned + 2;
            if !is_acknowledged {
                *mutant.outcome(call) = Outcome::Unknown { error: "timed out".to_owned() };
            }
            Some(())
        });
    }
    runner.add("a put takes effect after it was acknowledged", CHECK_FAILS, |mutant| {
        let calls = &mutant.original.calls;
        let (call, earlier) = mutant.call_with(|call| {
            let is_earlier = |other: &&Call| other.restores == call.restores && other.returned < call.invoked;
            calls.iter().filter(|other| call.wrote() && other.wrote()).rfind(is_earlier)
        })?;
        mutant.history.records[call.invoke_record].at = earlier.invoked - 2;
        mutant.history.records[call.return_record].at = earlier.invoked - 1;
        Some(())
    });
}

fn deletes(runner: &mut MutantRunner) {
    type Miscount = fn(i64) -> Option<i64>;
    let miscounts: [(&str, Miscount); 4] = [
        ("one key too many", |deleted| (deleted > 0).then_some(deleted + 1)),
        ("one key too few", |deleted| (deleted > 0).then_some(deleted - 1)),
        ("a key that was absent", |deleted| (deleted == 0).then_some(1)),
        ("a negative number of keys", |_| Some(-1)),
    ];
    for (what, miscount) in miscounts {
        runner.add(&format!("a delete counts {what}"), CHECK_FAILS, |mutant| {
            let original = mutant.original;
            let (call, deleted) = mutant.call_with(|call| {
                let [OpResult::Delete { deleted }] = call.reply.results[..] else { return None };
                let (key, end) = keys_of(&call.ops()[0]);
                miscount(deleted).filter(|_| original.is_certain(key, end, call))
            })?;
            mutant.reply(call).results[0] = OpResult::Delete { deleted };
            Some(())
        });
    }
}

fn transactions(runner: &mut MutantRunner) {
    let guarded = |call: &Call| matches!(&call.request, Request::Txn(txn) if txn.when.len() == 1);
    let set_guard = |mutant: &mut Mutant, call: &Call, mod_revision| {
        let Request::Txn(txn) = mutant.request(call) else { return None };
        txn.when[0].mod_revision = mod_revision;
        Some(())
    };
    runner.add("a transaction goes ahead on a revision that its key never had", CHECK_FAILS, |mutant| {
        let call = mutant.call(|call| guarded(call) && call.reply.succeeded)?;
        set_guard(mutant, call, UNUSED)
    });
    runner.add("a transaction creates a key that exists", CHECK_FAILS, |mutant| {
        let original = mutant.original;
        let call = mutant.call(|call| {
            let Request::Txn(txn) = &call.request else { return false };
            let [Compare { key, mod_revision: 1.. }] = &txn.when[..] else { return false };
            call.reply.succeeded && original.is_certain(key, &None, call)
        })?;
        set_guard(mutant, call, 0)
    });
    runner.add("a transaction is refused on a true comparison", CHECK_FAILS, |mutant| {
        let call = mutant.call(|call| guarded(call) && !call.reply.succeeded && !call.ops().is_empty())?;
        set_guard(mutant, call, call.kvs().first().map_or(0, |kv| kv.mod_revision))
    });
    for succeeded in [true, false] {
        runner.add(&format!("a transaction says {succeeded} and runs the other branch"), CHECK_FAILS, |mutant| {
            let call = mutant.call(|call| guarded(call) && call.reply.succeeded != succeeded)?;
            mutant.reply(call).succeeded = succeeded;
            Some(())
        });
    }
    type Edit = fn(&mut Vec<OpResult>);
    let edits: [(&str, Edit); 3] = [
        ("a result too few", |results| _ = results.pop()),
        ("a result too many", |results| results.push(OpResult::Put)),
        ("its results in another order", |results| results.reverse()),
    ];
    let writes_two = |call: &Call| matches!(call.ops(), [Op::Range { .. }, Op::Put { .. }, Op::Put { .. }]);
    for (what, edit) in edits {
        runner.add(&format!("a transaction has {what}"), CHECK_FAILS, |mutant| {
            let call = mutant.call(writes_two)?;
            let mut results = call.reply.results.to_vec();
            edit(&mut results);
            mutant.reply(call).results = results.into();
            Some(())
        });
    }
    runner.add("a transaction reads what it writes only afterwards", CHECK_FAILS, |mutant| {
        let call = mutant.call(writes_two)?;
        let own = mutant.original.puts().find(|put| put.call.id == call.id)?;
        mutant.edit_kvs(call, |kvs| *kvs = vec![own.version])
    });
    runner.add("only half of a transaction takes effect", Failure("durability"), |mutant| {
        let call = mutant.call(|call| call.restores == 0 && writes_two(call))?;
        mutant.original.calls.last().filter(|last| last.restores == 0)?;
        let Request::Txn(txn) = mutant.request(call) else { return None };
        let lost = Op::Put { key: "/quorate/lost".into(), value: "lost".into(), lease: 0 };
        txn.then = txn.then.iter().cloned().chain([lost]).collect();
        mutant.reply(call).results = call.reply.results.iter().cloned().chain([OpResult::Put]).collect();
        Some(())
    });
}

fn compactions(runner: &mut MutantRunner) {
    let compaction = |mutant: &mut Mutant| {
        mutant.call_with(|call| if let Request::Compact { revision } = call.request { Some(revision) } else { None })
    };
    runner.add("a future revision is compacted", CHECK_FAILS, |mutant| {
        let (call, _) = compaction(mutant)?;
        *mutant.request(call) = Request::Compact { revision: call.reply.revision + 1 };
        Some(())
    });
    for (what, lower) in [("the same revision", 0), ("an earlier revision", 1)] {
        runner.add(&format!("a compaction is followed by one of {what}"), CHECK_FAILS, |mutant| {
            let (call, revision) = compaction(mutant)?;
            let reply = mutant.reply_after(call, None);
            mutant.insert_call(call, Request::Compact { revision: revision - lower }, Outcome::Ok(reply))
        });
    }
    runner.add("a past revision is refused as a future one", CHECK_FAILS, |mutant| {
        let (call, _) = compaction(mutant)?;
        let error = "etcdserver: mvcc: required revision is a future revision".to_owned();
        *mutant.outcome(call) = Outcome::Unknown { error };
        Some(())
    });
}

fn restores(runner: &mut MutantRunner) {
    runner.add("the store goes back without a restore", CHECK_FAILS, |mutant| {
        mutant.remove(|event| matches!(event, Event::Restore { .. }))
    });
    for (what, shift) in [("more", -10), ("less", 10)] {
        runner.add(&format!("a restore brings back {what} than its snapshot"), CHECK_FAILS, |mutant| {
            let record = mutant.record(|event| matches!(event, Event::Snapshot { .. }))?;
            let Event::Snapshot { revision, .. } = mutant.event(record) else { return None };
            *revision += shift;
            Some(())
        });
    }
}
