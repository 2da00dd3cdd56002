//! Comparison with an earlier qualification.

use crate::plan::*;
use crate::sample;
use quorate_judge::Verdict::{Fail, Inconclusive, Pass, Skipped};
use quorate_judge::{Check, SlowHost};
use quorate_report::{Report, compare_with_baseline, read_report_file, verdict_of, write_report};

fn all_passing() -> Report {
    passing(|_| {})
}

fn against(mut report: Report, baseline: &Report) -> Report {
    compare_with_baseline(&mut report, baseline, "v1.json").unwrap();
    report
}

fn measuring(name: &str, samples: &[f64]) -> Report {
    let mut report = passing(|plan| plan.repeat = samples.len() as u32);
    for (row, sample) in report.scenarios.iter_mut().zip(samples) {
        row.judgement.measures.insert(name.into(), *sample);
    }
    report
}

#[test]
fn a_failure_that_the_baseline_did_not_have_is_a_regression() {
    for baseline in [
        all_passing(),
        with_excused_skip(all_passing(), 2),
        with_verdict(all_passing(), 2, Inconclusive),
        passing(|plan| plan.requirements.truncate(2)),
    ] {
        assert_decision(
            &against(with_verdict(all_passing(), 2, Fail), &baseline),
            "no-go",
            Fail,
            "new failure  tls/mutual",
        );
    }
}

#[test]
fn a_failure_that_the_baseline_had_too_is_a_no_go_that_passes() {
    let failing = with_verdict(all_passing(), 1, Fail);
    let mut report = against(failing.clone(), &failing);
    assert_decision(&report, "no-go", Pass, "but no worse than the baseline");
    assert_decision(&with_verdict(report.clone(), 0, Inconclusive), "no-go", Inconclusive, "1 trial inconclusive");
    assert_decision(&with_verdict(report.clone(), 0, Fail), "no-go", Fail, "1 regression");
    report.scenarios[1].judgement.checks[1].verdict = Fail;
    report.scenarios[1].judgement.checks[1].name = "durability".into();
    assert_decision(&report, "no-go", Fail, "but not on durability");
    report.scenarios[1].judgement.checks[1].name = "same-data".into();
    assert_decision(&report, "no-go", Fail, "but not on same-data");
    report.scenarios[1].judgement.checks[1].verdict = Pass;
    report.scenarios.pop();
    assert_decision(&report, "no-go", Inconclusive, "1 trial not run");
    assert_decision(&against(all_passing(), &failing), "go", Pass, "fixed  core/leader-loss");
}

#[test]
fn one_failure_of_a_check_does_not_excuse_another() {
    let failing = |name: &str, summary: &str, step: usize| {
        let mut report = with_verdict(all_passing(), 1, Fail);
        report.scenarios[1].judgement.checks = vec![Check { step: Some(step), ..sample::check(name, Fail, summary) }];
        report
    };
    let slow = failing("budget", "recovery was 21.000 s; its budget is 20 s", 2);
    let slower = failing("budget", "recovery was 22.000 s; its budget is 20 s", 3);
    assert_decision(&against(slower.clone(), &slow), "no-go", Pass, "still failing");
    let outage = failing("budget", "write-outage was 9.000 s; its budget is 8 s", 2);
    assert_decision(&against(outage, &slow), "no-go", Fail, "but not on budget of write-outage");
    let lost = |step| failing("quorum", "expected a quorum; saw none", step);
    assert_decision(&against(lost(2), &slow), "no-go", Fail, "worse failure  core/leader-loss");
    assert_decision(&against(lost(2), &lost(4)), "no-go", Fail, "but not on quorum in step 2");

    let down = sample::with_unfinished_outage(slower, 1);
    assert_decision(&against(down.clone(), &slow), "no-go", Fail, "a write-outage that never ended");
    assert_decision(&against(down.clone(), &down), "no-go", Pass, "no regression");
}

#[test]
fn step_numbers_are_compared_only_if_the_steps_are_unchanged() {
    let failing = |id: &str, steps: &[&str], step: usize| {
        let mut report = with_verdict(all_passing(), 1, Fail);
        let requirement = &mut report.qualification.as_mut().unwrap().requirements[1];
        requirement.id = id.to_owned();
        requirement.steps = steps.iter().map(ToString::to_string).collect();
        let row = &mut report.scenarios[1];
        row.trial.as_mut().unwrap().requirement = id.to_owned();
        row.judgement.checks = vec![Check { step: Some(step), ..sample::check("quorum", Fail, "saw none") }];
        report
    };
    let steps = ["expect", "expect"];
    let verdict = |id: &str, earlier: &[&str]| verdict_of(&against(failing(id, &steps, 2), &failing(id, earlier, 1)));
    assert_eq!(verdict("core/leader-loss", &steps), Fail);
    assert_eq!(verdict("core/leader-loss", &["expect"]), Pass);
    // A report from 0.1.0 records no steps.
    assert_eq!(verdict("core/leader-loss", &[]), Fail);
    assert_eq!(verdict("core/true-status", &[]), Pass);
}

#[test]
fn a_pass_whose_outage_no_longer_ends_is_a_regression() {
    let report = against(sample::with_unfinished_outage(all_passing(), 1), &all_passing());
    assert_decision(&report, "go", Fail, "write-outage went from 1.21 s to at least 39.8 s, not recovered");
}

#[test]
fn a_pass_that_has_become_a_skip_is_a_regression() {
    assert_decision(&against(with_excused_skip(all_passing(), 2), &all_passing()), "go", Fail, "but 1 regression");
    assert_decision(
        &against(with_verdict(all_passing(), 2, Skipped), &all_passing()),
        "undecided",
        Fail,
        "now skipped",
    );
}

#[test]
fn a_recovery_that_no_longer_happens_is_a_regression() {
    assert_decision(
        &against(all_passing(), &measuring("recovery", &[12.0])),
        "go",
        Fail,
        "the baseline had a `recovery`",
    );
    assert_decision(&against(all_passing(), &measuring("rejoined", &[12.0])), "go", Pass, "no regression");
}

#[test]
fn a_median_beyond_the_noise_is_a_regression() {
    for (before, limit, noise) in [
        (&[4.0, 5.0, 6.0][..], 10.0, "measured"),
        (&[20.0, 20.0, 20.0], 25.0, "measured"),
        (&[1.0, 1.0, 1.0], 2.0, "measured"),
        (&[1.0, 2.0], 7.0, "assumed"),
    ] {
        let now = |median| against(measuring("failover", &[0.0, median, 99.0]), &measuring("failover", before));
        assert_decision(&now(limit), "go", Pass, "no regression");
        let slower = now(limit + 0.5);
        assert_decision(&slower, "go", Fail, &format!("to {} s; the limit is {limit} s (noise {noise})", limit + 0.5));
        assert_eq!(json(&slower)["changes"][0]["limit"], limit);
        assert_eq!(written(&slower, "summary.md").contains("--repeat 3"), noise == "assumed");
    }
}

#[test]
fn a_missed_budget_does_not_excuse_a_much_longer_outage() {
    let over_budget = |seconds: f64| {
        let mut report = with_verdict(all_passing(), 1, Fail);
        let judgement = &mut report.scenarios[1].judgement;
        judgement.checks =
            vec![sample::check("budget", Fail, &format!("write-outage was {seconds} s; its budget is 1 s"))];
        judgement.measures.insert("write-outage".into(), seconds);
        report
    };
    assert_decision(&against(over_budget(1.4), &over_budget(1.3)), "no-go", Pass, "no regression");
    assert_decision(&against(over_budget(60.0), &over_budget(1.3)), "no-go", Fail, "write-outage went from 1.3 s");
}

#[test]
fn an_inconclusive_repeat_in_the_baseline_leaves_the_other_repeats_to_compare_with() {
    let baseline = with_verdict(measuring("failover", &[1.0, 1.0, 1.0]), 2, Inconclusive);
    assert_decision(&against(measuring("failover", &[50.0]), &baseline), "go", Fail, "failover went from 1 s");
}

#[test]
fn a_requirement_whose_baseline_repeats_were_all_inconclusive_is_reported_as_not_compared() {
    let one_inconclusive = with_verdict(measuring("failover", &[1.0, 1.0]), 0, Inconclusive);
    let all_inconclusive = with_verdict(one_inconclusive.clone(), 1, Inconclusive);
    let report = against(measuring("failover", &[50.0]), &all_inconclusive);
    let note = "Not compared for slowdowns, as every repeat in the baseline was inconclusive: core/bootstrap.";
    assert_decision(&report, "go", Pass, note);
    for file in ["index.html", "summary.md"] {
        assert_contains(&written(&report, file), note);
    }
    for file in ["report.json", "junit.xml"] {
        assert_contains(&written(&report, file), "1 requirement not compared for slowdowns");
    }
    assert!(!written(&against(all_passing(), &one_inconclusive), "index.html").contains("for slowdowns"));
}

#[test]
fn a_slowdown_that_a_slow_host_may_explain_is_inconclusive() {
    let slow_for = |seconds: f64| {
        let mut report = measuring("failover", &[10.0]);
        report.scenarios[0].judgement.slow_host = vec![SlowHost { from: 0.0, to: seconds, evidence: String::new() }];
        against(report, &measuring("failover", &[1.0]))
    };
    assert_decision(&slow_for(6.0), "go", Inconclusive, "too slow to compare 1 measure");
    assert_decision(&slow_for(2.0), "go", Fail, "1 regression");
}

#[test]
fn latency_and_the_measures_of_a_failure_are_not_compared() {
    let [before, after] = [0.1, 50.0].map(|value| measuring("latency-p99-during", &[value]));
    assert_eq!(verdict_of(&against(after, &before)), Pass);
    assert_eq!(verdict_of(&against(measuring("failover", &[50.0]), &with_verdict(all_passing(), 0, Fail))), Pass);
}

#[test]
fn subjects_match_by_key_then_by_target_then_by_being_alone() {
    let of = |subjects: &[(&str, &str)]| {
        passing(|plan| plan.subjects = subjects.iter().map(|(target, etcd)| subject(target, etcd)).collect())
    };
    let verdict = |now: &[_], before: &[_]| {
        let mut report = with_verdict(of(now), 0, Fail);
        compare_with_baseline(&mut report, &with_verdict(of(before), 0, Fail), "old").ok().map(|()| verdict_of(&report))
    };
    assert_eq!(verdict(&[("a", "1")], &[("a", "1"), ("a", "2")]), Some(Pass));
    assert_eq!(verdict(&[("a", "2")], &[("a", "1"), ("a", "2")]), Some(Fail));
    assert_eq!(verdict(&[("a", "3")], &[("a", "1"), ("b", "3")]), Some(Pass));
    assert_eq!(verdict(&[("a", "3")], &[("a", "1"), ("a", "2")]), None);
    assert_eq!(verdict(&[("b", "2")], &[("a", "1")]), Some(Pass));
    assert_eq!(verdict(&[("b", "1"), ("a", "1")], &[("a", "1")]), Some(Fail));
}

#[test]
fn a_baseline_of_another_ip_family_excuses_no_failure() {
    let failing = |target: &str, family: Option<&str>| {
        let mut only = subject(target, "1");
        only.parameters.extend(family.map(|family| ("ip-family".to_owned(), family.to_owned())));
        with_verdict(passing(|plan| plan.subjects = vec![only]), 0, Fail)
    };
    let verdict = |mut report: Report, baseline: Report| {
        compare_with_baseline(&mut report, &baseline, "old").ok().map(|()| verdict_of(&report))
    };
    let on_ipv6 = || failing("a+ipv6", Some("ipv6"));
    assert_eq!(verdict(on_ipv6(), on_ipv6()), Some(Pass));
    assert_eq!(verdict(failing("a", None), on_ipv6()), None);
    assert_eq!(verdict(on_ipv6(), failing("a", None)), None);
    assert_eq!(verdict(on_ipv6(), failing("a+dual", Some("dual"))), None);
    assert_eq!(verdict(failing("a", None), failing("a", Some("ipv6"))), None);
}

#[test]
fn a_baseline_is_accepted_or_refused_before_anything_runs() {
    for (baseline, why) in [
        (sample::report(vec![sample::failure()]), "old is not a qualification"),
        (planned(|_| {}), "old has no result"),
        ((0..3).fold(all_passing(), |report, row| with_verdict(report, row, Inconclusive)), "old has no result"),
        (passing(|plan| plan.subjects = vec![subject("a", "1"), subject("b", "1")]), "old has no subject"),
    ] {
        assert_contains(&compare_with_baseline(&mut planned(|_| {}), &baseline, "old").unwrap_err(), why);
    }
    let later = finished(against(planned(|_| {}), &all_passing()));
    assert_decision(&with_excused_skip(later, 0), "go", Fail, "now skipped");
}

#[test]
fn a_baseline_is_a_folder_or_a_file_of_any_name() {
    let out = tempfile::TempDir::new().unwrap();
    write_report(&all_passing(), out.path()).unwrap();
    let file = out.path().join("v1.txt");
    assert_contains(&read_report_file(&file).unwrap_err().to_string(), "v1.txt");
    std::fs::write(&file, format!("\u{feff}{}", written(&all_passing(), "report.json"))).unwrap();
    assert_eq!([out.path(), &file].map(|path| read_report_file(path).unwrap()), [all_passing(), all_passing()]);
}
