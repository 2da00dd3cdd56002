//! What a search found and covered, alone and over shards.

use crate::sample::{self, HOSTILE, check, row};
use quorate_judge::Verdict::{Fail, Pass};
use quorate_judge::{Cause, FailureCode};
use quorate_report::{Coverage, Explored, Report, Row, Shard, Symptom, merge_reports, terminal, write_report};
use std::fs;

fn faults(names: &[&str]) -> Coverage {
    Coverage { faults: names.iter().map(|name| name.to_string()).collect(), ..Coverage::default() }
}

fn schedule(number: u32, fault: &str, failure: Option<(&str, &str)>) -> Row {
    let mut row = row(&format!("explore/{number}"), failure.map_or(Pass, |_| Fail));
    row.judgement.checks.extend(failure.map(|(name, summary)| check(name, Fail, summary)));
    row.judgement.checks[0].verdict = Pass;
    let states = [fault.to_owned()].into();
    Row { explored: Some(Explored { after: f64::from(number) * 10.0, covered: faults(&[fault]), states }), ..row }
}

fn shard(index: usize, rows: Vec<Row>) -> Report {
    let space = Some(faults(&["kill", "loss", "pause"]));
    Report { shard: Some(Shard { index, count: 2 }), space, ..sample::report(rows) }
}

#[test]
fn without_codes_failures_that_differ_only_in_numbers_are_one_finding_over_all_shards() {
    let root = tempfile::tempdir().unwrap();
    let first = [schedule(1, "kill", None), schedule(3, "pause", Some(("leases", "lease 43 ended early")))];
    let second = [
        schedule(2, "pause", Some(("leases", "lease 7 ended early"))),
        schedule(4, "kill", Some(("leases", "lease 7 never expired"))),
    ];
    let folders = [(1, first), (2, second)].map(|(index, rows)| {
        let folder = root.path().join(index.to_string());
        rows.iter().for_each(|row| fs::create_dir_all(folder.join(&row.evidence)).unwrap());
        write_report(&shard(index, rows.into()), &folder).unwrap();
        folder
    });
    let text = terminal::summary(&merge_reports(&folders, &root.path().join("all")).unwrap(), false);
    for wanted in [
        "Covered 2 of 3 faults",
        "The faults not reached: loss.",
        "Finding 1  leases: lease _ ended early\n  2 schedules, the first after 20",
        "Finding 2  leases: lease _ never expired\n  1 schedule,",
    ] {
        assert!(text.contains(wanted), "no `{wanted}` in:\n{text}");
    }
}

#[test]
fn without_codes_a_lease_that_ends_early_is_one_finding_whichever_client_notices() {
    let summaries =
        ["lease 43 ended before its time", "a lease lost its keys before its time", "lease 7 did not expire"];
    let [renewed, watched, other] =
        summaries.map(|summary| Symptom::of_first_failure(&schedule(1, "pause", Some(("leases", summary)))));
    assert_eq!(renewed, watched);
    assert_ne!(renewed, other);
}

/// Returns the symptom of a schedule in which one check failed.
fn symptom(name: &str, summary: &str, code: Option<FailureCode>, measure: Option<&str>) -> Symptom {
    let mut row = schedule(1, "pause", Some((name, summary)));
    let failed = row.judgement.checks.last_mut().unwrap();
    failed.code = code;
    failed.measure = measure.map(str::to_owned);
    Symptom::of_first_failure(&row).unwrap()
}

#[test]
fn failures_are_grouped_by_their_code_whatever_their_summaries_say() {
    let early = symptom("leases", "one wording", Some(FailureCode::LeaseEndedEarly), None);
    assert_eq!(early, symptom("leases", "another wording", Some(FailureCode::LeaseEndedEarly), None));
    assert_ne!(early, symptom("leases", "one wording", Some(FailureCode::LeaseNotExpired), None));
    assert_eq!(early, symptom("leases", "lease 43 ended before its time", None, None));
}

#[test]
fn exceeded_budgets_are_grouped_by_their_measure() {
    let over_budget = |measure| symptom("budget", "too slow", Some(FailureCode::OverBudget), Some(measure));
    assert_ne!(over_budget("recovery"), over_budget("write-outage"));
    assert_eq!(over_budget("recovery"), symptom("budget", "recovery was 21.000 s; its budget is 20 s", None, None));
}

#[test]
fn a_finding_is_shown_as_text() {
    let out = tempfile::tempdir().unwrap();
    let report = shard(1, vec![schedule(1, HOSTILE, Some((HOSTILE, "")))]);
    write_report(&report, out.path()).unwrap();
    let page = fs::read_to_string(out.path().join("index.html")).unwrap();
    assert!(page.contains("<h2>Findings</h2>") && !page.contains("<img") && !page.contains('\x1b'));
    assert!(!terminal::summary(&report, false).contains('\x1b'));
}

#[test]
fn a_cause_is_attached_only_to_the_checks_that_it_explains() {
    let mut row = schedule(1, "pause", Some(("api", "a wrong reply")));
    row.judgement.checks.push(check("quorum", Fail, "expected a quorum"));
    let (name, checks) = ("certificate-expired".to_owned(), vec!["quorum".to_owned()]);
    row.judgement.causes = vec![Cause { name, checks, evidence: String::new(), fix: String::new() }];
    let causes = Vec::from_iter(row.failures().into_iter().map(|check| Symptom::of(&row, check).cause));
    assert_eq!(causes, [None, Some("certificate-expired".to_owned())]);
    assert!(terminal::row(&row, None, false).contains("certificate-expired (explains only quorum)"));
}

#[test]
fn a_stored_cause_that_lists_no_checks_explains_only_what_its_harm_can() {
    let stored = |name: &str| {
        let mut row = schedule(1, "pause", Some(("watches", "a skipped event")));
        let cause = serde_json::json!({"name": name, "evidence": "", "fix": ""});
        row.judgement.causes = vec![serde_json::from_value(cause).unwrap()];
        row
    };
    let cause = |name| Symptom::of_first_failure(&stored(name)).unwrap().cause;
    assert_eq!([cause("dns-unavailable"), cause("member-lost-data")], [None, Some("member-lost-data".to_owned())]);
    assert!(terminal::row(&stored("slow-disk"), None, false).contains("slow-disk (explains no failed check)"));
}
