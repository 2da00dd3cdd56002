//! How the checks combine into a verdict, and whether the system, the lab or the host is blamed.

use crate::data::{ABC, three_keys};
use crate::script::*;
use quorate_judge::Verdict::{Fail, Inconclusive, Pass, Skipped};
use quorate_judge::history::*;
use quorate_judge::{FailureCode, judge};

const STARVED: Event = Event::Host { late: 1_500_000, slowdown: 2.0 };

fn broke() -> Event {
    Event::LabBroke { error: "Docker went away".to_owned() }
}

#[test]
fn a_history_that_tests_nothing_never_passes() {
    assert_eq!(judge(&History::default()).verdict, Inconclusive);
    assert_eq!(Script::new().judge().verdict, Inconclusive);
    assert_eq!(Script::workload().step(10, StepOutcome::Done).judge().verdict, Inconclusive);
    assert_eq!(Script::new().step(10, StepOutcome::Done).judge().verdict, Pass);
    assert_eq!(Script::new().event(Event::Skipped { reason: "no kind".to_owned() }).judge().verdict, Skipped);
}

#[test]
fn a_failed_step_becomes_a_check_with_its_location() {
    let judgement = Script::new().step(10, StepOutcome::Done).fail(5000, "none").judge();
    let check = check(&judgement, "quorum");
    assert_eq!((judgement.verdict, check.summary.as_str()), (Fail, "expected a quorum; saw none"));
    assert_eq!((check.step, check.location.as_deref(), check.at), (Some(1), Some("s.yaml:6"), Some(5.0)));
}

#[test]
fn a_check_has_a_code_only_if_it_saw_a_violation() {
    let judgement = three_keys().fail(10, "none").read_back(4, &ABC[..2]).judge();
    assert_eq!(check(&judgement, "quorum").code, Some(FailureCode::StepFailed));
    assert_eq!(check(&judgement, "durability").code, Some(FailureCode::WriteLost));
    assert_eq!(check(&judgement, "linearizability").code, Some(FailureCode::ReadMissedKey));
    assert_eq!(check(&judgement, "cluster-id").code, None);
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
    assert_eq!((script.judge().verdict, judge(&script.unfinished_history()).verdict), (Fail, Fail));
    assert_eq!(judge(&Script::new().fail(10, "none").unfinished_history()).verdict, Inconclusive);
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

fn reason_with(script: &mut Script, must_fail: MustFail, verdict: quorate_judge::Verdict) -> String {
    script.header.must_fail = Some(must_fail);
    let judgement = script.judge();
    assert_eq!(judgement.verdict, verdict, "{:?}", judgement.reason);
    judgement.reason.unwrap()
}

fn at_check(check: &str) -> MustFail {
    MustFail { check: Some(check.to_owned()), ..MustFail::default() }
}

/// The set-up and step 1 pass, and step 2 fails.
fn failing_in_step_2() -> Script {
    let mut script = Script::new();
    script.step(10, StepOutcome::Done).step(20, StepOutcome::Done).fail(30, "mvcc: database space exceeded");
    script
}

#[test]
fn a_reproduction_must_fail_at_or_after_its_first_fault() {
    let with_fault = |step| MustFail { first_fault: Some(step), ..at_check("quorum") };
    reason_with(&mut failing_in_step_2(), with_fault(1), Pass);
    reason_with(&mut failing_in_step_2(), with_fault(2), Pass);
    assert!(reason_with(&mut failing_in_step_2(), with_fault(3), Fail).contains("before the first fault (step 3)"));

    let mut goes_on = failing_in_step_2();
    goes_on.at(40).inject(1, "kill", &["etcd-0"]);
    assert!(reason_with(&mut goes_on, at_check("quorum"), Fail).contains("before the first fault (`kill`)"));
}

#[test]
fn a_reproduction_in_rust_that_fails_before_any_fault_must_name_its_step() {
    let in_rust = MustFail { has_rust_steps: true, ..at_check("quorum") };
    assert!(reason_with(&mut failing_in_step_2(), in_rust.clone(), Inconclusive).contains("add `step: 2`"));
    reason_with(&mut failing_in_step_2(), MustFail { step: Some(2), ..in_rust.clone() }, Pass);

    let mut after_fault = Script::new();
    after_fault.step(10, StepOutcome::Done).at(15).inject(1, "kill", &["etcd-0"]);
    after_fault.step(20, StepOutcome::Done).fail(30, "mvcc: database space exceeded");
    reason_with(&mut after_fault, in_rust, Pass);

    // A check of the whole run does not stop the code, so the history shows that the code has no fault.
    let mut lost = three_keys();
    lost.step(100, StepOutcome::Done).at(300).read_back(4, &ABC[..2]);
    let also = vec!["linearizability".to_owned()];
    let loses_data = MustFail { has_rust_steps: true, also, ..at_check("durability") };
    reason_with(&mut lost, loses_data.clone(), Pass);

    let mut stopped = three_keys();
    stopped.step(100, StepOutcome::Done).fail(200, "a typo").at(300).read_back(4, &ABC[..2]);
    reason_with(&mut stopped, loses_data, Inconclusive);
}

#[test]
fn a_reproduction_that_names_a_step_must_fail_in_that_step() {
    let in_step = |step| MustFail { step: Some(step), first_fault: Some(3), ..at_check("quorum") };
    reason_with(&mut failing_in_step_2(), in_step(2), Pass);
    assert!(reason_with(&mut failing_in_step_2(), in_step(1), Fail).contains("outside step 1"));
    reason_with(&mut failing_in_step_2(), in_step(3), Fail);
}

#[test]
fn a_check_of_the_whole_run_may_fail_after_the_named_step_but_not_without_it() {
    let mut lost = three_keys();
    lost.step(100, StepOutcome::Done).step(200, StepOutcome::Done).at(300).read_back(4, &ABC[..2]);
    let also = vec!["linearizability".to_owned()];
    let from_step = |step| MustFail { step: Some(step), also: also.clone(), ..at_check("durability") };
    reason_with(&mut lost, from_step(1), Pass);
    assert!(reason_with(&mut lost, from_step(2), Fail).contains("before step 2"));
}

#[test]
fn a_reproduction_fails_if_its_excluded_cause_is_found() {
    let without = |cause: &str| MustFail { not_cause: Some(cause.to_owned()), ..at_check("quorum") };
    reason_with(&mut failing_in_step_2(), without("disk-full"), Pass);
    assert!(reason_with(&mut failing_in_step_2(), without("quota-exceeded"), Fail).contains("among its causes"));
}

#[test]
fn a_failed_set_up_counts_only_if_it_is_named_with_its_words_or_its_cause() {
    let saw = "mvcc: database space exceeded".to_owned();
    let mut script = Script::new();
    script.step(10, StepOutcome::Failed { check: "set-up".into(), expected: "a write".into(), saw, timed: false });
    let set_up = MustFail { first_fault: Some(1), ..at_check("set-up") };
    let cause = Some("quota-exceeded".to_owned());
    assert!(reason_with(&mut script, set_up.clone(), Fail).contains("only with `says` or `cause`"));
    reason_with(&mut script, MustFail { says: Some("space".to_owned()), ..set_up.clone() }, Pass);
    reason_with(&mut script, MustFail { cause: cause.clone(), ..set_up.clone() }, Pass);
    reason_with(&mut script, MustFail { check: None, cause, ..set_up }, Fail);
}

#[test]
fn a_member_that_stays_down_is_excused_by_a_reproduction_and_can_be_one() {
    let ends_down = |script: &mut Script| {
        let down = vec![DownMember { name: "etcd-0".to_owned(), saw: "exit status 1".to_owned(), exited: true }];
        script.event(Event::FinalMembers(Box::new(FinalMembers { down, ..FinalMembers::default() })));
    };
    let mut failing = failing_in_step_2();
    ends_down(&mut failing);
    reason_with(&mut failing, at_check("quorum"), Pass);

    let mut passing = Script::new();
    ends_down(passing.step(10, StepOutcome::Done));
    reason_with(&mut passing, at_check("members-serve"), Pass);
    reason_with(&mut passing, at_check("quorum"), Fail);

    let mut starved = Script::new();
    ends_down(starved.at(5000).event(STARVED).at(3000).fail(8000, "none"));
    assert!(reason_with(&mut starved, at_check("quorum"), Inconclusive).contains("starved"));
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

#[test]
fn a_reproductions_cause_must_explain_the_declared_check() {
    let mut script = failing_in_step_2();
    script.log("etcd-0", Role::Member, "panic: oh");
    let with_cause = |check| MustFail {
        cause: Some("quota-exceeded".to_owned()),
        also: vec!["no-panic".to_owned()],
        ..at_check(check)
    };
    reason_with(&mut script, with_cause("quorum"), Pass);
    reason_with(&mut script, with_cause("no-panic"), Fail);
}
