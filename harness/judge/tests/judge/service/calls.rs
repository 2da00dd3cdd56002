//! What calls through the Service count towards, and what they do not.

use super::{SERVICE, two_clients};
use crate::data::{ABC, three_keys};
use crate::measures::{assert_near, budget_verdict, pulse};
use crate::script::*;
use quorate_judge::Verdict::{Fail, Inconclusive, Pass};
use quorate_judge::history::*;

#[test]
fn each_clients_outage_is_measured_although_the_other_client_is_served() {
    let mut script = two_clients(8000, 1000..2000, 3000..6000);
    let judgement = script.at(3000).inject(1, "kill", &[]).heal(1).judge();
    assert_near(&judgement, "write-outage", 1.04);
    assert_near(&judgement, "service-outage", 3.04);
    assert_eq!(judgement.recoveries[0].phases["service-outage"].round(), 3.0);
    assert_eq!([2.9, 3.1].map(|limit| budget_verdict(&mut script, "service-outage", limit)), [Fail, Pass]);
}

#[test]
fn with_no_call_through_the_service_the_measure_is_not_taken() {
    let mut script = pulse(2000, &[]);
    let judgement = script.at(500).inject(1, "kill", &[]).judge();
    for measures in [&judgement.measures, &judgement.not_recovered, &judgement.recoveries[0].phases] {
        assert!(!measures.contains_key("service-outage"));
    }
    assert_eq!(budget_verdict(&mut script, "service-outage", 9.0), Inconclusive);
}

#[test]
fn a_service_that_never_answers_or_never_recovers_meets_no_budget() {
    for (until, outage, at_least) in [(4000, 0..4000, 4.0), (4000, 1000..4000, 3.05), (200, 0..200, 0.2)] {
        let mut script = two_clients(until, 0..0, outage);
        let judgement = script.judge();
        assert!(!judgement.measures.contains_key("service-outage"));
        assert!((judgement.not_recovered["service-outage"] - at_least).abs() < 0.01, "{:?}", judgement.not_recovered);
        assert_eq!([0.1, 9.0].map(|limit| budget_verdict(&mut script, "service-outage", limit)), [Fail, Inconclusive]);
    }
}

#[test]
fn the_time_before_the_clients_first_call_is_no_outage() {
    let mut script = Script::workload();
    script.member = SERVICE;
    script.at(3000).put("a", "a1", 2).at(3050).put("a", "a2", 3).event(Event::WorkloadStopped);
    assert_near(&script.judge(), "service-outage", 0.05);
}

#[test]
fn calls_through_the_service_are_checked_like_any_other() {
    let through_service = || {
        let mut script = three_keys();
        script.member = SERVICE;
        script
    };
    assert_eq!(failed(&through_service().list(3, &ABC[..2]).judge()), ["linearizability"]);
    assert!(failed(&through_service().put("d", "d1", 5).read_back(5, &ABC).judge()).contains(&"durability"));
    let mut other_cluster = through_service();
    other_cluster.cluster = 0xc2;
    assert_eq!(failed(&other_cluster.list(4, &ABC).judge()), ["cluster-id"]);
}

#[test]
fn calls_through_the_service_do_not_raise_the_write_rate() {
    let verdict = |minimum| {
        let mut script = two_clients(2000, 0..0, 0..0);
        script.header.min_write_rate = Some(minimum);
        check(&script.judge(), "enough-calls").code
    };
    assert_eq!([verdict(19.0).is_some(), verdict(21.0).is_some()], [false, true]);
}

#[test]
fn slow_calls_through_the_service_are_no_latency_and_no_sign_of_a_slow_host() {
    let judged = |member| {
        let mut script = Script::workload();
        script.inject(1, "delay", &[]).put("a", "a1", 2).member = member;
        for _ in 0..3 {
            let reply = Outcome::Ok(script.reply(2, vec![found(&[], false)]));
            script.at(100).call(Request::Op(get("b")), 600, reply);
        }
        let judgement =
            script.at(1000).event(Event::Host { late: 0, slowdown: 3.5 }).at(0).fail(2000, "none").heal(1).judge();
        (judgement.measures["latency-p99-during"], check(&judgement, "quorum").verdict)
    };
    assert_eq!([judged(SERVICE), judged("etcd-1")], [(0.001, Fail), (0.6, Inconclusive)]);
}
