//! How long a lease is granted for, and how long it may live.

use super::leases::{KEY, leased};
use super::watches::{refusal, summary};
use crate::script::*;
use quorate_judge::Verdict::{self, Fail, Inconclusive, Pass};
use quorate_judge::history::*;

fn verdict(script: &Script) -> Verdict {
    check(&script.judge(), "leases").verdict
}

fn election_timeout(script: &mut Script, seconds: u64) -> &mut Script {
    script.event(Event::ElectionTimeout { member: "etcd-0".to_owned(), timeout: seconds * 1_000_000 })
}

#[test]
fn a_ttl_is_the_one_asked_for_or_etcds_minimum() {
    let granted = |ttl, timeout: Option<u64>| {
        let mut script = Script::workload();
        if let Some(timeout) = timeout {
            election_timeout(&mut script, timeout);
        }
        verdict(script.lease(Request::Grant { lease: 7, ttl: 3 }, Some(ttl)).op(put("k", "k1", 7), 2, OpResult::Put))
    };
    assert_eq!([2, 3, 4].map(|ttl| granted(ttl, Some(1))), [Fail, Pass, Fail]);
    assert_eq!([23, 24].map(|ttl| granted(ttl, Some(15))), [Pass, Fail]);
    assert_eq!(granted(23, None), Inconclusive);

    let renewed =
        |ttl| summary(election_timeout(&mut leased(), 1).lease(Request::KeepAlive { lease: 7 }, Some(ttl)), "leases");
    assert_eq!(renewed(4), "lease 7 got a shorter TTL than was asked for");
    assert_eq!(renewed(6), "lease 7 got a longer TTL than was asked for");
}

#[test]
fn a_new_leader_extends_a_lease_by_the_real_election_timeout() {
    let seen = |timeout, at| {
        let mut script = leased();
        election_timeout(&mut script, timeout).status(0, 1, 2, 2).at(4000).status(0, 2, 3, 2);
        verdict(script.at(at).list(2, &KEY))
    };
    assert_eq!([seen(1, 24_000), seen(15, 24_000), seen(15, 70_000)], [Fail, Pass, Fail]);
}

#[test]
fn a_lease_is_not_overdue_if_a_longer_election_timeout_may_have_been_logged_and_lost() {
    let log_ends = |at| {
        let end = Event::LogCutShort { source: "etcd-0".into(), role: Role::Member, reason: String::new() };
        verdict(leased().at(12_000).list(2, &KEY).at(at).event(end))
    };
    assert_eq!([log_ends(5000), log_ends(20_000)], [Inconclusive, Fail]);
}

#[test]
fn any_use_of_a_lease_that_is_long_overdue_shows_that_it_did_not_expire() {
    let overdue = "lease 7 did not expire";
    assert_eq!(summary(leased().at(60_000).lease(Request::KeepAlive { lease: 7 }, Some(5)), "leases"), overdue);
    assert_eq!(summary(leased().at(60_000).lease(Request::Revoke { lease: 7 }, None), "leases"), overdue);
    assert_eq!(summary(leased().at(60_000).op(put("l", "l1", 7), 3, OpResult::Put), "leases"), overdue);
}

#[test]
fn a_later_fault_does_not_excuse_a_lease_that_was_already_overdue() {
    let mut script = leased();
    script.at(12_000).list(2, &KEY).at(13_000).inject(1, "pause", &["etcd-1"]).heal(1).list(2, &KEY);
    assert_eq!(summary(&script, "leases"), "lease 7 did not expire");
}

#[test]
fn only_elections_can_delay_expiry_indefinitely() {
    let after_a_minute_of = |disturb: fn(&mut Script, u64)| {
        let mut script = leased();
        for turn in 1..=15 {
            disturb(script.at(turn * 4000), turn);
        }
        verdict(script.list(2, &KEY))
    };
    assert_eq!(after_a_minute_of(|script, turn| _ = script.status(0, 1, turn, 2)), Pass);
    assert_eq!(after_a_minute_of(|script, _| _ = script.event(Event::Host { late: 600_000, slowdown: 1.0 })), Fail);
    let time_out = |script: &mut Script, _| _ = script.call(Request::Op(get("k")), 2000, refusal("timed out"));
    assert_eq!(after_a_minute_of(time_out), Inconclusive);
    let time_out_at_service = |script: &mut Script, _| {
        script.member = "service/etcd";
        script.call(Request::Op(get("k")), 2000, refusal("timed out")).member = "etcd-0";
    };
    assert_eq!(after_a_minute_of(time_out_at_service), Fail);
}

#[test]
fn a_restored_lease_expires_once_the_new_cluster_has_served_for_its_ttl() {
    let seen = |at| {
        let mut script = leased();
        script.event(Event::Snapshot { name: "s".to_owned(), revision: 2 });
        script.at(1000).event(Event::Restore { snapshot: "s".to_owned() }).at(30_000).list(2, &KEY);
        verdict(script.at(at).list(2, &KEY))
    };
    assert_eq!([seen(36_000), seen(50_000)], [Pass, Fail]);
}

#[test]
fn leases_that_were_never_used_do_not_pass() {
    let grant = Request::Grant { lease: 7, ttl: 5 };
    assert_eq!(verdict(Script::workload().lease(grant.clone(), Some(5))), Inconclusive);
    assert_eq!(verdict(Script::workload().call(grant, 1, refusal("timed out"))), Inconclusive);
}

#[test]
fn a_lease_that_outlasts_the_final_wait_does_not_pass() {
    let left = |revision, keys: &[(&str, &str, i64)]| {
        let mut script = Script::workload();
        script.lease(Request::Grant { lease: 7, ttl: 5 }, Some(5)).op(put("cilium/k", "k1", 7), 2, OpResult::Put);
        script.event(Event::WorkloadStopped).at(6000);
        verdict(script.op(list("cilium/", 0), revision, found(keys, false)))
    };
    assert_eq!([left(3, &[]), left(2, &[("cilium/k", "k1", 2)])], [Pass, Inconclusive]);
}
