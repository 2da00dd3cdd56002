//! The go or no-go decision.

use crate::plan::*;
use crate::sample;
use quorate_judge::Verdict::{Fail, Inconclusive, Pass, Skipped};
use quorate_report::{KnownFailure, Report, Requirement, Terms};
use serde_json::json;

fn all_passing() -> Report {
    passing(|_| {})
}

fn two_subjects() -> Report {
    passing(|plan| plan.subjects.push(subject("reference", "3.6.4")))
}

#[test]
fn a_go_names_the_profiles_that_it_covers() {
    assert_decision(
        &all_passing(),
        "go",
        Pass,
        "every requirement passed; profiles core, tls (3 requirements); 3 passed",
    );
    assert_decision(&passing(|plan| plan.requirements.truncate(2)), "go", Pass, "profile core (2 requirements)");
    assert_decision(
        &with_excused_skip(all_passing(), 2),
        "go",
        Pass,
        "GO  for core: every requirement that applies passed",
    );
    assert_eq!(json(&with_excused_skip(all_passing(), 2))["subjects"][0]["covers"], json!(["core"]));
    assert_decision(&with_excused_skip(all_passing(), 1), "go", Pass, "GO  for core and tls: ");
    let some_of_tls = passing(|plan| plan.suite.push("tls/strangers".into()));
    assert_decision(&some_of_tls, "go", Pass, "for core and part of tls (1 of 2): every selected requirement passed");
}

#[test]
fn a_pass_that_tested_less_than_its_requirement_is_partial() {
    let mut report = all_passing();
    report.scenarios[0].judgement.tested_less = true;
    assert_decision(&report, "partial", Pass, "but this lab could test 1 requirement only in part");
    assert_eq!(json(&report)["subjects"][0]["decision"], "partial");
}

#[test]
fn a_selection_without_all_of_core_is_partial() {
    let one = passing(|plan| plan.requirements.truncate(1));
    let headline = "passed part of core (1 of 2), but a go needs all of core";
    assert_decision(&one, "partial", Pass, &format!("{headline}; profile core (1 of 2 requirements)"));
    assert_eq!(json(&one)["subjects"][0]["decision"], "partial");
    assert_contains(&written(&one, "summary.md"), &format!("## ➖ PARTIAL: {headline}"));
    assert_contains(&written(&one, "index.html"), &format!("<strong>PARTIAL</strong> <span>{headline}"));
    assert_decision(&with_verdict(one, 0, Fail), "no-go", Fail, "1 failure");
    assert_decision(&passing(|plan| _ = plan.requirements.drain(..2)), "partial", Pass, "passed tls, but");
}

#[test]
fn a_stored_report_that_does_not_list_its_suite_is_judged_against_the_suite_of_the_first_release() {
    let reopened = |report: &Report| {
        let mut stored = json(report);
        stored["qualification"].as_object_mut().unwrap().remove("suite").unwrap();
        serde_json::from_value::<Report>(stored).unwrap()
    };
    let few = reopened(&all_passing());
    assert_decision(&few, "partial", Pass, "part of core (2 of 14) and part of tls (1 of 5)");
    let suite = few.qualification.unwrap().suite;
    let all = passing(|plan| {
        let like = |id| Requirement { id, ..plan.requirements[0].clone() };
        plan.requirements = suite.into_iter().map(like).collect();
    });
    assert_decision(&reopened(&all), "go", Pass, "for core, tls and lifecycle: every requirement passed");
}

#[test]
fn lost_data_on_a_release_that_is_known_to_lose_it_is_not_blamed_on_the_target() {
    let remarks = |etcd: &str, check: &str| {
        let mut report = with_verdict(passing(|plan| plan.subjects = vec![subject("reference", etcd)]), 1, Fail);
        report.scenarios[1].judgement.checks[0].name = check.into();
        written(&report, "summary.md").contains("no fault of the target")
    };
    assert!(remarks("3.5.2", "members-agree"));
    assert!(!remarks("3.5.3", "members-agree") && !remarks("3.5.2", "spread"));
}

#[test]
fn any_gap_leaves_it_undecided() {
    let mut missing = all_passing();
    missing.scenarios.pop();
    let mut doubled = missing.clone();
    doubled.scenarios.push(quorate_report::Row { name: "again".into(), ..doubled.scenarios[0].clone() });
    for (report, why) in [
        (planned(|_| {}), "3 trials not run"),
        (planned(|plan| plan.subjects.clear()), "nothing passed"),
        (missing, "1 trial not run"),
        (doubled, "1 trial not run"),
        (with_verdict(all_passing(), 1, Inconclusive), "1 trial inconclusive"),
        (with_verdict(all_passing(), 1, Skipped), "1 trial skipped with no excuse"),
        ((0..3).fold(all_passing(), with_excused_skip), "nothing passed"),
        ((3..6).fold(two_subjects(), with_excused_skip), "nothing passed on reference (etcd 3.6.4"),
    ] {
        assert_decision(&report, "undecided", Inconclusive, why);
        assert!(
            json(&report)["subjects"].as_array().unwrap().last().is_none_or(|last| last["decision"] == "undecided")
        );
    }
    assert_decision(&Report { interrupted: true, ..all_passing() }, "undecided", Inconclusive, "interrupted");
}

#[test]
fn a_known_failure_is_still_a_no_go_and_one_that_passes_is_pointed_out() {
    let known = KnownFailure { link: "https://example.org/7".into(), why: "no budget".into() };
    let terms = Terms { deadline: Some(90.0), known_failure: Some(known) };
    let report = passing(|plan| plan.subjects[0].terms = [(IDS[1].into(), terms)].into());
    assert_decision(
        &with_verdict(report.clone(), 1, Fail),
        "no-go",
        Fail,
        "known failure: no budget https://example.org/7",
    );
    assert_decision(&report, "go", Pass, "passed, though declared a known failure");
    assert_decision(&report, "go", Pass, "own deadline is 90 s; the suite's is 60 s");
}

#[test]
fn a_failure_outside_the_plan_is_a_no_go() {
    let mut report = all_passing();
    report.scenarios.push(sample::failure());
    assert_decision(&report, "no-go", Fail, "outside the plan");
}

#[test]
fn each_subject_has_its_own_decision() {
    let report = with_verdict(two_subjects(), 4, Fail);
    assert_decision(&report, "no-go", Fail, "core/leader-loss on reference (etcd 3.6.4, Kubernetes 1.34.3)");
    let subjects = &json(&report)["subjects"];
    assert_eq!([&subjects[0]["decision"], &subjects[1]["decision"]], ["go", "no-go"]);
    assert_eq!(subjects[1]["requirements"], json!({IDS[0]: "pass", IDS[1]: "fail", IDS[2]: "pass"}));
}

#[test]
fn the_worst_repeat_counts() {
    let mut report = passing(|plan| plan.repeat = 3);
    assert_decision(&with_verdict(report.clone(), 4, Fail), "no-go", Fail, "fail in 1 of 3 repeats");
    assert_decision(
        &with_verdict(report.clone(), 4, Inconclusive),
        "undecided",
        Inconclusive,
        "inconclusive in 1 of 3",
    );
    report.scenarios.remove(4);
    assert_decision(&report, "undecided", Inconclusive, "1 trial not run");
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
fn a_shard_is_never_a_go_and_is_judged_on_its_own_trials() {
    assert_decision(&shard(1, 3), "undecided", Pass, "this is only shard 1 of 3");
    assert_eq!(json(&shard(1, 3))["subjects"][0]["decision"], "undecided");
    assert_decision(&with_verdict(shard(1, 3), 0, Fail), "no-go", Fail, "shard 1 of 3");
    assert_decision(&Report { scenarios: vec![], ..shard(1, 3) }, "undecided", Inconclusive, "1 trial not run");
}

#[test]
fn a_go_names_the_core_requirements_that_were_excused() {
    let report = with_excused_skip(with_excused_skip(all_passing(), 1), 2);
    let headline = "every requirement that applies passed; reference is excused from core/leader-loss";
    assert_decision(&report, "go", Pass, &format!("{headline}; profiles"));
    assert_contains(&written(&report, "index.html"), &format!("{headline}</span></h1>"));
    assert_contains(&written(&report, "summary.md"), &format!("{headline}\n"));
    assert_contains(&written(&report, "junit.xml"), headline);
    assert_eq!(json(&report)["subjects"][0]["excused"], json!([IDS[1]]));
    assert!(!written(&with_excused_skip(all_passing(), 2), "index.html").contains("is excused"));
}

#[test]
fn a_report_is_judged_against_its_own_suite_even_beside_one_with_a_larger_suite() {
    let larger = |selects_all: bool| {
        passing(|plan| {
            plan.subjects = vec![subject("chart", "3.5.16")];
            for id in ["core/service", "recovery/quota"] {
                plan.suite.push(id.into());
                let requirement = Requirement { id: id.into(), ..plan.requirements[0].clone() };
                plan.requirements.extend(selects_all.then_some(requirement));
            }
        })
    };
    let both = crate::merge::merged(&[larger(true), all_passing()]).unwrap();
    assert_decision(&both, "go", Pass, "for core, tls and recovery on chart; core and tls on reference");
    let subjects = &json(&crate::merge::merged(&[larger(false), all_passing()]).unwrap())["subjects"];
    assert_eq!([&subjects[0]["decision"], &subjects[1]["decision"]], ["partial", "go"]);
}
