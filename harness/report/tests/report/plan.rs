//! Builds sample qualifications, and asserts on their written reports.

use crate::sample;
use quorate_judge::Verdict;
use quorate_report::*;
use serde_json::Value;
use tempfile::TempDir;

pub const IDS: [&str; 3] = ["core/bootstrap", "core/leader-loss", "tls/mutual"];

pub fn subject(target: &str, etcd: &str) -> Subject {
    let key = SubjectKey { target: target.into(), etcd: etcd.into(), kubernetes: "1.34.3".into() };
    Subject {
        key,
        revision: Some("v0.4.1".into()),
        fingerprint: "9f2c41d07be3".into(),
        terms: Default::default(),
        configuration: None,
        tls: None,
        parameters: Default::default(),
        unclaimed: Default::default(),
    }
}

/// Returns a report with no rows, whose plan has `IDS` on one subject and is then edited by `change`.
pub fn planned(change: impl FnOnce(&mut Qualification)) -> Report {
    let requirement = |(id, takes): (&str, f64)| Requirement {
        id: id.into(),
        sentence: "The cluster keeps its quorum and its data, and is whole again in time.".into(),
        deadline: Some(60.0),
        takes,
        steps: Vec::new(),
    };
    let mut plan = Qualification {
        again: "quorate qualify --seed 4127".into(),
        hosts: vec![Machine { system: "Linux x86_64".into(), cores: 2, memory_gib: 7.8, docker: "28.1.1".into() }],
        budgets: Default::default(),
        repeat: 1,
        suite: IDS.map(str::to_owned).into(),
        requirements: IDS.into_iter().zip([10.0, 50.0, 30.0]).map(requirement).collect(),
        required: Default::default(),
        subjects: vec![subject("reference", "3.5.16")],
        shard: None,
        comparison: None,
    };
    change(&mut plan);
    Report { qualification: Some(plan), ..sample::report(Vec::new()) }
}

/// Adds a passing row for each remaining trial.
pub fn finished(mut report: Report) -> Report {
    let plan = report.qualification.clone().unwrap();
    for trial in report.remaining_trials() {
        let key = &plan.subjects[trial.subject].key;
        let id = &plan.requirements[trial.requirement].id;
        let etcd_seen = vec![key.etcd.clone()];
        report.scenarios.push(Row {
            repeat: (plan.repeat > 1).then_some(trial.repeat),
            target: Some(key.target.clone()),
            evidence: format!("{}/etcd-{}/{id}/{}", key.target, key.etcd, trial.repeat),
            images: [("etcd".into(), format!("quay.io/coreos/etcd:v{} sha256:{}", key.etcd, "5e".repeat(32)))].into(),
            trial: Some(Trial { requirement: id.clone(), subject: key.clone(), etcd_seen, excused: false }),
            ..sample::row(&format!("conformance/{id}"), Verdict::Pass)
        });
    }
    report
}

pub fn passing(change: impl FnOnce(&mut Qualification)) -> Report {
    finished(planned(change))
}

pub fn shard(index: usize, count: usize) -> Report {
    passing(|plan| {
        plan.shard = Some(Shard { index, count });
        plan.again += &format!(" --shard{}{index}/{count}", if index == 1 { " " } else { "=" });
    })
}

pub fn with_verdict(mut report: Report, row: usize, verdict: Verdict) -> Report {
    let template = if verdict == Verdict::Fail { sample::failure() } else { sample::row("", verdict) };
    report.scenarios[row].judgement = template.judgement;
    report
}

pub fn with_excused_skip(report: Report, row: usize) -> Report {
    let mut report = with_verdict(report, row, Verdict::Skipped);
    report.scenarios[row].trial.as_mut().unwrap().excused = true;
    report
}

/// Writes the report, checks that it reads back unchanged, and returns the content of one of its files.
pub fn written(report: &Report, file: &str) -> String {
    let out = TempDir::new().unwrap();
    write_report(report, out.path()).unwrap();
    assert_eq!(&read_report(out.path()).unwrap(), report);
    std::fs::read_to_string(out.path().join(file)).unwrap()
}

pub fn json(report: &Report) -> Value {
    serde_json::from_str(&written(report, "report.json")).unwrap()
}

/// Asserts the decision, the verdict, and a phrase in the terminal's output. Also asserts that `junit.xml` is green only
/// for a pass, has correct totals, and has no two cases with the same class and name.
#[track_caller]
pub fn assert_decision(report: &Report, decision: &str, verdict: Verdict, phrase: &str) {
    assert_eq!((json(report)["decision"].as_str().unwrap(), verdict_of(report)), (decision, verdict));
    let text = terminal::qualification(report, false);
    assert!(text.lines().last().unwrap().starts_with(&format!("{}  ", decision.to_uppercase())), "{text}");
    assert_contains(&text, phrase);

    let xml = written(report, "junit.xml");
    let document = roxmltree::Document::parse(&xml).unwrap();
    let all = |tag| document.descendants().filter(move |node| node.has_tag_name(tag));
    let counts = ["testcase", "failure", "error"].map(|tag| all(tag).count());
    let stated = ["tests", "failures", "errors"].map(|name| document.root_element().attribute(name).unwrap());
    assert_eq!(counts.map(|count| count.to_string()), stated);
    let [case_count, failures, errors] = counts;
    assert_eq!(failures + errors == 0, verdict == Verdict::Pass && decision != "no-go", "{xml}");
    let cases = all("testcase").map(|case| (case.attribute("classname"), case.attribute("name")));
    assert_eq!(cases.collect::<std::collections::BTreeSet<_>>().len(), case_count, "{xml}");
}

#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}
