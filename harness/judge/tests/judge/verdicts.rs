//! Whose fault it was: the system's, the lab's, or the host's.

use crate::data::{ABC, three_keys};
use crate::script::*;
use quorate_judge::Verdict::{Fail, Inconclusive, Pass, Skipped};
use quorate_judge::history::*;
use quorate_judge::judge;

const STARVED: Event = Event::Host { late: 1_500_000, slowdown: 2.0 };

fn broke() -> Event {
    Event::LabBroke { error: "Docker went away".to_owned() }
}

#[test]
fn nothing_never_passes() {
    assert_eq!(judge(&History::default()).verdict, Inconclusive);
    assert_eq!(Script::new().judge().verdict, Inconclusive);
    assert_eq!(Script::workload().step(10, StepOutcome::Done).judge().verdict, Inconclusive);
    assert_eq!(Script::new().step(10, StepOutcome::Done).judge().verdict, Pass);
    assert_eq!(Script::new().event(Event::Skipped { reason: "no kind".to_owned() }).judge().verdict, Skipped);
}

#[test]
fn a_failed_step_is_a_check_with_its_place() {
    let judgement = Script::new().step(10, StepOutcome::Done).fail(5000, "none").judge();
    let check = check(&judgement, "quorum");
    assert_eq!((judgement.verdict, check.summary.as_str()), (Fail, "expected a quorum; saw none"));
    assert_eq!((check.step, check.location.as_deref(), check.at), (Some(1), Some("s.yaml:6"), Some(5.0)));
}

#[test]
fn only_severe_starvation_during_a_timed_step_excuses_it() {
    let verdict = |at, host| Script::new().at(at).event(host).at(3000).fail(8000, "none").judge().verdict;
    assert_eq!(verdict(5000, STARVED), Inconclusive);
    assert_eq!(verdict(5000, Event::Host { late: 0, slowdown: 6.0 }), Inconclusive);
    assert_eq!(verdict(5000, Event::Host { late: 300_000, slowdown: 3.0 }), Fail);
    assert_eq!(verdict(2000, STARVED), Fail);
    let untimed = StepOutcome::Failed { check: "get".into(), expected: "1".into(), saw: "2".to_owned(), timed: false };
    assert_eq!(Script::new().at(500).event(STARVED).at(0).step(1000, untimed).judge().verdict, Fail);
}

#[test]
fn a_safety_violation_fails_on_any_host_and_in_any_prefix() {
    let mut script = three_keys();
    script.event(STARVED).event(broke()).list(4, &ABC[..2]);
    assert_eq!((script.judge().verdict, judge(&script.so_far()).verdict), (Fail, Fail));
    assert_eq!(judge(&Script::new().fail(10, "none").so_far()).verdict, Inconclusive);
}

#[test]
fn a_broken_lab_excuses_only_later_steps() {
    assert_eq!(Script::new().event(broke()).fail(10, "none").judge().verdict, Inconclusive);
    assert_eq!(Script::new().fail(10, "none").at(20).event(broke()).judge().verdict, Fail);
    assert_eq!(Script::new().step(10, StepOutcome::Broke { error: "no nft".to_owned() }).judge().verdict, Inconclusive);
}

#[test]
fn a_fault_counts_only_with_proof() {
    let mut script = Script::new();
    script
        .event(Event::FaultInjected { fault: 1, step: 0, kind: "kill".into(), members: vec![] })
        .step(10, StepOutcome::Done);
    assert_eq!(script.judge().reason.unwrap(), "nothing shows that the fault `kill` took effect");
    script.event(Event::FaultProof { fault: 1, effective: false, evidence: "it still answers".to_owned() });
    assert!(script.judge().reason.unwrap().ends_with("it still answers"));
    assert_eq!(script.fail(20, "a leader").judge().verdict, Inconclusive);
}

#[test]
fn a_failed_step_outweighs_a_missing_read_back() {
    assert_eq!(three_keys().judge().verdict, Inconclusive);
    assert_eq!(three_keys().fail(100, "none").judge().verdict, Fail);
}

#[test]
fn too_few_writes_a_second_fail_unless_the_host_starved() {
    let mut script = three_keys();
    script.at(3000).read_back(4, &ABC).header.min_write_rate = Some(0.5);
    assert_eq!(script.judge().verdict, Pass);
    script.header.min_write_rate = Some(2.0);
    assert_eq!(failed(&script.judge()), ["enough-calls"]);
    assert_eq!(script.at(2000).event(STARVED).judge().verdict, Inconclusive);
}

#[test]
fn a_reproduction_passes_only_by_failing_as_declared() {
    let verdict = |script: &mut Script, check: Option<&str>, cause: Option<&str>| {
        script.header.must_fail =
            Some(MustFail { check: check.map(str::to_owned), cause: cause.map(str::to_owned), ..MustFail::default() });
        script.judge().verdict
    };
    let mut full = Script::new();
    full.fail(10, "etcdserver: mvcc: database space exceeded");
    assert_eq!(verdict(&mut full, None, None), Pass);
    assert_eq!(verdict(&mut full, Some("quorum"), Some("quota-exceeded")), Pass);
    assert_eq!(verdict(&mut full, Some("watches"), Some("quota-exceeded")), Fail);
    assert_eq!(verdict(&mut full, Some("quorum"), Some("disk-full")), Fail);
    assert_eq!(verdict(Script::new().step(10, StepOutcome::Done), None, None), Fail);
    assert_eq!(verdict(Script::new().event(broke()).fail(10, "none"), Some("quorum"), None), Inconclusive);
}

#[test]
fn a_reproduction_must_fail_in_its_declared_words() {
    let verdict = |says: &str| {
        let mut script = Script::new();
        script.fail(10, "no leader").header.must_fail =
            Some(MustFail { says: Some(says.to_owned()), ..MustFail::default() });
        script.judge().verdict
    };
    assert_eq!([verdict("saw no leader"), verdict("saw two leaders")], [Pass, Fail]);
}

#[test]
fn a_declared_failure_does_not_excuse_an_undeclared_violation() {
    let verdict = |also: &[&str]| {
        let mut lost = three_keys();
        lost.fail(10, "none").read_back(4, &ABC[..2]);
        let also = also.iter().map(|name| name.to_string()).collect();
        lost.header.must_fail = Some(MustFail { check: Some("quorum".to_owned()), also, ..MustFail::default() });
        lost.judge().verdict
    };
    assert_eq!(verdict(&[]), Fail);
    assert_eq!(verdict(&["durability", "linearizability"]), Pass);
}

#[test]
fn a_malformed_history_is_not_blamed_on_etcd() {
    let judgement = three_keys().op(get("a"), 4, OpResult::Put).read_back(4, &ABC).judge();
    assert_eq!(judgement.verdict, Inconclusive);
    assert!(judgement.reason.unwrap().contains("malformed"));
}
