//! What makes a go, and all that stands in its way.

use crate::plan::*;
use crate::sample;
use quorate_judge::Verdict::{Fail, Inconclusive, Pass, Skipped};
use quorate_report::{KnownFailure, Report, Terms};
use serde_json::json;

fn plain() -> Report {
    passing(|_| {})
}

fn two_subjects() -> Report {
    passing(|plan| plan.subjects.push(subject("reference", "3.6.4")))
}

#[test]
fn a_go_names_the_profiles_that_it_covers() {
    assert_comes_to(&plain(), "go", Pass, "every requirement passed; profiles core, tls (3 requirements); 3 passed");
    assert_comes_to(&passing(|plan| plan.requirements.truncate(2)), "go", Pass, "profile core (2 requirements)");
    assert_comes_to(&excusing(plain(), 2), "go", Pass, "every requirement that applies passed");
}

#[test]
fn any_gap_leaves_it_undecided() {
    let mut missing = plain();
    missing.scenarios.pop();
    let mut doubled = missing.clone();
    doubled.scenarios.push(quorate_report::Row { name: "again".into(), ..doubled.scenarios[0].clone() });
    for (report, why) in [
        (fresh(|_| {}), "3 trials not run"),
        (fresh(|plan| plan.subjects.clear()), "nothing passed"),
        (missing, "1 trial not run"),
        (doubled, "1 trial not run"),
        (with(plain(), 1, Inconclusive), "1 trial inconclusive"),
        (with(plain(), 1, Skipped), "1 trial skipped with no excuse"),
        ((0..3).fold(plain(), excusing), "nothing passed"),
        ((3..6).fold(two_subjects(), excusing), "nothing passed on reference (etcd 3.6.4"),
    ] {
        assert_comes_to(&report, "undecided", Inconclusive, why);
        assert!(
            json(&report)["subjects"].as_array().unwrap().last().is_none_or(|last| last["decision"] == "undecided")
        );
    }
    assert_comes_to(&Report { interrupted: true, ..plain() }, "undecided", Inconclusive, "interrupted");
}

#[test]
fn a_known_failure_is_still_a_no_go_and_one_that_passes_is_pointed_out() {
    let known = KnownFailure { link: "https://example.org/7".into(), why: "no budget".into() };
    let terms = Terms { deadline: Some(90.0), known_failure: Some(known) };
    let report = passing(|plan| plan.subjects[0].terms = [(IDS[1].into(), terms)].into());
    assert_comes_to(&with(report.clone(), 1, Fail), "no-go", Fail, "known failure: no budget https://example.org/7");
    assert_comes_to(&report, "go", Pass, "passed, though declared a known failure");
    assert_comes_to(&report, "go", Pass, "own deadline is 90 s; the suite's is 60 s");
}

#[test]
fn a_failure_outside_the_plan_is_a_no_go() {
    let mut report = plain();
    report.scenarios.push(sample::failure());
    assert_comes_to(&report, "no-go", Fail, "outside the plan");
}

#[test]
fn each_subject_has_its_own_decision() {
    let report = with(two_subjects(), 4, Fail);
    assert_comes_to(&report, "no-go", Fail, "core/leader-loss on reference (etcd 3.6.4, Kubernetes 1.34.3)");
    let subjects = &json(&report)["subjects"];
    assert_eq!([&subjects[0]["decision"], &subjects[1]["decision"]], ["go", "no-go"]);
    assert_eq!(subjects[1]["requirements"], json!({IDS[0]: "pass", IDS[1]: "fail", IDS[2]: "pass"}));
}

#[test]
fn the_worst_repeat_counts() {
    let mut report = passing(|plan| plan.repeat = 3);
    assert_comes_to(&with(report.clone(), 4, Fail), "no-go", Fail, "fail in 1 of 3 repeats");
    assert_comes_to(&with(report.clone(), 4, Inconclusive), "undecided", Inconclusive, "inconclusive in 1 of 3");
    report.scenarios.remove(4);
    assert_comes_to(&report, "undecided", Inconclusive, "1 trial not run");
    assert_eq!(json(&report)["subjects"][0]["requirements"][IDS[1]], json!(null));
}

#[test]
fn repeats_of_different_subjects_are_not_pooled() {
    let report = passing(|plan| {
        plan.repeat = 2;
        plan.subjects.push(subject("reference", "3.6.4"));
    });
    assert_eq!(json(&report)["repeats"].as_array().unwrap().len(), 6);
}

#[test]
fn a_shard_is_never_a_go_and_answers_for_its_own_share() {
    assert_comes_to(&shard(1, 3), "undecided", Pass, "this is only shard 1 of 3");
    assert_eq!(json(&shard(1, 3))["subjects"][0]["decision"], "undecided");
    assert_comes_to(&with(shard(1, 3), 0, Fail), "no-go", Fail, "shard 1 of 3");
    assert_comes_to(&Report { scenarios: vec![], ..shard(1, 3) }, "undecided", Inconclusive, "1 trial not run");
}
