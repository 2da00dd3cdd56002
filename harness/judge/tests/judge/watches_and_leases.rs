use crate::data::{ABC, three_keys};
use crate::script::*;
use quorate_judge::Verdict;
use quorate_judge::history::*;

fn watched(from: i64, replies: Vec<WatchReply>) -> String {
    let mut script = three_keys();
    script.watch(1, from, None);
    for reply in replies {
        script.delivered(1, reply);
    }
    summary(&script, "watches")
}

/// Of the one check that failed, or `pass`.
fn summary(script: &Script, name: &str) -> String {
    let judgement = script.judge();
    if check(&judgement, name).verdict == Verdict::Pass {
        return "pass".to_owned();
    }
    assert_eq!(failed(&judgement), [name]);
    check(&judgement, name).summary.clone()
}

#[test]
fn each_broken_promise_of_a_watch_is_named() {
    let [a, b, c] = ABC;
    let progress = |revision| WatchReply::Progress { revision };
    assert_eq!(watched(2, vec![events(&[a]), progress(2), events(&[b, c]), progress(4)]), "pass");
    assert_eq!(watched(2, vec![events(&[a, c])]), "a watch skipped an event");
    assert_eq!(watched(0, vec![WatchReply::Created { revision: 1 }, events(&[b])]), "a watch skipped an event");
    assert_eq!(watched(2, vec![events(&[a]), progress(4)]), "a watch skipped an event");
    assert_eq!(watched(2, vec![events(&ABC), events(&[a])]), "a watch went back in time");
    assert_eq!(watched(2, vec![events(&[a]), events(&[a])]), "a watch repeated or split a revision");
    assert_eq!(watched(2, vec![events(&[a, a])]), "a watch delivered an event twice");
    assert_eq!(watched(2, vec![progress(4), events(&ABC)]), "a progress notification overtook an event");
    assert_eq!(watched(2, vec![events(&ABC), progress(3)]), "a progress notification went back in time");
    assert_eq!(watched(3, vec![events(&ABC)]), "a watch began too early");
    assert_eq!(
        watched(2, vec![events(&ABC), events(&[("a", "", 5)])]),
        "a watch delivered a change that did not happen"
    );
}

#[test]
fn a_resumed_watch_owes_everything_after_the_last() {
    for (from, rest, expected) in [(3, &ABC[1..], "pass"), (4, &ABC[2..], "a watch skipped an event")] {
        let mut script = three_keys();
        script.watch(1, 2, None).delivered(1, events(&ABC[..1])).watch(2, from, Some(1)).delivered(2, events(rest));
        assert_eq!(summary(&script, "watches"), expected);
    }
}

#[test]
fn a_watch_must_deliver_an_unknown_delete_that_a_read_shows() {
    let mut script = three_keys();
    script.unknown(delete("c")).list(5, &ABC[..2]).watch(1, 2, None).delivered(1, events(&ABC));
    assert_eq!(summary(&script, "watches"), "pass");
    assert_ne!(summary(script.delivered(1, WatchReply::Progress { revision: 5 }), "watches"), "pass");
}

#[test]
fn watches_that_deliver_nothing_do_not_pass() {
    let mut script = Script::workload();
    script.watch(1, 2, None);
    for revision in 2..60 {
        script.put("a", &revision.to_string(), revision);
    }
    assert_eq!(check(&script.judge(), "watches").verdict, Verdict::Inconclusive);
}

const KEY: [(&str, &str, i64); 1] = [("k", "k1", 2)];

/// A key on a lease of 5 s.
fn leased() -> Script {
    let mut script = Script::workload();
    script.lease(Request::Grant { lease: 7, ttl: 5 }, Some(5)).op(put("k", "k1", 7), 2, OpResult::Put);
    script
}

#[test]
fn a_lease_may_lose_its_keys_only_after_its_last_promise() {
    let renewed = |gone_at| {
        summary(leased().at(4000).lease(Request::KeepAlive { lease: 7 }, Some(5)).at(gone_at).list(3, &[]), "leases")
    };
    assert_eq!(renewed(9100), "pass");
    assert_eq!(renewed(6000), "a lease lost its keys before its time");
}

#[test]
fn a_watch_can_show_that_a_lease_ended_early() {
    let mut script = leased();
    script.watch(1, 3, None).at(2000).delivered(1, events(&[("k", "", 3)]));
    assert_eq!(summary(&script, "leases"), "a lease lost its keys before its time");
}

#[test]
fn a_revocation_or_an_unknown_delete_excuses_an_early_loss() {
    let unknown = Outcome::Unknown { error: "timed out".to_owned() };
    assert_eq!(summary(leased().call(Request::Revoke { lease: 7 }, 1, unknown).list(3, &[]), "leases"), "pass");
    assert_eq!(summary(leased().unknown(delete("k")).list(3, &[]), "leases"), "pass");
}

#[test]
fn a_keep_alive_must_not_be_refused_early() {
    let refused = |at| summary(leased().at(at).lease(Request::KeepAlive { lease: 7 }, Some(0)), "leases");
    assert_eq!(refused(2000), "lease 7 ended before its time");
    assert_eq!(refused(5100), "pass");
}

#[test]
fn the_promise_of_a_deposed_leader_does_not_count() {
    let mut script = leased();
    script.status(0, 1, 2, 2).at(2000).status(1, 2, 3, 2).at(4000).lease(Request::KeepAlive { lease: 7 }, Some(5));
    assert_eq!(summary(script.at(8100).list(3, &[]), "leases"), "pass");
}

#[test]
fn a_revoked_lease_takes_its_keys() {
    let mut script = leased();
    assert_eq!(
        summary(script.lease(Request::Revoke { lease: 7 }, None).list(2, &KEY), "leases"),
        "lease 7 ended but left a key behind"
    );
}

#[test]
fn an_abandoned_lease_expires_unless_an_election_renewed_it() {
    assert_eq!(summary(leased().at(6000).list(2, &KEY), "leases"), "pass");
    assert_eq!(summary(leased().at(12_000).list(2, &KEY), "leases"), "lease 7 did not expire");
    let mut elected = leased();
    elected.status(0, 1, 2, 2).at(4900).status(0, 2, 3, 2);
    assert_eq!(summary(elected.at(12_000).list(2, &KEY), "leases"), "pass");
}
