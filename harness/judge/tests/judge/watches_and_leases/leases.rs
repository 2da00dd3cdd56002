use super::watches::{refusal, summary};
use crate::script::*;
use quorate_judge::history::*;

pub const KEY: [(&str, &str, i64); 1] = [("k", "k1", 2)];

/// A key on a lease of 5 s.
pub fn leased() -> Script {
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
fn a_deposed_leader_may_renew_a_revoked_lease_only_if_its_successor_revoked_it() {
    let elected_at = |at| {
        let mut script = leased();
        script.status(0, 1, 2, 2).at(at).status(1, 2, 3, 2);
        let revoked = Outcome::Ok(script.reply(3, Vec::new()));
        script.at(2000).call(Request::Revoke { lease: 7 }, 1, revoked);
        summary(script.at(4000).lease(Request::KeepAlive { lease: 7 }, Some(5)), "leases")
    };
    assert_eq!(elected_at(1000), "pass");
    assert_eq!(elected_at(3000), "lease 7 was renewed after its revocation");
}

#[test]
fn a_keep_alive_counts_unless_a_new_leader_appears_just_after_it() {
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
        .call(revoke.clone(), 2000, Outcome::Ok(leased().reply(2, Vec::new())))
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
fn only_a_member_that_has_not_applied_a_revocation_may_renew_the_lease() {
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
fn a_timeout_delays_expiry_and_a_refusal_does_not() {
    let after = |outcome| {
        summary(leased().at(4000).call(Request::Compact { revision: 2 }, 1, outcome).at(12_000).list(2, &KEY), "leases")
    };
    assert_eq!(after(refusal("no answer within 2s")), "pass");
    assert_eq!(after(refusal("etcdserver: leader changed")), "pass");
    assert_eq!(after(refusal("etcdserver: mvcc: required revision has been compacted")), "lease 7 did not expire");
    assert_eq!(after(Outcome::NotSent { error: "no connection".to_owned() }), "lease 7 did not expire");
}

#[test]
fn a_lease_that_has_ended_cannot_be_used() {
    let ended = || {
        let mut script = leased();
        script.at(5500).lease(Request::KeepAlive { lease: 7 }, Some(0)).at(6000);
        script
    };
    let renewed = summary(ended().lease(Request::KeepAlive { lease: 7 }, Some(5)), "leases");
    assert_eq!(renewed, "lease 7 was renewed after it had ended");
    assert_eq!(
        summary(ended().op(put("l", "l1", 7), 4, OpResult::Put), "leases"),
        "lease 7 was used after it had ended"
    );
    assert_eq!(
        summary(ended().lease(Request::Revoke { lease: 7 }, None), "leases"),
        "lease 7 was used after it had ended"
    );

    let mut twice = leased();
    twice.at(1000).lease(Request::Revoke { lease: 7 }, None).at(1000).lease(Request::Revoke { lease: 7 }, None);
    assert_eq!(summary(&twice, "leases"), "lease 7 was revoked twice");
}

#[test]
fn a_lease_that_nobody_asked_for_does_not_exist() {
    let never_granted = "lease 8 was used but never granted";
    assert_eq!(summary(leased().lease(Request::KeepAlive { lease: 8 }, Some(5)), "leases"), never_granted);
    assert_eq!(summary(leased().lease(Request::Revoke { lease: 8 }, None), "leases"), never_granted);
    assert_eq!(summary(leased().op(put("l", "l1", 8), 3, OpResult::Put), "leases"), never_granted);
    assert_eq!(summary(leased().lease(Request::KeepAlive { lease: 8 }, Some(0)), "leases"), "pass");
    let mut unsure = leased();
    unsure.call(Request::Grant { lease: 8, ttl: 5 }, 1, refusal("timed out"));
    assert_eq!(summary(unsure.lease(Request::KeepAlive { lease: 8 }, Some(5)), "leases"), "pass");
}

#[test]
fn a_revocation_has_taken_the_keys_by_the_revision_in_its_reply() {
    let read_meanwhile = |revision| {
        let mut script = leased();
        let revoked = Outcome::Ok(script.reply(3, Vec::new()));
        summary(
            script.at(1000).call(Request::Revoke { lease: 7 }, 500, revoked).at(1100).list(revision, &KEY),
            "leases",
        )
    };
    assert_eq!([read_meanwhile(2), read_meanwhile(3)], ["pass", "lease 7 ended but left a key behind"]);
}
