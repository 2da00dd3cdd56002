//! Leases that end early, outlive their end, or never existed.

use super::Expected::Failure;
use super::mutant::{Mutant, UNUSED};
use super::recording::{Call, Recording};
use super::{Expected, MutantRunner};
use quorate_judge::history::*;

const CHECK_FAILS: Expected = Failure("leases");
const SECOND: Micros = 1_000_000;

pub fn mutate(runner: &mut MutantRunner) {
    promises(runner);
    after_the_end(runner);
    never_granted(runner);
}

fn granted(call: &Call) -> Option<i64> {
    if let Request::Grant { lease, .. } = call.request { Some(lease) } else { None }
}

fn revoked(call: &Call) -> Option<i64> {
    if let Request::Revoke { lease } = call.request { Some(lease) } else { None }
}

fn is_renewal(call: &Call) -> bool {
    matches!(call.request, Request::KeepAlive { .. }) && call.reply.ttl > Some(0)
}

fn is_about(call: &Call, id: i64) -> bool {
    matches!(call.request, Request::Grant { lease, .. } | Request::KeepAlive { lease } if lease == id)
}

/// Returns the first put without a lease that began after `at`, with no restore between it and `call`.
fn put_after(original: &'static Recording, call: &Call, at: Micros) -> Option<&'static Call> {
    let later = original.calls.iter().filter(|later| later.restores == call.restores && later.invoked > at);
    later.into_iter().find(|later| matches!(later.request, Request::Op(Op::Put { lease: 0, .. })))
}

fn move_onto_lease(mutant: &mut Mutant, put: &Call, id: i64) -> Option<()> {
    let Request::Op(Op::Put { lease, .. }) = mutant.request(put) else { return None };
    *lease = id;
    Some(())
}

/// Returns when a watch first showed that the lease had ended, by delivering the deletion of a key that only the
/// lease's end deletes.
fn observed_end(original: &Recording, lease: i64) -> Option<Micros> {
    let own = format!("/state/{lease}/");
    let is_end = |event: &WatchEvent| event.value.is_none() && event.key.contains(&own);
    let messages = original.watches.iter().flat_map(|watch| &watch.messages);
    messages.filter(|message| message.events().iter().any(is_end)).map(|message| message.at).min()
}

/// Picks a lease that nobody revoked and that was seen to expire. Returns its grant, its ID and when the expiry was
/// seen.
fn expired(mutant: &mut Mutant) -> Option<(&'static Call, (i64, Micros))> {
    let original = mutant.original;
    let is_revoked = |id| {
        let revokes =
            |event: &Event| matches!(event, Event::Invoke { request, .. } if *request == Request::Revoke { lease: id });
        original.history.records.iter().any(|record| revokes(&record.event))
    };
    mutant.call_with(|call| {
        let lease = granted(call).filter(|lease| !is_revoked(*lease))?;
        original.calls.last().filter(|last| last.restores == call.restores)?;
        Some((lease, observed_end(original, lease)?))
    })
}

fn promises(runner: &mut MutantRunner) {
    for ttl in [0, 1] {
        runner.add(&format!("a grant gives {ttl} s, which is less than was asked for"), CHECK_FAILS, |mutant| {
            let (call, _) = mutant.call_with(granted)?;
            mutant.reply(call).ttl = Some(ttl);
            Some(())
        });
    }
    for ttl in [1, 4] {
        runner.add(&format!("a keep-alive gives {ttl} s, which is not the lease's TTL"), CHECK_FAILS, |mutant| {
            let call = mutant.call(|call| call.restores == 0 && is_renewal(call))?;
            mutant.reply(call).ttl = Some(ttl);
            Some(())
        });
    }
    runner.add("a lease expires before its TTL", CHECK_FAILS, |mutant| {
        let (grant, (lease, _)) = expired(mutant)?;
        *mutant.request(grant) = Request::Grant { lease, ttl: 60 };
        let promised = mutant.original.calls.iter().filter(|call| is_about(call, lease) && call.reply.ttl > Some(0));
        promised.for_each(|call| mutant.reply(call).ttl = Some(60));
        Some(())
    });
    runner.add("a keep-alive does not find a lease that was just promised", CHECK_FAILS, |mutant| {
        let calls = &mutant.original.calls;
        let call = mutant.call(|call| {
            let Request::KeepAlive { lease } = call.request else { return false };
            let grant = calls.iter().find(|grant| grant.restores == call.restores && granted(grant) == Some(lease));
            let age = grant.map(|grant| call.invoked - grant.returned);
            is_renewal(call) && age.is_some_and(|age| (SECOND * 5 / 4..2 * SECOND).contains(&age))
        })?;
        mutant.reply(call).ttl = Some(0);
        Some(())
    });
    runner.add("a put does not find a lease that was just granted", CHECK_FAILS, |mutant| {
        let (grant, lease) = mutant.call_with(granted)?;
        let put = Op::Put { key: "/quorate/refused".into(), value: "refused".into(), lease };
        let error = "etcdserver: requested lease not found".to_owned();
        mutant.insert_call(grant, Request::Op(put), Outcome::Unknown { error })
    });
}

fn after_the_end(runner: &mut MutantRunner) {
    // A revocation, its lease, and a put that began a second later.
    let revocation = |mutant: &mut Mutant| {
        let original = mutant.original;
        mutant.call_with(|call| Some((revoked(call)?, put_after(original, call, call.returned + SECOND)?)))
    };
    runner.add("a revoked lease is renewed", CHECK_FAILS, |mutant| {
        let (_, (lease, later)) = revocation(mutant)?;
        mutant.insert_call(later, Request::KeepAlive { lease }, Outcome::Ok(mutant.reply_after(later, Some(3))))
    });
    runner.add("a revoked lease is revoked again", CHECK_FAILS, |mutant| {
        let (_, (lease, later)) = revocation(mutant)?;
        mutant.insert_call(later, Request::Revoke { lease }, Outcome::Ok(mutant.reply_after(later, None)))
    });
    runner.add("a key is put on a revoked lease", CHECK_FAILS, |mutant| {
        let (_, (lease, later)) = revocation(mutant)?;
        move_onto_lease(mutant, later, lease)
    });
    runner.add("a revoked lease leaves a key behind", CHECK_FAILS, |mutant| {
        let original = mutant.original;
        let (call, lease) = mutant.call_with(revoked)?;
        original.calls.last().filter(|last| last.restores == call.restores)?;
        let grant = original.calls.iter().find(|grant| granted(grant) == Some(lease))?;
        let mut puts = original.puts().filter(|put| put.version.key.contains("/pulse/"));
        let put = puts.find(|put| put.call.invoked > grant.returned && put.call.returned < call.invoked)?;
        move_onto_lease(mutant, put.call, lease)
    });
    runner.add("an expired lease leaves a key behind", Expected::NoPass, |mutant| {
        let (grant, (lease, _)) = expired(mutant)?;
        let mut puts = mutant.original.puts().filter(|put| put.version.key.contains("/pulse/") && put.lease == 0);
        let put = puts.find(|put| put.call.invoked > grant.returned)?;
        move_onto_lease(mutant, put.call, lease)
    });
    runner.add("an expired lease is renewed", CHECK_FAILS, |mutant| {
        let (grant, (lease, ended)) = expired(mutant)?;
        let later = put_after(mutant.original, grant, ended + SECOND)?;
        mutant.insert_call(later, Request::KeepAlive { lease }, Outcome::Ok(mutant.reply_after(later, Some(3))))
    });
    runner.add("an expired lease is revoked", CHECK_FAILS, |mutant| {
        let (grant, (lease, ended)) = expired(mutant)?;
        let later = put_after(mutant.original, grant, ended)?;
        mutant.insert_call(later, Request::Revoke { lease }, Outcome::Ok(mutant.reply_after(later, None)))
    });
}

fn never_granted(runner: &mut MutantRunner) {
    let any_put =
        |mutant: &mut Mutant| mutant.call(|call| matches!(call.request, Request::Op(Op::Put { lease: 0, .. })));
    runner.add("a key is put on a lease that was never granted", CHECK_FAILS, |mutant| {
        let put = any_put(mutant)?;
        move_onto_lease(mutant, put, UNUSED)
    });
    runner.add("a lease that was never granted is renewed", CHECK_FAILS, |mutant| {
        let put = any_put(mutant)?;
        mutant.insert_call(put, Request::KeepAlive { lease: UNUSED }, Outcome::Ok(mutant.reply_after(put, Some(3))))
    });
    runner.add("a lease that was never granted is revoked", CHECK_FAILS, |mutant| {
        let put = any_put(mutant)?;
        mutant.insert_call(put, Request::Revoke { lease: UNUSED }, Outcome::Ok(mutant.reply_after(put, None)))
    });
    runner.add("a key is put on a lease before its grant", CHECK_FAILS, |mutant| {
        let calls = &mutant.original.calls;
        let (_, (lease, put)) = mutant.call_with(|grant| {
            let earlier = calls.iter().filter(|put| put.restores == grant.restores && put.returned < grant.invoked);
            let put = earlier.into_iter().rfind(|put| matches!(put.request, Request::Op(Op::Put { lease: 0, .. })))?;
            Some((granted(grant)?, put))
        })?;
        move_onto_lease(mutant, put, lease)
    });
}
