//! Durability, cluster ID and linearizability, on known-good and known-bad histories.

use crate::script::*;
use quorate_judge::history::*;
use quorate_judge::{Check, Verdict};

/// Returns a history that puts the keys a, b and c at revisions 2, 3 and 4, and then lists them three times.
pub fn three_keys() -> Script {
    let mut script = Script::workload();
    script.put("a", "a1", 2).put("b", "b1", 3).put("c", "c1", 4).list(4, &ABC).list(4, &ABC).list(4, &ABC);
    script
}

pub const ABC: [(&str, &str, i64); 3] = [("a", "a1", 2), ("b", "b1", 3), ("c", "c1", 4)];

fn linearizability(script: &Script) -> Check {
    check(&script.judge(), "linearizability").clone()
}

#[test]
fn a_read_back_in_pages_passes_only_once_it_is_complete() {
    let mut script = three_keys();
    script.event(Event::WorkloadStopped).op(list("", 2), 4, found(&ABC[..2], true));
    assert_eq!(check(&script.judge(), "durability").verdict, Verdict::Inconclusive);
    script.op(list("c", 2), 4, found(&ABC[2..], false));
    assert_eq!(script.judge().verdict, Verdict::Inconclusive, "the keys between b and c were never read");
    script.op(list("b\0", 2), 4, found(&ABC[2..], false));
    assert_eq!(script.judge().verdict, Verdict::Pass);
}

#[test]
fn a_lost_put_an_old_value_and_a_lost_delete_each_fail_durability() {
    assert!(failed(&three_keys().read_back(4, &ABC[..2]).judge()).contains(&"durability"));
    assert!(failed(&three_keys().put("a", "a2", 5).read_back(5, &ABC).judge()).contains(&"durability"));
    let resurrected = three_keys().op(delete("a"), 5, OpResult::Delete { deleted: 1 }).read_back(5, &ABC).judge();
    assert!(failed(&resurrected).contains(&"durability"));
}

#[test]
fn an_unknown_write_may_land_between_two_pages() {
    let mut script = three_keys();
    script.unknown(put("c", "c2", 0)).event(Event::WorkloadStopped).op(list("", 2), 4, found(&ABC[..2], true));
    assert_eq!(script.op(list("b\0", 2), 5, found(&[("c", "c2", 5)], false)).judge().verdict, Verdict::Pass);
}

#[test]
fn an_unknown_delete_explains_a_missing_key_only_with_a_free_revision() {
    assert_eq!(three_keys().unknown(delete("c")).read_back(5, &ABC[..2]).judge().verdict, Verdict::Pass);
    assert_eq!(failed(&three_keys().unknown(delete("c")).read_back(4, &ABC[..2]).judge()), ["linearizability"]);
}

#[test]
fn one_unknown_delete_does_not_explain_two_losses() {
    let mut script = three_keys();
    script.unknown(delete("c")).list(5, &ABC[..2]).put("c", "c2", 6).list(7, &ABC[..2]);
    let found = linearizability(&script);
    assert_eq!(found.verdict, Verdict::Fail);
    assert_eq!(found.summary, "a read missed a key");
}

#[test]
fn a_write_that_was_never_sent_must_not_be_seen() {
    let mut script = three_keys();
    script.call(Request::Op(put("a", "a2", 0)), 1, Outcome::NotSent { error: "refused".to_owned() });
    let judgement = script.op(get("a"), 5, found(&[("a", "a2", 5)], false)).judge();
    assert!(check(&judgement, "linearizability").counterexample.join(" ").contains("never sent"));
}

#[test]
fn half_a_transaction_is_not_linearizable() {
    let mut script = three_keys();
    let request = Request::txn(vec![], vec![put("a", "a2", 0), put("b", "b2", 0)], vec![]);
    script
        .call(request, 1, Outcome::Unknown { error: "timed out".to_owned() })
        .list(5, &[("a", "a2", 5), ABC[1], ABC[2]]);
    assert_eq!(linearizability(&script).verdict, Verdict::Fail);
}

#[test]
fn two_swaps_from_one_revision_cannot_both_succeed() {
    let mut script = three_keys();
    for (value, revision) in [("a2", 5), ("a3", 6)] {
        let when = vec![Compare { key: "/quorate/a".into(), mod_revision: 2 }];
        let outcome = Outcome::Ok(script.reply(revision, vec![OpResult::Put]));
        script.call(Request::txn(when, vec![put("a", value, 0)], vec![]), 1, outcome);
    }
    assert_eq!(linearizability(&script).summary, "a transaction went ahead on a false comparison");
}

#[test]
fn a_stale_serializable_read_fails_only_with_strict_reads() {
    let mut script = three_keys();
    let stale = Op::Range { key: "/quorate/c".into(), end: None, limit: 0, serializable: true };
    script.op(stale, 3, found(&[], false)).read_back(4, &ABC);
    assert_eq!(script.judge().verdict, Verdict::Pass);
    script.header.strict_reads = true;
    let judgement = script.judge();
    assert_eq!(
        (failed(&judgement), judgement.causes[0].name.as_str()),
        (vec!["linearizability"], "stale-serializable-read")
    );
}

#[test]
fn a_restore_must_give_exactly_the_snapshot() {
    let restored = |revision, kvs: &[(&str, &str, i64)]| {
        let mut script = three_keys();
        script.event(Event::Snapshot { name: "s".to_owned(), revision: 3 });
        script.at(100).event(Event::Restore { snapshot: "s".to_owned() }).cluster = 0xc2;
        script.read_back(revision, kvs).judge().verdict
    };
    assert_eq!(restored(3, &ABC[..2]), Verdict::Pass);
    assert_eq!(restored(1_000_003, &ABC[..2]), Verdict::Pass);
    assert_eq!(restored(1_000_003, &ABC), Verdict::Fail);
    assert_eq!(restored(3, &ABC[..1]), Verdict::Fail);
}

#[test]
fn a_second_cluster_id_fails_without_a_workload_too() {
    let mut script = Script::new();
    script.status(0, 1, 2, 5).at(10).cluster = 0xc2;
    assert_eq!(failed(&script.status(0, 1, 2, 1).judge()), ["cluster-id"]);
}

#[test]
fn a_cluster_that_may_stay_down_needs_no_read_back_but_still_must_not_lose_data() {
    let mut script = three_keys();
    script.event(Event::StayedDown);
    assert!(script.judge().reason.unwrap().contains("stayed down"));
    assert_eq!(script.judge().verdict, Verdict::Pass);
    let mut came_back = three_keys();
    came_back.event(Event::StayedDown).event(Event::FinalMembers(Box::default()));
    assert_eq!(came_back.judge().verdict, Verdict::Inconclusive);
    assert!(failed(&script.read_back(4, &ABC[..2]).judge()).contains(&"durability"));
}

#[test]
fn a_recreated_cluster_must_have_all_of_its_old_data_or_none() {
    let recreated = |started_empty, revision, kvs: &[(&str, &str, i64)]| {
        let mut script = three_keys();
        script.event(Event::Snapshot { name: "volumes".to_owned(), revision: 4 });
        script.at(100).event(Event::Restore { snapshot: "volumes".to_owned() });
        if started_empty {
            script.event(Event::StartedEmpty);
        }
        script.read_back(revision, kvs).judge()
    };
    assert_eq!(recreated(false, 4, &ABC).verdict, Verdict::Pass);
    assert_eq!(recreated(false, 4, &ABC[..2]).verdict, Verdict::Fail);
    assert_eq!(recreated(false, 1, &[]).verdict, Verdict::Fail);
    assert_eq!(recreated(true, 4, &ABC[..1]).verdict, Verdict::Fail);
    let empty = recreated(true, 1, &[]);
    assert_eq!(empty.verdict, Verdict::Pass, "{:?}", empty.reason);
    assert!(empty.reason.unwrap().contains("without its old data"));
}

#[test]
fn only_a_replaced_cluster_may_start_empty() {
    assert_ne!(three_keys().event(Event::StartedEmpty).read_back(1, &[]).judge().verdict, Verdict::Pass);
}
