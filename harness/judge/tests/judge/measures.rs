mod phases;
mod planned_changes;
mod snapshots;

use crate::script::*;
use quorate_judge::Verdict::{Fail, Inconclusive, Pass};
use quorate_judge::history::*;
use quorate_judge::{Judgement, MEASURES, Verdict};
use std::ops::Range;

/// A put and a read every 20 ms. Those sent in an outage are answered in a burst after it.
pub fn pulse(until: u64, outages: &[Range<u64>]) -> Script {
    let mut script = Script::workload();
    for (revision, at) in (2..).zip((0..until).step_by(20)) {
        let took = outages.iter().find(|outage| outage.contains(&(at + 2))).map_or(1, |outage| outage.end + 2 - at);
        let ok = |script: &Script, result| Outcome::Ok(script.reply(revision, vec![result]));
        let written = ok(&script, OpResult::Put);
        let read = ok(&script, found(&[], false));
        script.at(at).call(Request::Op(put("pulse", &at.to_string(), 0)), took, written);
        script.at(at).call(Request::Op(get("absent")), took, read);
    }
    script.at(until).event(Event::WorkloadStopped).at(0);
    script
}

pub fn assert_near(judgement: &Judgement, name: &str, seconds: f64) {
    assert!(
        judgement.measures.get(name).is_some_and(|got| (got - seconds).abs() <= 0.05),
        "{name}: {:?}",
        judgement.measures
    );
}

pub fn budget_verdict(script: &mut Script, name: &str, limit: f64) -> Verdict {
    script.header.budgets = [(name.to_owned(), limit)].into();
    let judgement = script.judge();
    let check = check(&judgement, "budget");
    assert_eq!(check.measure.as_deref(), Some(name));
    check.verdict
}

fn paused_alone() -> Script {
    let mut script = pulse(5000, std::slice::from_ref(&(1010..3010)));
    script.serve(&[0], 1, 2, 1010).inject(1, "pause", &["etcd-0"]).at(1300).silent(0);
    script.at(3010).heal(1).at(3030).serve(&[0], 1, 2, 5000);
    script
}

#[test]
fn the_outage_of_a_paused_member_agrees_with_the_pause() {
    let judgement = paused_alone().judge();
    assert_near(&judgement, "write-outage", 2.0);
    assert_near(&judgement, "read-outage", 2.0);
    assert_near(&judgement, "rejoined", 0.02);
    assert_near(&judgement, "latency-p50-during", 1.0);
    assert_near(&judgement, "latency-p99-before", 0.0);
    assert_near(&judgement, "latency-p99-after", 0.0);
    let missing: Vec<_> = MEASURES.iter().filter(|name| !judgement.measures.contains_key(**name)).collect();
    assert_eq!(
        (missing, judgement.measures.len()),
        (vec![&"new-leader", &"owed-outage", &"service-outage", &"snapshot-outage"], MEASURES.len() - 4)
    );
}

#[test]
fn an_outage_that_never_ends_has_a_lower_bound_and_meets_no_budget() {
    let mut script = pulse(5000, std::slice::from_ref(&(1000..9000)));
    let judgement = script.at(1000).inject(1, "pause", &[]).judge();
    assert!(!judgement.measures.contains_key("write-outage"));
    // Nothing was polled, so the other phases have no bound either.
    assert_eq!(Vec::from_iter(judgement.not_recovered.keys()), ["read-outage", "write-outage"]);
    assert_eq!(judgement.not_recovered["write-outage"].round(), 4.0);
    assert_eq!(judgement.recoveries[0].not_recovered, judgement.not_recovered);
    assert_eq!(budget_verdict(&mut script, "write-outage", 3.0), Verdict::Fail);
    assert_eq!(budget_verdict(&mut script, "write-outage", 8.0), Verdict::Inconclusive);
}

#[test]
fn a_call_that_is_answered_just_after_the_workload_stops_ends_the_outage() {
    let judgement = pulse(5000, std::slice::from_ref(&(4500..5200))).judge();
    assert_near(&judgement, "write-outage", 0.7);
    assert!(judgement.not_recovered.is_empty());
}

#[test]
fn a_missed_heal_does_not_excuse_an_earlier_outage_beside_a_longer_one() {
    let mut script = pulse(9000, &[1000..3000, 5000..8000]);
    script.at(4000).event(Event::MissedHeal { how: "the heal undid nothing".to_owned() });
    script.header.budgets.insert("write-outage".to_owned(), 1.0);
    let judgement = script.judge();
    assert!(failed(&judgement).contains(&"budget"), "{:?}", judgement.reason);
}

#[test]
fn a_pause_in_a_stored_history_is_not_an_outage() {
    let paused_since = |since: u64| {
        let mut script = pulse(5000, std::slice::from_ref(&(1000..4000)));
        script.at(3990).event(Event::WorkloadPaused { since }).judge()
    };
    assert_near(&paused_since(1_000_000), "write-outage", 0.02);
    assert_near(&paused_since(3_000_000), "write-outage", 3.0);
}

#[test]
fn an_outage_that_ended_is_not_shown_as_the_one_that_did_not() {
    let judgement = pulse(6000, &[500..3500, 5000..20_000]).judge();
    assert_near(&judgement, "write-outage", 3.0);
    assert_eq!(judgement.not_recovered["write-outage"].round(), 1.0);
}

#[test]
fn a_member_that_is_removed_on_purpose_is_not_missing_because_of_an_earlier_fault() {
    let mut script = Script::new();
    script.serve(&[0, 1, 2], 1, 2, 2000).inject(1, "pause", &["etcd-2"]).silent(2);
    script.at(3000).heal(1).serve(&[0, 1, 2], 1, 2, 4000);
    script.event(Event::StepStarted { step: 0, text: "remove-member: follower".to_owned(), location: String::new() });
    script.at(4100).silent(2).event(Event::StepEnded { step: 0, outcome: StepOutcome::Done });
    assert_eq!(script.serve(&[0, 1], 1, 2, 9000).judge().not_recovered, [].into());
}

#[test]
fn a_partition_that_is_noticed_after_a_planned_change_began_is_still_measured() {
    let mut script = Script::new();
    script.serve(&[0, 1, 2], 1, 2, 2000).inject(1, "partition", &["etcd-2"]).at(2100);
    script.event(Event::StepStarted { step: 0, text: "scale: 5".to_owned(), location: String::new() });
    script.event(Event::StepEnded { step: 0, outcome: StepOutcome::Done });
    script.at(3800).serve(&[2], 0, 2, 9000).at(2100).serve(&[0, 1], 1, 2, 9000).at(5000).heal(1);
    assert!(script.judge().not_recovered.contains_key("rejoined"));
}

#[test]
fn a_faults_outage_counts_only_from_its_injection() {
    let mut script = pulse(6000, std::slice::from_ref(&(1000..5000)));
    let judgement = script.at(4000).inject(1, "pause", &[]).at(5000).heal(1).judge();
    assert_eq!(judgement.recoveries[0].phases["write-outage"].round(), 1.0);
    assert_near(&judgement, "write-outage", 4.0);
}

#[test]
fn calls_that_timed_out_count_towards_latency() {
    let mut script = Script::workload();
    script.at(100).inject(1, "pause", &[]).put("a", "a1", 2);
    for value in ["b1", "b2"] {
        script.call(
            Request::Op(put("b", value, 0)),
            2000,
            Outcome::Unknown { error: "no answer within 2s".to_owned() },
        );
    }
    assert_near(&script.at(5000).heal(1).read_back(2, &[("a", "a1", 2)]).judge(), "latency-p50-during", 2.0);
}

#[test]
fn each_fault_has_its_own_outage() {
    let mut script = pulse(6000, &[1000..1500, 3000..5000]);
    script.at(1000).inject(1, "pause", &[]).at(1500).heal(1).at(3000).inject(2, "pause", &[]).at(5000).heal(2);
    let judgement = script.judge();
    let tenths: Vec<_> =
        judgement.recoveries.iter().map(|recovery| (recovery.phases["write-outage"] * 10.0).round()).collect();
    assert_eq!(tenths, [5.0, 20.0]);
    assert_near(&judgement, "write-outage", 2.0);
}

/// The leader is killed at 2 s, and its successor shows at 3.2 s.
fn leader_killed() -> Script {
    let mut script = Script::new();
    script.serve(&[0, 1, 2], 1, 2, 2000).inject(1, "kill", &["etcd-0"]).at(2040).silent(0);
    script.at(3000).status(1, 0, 2, 9).status(2, 1, 3, 9).at(3100).status(2, 2, 2, 9).at(3200).serve(
        &[1, 2],
        2,
        3,
        9000,
    );
    script
}

#[test]
fn a_leader_kill_is_measured_by_phase() {
    let judgement =
        leader_killed().at(5000).heal(1).at(5400).status(0, 0, 2, 9).at(5700).serve(&[0], 2, 3, 9000).judge();
    assert_near(&judgement, "new-leader", 1.2);
    assert_near(&judgement, "rejoined", 0.7);
    assert_near(&judgement, "full-redundancy", 0.7);
}

#[test]
fn a_replacement_that_needs_no_healing_counts_from_the_fault() {
    let judgement = leader_killed().at(6000).serve(&[3], 2, 3, 9000).heal(1).judge();
    assert_near(&judgement, "rejoined", 4.0);
    assert_near(&judgement, "full-redundancy", 4.0);
}

#[test]
fn a_budget_applies_to_the_worst_reading_unless_the_host_was_starved() {
    let mut script = paused_alone();
    assert_eq!(budget_verdict(&mut script, "write-outage", 2.1), Pass);
    assert_eq!(budget_verdict(&mut script, "write-outage", 1.9), Fail);
    assert_eq!(
        budget_verdict(script.at(4900).event(Event::Host { late: 0, slowdown: 9.0 }), "write-outage", 1.9),
        Fail
    );
    assert_eq!(
        budget_verdict(script.at(2000).event(Event::Host { late: 0, slowdown: 9.0 }), "write-outage", 1.9),
        Inconclusive
    );
    script.at(4000).event(Event::Measure { name: "failover".to_owned(), seconds: 0.3, open: false });
    assert_eq!(
        (budget_verdict(&mut script, "failover", 0.4), budget_verdict(&mut script, "failover", 0.2)),
        (Pass, Fail)
    );
    script.event(Event::Measure { name: "gap".to_owned(), seconds: 0.3, open: true });
    assert_eq!(
        (budget_verdict(&mut script, "gap", 0.4), budget_verdict(&mut script, "gap", 0.2)),
        (Inconclusive, Fail)
    );
}

#[test]
fn a_budget_without_its_measure_passes_only_if_it_is_for_a_whole_suite() {
    assert_eq!(budget_verdict(&mut paused_alone(), "new-leader", 0.1), Inconclusive);
    let mut in_suite = paused_alone();
    in_suite.header.suite_budgets.insert("new-leader".to_owned());
    assert_eq!(budget_verdict(&mut in_suite, "new-leader", 0.1), Pass);
    assert_eq!(budget_verdict(&mut paused_alone(), "failover", 9.0), Inconclusive);
    assert_eq!(budget_verdict(&mut leader_killed(), "rejoined", 3.0), Fail);
    assert_eq!(budget_verdict(&mut leader_killed(), "rejoined", 30.0), Inconclusive);
    assert!(!leader_killed().judge().measures.contains_key("rejoined"));
    let mut leaderless = Script::new();
    leaderless.serve(&[0, 1], 1, 2, 1000).inject(1, "kill", &["etcd-0"]).at(1040).silent(0).serve(&[1], 0, 2, 9000);
    assert_eq!(budget_verdict(&mut leaderless, "new-leader", 3.0), Fail);
}

/// Returns the verdict of a 10 s budget on `owed-outage`, for three voters with an outage from 1 s to 13 s.
/// `add_faults` adds the faults, from 1 s on.
fn owed_outage_verdict(add_faults: impl Fn(&mut Script)) -> Verdict {
    let mut script = pulse(15_000, std::slice::from_ref(&(1000..13_000)));
    script.voters(&[0, 1, 2]).serve(&[0, 1, 2], 1, 2, 1000);
    add_faults(&mut script);
    script.at(13_000).serve(&[0, 1, 2], 1, 3, 15_000);
    budget_verdict(&mut script, "owed-outage", 10.0)
}

#[test]
fn service_is_owed_while_a_majority_is_untouched() {
    assert_eq!(owed_outage_verdict(|_| {}), Fail);
    assert_eq!(owed_outage_verdict(|script| _ = script.inject(1, "kill", &["etcd-0"])), Fail);
    assert_eq!(
        owed_outage_verdict(|script| _ = script.inject(1, "kill", &["etcd-0"]).inject(2, "partition", &["etcd-1"])),
        Pass
    );
}

#[test]
fn no_service_is_owed_while_a_long_election_timeout_runs() {
    let with_timeout = |seconds: u64| {
        owed_outage_verdict(move |script| {
            script.event(Event::ElectionTimeout { member: "etcd-0".to_owned(), timeout: seconds * 1_000_000 });
            script.inject(1, "kill", &["etcd-0"]);
        })
    };
    assert_eq!((with_timeout(1), with_timeout(5)), (Fail, Pass));
}

#[test]
fn service_is_owed_again_once_a_healed_member_answers() {
    let back_at = |at: u64| {
        owed_outage_verdict(move |script| {
            script.inject(1, "pause", &["etcd-0"]).inject(2, "pause", &["etcd-1"]);
            script.at(1500).heal(2).at(at).status(1, 0, 2, 9);
        })
    };
    assert_eq!((back_at(2000), back_at(4000)), (Fail, Pass));
}

#[test]
fn no_service_is_owed_under_an_alarm() {
    let alarmed = |script: &mut Script| {
        let status = MemberStatus { errors: vec!["memberID:1 alarm:NOSPACE".to_owned()], ..Default::default() };
        for at in (1000..13_000).step_by(500) {
            script.at(at).event(Event::Status { member: "etcd-0".to_owned(), status: Some(status.clone().into()) });
        }
    };
    assert_eq!(owed_outage_verdict(alarmed), Pass);
}

#[test]
fn a_deleted_pod_excuses_an_outage_only_if_the_other_members_were_healthy() {
    let verdict = |step: &str, kill_at: Option<u64>, deleted_at: &[u64], back_at: u64| {
        let mut script = pulse(30_000, std::slice::from_ref(&(8000..22_000)));
        script.voters(&[0, 1, 2]);
        script.at(100).event(Event::StepStarted { step: 0, text: step.to_owned(), location: "s.yaml:5".to_owned() });
        script.event(Event::StepEnded { step: 0, outcome: StepOutcome::Done });
        kill_at.into_iter().for_each(|at| _ = script.at(at).inject(1, "kill", &["etcd-0"]));
        for (member, at) in (1..).zip(deleted_at) {
            script.at(*at).event(Event::Pod(crate::rules::pod(&format!("etcd-{member}"), "Terminating").into()));
            script.status(member, 1, 2, 9).at(at + 100).silent(member).at(back_at).status(member, 1, 2, 9);
        }
        budget_verdict(&mut script, "owed-outage", 10.0)
    };
    let calm = "wait: 1s";
    let upgrade = "upgrade: 3.5.16";
    assert_eq!(verdict(calm, Some(8000), &[7000], 22_000), Pass);
    assert_eq!(verdict(calm, Some(8000), &[7000], 9000), Fail);
    assert_eq!(verdict(calm, Some(7000), &[8000], 22_000), Fail);
    assert_eq!(verdict(upgrade, Some(7000), &[8000], 22_000), Pass);
    assert_eq!(verdict(upgrade, Some(4000), &[8000], 22_000), Fail);
    assert_eq!(verdict(upgrade, None, &[7000, 8000], 22_000), Fail);
}

#[test]
fn a_drain_excuses_no_outage_if_another_member_has_long_been_unhealthy() {
    let drained_at = |at: u64, timeout: Micros| {
        let mut script = pulse(45_000, std::slice::from_ref(&(at..at + 20_000)));
        script.event(Event::ElectionTimeout { member: "etcd-0".to_owned(), timeout });
        script.voters(&[0, 1, 2]);
        script.at(1000).inject(1, "partition", &["etcd-0"]).at(at).inject(2, "drain", &["etcd-1"]);
        budget_verdict(&mut script, "owed-outage", 10.0)
    };
    assert_eq!((drained_at(2000, 1_000_000), drained_at(20_000, 1_000_000)), (Pass, Fail));
    assert_eq!((drained_at(20_000, 4_000_000), drained_at(23_000, 4_000_000)), (Pass, Fail));
}
