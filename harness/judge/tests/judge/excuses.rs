//! Tests each case that a check excuses, next to the most similar case that it must not excuse. The tests look at one
//! check by name, because another failed check could hide that this one wrongly passed.

use crate::data::{ABC, three_keys};
use crate::script::*;
use quorate_judge::Verdict::{self, Fail, Inconclusive, Pass};
use quorate_judge::history::*;

fn verdict_of(name: &str, script: &Script) -> Verdict {
    check(&script.judge(), name).verdict
}

fn timed_out() -> Outcome {
    Outcome::Unknown { error: "timed out".to_owned() }
}

fn restore(script: &mut Script, revision: i64) -> &mut Script {
    let now = script.now;
    script.event(Event::Snapshot { name: "s".to_owned(), revision }).at(now + 10);
    script.event(Event::Restore { snapshot: "s".to_owned() })
}

#[test]
fn replies_alone_show_another_cluster_and_when_it_first_answered() {
    let mut script = three_keys();
    script.at(100).cluster = 0xc2;
    script.call(Request::Op(get("a")), 50, Outcome::Ok(script.reply(1, vec![found(&[], false)])));
    script.at(110).list(1, &[]).at(200).list(1, &[]).status(0, 1, 2, 1);
    assert_eq!((verdict_of("cluster-id", &script), check(&script.judge(), "cluster-id").at), (Fail, Some(0.112)));
    assert!(check(&three_keys().judge(), "cluster-id").summary.ends_with("stayed c1"));
    assert!(
        check(&restore(&mut three_keys(), 4).list(4, &ABC).judge(), "cluster-id").summary.ends_with("last restore")
    );
}

#[test]
fn a_page_must_have_every_key_up_to_its_last_key() {
    let page =
        |kvs| verdict_of("durability", three_keys().event(Event::WorkloadStopped).op(list("", 2), 4, found(kvs, true)));
    assert_eq!([page(&ABC[..2]), page(&ABC[1..])], [Inconclusive, Fail]);
    let open = Op::Range { key: WORKLOAD_PREFIX.into(), end: Some("\0".into()), limit: 0, serializable: false };
    assert_eq!(
        verdict_of("durability", three_keys().event(Event::WorkloadStopped).op(open, 4, found(&ABC, false))),
        Pass
    );
}

#[test]
fn the_read_back_must_show_only_writes_acknowledged_before_it_began() {
    let read_at = |at| {
        let mut script = three_keys();
        script.at(100);
        script.call(Request::Op(put("d", "d1", 0)), 50, Outcome::Ok(script.reply(5, vec![OpResult::Put])));
        verdict_of("durability", script.at(at).read_back(4, &ABC))
    };
    assert_eq!([read_at(120), read_at(200)], [Pass, Fail]);
}

#[test]
fn another_value_is_excused_only_if_an_unknown_write_put_it_there_later() {
    let holds =
        |c| verdict_of("durability", three_keys().unknown(put("c", "c2", 0)).read_back(5, &[ABC[0], ABC[1], c]));
    assert_eq!([("c", "c2", 5), ("c", "c2", 4), ("c", "c2", 3), ("c", "c3", 5)].map(holds), [Pass, Fail, Fail, Fail]);
}

#[test]
fn a_missing_key_is_excused_only_by_a_removal_that_could_apply_to_it() {
    let guarded = |key: &str, mod_revision| {
        Request::txn(vec![Compare { key: format!("/quorate/{key}").into(), mod_revision }], vec![delete("c")], vec![])
    };
    let after = |requests: &[Request]| {
        let mut script = three_keys();
        requests.iter().for_each(|request| _ = script.call(request.clone(), 1, timed_out()));
        verdict_of("durability", script.read_back(9, &ABC[..2]))
    };
    let range = |from: &str, end: &str| Op::Delete {
        key: format!("/quorate/{from}").into(),
        end: Some(format!("/quorate/{end}").into()),
    };
    let alone = |op| after(&[Request::Op(op)]);
    assert_eq!([range("c", "d"), put("c", "c2", 7)].map(alone), [Pass; 2]);
    assert_eq!([range("a", "c"), put("c", "c2", 0), delete("b"), get("c")].map(alone), [Fail; 4]);
    assert_eq!(
        [("c", 4), ("b", 2), ("c", 3), ("c", 5)].map(|(key, at)| after(&[guarded(key, at)])),
        [Pass, Pass, Fail, Fail]
    );
    let rewritten = |guard| after(&[Request::Op(put("c", "c2", 0)), guard]);
    assert_eq!([guarded("c", 5), guarded("c", 3)].map(rewritten), [Pass, Fail]);
    let when = vec![Compare { key: "/quorate/b".into(), mod_revision: 5 }];
    assert_eq!(rewritten(Request::txn(when, vec![delete("b")], vec![])), Fail);
    assert_eq!(
        verdict_of("durability", three_keys().op(put("c", "c2", 7), 5, OpResult::Put).read_back(6, &ABC[..2])),
        Pass
    );
    let emptied = |kvs| {
        verdict_of("durability", three_keys().op(range("b", "d"), 5, OpResult::Delete { deleted: 2 }).read_back(5, kvs))
    };
    assert_eq!([emptied(&ABC[..1]), emptied(&ABC)], [Pass, Fail]);
}

#[test]
fn a_restore_must_keep_the_snapshots_keys_and_needs_its_own_linearizable_read_back() {
    let restored = |kvs| verdict_of("durability", restore(&mut three_keys(), 3).read_back(3, kvs));
    assert_eq!([restored(&ABC[..2]), restored(&ABC[..1])], [Pass, Fail]);
    assert_eq!(verdict_of("durability", restore(three_keys().read_back(4, &ABC), 4)), Inconclusive);
    let stale = Op::Range { key: WORKLOAD_PREFIX.into(), end: Some("/quorate0".into()), limit: 0, serializable: true };
    assert_eq!(
        verdict_of("durability", three_keys().event(Event::WorkloadStopped).op(stale, 4, found(&ABC, false))),
        Inconclusive
    );
}

#[test]
fn a_pass_needs_three_writes_and_three_reads_before_the_read_back() {
    let enough = |writes: i64, reads: usize| {
        let mut script = Script::workload();
        (0..writes).for_each(|n| _ = script.put("a", "a1", 2 + n));
        (0..reads).for_each(|_| _ = script.list(9, &[]));
        check(&script.unknown(delete("z")).read_back(9, &[]).judge(), "enough-calls").clone()
    };
    assert_eq!(
        [(3, 3), (2, 5), (5, 2)].map(|(writes, reads)| enough(writes, reads).verdict),
        [Pass, Inconclusive, Inconclusive]
    );
    assert_eq!(enough(4, 3).summary, "4 writes and 3 reads succeeded, and 1 call did not");
}

#[test]
fn a_panic_is_excused_only_just_after_that_members_removal() {
    let panic = |at, source, line| {
        verdict_of(
            "no-panic",
            Script::new().at(500).log("etcd-0", Role::Member, "removed member").at(at).log(source, Role::Member, line),
        )
    };
    let polled = "panic: failed to find local ID in cluster";
    assert_eq!(panic(1400, "etcd-0", polled), Pass);
    assert_eq!(
        [panic(1500, "etcd-0", polled), panic(600, "etcd-1", polled), panic(600, "etcd-0", "panic: other")],
        [Fail; 3]
    );
    assert_eq!(verdict_of("no-panic", Script::new().log("etcd-0", Role::Member, "ready")), Pass);
}

#[test]
fn two_members_that_caught_up_need_a_pair_of_comparable_hashes() {
    let settled = |member: &str| Event::Settled { member: member.to_owned(), revision: 9, target: 9, in_quorum: true };
    let hash = |member: &str, compact_revision| Event::Hash {
        member: member.to_owned(),
        revision: 9,
        compact_revision,
        hash: 1,
    };
    let mut script = Script::new();
    assert_eq!(verdict_of("members-agree", script.event(settled("a")).event(hash("a", 1)).event(hash("b", 2))), Pass);
    assert_eq!(verdict_of("members-agree", script.event(settled("b"))), Inconclusive);
    assert_eq!(
        check(&script.event(hash("c", 2)).judge(), "members-agree").summary,
        "2 members caught up, and 1 pair of hashes matched"
    );
}

#[test]
fn only_a_member_that_keeps_reporting_itself_as_leader_claims_a_term() {
    let polled = |claims: [(u64, u64); 3]| {
        let mut script = Script::new();
        for (second, (leader, term)) in (0..).zip(claims) {
            script.at(second * 1000).status(0, 1, 2, 5 + second as i64).status(1, leader, term, 5 + second as i64);
        }
        verdict_of("one-leader", &script)
    };
    assert_eq!([[(2, 2); 3], [(1, 2); 3], [(3, 2); 3], [(1, 2), (2, 2), (2, 2)]].map(polled), [Fail, Pass, Pass, Pass]);
}

#[test]
fn calls_are_judged_without_a_workload_unless_the_history_is_malformed() {
    let mut script = Script::new();
    script.put("a", "a1", 2).read_back(2, &[]);
    assert_eq!(failed(&script.judge()), ["durability", "linearizability"]);
    assert_eq!(script.event(Event::FaultHealed { fault: 9 }).judge().verdict, Inconclusive);
}

#[test]
fn a_temporary_etcd_prevents_a_pass_and_excuses_no_failure() {
    let mut script = Script::new();
    script.step(10, StepOutcome::Done).event(Event::TemporaryEtcd { how: "etcd-0 stopped".to_owned() });
    assert_eq!((script.judge().verdict, script.judge().reason.unwrap()), (Inconclusive, "etcd-0 stopped".to_owned()));
    script.put("a", "a1", 2).read_back(2, &[]);
    assert_eq!(script.judge().verdict, Fail);
}

#[test]
fn a_run_that_tested_less_passes_only_if_the_user_allows_it_but_can_always_fail() {
    let mut script = Script::new();
    script.step(10, StepOutcome::Done).event(Event::TestedLess { how: "no node was restarted".to_owned() });
    let reason = "nothing failed, but no node was restarted. To accept that as a pass, run with `--allow-partial`";
    assert_eq!((script.judge().verdict, script.judge().reason.unwrap()), (Inconclusive, reason.to_owned()));
    script.header.allows_partial = true;
    assert_eq!((script.judge().verdict, script.judge().reason.unwrap()), (Pass, "no node was restarted".to_owned()));
    assert!(script.judge().tested_less);
    script.header.allows_partial = false;
    script.put("a", "a1", 2).read_back(2, &[]);
    assert_eq!(script.judge().verdict, Fail);
}

#[test]
fn an_unfinished_step_is_inconclusive() {
    let mut script = Script::new();
    script.step(10, StepOutcome::Done);
    script.event(Event::StepStarted { step: 1, text: "wait: 1s".to_owned(), location: String::new() });
    assert_eq!(
        (script.judge().verdict, script.judge().reason.unwrap()),
        (Inconclusive, "the step `wait: 1s` never ended".to_owned())
    );
}

#[test]
fn an_empty_must_fail_excuses_only_one_failed_safety_check() {
    let mut script = three_keys();
    script.read_back(4, &ABC[..2]).header.must_fail = Some(MustFail::default());
    assert!(script.judge().reason.unwrap().ends_with("it broke `linearizability` too"));
}

#[test]
fn a_watch_must_deliver_only_its_own_keys_and_must_start_at_its_first_revision() {
    let mut script = three_keys();
    let member = "etcd-0".into();
    let key = "/quorate/b".into();
    script.event(Event::WatchOpened { watch: 1, client: 1, member, key, end: None, from: 2, resumes: None });
    assert_eq!(verdict_of("watches", script.delivered(1, events(&ABC[..1]))), Fail);
    let from = |from| verdict_of("watches", three_keys().watch(1, from, None).delivered(1, events(&ABC[1..])));
    assert_eq!([from(2), from(3), from(0)], [Fail, Pass, Pass]);
}

#[test]
fn a_resumed_watch_may_skip_events_after_a_compaction_or_a_restore() {
    let resumed = |end: fn(&mut Script) -> &mut Script| {
        let mut script = three_keys();
        end(script.watch(1, 2, None).delivered(1, events(&ABC[..1]))).put("d", "d1", 5);
        verdict_of("watches", script.watch(2, 5, Some(1)).delivered(2, events(&[("d", "d1", 5)])))
    };
    assert_eq!(resumed(|script| script), Fail);
    assert_eq!(resumed(|script| script.delivered(1, WatchReply::Compacted { revision: 4 })), Pass);
    assert_eq!(resumed(|script| restore(script, 4)), Pass);
}

#[test]
fn only_a_recent_disturbance_delays_a_leases_expiry() {
    let seen = |at, disturb: fn(&mut Script) -> &mut Script| {
        let mut script = Script::workload();
        script.lease(Request::Grant { lease: 7, ttl: 5 }, Some(5)).op(put("k", "k1", 7), 2, OpResult::Put);
        verdict_of("leases", disturb(script.at(4000)).at(at).list(2, &[("k", "k1", 2)]))
    };
    let fault: fn(&mut Script) -> &mut Script = |script| script.inject(1, "pause", &[]);
    assert_eq!([seen(18_500, fault), seen(19_500, fault)], [Pass, Fail]);
    assert_eq!([seen(7500, |script| script), seen(8500, |script| script)], [Pass, Fail]);
    assert_eq!(seen(12_000, |script| script.event(Event::Host { late: 600_000, slowdown: 1.0 })), Pass);
    assert_eq!(seen(12_000, |script| script.event(Event::Host { late: 400_000, slowdown: 1.0 })), Fail);
    assert_eq!(seen(12_000, |script| script.status(0, 1, 2, 2).status(0, 1, 2, 2)), Fail);
    assert_eq!(
        seen(12_000, |script| script.call(Request::Compact { revision: 2 }, 600, Outcome::Ok(script.reply(2, vec![])))),
        Pass
    );
    assert_eq!(
        seen(12_000, |script| script.call(Request::Compact { revision: 2 }, 400, Outcome::Ok(script.reply(2, vec![])))),
        Fail
    );
}

#[test]
fn starvation_is_a_mean_over_the_step_and_later_samples_do_not_count() {
    let verdict = |samples: &[(u64, f64)]| {
        let mut script = Script::new();
        samples.iter().for_each(|&(at, slowdown)| _ = script.at(at).event(Event::Host { late: 0, slowdown }));
        script.at(3000).fail(8000, "none").judge().verdict
    };
    assert_eq!([verdict(&[(4000, 6.0), (5000, 3.0)]), verdict(&[(4000, 6.0), (5000, 5.0)])], [Fail, Inconclusive]);
    assert_eq!([verdict(&[(8400, 9.0)]), verdict(&[(8600, 9.0)])], [Inconclusive, Fail]);
}

#[test]
fn a_busy_host_excuses_a_step_only_if_the_calls_that_succeeded_were_slow_too() {
    let verdict = |slowdown, (at, took)| {
        let mut script = Script::new();
        let reply = Outcome::Ok(script.reply(2, vec![OpResult::Put]));
        script
            .at(at)
            .call(Request::Op(put("a", "a1", 0)), took, reply)
            .at(4000)
            .event(Event::Host { late: 0, slowdown });
        verdict_of("quorum", script.call(Request::Op(get("a")), 2000, timed_out()).at(3000).fail(8000, "none"))
    };
    assert_eq!(verdict(3.4, (3500, 400)), Inconclusive);
    assert_eq!([verdict(2.5, (3500, 400)), verdict(3.4, (3500, 50)), verdict(3.4, (1000, 400))], [Fail; 3]);
}

#[test]
fn the_write_rate_counts_from_the_workloads_start() {
    let mut script = Script::new();
    script.at(9000).event(Event::WorkloadStarted).put("a", "a1", 2).at(10_000).read_back(2, &ABC[..1]);
    script.header.workload = true;
    script.header.min_write_rate = Some(0.9);
    assert_ne!(verdict_of("enough-calls", &script), Fail);
}

#[test]
fn a_failure_says_whether_the_rest_of_the_run_could_have_passed() {
    let also_inconclusive = |prepare: fn(&mut Script)| {
        let mut script = Script::new();
        script.step(10, StepOutcome::Done).log("etcd-0", Role::Member, "panic: runtime error: nil pointer");
        prepare(&mut script);
        script.judge().also_inconclusive
    };
    assert!(!also_inconclusive(|_| {}));
    assert!(also_inconclusive(|script| _ = script.event(Event::LabBroke { error: "no Docker".to_owned() })));
    assert!(also_inconclusive(|script| _ = script.fail(20, "none")));
}
