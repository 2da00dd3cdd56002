//! `--require`.

use crate::merge::merged;
use crate::plan::*;
use quorate_judge::Verdict::{Fail, Inconclusive, Pass, Skipped};
use quorate_report::{Qualification, Report, Shard, compare_with_baseline, resume_qualification};
use serde_json::json;

const REASON: &str = "required, but not claimed by reference: tls/mutual";

fn requiring(name: &str) -> Report {
    passing(|plan| plan.required = [name.to_owned()].into())
}

/// Returns a report in which the target does not claim `tls/mutual`, and `change` has edited the plan.
fn without_tls(required: &str, change: impl FnOnce(&mut Qualification)) -> Report {
    let report = passing(|plan| {
        plan.required = [required.to_owned()].into();
        plan.subjects[0].unclaimed = [IDS[2].to_owned()].into();
        change(plan);
    });
    let row = report.scenarios.iter().position(|row| row.name.ends_with(IDS[2]));
    row.into_iter().fold(report, with_excused_skip)
}

#[test]
fn an_unclaimed_requirement_is_a_no_go_in_every_rendering_only_if_it_is_required() {
    for name in ["tls", "tls/mutual"] {
        let report = without_tls(name, |_| {});
        assert_decision(&report, "no-go", Fail, "(it is required, so this is a no-go)");
        for file in ["index.html", "summary.md", "report.json", "junit.xml"] {
            assert_contains(&written(&report, file), REASON);
        }
        assert_contains(&written(&report, "junit.xml"), r#"<failure type="required""#);
        let subject = &json(&report)["subjects"][0];
        assert_eq!((&subject["decision"], &subject["unmet"]), (&json!("no-go"), &json!([IDS[2]])));
        assert_decision(&requiring(name), "go", Pass, &format!("Required: {name}"));
    }
    assert_decision(&without_tls("core", |_| {}), "go", Pass, "for core: ");
    assert_decision(&with_verdict(without_tls("tls", |_| {}), 0, Fail), "no-go", Fail, &format!("1 failure; {REASON}"));
}

#[test]
fn a_requirement_that_does_not_apply_is_a_no_go_only_if_it_is_required_by_its_id() {
    for (row, profile) in [(1, "core"), (2, "tls")] {
        let id = IDS[row];
        assert_decision(&with_excused_skip(requiring(profile), row), "go", Pass, &format!("is excused from {id}"));
        let report = with_excused_skip(requiring(id), row);
        assert_decision(&report, "no-go", Fail, &format!("required, but not applicable to reference: {id}"));
        assert!(!json(&report)["subjects"][0]["covers"].as_array().unwrap().contains(&json!(profile)));
    }
}

#[test]
fn a_required_requirement_that_could_not_run_leaves_it_undecided() {
    for verdict in [Skipped, Inconclusive] {
        assert_decision(&with_verdict(requiring("tls/mutual"), 2, verdict), "undecided", Inconclusive, "1 trial");
    }
}

#[test]
fn a_baseline_excuses_nothing_that_is_required() {
    let against_itself = |mut report: Report| {
        let baseline = report.clone();
        compare_with_baseline(&mut report, &baseline, "v1.json").unwrap();
        report
    };
    assert_decision(&against_itself(without_tls("tls", |_| {})), "no-go", Fail, REASON);
    let failing = |required| against_itself(with_verdict(requiring(required), 2, Fail));
    assert_decision(&failing("tls"), "no-go", Fail, "1 failure, 1 required whatever the baseline");
    assert_decision(&failing("core"), "no-go", Pass, "no worse than the baseline");
}

#[test]
fn shards_and_resumed_runs_must_require_the_same() {
    let shard = |index, required| without_tls(required, |plan| plan.shard = Some(Shard { index, count: 2 }));
    assert_decision(&shard(1, "tls"), "undecided", Pass, "only shard 1 of 2");
    assert_decision(&shard(2, "tls"), "no-go", Fail, REASON);
    assert_decision(&merged(&[shard(1, "tls"), shard(2, "tls")]).unwrap(), "no-go", Fail, REASON);
    assert_contains(&merged(&[shard(1, "core"), shard(2, "tls")]).unwrap_err(), "values of `--require` differ");
    let refusal = resume_qualification(&mut planned(|_| {}), requiring("tls")).unwrap_err();
    assert_contains(&refusal, "values of `--require` differ (only one has tls)");
}

#[test]
fn each_merged_qualification_keeps_what_it_required() {
    let other = without_tls("core", |plan| plan.subjects[0].key.target = "chart".into());
    let both = merged(&[other, without_tls("tls", |_| {})]).unwrap();
    assert_decision(&both, "no-go", Fail, REASON);
    let subjects = &json(&both)["subjects"];
    assert_eq!([&subjects[0]["decision"], &subjects[1]["decision"]], ["go", "no-go"]);
}
