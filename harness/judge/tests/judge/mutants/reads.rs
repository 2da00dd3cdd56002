//! Reads that return the wrong keys or values.

use super::Expected::Failure;
use super::mutant::Mutant;
use super::recording::{Call, Put, Recording, keys_of};
use super::{Expected, MutantRunner};
use crate::simulator::covers;
use quorate_judge::history::*;

const CHECK_FAILS: Expected = Failure("linearizability");

pub type IsKind = fn(&Call) -> bool;

pub const READS: [(&str, IsKind); 4] = [
    ("get", |call| matches!(call.request, Request::Op(Op::Range { end: None, serializable: false, .. }))),
    ("range", |call| matches!(call.request, Request::Op(Op::Range { end: Some(_), serializable: false, .. }))),
    ("serializable read", Call::is_serializable),
    ("read in a transaction", |call| matches!((&call.request, call.ops()), (Request::Txn(_), [Op::Range { .. }, ..]))),
];

pub fn mutate(runner: &mut MutantRunner) {
    for (kind, is_kind) in READS {
        values(runner, kind, is_kind);
        keys(runner, kind, is_kind);
    }
    limits(runner);
    read_back(runner);
    runner.add("a linearizable read repeats an earlier, stale reply", CHECK_FAILS, |mutant| {
        let original = mutant.original;
        let (call, earlier) = mutant.call_with(|call| {
            let reached = original.revision_before(call);
            let is_stale = |other: &&Call| other.request == call.request && other.reply.revision < reached;
            let is_read = matches!(call.request, Request::Op(Op::Range { serializable: false, .. }));
            original.calls.iter().filter(|other| is_read && other.restores == call.restores).rfind(is_stale)
        })?;
        *mutant.reply(call) = earlier.reply.clone();
        Some(())
    });
}

/// The first key that the call read, if an acknowledged put wrote that version.
fn known_version<'a>(original: &Recording, call: &'a Call) -> Option<&'a KeyValue> {
    let is_known = |kv: &&KeyValue| {
        original.versions_of(&kv.key, call).any(|version| KeyValue { lease: kv.lease, ..version } == **kv)
    };
    call.kvs().first().filter(is_known)
}

fn has_more(call: &Call) -> bool {
    matches!(call.reply.results.first(), Some(OpResult::Range { more: true, .. }))
}

fn is_certain(original: &Recording, call: &Call) -> bool {
    let (key, end) = keys_of(&call.ops()[0]);
    original.is_certain(key, end, call)
}

fn values(runner: &mut MutantRunner, kind: &str, is_kind: IsKind) {
    type Replace = fn(&Recording, &Call, &KeyValue) -> Option<KeyValue>;
    let replacements: [(&str, Replace); 7] = [
        ("a value that nobody wrote", |_, _, kv| Some(KeyValue { value: "invented".into(), ..kv.clone() })),
        ("too high a mod_revision", |_, _, kv| Some(KeyValue { mod_revision: kv.mod_revision + 1, ..kv.clone() })),
        ("too low a mod_revision", |_, _, kv| Some(KeyValue { mod_revision: kv.mod_revision - 1, ..kv.clone() })),
        ("no mod_revision", |_, _, kv| Some(KeyValue { mod_revision: 0, ..kv.clone() })),
        ("an overwritten value", |original, call, kv| {
            original.versions_of(&kv.key, call).filter(|version| version.mod_revision < kv.mod_revision).last()
        }),
        ("a value from its future", |original, call, kv| {
            original.versions_of(&kv.key, call).find(|version| version.mod_revision > call.reply.revision)
        }),
        ("another key's value", |original, _, kv| {
            let other = original.puts().find(|put| put.version.key != kv.key)?;
            Some(KeyValue { value: other.version.value, ..kv.clone() })
        }),
    ];
    for (what, replace) in replacements {
        runner.add(&format!("a {kind} returns {what}"), CHECK_FAILS, |mutant| {
            let original = mutant.original;
            let (call, wrong) = mutant
                .call_with(|call| is_kind(call).then(|| replace(original, call, known_version(original, call)?))?)?;
            mutant.edit_kvs(call, |kvs| kvs[0] = wrong)
        });
    }
}

fn keys(runner: &mut MutantRunner, kind: &str, is_kind: IsKind) {
    let with_keys = |mutant: &mut Mutant| mutant.call(|call| is_kind(call) && !call.kvs().is_empty());
    runner.add(&format!("a {kind} leaves a key out"), CHECK_FAILS, |mutant| {
        let original = mutant.original;
        let call = mutant.call(|call| is_kind(call) && !call.kvs().is_empty() && is_certain(original, call))?;
        mutant.edit_kvs(call, |kvs| _ = kvs.remove(0))
    });
    runner.add(&format!("a {kind} returns a key twice"), CHECK_FAILS, |mutant| {
        let call = with_keys(mutant)?;
        mutant.edit_kvs(call, |kvs| kvs.insert(0, kvs[0].clone()))
    });
    for (what, key) in [("a key outside its range", "/quorate/!"), ("another program's key", "/other")] {
        runner.add(&format!("a {kind} returns {what}"), CHECK_FAILS, |mutant| {
            let call = mutant.call(|call| is_kind(call) && !call.kvs().is_empty() && !call.read_back)?;
            mutant.edit_kvs(call, |kvs| kvs[0].key = key.into())
        });
    }
    runner.add(&format!("a {kind} returns a deleted key"), CHECK_FAILS, |mutant| {
        let original = mutant.original;
        let (call, deleted) = mutant.call_with(|call| {
            let (key, end) = keys_of(call.ops().first().filter(|_| is_kind(call) && !has_more(call))?);
            let is_deleted = |put: &Put| {
                covers(key, end, &put.version.key)
                    && put.call.returned < call.invoked
                    && put.version.mod_revision < call.reply.revision
                    && call.kvs().iter().all(|kv| kv.key != put.version.key)
            };
            is_certain(original, call).then(|| original.puts().filter(is_deleted).last())?
        })?;
        mutant.edit_kvs(call, |kvs| kvs.insert(kvs.partition_point(|kv| kv.key < deleted.version.key), deleted.version))
    });
    runner.add(&format!("a {kind} with no limit says that there is more"), CHECK_FAILS, |mutant| {
        let call = mutant.call(|call| is_kind(call) && matches!(call.ops()[0], Op::Range { limit: 0, .. }))?;
        mutant.set_more(call, true)
    });
}

fn limits(runner: &mut MutantRunner) {
    let several = |mutant: &mut Mutant| mutant.call(|call| call.kvs().len() >= 2 && !call.read_back);
    runner.add("a range is out of order", CHECK_FAILS, |mutant| {
        let call = several(mutant)?;
        mutant.edit_kvs(call, |kvs| kvs.swap(0, 1))
    });
    runner.add("a range returns a key that nobody wrote", CHECK_FAILS, |mutant| {
        let call = several(mutant)?;
        mutant.edit_kvs(call, |kvs| kvs[1].key = format!("{}!", kvs[0].key).into())
    });
    runner.add("a range exceeds its limit", CHECK_FAILS, |mutant| {
        let call = several(mutant)?;
        mutant.set_limit(call, call.kvs().len() - 1)
    });
    runner.add("a range stops short of its limit", CHECK_FAILS, |mutant| {
        let call = mutant.call(has_more)?;
        mutant.edit_kvs(call, |kvs| _ = kvs.pop())
    });
    runner.add("a range that its limit cut says that there is no more", CHECK_FAILS, |mutant| {
        let original = mutant.original;
        let call = mutant.call(|call| has_more(call) && is_certain(original, call))?;
        mutant.set_more(call, false)
    });
    runner.add("a range that just fits its limit says that there is more", CHECK_FAILS, |mutant| {
        let original = mutant.original;
        let call = mutant.call(|call| call.kvs().len() >= 2 && !has_more(call) && is_certain(original, call))?;
        mutant.set_limit(call, call.kvs().len())?;
        mutant.set_more(call, true)
    });
}

fn read_back(runner: &mut MutantRunner) {
    // A page of the read-back, and the place in it of a key that only acknowledged calls wrote.
    let certain_key = |mutant: &mut Mutant| {
        let original = mutant.original;
        let page = mutant.call(|call| call.read_back && call.kvs().len() > 50)?;
        let is_certain = |kv: &KeyValue| original.is_certain(&kv.key, &None, page);
        mutant.pick(page.kvs().iter().enumerate(), |(place, kv)| is_certain(kv).then_some((page, place)))
    };
    runner.add("the read-back lacks a key", Failure("durability"), |mutant| {
        let (page, place) = certain_key(mutant)?;
        mutant.edit_kvs(page, |kvs| _ = kvs.remove(place))
    });
    runner.add("the read-back has a damaged value", Failure("durability"), |mutant| {
        let (page, place) = certain_key(mutant)?;
        mutant.edit_kvs(page, |kvs| kvs[place].value = "damaged".into())
    });
    runner.add("the read-back is empty", Failure("durability"), |mutant| {
        let (page, _) = certain_key(mutant)?;
        mutant.edit_kvs(page, Vec::clear)
    });
    runner.add("the read-back stops after its first page", Expected::NoPass, |mutant| {
        let (page, _) = certain_key(mutant)?;
        mutant.edit_kvs(page, |kvs| kvs.truncate(50))?;
        mutant.set_limit(page, 50)?;
        mutant.set_more(page, true)
    });
}
