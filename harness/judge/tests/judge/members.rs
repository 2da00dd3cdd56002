//! The checks `members-agree`, `one-leader` and `no-panic`.

use crate::script::*;
use quorate_judge::Verdict;
use quorate_judge::history::*;

fn hash(member: &str, compact_revision: i64, hash: u32) -> Event {
    Event::Hash { member: member.to_owned(), revision: 9, compact_revision, hash }
}

#[test]
fn hashes_must_match_where_both_revisions_do() {
    assert_eq!(
        failed(&Script::new().event(hash("etcd-0", 3, 1)).event(hash("etcd-1", 3, 2)).judge()),
        ["members-agree"]
    );
    assert!(failed(&Script::new().event(hash("etcd-0", 3, 1)).event(hash("etcd-1", 4, 2)).judge()).is_empty());
}

#[test]
fn only_a_member_in_the_quorum_must_catch_up() {
    let behind = |in_quorum| {
        Script::new().event(Event::Settled { member: "etcd-0".to_owned(), revision: 5, target: 9, in_quorum }).judge()
    };
    assert_eq!(failed(&behind(true)), ["members-agree"]);
    assert!(failed(&behind(false)).is_empty());
}

fn settled(member: &str, revision: i64, in_quorum: bool) -> Event {
    Event::Settled { member: member.to_owned(), revision, target: 9, in_quorum }
}

/// Returns the verdict of `members-agree` on a history with two members that caught up, and these events.
fn agreement(events: &[Event]) -> Verdict {
    let mut script = Script::new();
    script.event(settled("etcd-0", 9, true)).event(settled("etcd-1", 9, true));
    for event in events {
        script.event(event.clone());
    }
    check(&script.judge(), "members-agree").verdict
}

#[test]
fn hashes_that_cannot_be_compared_do_not_pass() {
    assert_eq!(agreement(&[hash("etcd-0", 3, 1), hash("etcd-1", 4, 2)]), Verdict::Inconclusive);
    assert_eq!(agreement(&[hash("etcd-0", 3, 1), hash("etcd-1", 3, 1)]), Verdict::Pass);
    assert_eq!(agreement(&[]), Verdict::Inconclusive);
}

#[test]
fn a_member_that_is_silent_at_the_end_is_inconclusive_without_a_final_wait() {
    let names = ["etcd-0", "etcd-1", "etcd-2"];
    let peer = |name: &str| Peer { id: 1, name: name.to_owned(), peer_urls: Vec::new(), learner: false };
    let mut script = Script::new();
    for name in names {
        script.event(Event::Status { member: name.to_owned(), status: None });
    }
    script.event(Event::Membership { members: names.map(peer).into() });
    let judgement = script.event(settled("etcd-0", 9, true)).event(settled("etcd-1", 9, true)).judge();
    let check = check(&judgement, "members-serve");
    assert_eq!((check.verdict, &*check.summary), (Verdict::Inconclusive, "etcd-2 did not answer at the end"));
}

#[test]
fn a_member_outside_the_quorum_passes_only_at_the_target() {
    let outside = |revision| settled("etcd-2", revision, false);
    assert_eq!(agreement(&[outside(1)]), Verdict::Inconclusive);
    assert_eq!(agreement(&[outside(9999)]), Verdict::Inconclusive);
    assert_eq!(agreement(&[outside(9), hash("etcd-0", 3, 1), hash("etcd-1", 3, 1)]), Verdict::Pass);
    assert_eq!(agreement(&[outside(1), hash("etcd-0", 3, 1), hash("etcd-1", 3, 2)]), Verdict::Fail);
}

const CAPNSLOG: &str = "2024-01-01 10:00:00.000000 I | raft: 1 became leader at term 2";
const ZAP: &str =
    r#"{"level":"info","logger":"raft","caller":"etcdserver/zap_raft.go:77","msg":"2 became leader at term 2"}"#;

#[test]
fn two_members_must_not_log_that_they_won_one_term() {
    let mut script = Script::new();
    script.serve(&[0, 1], 1, 2, 0).log("etcd-0", Role::Member, CAPNSLOG).at(10);
    assert_eq!(check(&script.judge(), "one-leader").verdict, Verdict::Pass);
    assert_eq!(failed(&script.log("etcd-1", Role::Member, ZAP).judge()), ["one-leader"]);
}

#[test]
fn terms_begin_again_at_a_restore_and_in_another_cluster() {
    let first = || {
        let mut script = Script::new();
        script.status(0, 1, 2, 5).log("etcd-0", Role::Member, CAPNSLOG).at(10);
        script
    };
    let mut restored = first();
    restored
        .event(Event::Snapshot { name: "s".to_owned(), revision: 5 })
        .event(Event::Restore { snapshot: "s".to_owned() });
    assert!(failed(&restored.at(20).status(1, 2, 2, 5).log("etcd-1", Role::Member, ZAP).judge()).is_empty());
    let mut other = first();
    other.cluster = 0xc2;
    assert_eq!(failed(&other.status(1, 2, 2, 5).log("etcd-1", Role::Member, ZAP).judge()), ["cluster-id"]);
}

#[test]
fn a_logged_election_belongs_to_the_cluster_of_the_member_that_won() {
    let mut script = Script::new();
    script.status(0, 1, 2, 5).cluster = 0xc2;
    script.at(10).status(1, 2, 2, 5).at(20).log("etcd-0", Role::Member, CAPNSLOG).log("etcd-1", Role::Member, ZAP);
    assert_eq!(check(&script.judge(), "one-leader").summary, "2 terms had one leader each");
}

#[test]
fn a_status_from_the_middle_of_an_election_is_not_a_second_leader() {
    let polled = |revisions: [i64; 3]| {
        let mut script = Script::new();
        for (second, revision) in (0..).zip(revisions) {
            script.at(second * 1000).status(0, 1, 2, 5 + second as i64).status(1, 2, 2, revision);
        }
        script.judge()
    };
    assert!(failed(&polled([7, 8, 8])).is_empty());
    assert_eq!(failed(&polled([7, 8, 9])), ["one-leader"]);
}

#[test]
fn a_panic_fails_and_a_refusal_to_start_does_not() {
    let fails = |role, line| !failed(&Script::new().log("etcd-0", role, line).judge()).is_empty();
    assert!(fails(Role::Member, "panic: runtime error: invalid memory address or nil pointer dereference"));
    assert!(fails(Role::Member, "fatal error: concurrent map writes"));
    assert!(fails(Role::Member, r#"{"level":"panic","msg":"tocommit(9) is out of range [lastIndex(0)]"}"#));
    assert!(!fails(Role::Member, r#"{"level":"fatal","msg":"discovery failed","error":"no such file"}"#));
    assert!(!fails(Role::Member, "2024-01-01 10:00:00.000000 C | etcdmain: member 1 has already been bootstrapped"));
    assert!(!fails(Role::Other, "panic: the operator gave up"));
}
