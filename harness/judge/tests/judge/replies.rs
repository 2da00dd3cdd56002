//! Tests replies that no correct etcd gives, each next to the most similar legal reply.

use crate::data::{ABC, three_keys};
use crate::script::*;
use quorate_judge::Verdict;
use quorate_judge::history::*;

/// The summary of `linearizability` if it failed, or `pass`.
fn summary(script: &Script) -> String {
    let judgement = script.judge();
    let check = check(&judgement, "linearizability");
    if check.verdict == Verdict::Pass { "pass".to_owned() } else { check.summary.clone() }
}

/// Adds a compaction that takes `took` milliseconds, while the store is at revision 4.
fn compact(script: &mut Script, revision: i64, took: u64) -> &mut Script {
    script.call(Request::Compact { revision }, took, Outcome::Ok(script.reply(4, Vec::new())))
}

#[test]
fn a_compaction_is_of_a_revision_that_exists_and_is_above_every_earlier_one() {
    assert_eq!(summary(compact(&mut three_keys(), 4, 1)), "pass");
    assert_eq!(summary(compact(&mut three_keys(), 5, 1)), "a future revision was compacted");
    let after_three = |revision, first_took| {
        let mut script = three_keys();
        compact(script.at(100), 3, first_took);
        summary(compact(script.at(110), revision, 1))
    };
    assert_eq!(after_three(4, 1), "pass");
    assert_eq!(after_three(2, 1), "a revision was compacted twice");
    assert_eq!(after_three(2, 50), "pass", "the lower one may have come first");
    assert_eq!(after_three(3, 50), "a revision was compacted twice");
}

#[test]
fn a_restored_store_may_be_compacted_again() {
    let mut script = three_keys();
    compact(script.event(Event::Snapshot { name: "s".to_owned(), revision: 4 }), 3, 1);
    script.at(100).event(Event::Restore { snapshot: "s".to_owned() });
    assert_eq!(summary(compact(&mut script, 3, 1)), "pass");
}

#[test]
fn only_a_revision_that_nobody_has_seen_may_be_refused_as_a_future_one() {
    let refused = |revision| {
        let error = "etcdserver: mvcc: required revision is a future revision".to_owned();
        summary(three_keys().call(Request::Compact { revision }, 1, Outcome::Unknown { error }))
    };
    assert_eq!([refused(5), refused(4)], ["pass", "a past revision was refused as a future one"]);
}

#[test]
fn the_revision_of_a_keep_alive_may_lag_and_that_of_a_grant_may_not() {
    let answered = |request: &Request, revision| {
        let mut script = three_keys();
        let reply = Reply { ttl: Some(5), ..script.reply(revision, Vec::new()) };
        summary(script.call(request.clone(), 1, Outcome::Ok(reply)).list(4, &ABC))
    };
    let grant = Request::Grant { lease: 7, ttl: 5 };
    let keep_alive = Request::KeepAlive { lease: 7 };
    assert_eq!([answered(&grant, 4), answered(&keep_alive, 3)], ["pass"; 2]);
    assert_eq!(answered(&grant, 3), "a reply has an older revision than an earlier reply");
    assert_eq!(answered(&keep_alive, 0), "a revision is older than the store");
    assert_eq!(answered(&keep_alive, 5), "a linearizable read returned stale data");
}

#[test]
fn a_value_that_is_put_twice_is_the_historys_fault() {
    let judgement = three_keys().unknown(put("c", "c1", 0)).read_back(4, &ABC).judge();
    assert_eq!((judgement.verdict, failed(&judgement)), (Verdict::Inconclusive, vec![]));
    assert_eq!(
        judgement.reason.unwrap(),
        "the history is malformed: call 7 puts the value \"c1\" again; every put needs a value of its own"
    );
}

#[test]
fn a_cluster_id_from_before_a_restore_or_of_zero_is_no_evidence() {
    let is_judged = |script: &Script| script.judge().checks.iter().any(|check| check.name == "cluster-id");
    let mut script = three_keys();
    assert!(is_judged(&script));
    script.event(Event::Snapshot { name: "s".to_owned(), revision: 4 });
    assert!(!is_judged(script.at(100).event(Event::Restore { snapshot: "s".to_owned() })));
    script.cluster = 0;
    assert!(!is_judged(script.list(4, &ABC)));
}

#[test]
fn the_election_of_a_temporary_etcd_in_a_start_script_is_not_the_clusters() {
    let mut script = Script::new();
    script.log("etcd-1", Role::Member, "raft: 8e9e05c52164694d became leader at term 2");
    script.at(100).status(0, 1, 2, 1).log("etcd-0", Role::Member, "raft: 1 became leader at term 2");
    assert_eq!(check(&script.judge(), "one-leader").summary, "1 term had one leader each");
}

#[test]
fn a_read_that_contradicts_itself_fails() {
    let mut script = crate::data::three_keys();
    script.event(Event::ImpossibleRead { call: 3, returned: "a count of 2 beside 3 keys".to_owned() });
    assert_eq!(failed(&script.judge()), ["linearizability"]);
}
