//! `report.json`: what is written, what is read back, and what is refused.

use crate::sample::{self, HOSTILE, report, row};
use quorate_judge::Verdict::{self, Fail, Inconclusive, Pass, Skipped};
use quorate_judge::history::History;
use quorate_report::{ReadError, Report, Row, read_report, verdict_of, write_report, write_timeline};
use serde_json::{Value, json};
use std::fs;
use tempfile::TempDir;

const FORMAT_1: &str = include_str!("format-1.json");

fn read(content: impl AsRef<[u8]>) -> Result<Report, ReadError> {
    let out = TempDir::new().unwrap();
    fs::write(out.path().join("report.json"), content).unwrap();
    read_report(out.path())
}

fn written(report: &Report) -> Value {
    let out = TempDir::new().unwrap();
    write_report(report, out.path()).unwrap();
    serde_json::from_slice(&fs::read(out.path().join("report.json")).unwrap()).unwrap()
}

#[test]
fn a_row_has_the_fields_of_the_contract_at_its_top_level() {
    let json = written(&report(vec![row("quorum/leader-kill", Pass)]));
    assert_eq!(json["format"], 1);
    let contract = json!({"name": "quorum/leader-kill", "lab": "containers", "verdict": "pass", "seconds": 6.1,
                          "measures": {"failover": 1.24, "write-outage": 1.21}});
    for (field, value) in contract.as_object().unwrap() {
        assert_eq!(&json["scenarios"][0][field], value);
    }
    assert_eq!(json["scenarios"][0].get("source"), None);
}

#[test]
fn a_report_reads_back_exactly() {
    let out = TempDir::new().unwrap();
    let report =
        report(vec![sample::failure_with_text(HOSTILE), Row { seed: u64::MAX, seconds: 0.1 + 0.2, ..row("a", Pass) }]);
    write_report(&report, &out.path().join("not/yet/there")).unwrap();
    assert_eq!(read_report(&out.path().join("not/yet/there")).unwrap(), report);
}

#[test]
fn the_stored_sample_of_format_1_opens() {
    let report = read(FORMAT_1).unwrap();
    let judgement = &report.scenarios[0].judgement;
    assert_eq!((report.seed, verdict_of(&report)), (u64::MAX, Fail));
    assert_eq!(judgement.checks[0].counterexample.len(), 2);
    assert_eq!(judgement.recoveries[0].before.unwrap().p99, 0.009);
    assert_eq!(judgement.causes[0].name, "no-volume");
}

#[test]
fn a_field_from_a_later_release_is_ignored() {
    assert_eq!(read(FORMAT_1.replace("\"tags\"", "\"later\": 1, \"tags\"")).unwrap(), read(FORMAT_1).unwrap());
}

#[test]
fn writing_again_replaces_three_files_and_touches_nothing_else() {
    let out = TempDir::new().unwrap();
    fs::write(out.path().join("notes.txt"), "mine").unwrap();
    write_report(&report(vec![]), out.path()).unwrap();
    let opened_before = fs::File::open(out.path().join("report.json")).unwrap();
    write_report(&report(vec![row("a", Pass)]), out.path()).unwrap();

    let mut names: Vec<_> = fs::read_dir(out.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["index.html", "junit.xml", "notes.txt", "report.json"]);
    assert_eq!(read_report(out.path()).unwrap().scenarios.len(), 1);
    assert_eq!(serde_json::from_reader::<_, Report>(opened_before).unwrap(), report(vec![]));
}

#[test]
fn a_write_that_fails_names_the_file_and_leaves_no_temporary_file() {
    let out = TempDir::new().unwrap();
    fs::create_dir(out.path().join("report.json")).unwrap();
    let error = write_report(&report(vec![]), out.path()).unwrap_err().to_string();
    assert!(error.starts_with("cannot write ") && error.contains("report.json"), "{error}");
    assert_eq!(fs::read_dir(out.path()).unwrap().count(), 1);
}

#[test]
fn a_file_cut_at_any_byte_is_reported_as_truncated() {
    let whole = FORMAT_1.trim_end().replace("gone", "gøne");
    for length in 0..whole.len() {
        let error = read(&whole.as_bytes()[..length]).unwrap_err();
        assert!(error.to_string().contains("is truncated"), "at {length}: {error}");
    }
}

#[test]
fn a_file_that_is_not_a_report_is_refused_with_a_message_that_is_safe_to_print() {
    let bad_verdict = FORMAT_1.replace("\"fail\"", "\"\\u001b[2J\"");
    for content in [
        &b"<html>"[..],
        b"\xff\xfe",
        b"[]",
        b"{}",
        br#"{"format": "sarif"}"#,
        br#"{"format": 1}"#,
        bad_verdict.as_bytes(),
    ] {
        let error = read(content).unwrap_err().to_string();
        assert!(error.contains("report.json is not a Quorate report: ") && !error.contains('\x1b'), "{error}");
    }
}

#[test]
fn a_newer_format_asks_for_a_newer_quorate() {
    let error = read(r#"{"format": 2, "scenarios": {}}"#).unwrap_err().to_string();
    assert!(
        error.ends_with("has format 2, and this Quorate reads up to format 1; open it with a newer Quorate"),
        "{error}"
    );
}

#[test]
fn a_folder_with_no_report_says_which_folder_to_give() {
    let error = read_report(TempDir::new().unwrap().path()).unwrap_err().to_string();
    assert!(error.contains("quorate run --out"), "{error}");
}

#[test]
fn evidence_that_leaves_the_folder_is_neither_read_nor_written() {
    let parent = TempDir::new().unwrap();
    let out = parent.path().join("out");
    let elsewhere = parent.path().join("elsewhere");
    fs::create_dir(&out).unwrap();
    fs::create_dir(&elsewhere).unwrap();
    std::os::unix::fs::symlink(&elsewhere, out.join("link")).unwrap();
    for evidence in
        ["../elsewhere", "a/../../elsewhere", "..\\elsewhere", elsewhere.to_str().unwrap(), "link", "link/new"]
    {
        let report = report(vec![Row { evidence: evidence.into(), ..row("a", Pass) }]);
        fs::write(out.join("report.json"), serde_json::to_vec(&report).unwrap()).unwrap();
        assert!(read_report(&out).unwrap_err().to_string().contains("leaves the output folder"), "{evidence}");
        assert!(write_report(&report, &out).is_err(), "{evidence}");
        assert!(write_timeline(&out, &report.scenarios[0], &History::default()).is_err(), "{evidence}");
    }
    assert_eq!(fs::read_dir(&elsewhere).unwrap().count(), 0);
}

#[test]
fn a_run_passes_only_if_it_finished_and_something_passed() {
    let cases: [(&[Verdict], bool, Verdict); 7] = [
        (&[Pass, Skipped], false, Pass),
        (&[Pass, Inconclusive, Fail], false, Fail),
        (&[Fail], true, Fail),
        (&[Pass, Inconclusive], false, Inconclusive),
        (&[Pass], true, Inconclusive),
        (&[Skipped, Skipped], false, Inconclusive),
        (&[], false, Inconclusive),
    ];
    for (verdicts, interrupted, expected) in cases {
        let report = Report { interrupted, ..report(verdicts.iter().map(|verdict| row("a", *verdict)).collect()) };
        assert_eq!(verdict_of(&report), expected, "{verdicts:?}, interrupted: {interrupted}");
    }
}

#[test]
fn statistics_cover_conclusive_repeats_and_count_a_declared_failure_as_a_hit() {
    let repeat = |verdict, failover| {
        let mut row = Row { repeat: Some(1), ..row("a", verdict) };
        row.judgement.measures = [("failover".into(), failover)].into();
        row
    };
    let mut declared = repeat(Fail, 2.0);
    declared.judgement.verdict = Pass;
    let other_case = Row { case: Some("starved".into()), ..repeat(Inconclusive, 1.0) };
    let rows = vec![
        repeat(Pass, 8.0),
        other_case,
        repeat(Fail, 1.0),
        repeat(Inconclusive, 99.0),
        declared,
        repeat(Pass, 3.0),
        row("once", Pass),
    ];
    assert_eq!(
        written(&report(rows))["repeats"],
        json!([
            {"name": "a", "lab": "containers", "runs": 5, "conclusive": 4, "hits": 2, "hit-rate": 0.5,
             "measures": {"failover": {"samples": 4, "min": 1.0, "median": 2.5, "max": 8.0}}},
            {"name": "a", "case": "starved", "lab": "containers", "runs": 1, "conclusive": 0, "hits": 0, "hit-rate": null, "measures": {}},
        ])
    );
}
