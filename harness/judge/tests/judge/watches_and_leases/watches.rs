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

/// Returns the summary of the named check, which must be the only one that failed, or `pass` if it passed.
pub fn summary(script: &Script, name: &str) -> String {
    let judgement = script.judge();
    if check(&judgement, name).verdict == Verdict::Pass {
        return "pass".to_owned();
    }
    assert_eq!(failed(&judgement), [name]);
    check(&judgement, name).summary.clone()
}

#[test]
fn each_violation_of_a_watchs_order_has_its_own_summary() {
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
    assert_eq!(watched(2, vec![events(&ABC), progress(9), progress(5)]), "a progress notification went back in time");
    assert_eq!(watched(2, vec![events(&ABC), progress(9), progress(9)]), "pass");
    assert_eq!(watched(3, vec![events(&ABC)]), "a watch began too early");
    assert_eq!(
        watched(2, vec![events(&ABC), events(&[("a", "", 5)])]),
        "a watch delivered a change that did not happen"
    );
}

#[test]
fn a_resumed_watch_must_continue_where_the_earlier_watch_stopped() {
    for (from, rest, expected) in [(3, &ABC[1..], "pass"), (4, &ABC[2..], "a watch skipped an event")] {
        let mut script = three_keys();
        script.watch(1, 2, None).delivered(1, events(&ABC[..1])).watch(2, from, Some(1)).delivered(2, events(rest));
        assert_eq!(summary(&script, "watches"), expected);
    }
}

#[test]
fn a_resumed_watch_must_not_repeat_an_event_of_the_earlier_watch() {
    let mut script = three_keys();
    script.watch(1, 2, None).delivered(1, events(&ABC[..1])).watch(2, 2, Some(1)).delivered(2, events(&ABC));
    assert_eq!(summary(&script, "watches"), "a watch repeated or split a revision");
}

#[test]
fn a_watch_that_is_never_closed_must_deliver_its_keys_until_the_run_ends() {
    let verdict = |written: &str| {
        let mut script = three_keys();
        let member = "etcd-0".into();
        let key = "/quorate/c".into();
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

/// Returns a history in which a watch delivers one event, misses `writes` writes, and is closed at the time `closed`.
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
fn silent_watches_do_not_pass_if_they_had_time_to_deliver() {
    let verdict = |script: &Script| check(&script.judge(), "watches").verdict;
    assert_eq!(verdict(&silent_for(50, 3000)), Verdict::Inconclusive);
    assert_eq!(verdict(&silent_for(1, 3000)), Verdict::Inconclusive);
    assert_eq!(verdict(&silent_for(50, 500)), Verdict::Pass);
    let reopened = |from, resumes| {
        verdict(silent_for(50, 500).watch(2, from, resumes).delivered(2, WatchReply::Created { revision: 54 }))
    };
    assert_eq!(reopened(5, Some(1)), Verdict::Inconclusive);
    assert_eq!(reopened(55, None), Verdict::Pass);

    let mut other = silent_for(50, 3000);
    let member = "etcd-0".into();
    let key = "/quorate/b".into();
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
    let compacted = |revision| WatchReply::Compacted { revision };
    let progress = WatchReply::Progress { revision: 9 };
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
fn an_event_must_follow_its_write_and_later_reads_must_include_it() {
    for acknowledged in [true, false] {
        let early = "a write is ordered before an event that a watch had delivered";
        assert_eq!(summary(&delivered_at(50, acknowledged), "watches"), early);
        let read_at = |at| summary(delivered_at(150, acknowledged).at(at).list(4, &ABC), "watches");
        assert_eq!(read_at(160), "a linearizable read is older than an event that a watch had delivered");
        assert_eq!(read_at(150), "pass");
    }
}

#[test]
fn a_serializable_read_or_a_restored_store_may_be_older_than_an_event() {
    let stale = Op::Range { key: "/quorate/d".into(), end: None, limit: 0, serializable: true };
    assert_eq!(summary(delivered_at(150, true).op(stale, 4, found(&[], false)), "watches"), "pass");
    let mut restored = delivered_at(150, true);
    restored.at(50).event(Event::Snapshot { name: "s".to_owned(), revision: 4 });
    restored.at(300).event(Event::Restore { snapshot: "s".to_owned() }).list(4, &ABC);
    assert_eq!(summary(&restored, "watches"), "pass");
}

pub fn refusal(error: &str) -> Outcome {
    Outcome::Unknown { error: error.to_owned() }
}

#[test]
fn a_watch_is_created_first_and_says_nothing_after_its_end() {
    let created = |revision| WatchReply::Created { revision };
    let closed = WatchReply::Closed { error: "cancelled".to_owned() };
    for end in [closed, WatchReply::Compacted { revision: 4 }] {
        let replies = vec![events(&ABC[..1]), end, events(&ABC[1..])];
        assert_eq!(watched(2, replies), "a watch went on after it had ended");
    }
    assert_eq!(watched(2, vec![created(4), created(4)]), "a watch was created after it had begun");
    assert_eq!(watched(2, vec![events(&ABC), created(4)]), "a watch was created after it had begun");
    assert_eq!(watched(2, vec![created(0)]), "a watch reported a revision that no store has");
}

#[test]
fn a_watch_is_not_created_ahead_of_a_later_call() {
    let created = |revision| {
        let mut script = three_keys();
        script.watch(1, 2, None).delivered(1, WatchReply::Created { revision }).delivered(1, events(&ABC));
        summary(script.put("d", "d1", 5), "watches")
    };
    assert_eq!([created(3), created(4), created(5)], ["pass", "pass", "a watch was created ahead of the store"]);
}

#[test]
fn an_event_with_an_impossible_version_fails() {
    let mut script = Script::workload();
    script.put("a", "a1", 2).watch(1, 2, None).delivered(1, events(&[("a", "a1", 2)]));
    assert_eq!(summary(&script, "watches"), "pass");
    script.event(Event::ImpossibleEvent { watch: 1, delivered: "/quorate/a with version 2".to_owned() });
    assert_eq!(summary(&script, "watches"), "a watch gave a key a wrong version or revision");
}

#[test]
fn an_event_must_report_its_keys_previous_state_correctly() {
    // Each says whether the key was new, and what it held. The second event comes in a resumed watch.
    let said = |first: (bool, Option<&str>), second: (bool, Option<&str>)| {
        let event = |value: &str, revision, (created, previous): (bool, Option<&str>)| {
            let event = WatchEvent {
                key: "/quorate/a".into(),
                value: Some(value.into()),
                revision,
                created: Some(created),
                previous: previous.map(Text::from),
                lease: None,
            };
            WatchReply::Events(vec![event].into())
        };
        let mut script = Script::workload();
        script.put("a", "a1", 2).watch(1, 2, None).delivered(1, event("a1", 2, first));
        script.put("a", "a2", 3).watch(2, 3, Some(1)).delivered(2, event("a2", 3, second));
        summary(&script, "watches")
    };
    let new = (true, None);
    let changed = (false, Some("a1"));
    assert_eq!(said(new, changed), "pass");
    assert_eq!(said(new, (false, None)), "pass", "a compaction may hide the previous value");
    assert_eq!(said(new, new), "a watch mixed up a new key and a changed one");
    assert_eq!(said((false, None), changed), "a watch mixed up a new key and a changed one");
    assert_eq!(said(new, (false, Some("a2"))), "a watch gave a wrong previous value");
    assert_eq!(said((true, Some("a0")), changed), "a watch gave a wrong previous value");
}
