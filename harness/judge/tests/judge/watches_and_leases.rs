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
fn a_resumed_watch_must_not_repeat_the_last_ones_event() {
    let mut script = three_keys();
    script.watch(1, 2, None).delivered(1, events(&ABC[..1])).watch(2, 2, Some(1)).delivered(2, events(&ABC));
    assert_eq!(summary(&script, "watches"), "a watch repeated or split a revision");
}

#[test]
fn a_watch_that_is_never_closed_owes_its_own_keys_until_the_run_ends() {
    let verdict = |written: &str| {
        let mut script = three_keys();
        let (member, key) = ("etcd-0".into(), "/quorate/c".into());
        script.event(Event::WatchOpened { watch: 1, client: 1, member, key, end: None, from: 4, resumes: None });
        script.delivered(1, events(&ABC[2..]));
        (5..60).for_each(|revision| _ = script.put(written, &revision.to_string(), revision));
        check(&script.at(3000).event(Event::WorkloadStopped).judge(), "watches").verdict
    };
    assert_eq!([verdict("c"), verdict("a")], [Verdict::Inconclusive, Verdict::Pass]);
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

/// One event, and then so many writes before the watch is closed.
fn silent_for(writes: i64, closed: u64) -> Script {
    let mut script = three_keys();
    script.watch(1, 4, None).delivered(1, events(&ABC[2..]));
    for revision in 5..5 + writes {
        script.put("a", &revision.to_string(), revision);
    }
    script.at(closed).delivered(1, WatchReply::Closed { error: "closed by the client".to_owned() });
    script
}

#[test]
fn watches_that_fall_silent_do_not_pass_once_they_had_their_chance() {
    let verdict = |script: &Script| check(&script.judge(), "watches").verdict;
    assert_eq!(verdict(&silent_for(50, 3000)), Verdict::Inconclusive);
    assert_eq!(verdict(&silent_for(49, 3000)), Verdict::Pass);
    assert_eq!(verdict(&silent_for(50, 500)), Verdict::Pass);
    let reopened = |from, resumes| {
        verdict(silent_for(50, 500).watch(2, from, resumes).delivered(2, WatchReply::Created { revision: 54 }))
    };
    assert_eq!(reopened(5, Some(1)), Verdict::Inconclusive);
    assert_eq!(reopened(55, None), Verdict::Pass);

    let mut other = silent_for(50, 3000);
    let (member, key) = ("etcd-0".into(), "/quorate/b".into());
    other.event(Event::WatchOpened { watch: 2, client: 1, member, key, end: None, from: 5, resumes: None });
    assert_eq!(verdict(other.delivered(2, WatchReply::Progress { revision: 54 })), Verdict::Inconclusive);
}

#[test]
fn progress_and_compaction_must_not_be_ahead_of_a_later_read() {
    let read_after = |reply| {
        summary(three_keys().watch(1, 2, None).delivered(1, events(&ABC)).delivered(1, reply).list(6, &ABC), "watches")
    };
    assert_eq!(read_after(WatchReply::Progress { revision: 6 }), "pass");
    assert_eq!(read_after(WatchReply::Progress { revision: 7 }), "a progress notification ran ahead of the store");
    assert_eq!(read_after(WatchReply::Compacted { revision: 6 }), "pass");
    assert_eq!(read_after(WatchReply::Compacted { revision: 7 }), "a watch reported a compaction ahead of the store");
}

#[test]
fn a_compaction_cancels_only_a_watch_that_needs_an_earlier_revision() {
    let (compacted, progress) = (|revision| WatchReply::Compacted { revision }, WatchReply::Progress { revision: 9 });
    let needless = "a watch was cancelled over a compaction that did not affect it";
    assert_eq!(watched(2, vec![compacted(2)]), needless);
    assert_eq!(watched(2, vec![events(&ABC[..1]), compacted(3)]), needless);
    assert_eq!(watched(2, vec![events(&ABC[..1]), compacted(4)]), "pass");
    assert_eq!(watched(2, vec![events(&ABC), progress, compacted(7)]), "pass");
}

/// Revision 5 is put from 101 to 201 ms, and delivered just after `at`.
fn delivered_at(at: u64, acknowledged: bool) -> Script {
    let mut script = three_keys();
    let reply = Outcome::Ok(script.reply(5, vec![OpResult::Put]));
    let outcome = if acknowledged { reply } else { refusal("timed out") };
    script.watch(1, 5, None).at(100).call(Request::Op(put("d", "d1", 0)), 100, outcome);
    script.at(at).delivered(1, events(&[("d", "d1", 5)]));
    script
}

#[test]
fn an_event_comes_after_its_write_began_and_binds_later_reads() {
    for acknowledged in [true, false] {
        let early = "a write is ordered before an event that a watch had delivered";
        assert_eq!(summary(&delivered_at(50, acknowledged), "watches"), early);
        let read_at = |at| summary(delivered_at(150, acknowledged).at(at).list(4, &ABC), "watches");
        assert_eq!(read_at(160), "a linearizable read is older than an event that a watch had delivered");
        assert_eq!(read_at(150), "pass");
    }
}

#[test]
fn an_event_binds_neither_a_serializable_read_nor_a_restored_store() {
    let stale = Op::Range { key: "/quorate/d".into(), end: None, limit: 0, serializable: true };
    assert_eq!(summary(delivered_at(150, true).op(stale, 4, found(&[], false)), "watches"), "pass");
    let mut restored = delivered_at(150, true);
    restored.at(50).event(Event::Snapshot { name: "s".to_owned(), revision: 4 });
    restored.at(300).event(Event::Restore { snapshot: "s".to_owned() }).list(4, &ABC);
    assert_eq!(summary(&restored, "watches"), "pass");
}

fn refusal(error: &str) -> Outcome {
    Outcome::Unknown { error: error.to_owned() }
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
fn of_two_leases_that_one_read_finds_gone_the_one_that_ended_early_is_named() {
    for (early, other) in [("a", "z"), ("z", "a")] {
        let mut script = Script::workload();
        script.lease(Request::Grant { lease: 7, ttl: 1 }, Some(1)).op(put(other, "v1", 7), 2, OpResult::Put);
        script.lease(Request::Grant { lease: 8, ttl: 9 }, Some(9)).op(put(early, "v2", 8), 3, OpResult::Put);
        let judgement = script.at(3000).list(5, &[]).judge();
        let words = &check(&judgement, "leases").counterexample;
        assert!(
            words[0].contains("grant lease 8") && words[2].ends_with(&format!("return /quorate/{early}.")),
            "{words:?}"
        );
    }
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
fn a_promise_counts_unless_another_leader_was_seen_by_just_after_it() {
    let deposed_at = |at| {
        let mut script = leased();
        script.status(0, 1, 2, 2).at(4000).lease(Request::KeepAlive { lease: 7 }, Some(5)).at(at).status(1, 2, 3, 2);
        script.at(8000).list(3, &[]).judge()
    };
    assert!(failed(&deposed_at(4100)).is_empty());
    assert!(check(&deposed_at(5000), "leases").counterexample[0].ends_with("was promised the lease until 9.001 s."));
}

#[test]
fn a_lease_may_end_a_little_early_and_its_first_end_is_the_one_that_counts() {
    let refused = |script: &mut Script, at| _ = script.at(at).lease(Request::KeepAlive { lease: 7 }, Some(0));
    let mut script = leased();
    refused(&mut script, 4900);
    assert_eq!(summary(&script, "leases"), "pass");
    let mut script = leased();
    [2000, 6000].into_iter().for_each(|at| refused(&mut script, at));
    assert_eq!(summary(&script, "leases"), "lease 7 ended before its time");

    let revoke = Request::Revoke { lease: 7 };
    let mut twice = leased();
    twice
        .at(1000)
        .call(revoke.clone(), 2000, Outcome::Ok(leased().reply(1, Vec::new())))
        .at(1100)
        .lease(revoke.clone(), None);
    assert_ne!(summary(twice.at(2000).lease(Request::KeepAlive { lease: 7 }, Some(5)), "leases"), "pass");
    let mut unsure = leased();
    unsure.at(1000).call(revoke, 1, refusal("timed out"));
    assert_eq!(summary(unsure.at(2000).lease(Request::KeepAlive { lease: 7 }, Some(5)), "leases"), "pass");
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

#[test]
fn a_promised_lease_must_be_found() {
    let denied = |at, request: &Request| {
        summary(leased().at(at).call(request.clone(), 1, refusal("etcdserver: requested lease not found")), "leases")
    };
    let txn = |other| Request::txn(Vec::new(), vec![put("l", "l1", 7)], vec![put("m", "m1", other)]);
    for request in [Request::Op(put("l", "l1", 7)), txn(0), Request::Revoke { lease: 7 }] {
        assert_eq!(denied(500, &request), "lease 7 ended before its time");
        assert_eq!(denied(5100, &request), "pass");
    }
    assert_eq!(denied(500, &txn(8)), "pass");
    assert_eq!(denied(0, &txn(0)), "pass", "the grant was still in flight");
}

#[test]
fn a_revoked_lease_is_renewed_only_by_a_member_that_has_yet_to_hear() {
    let renewed = |script: &mut Script, at, ttl| {
        script.at(1000).lease(Request::Revoke { lease: 7 }, None);
        summary(script.at(at).lease(Request::KeepAlive { lease: 7 }, Some(ttl)), "leases")
    };
    assert_eq!(renewed(&mut leased(), 1500, 5), "lease 7 was renewed after its revocation");
    assert_eq!(renewed(&mut leased(), 1500, 0), "pass");
    assert_eq!(renewed(&mut leased(), 1100, 5), "pass");
    assert_eq!(renewed(leased().status(0, 1, 2, 2).at(500).status(1, 2, 3, 2), 1500, 5), "pass");
}

#[test]
fn a_time_out_puts_expiry_off_and_a_refusal_does_not() {
    let after = |outcome| {
        summary(leased().at(4000).call(Request::Compact { revision: 2 }, 1, outcome).at(12_000).list(2, &KEY), "leases")
    };
    assert_eq!(after(refusal("no answer within 2s")), "pass");
    assert_eq!(after(refusal("etcdserver: leader changed")), "pass");
    assert_eq!(after(refusal("etcdserver: mvcc: required revision has been compacted")), "lease 7 did not expire");
    assert_eq!(after(Outcome::NotSent { error: "no connection".to_owned() }), "lease 7 did not expire");
}
