//! `junit.xml`, with a test case for each row. A failed row is a `failure`, and an inconclusive row is an `error`.

use crate::escape::one_line;
use crate::qualification::{Assessment, ChangeKind};
use crate::record::{Report, Row, SubjectKey, Tally};
use crate::terminal;
use crate::text::{counted, verdict_name};
use askama::Template;
use quorate_judge::Verdict;
use std::path::Path;

#[derive(Template)]
#[template(path = "junit.xml")]
struct Suite<'a> {
    report: &'a Report,
    out: &'a Path,
    tally: Tally,
    extra_cases: Vec<ExtraCase>,
}

/// A test case for a problem that has no row of its own. Without this case, CI would show the run as green.
struct ExtraCase {
    name: String,
    class: String,
    /// A regression is a `failure`, and any other problem is an `error`.
    is_regression: bool,
    message: String,
}

pub(crate) fn render(report: &Report, out: &Path) -> askama::Result<String> {
    let mut tally = report.tally();
    let extra_cases = match Assessment::of(report) {
        Some(assessment) => qualification_cases(&assessment),
        None if report.interrupted => vec![incomplete_run("the run was interrupted")],
        None if tally.passed + tally.failed + tally.inconclusive == 0 => vec![incomplete_run("no scenario ran")],
        None => Vec::new(),
    };
    tally.failed += extra_cases.iter().filter(|case| case.is_regression).count();
    tally.inconclusive += extra_cases.iter().filter(|case| !case.is_regression).count();
    Suite { report, out, tally, extra_cases }.render()
}

fn incomplete_run(reason: &str) -> ExtraCase {
    ExtraCase {
        name: "the run".to_owned(),
        class: "quorate".to_owned(),
        is_regression: false,
        message: reason.to_owned(),
    }
}

fn qualification_cases(assessment: &Assessment) -> Vec<ExtraCase> {
    let mut cases = Vec::new();
    for result in assessment.results().filter(|result| result.missing > 0) {
        cases.push(ExtraCase {
            name: format!("{} (not run)", result.requirement.id),
            class: subject_class(&result.subject.key),
            is_regression: false,
            message: format!("{} not run", counted(result.missing, "trial")),
        });
    }
    for change in &assessment.changes {
        let problem = match &change.kind {
            ChangeKind::Slower { measure, .. } => format!("slower: {measure}"),
            ChangeKind::SlowerOnSlowHost { measure, .. } => format!("maybe slower: {measure}"),
            ChangeKind::NotRecovered { measure, .. } => format!("not recovered: {measure}"),
            ChangeKind::Unmeasured { measure } => format!("no {measure}"),
            ChangeKind::NowSkipped => "now skipped".to_owned(),
            // The test case of the requirement's own row already shows these changes.
            ChangeKind::NewFailure { .. } | ChangeKind::StillFailing { .. } | ChangeKind::Fixed => continue,
        };
        cases.push(ExtraCase {
            name: format!("{} ({problem})", change.requirement),
            class: subject_class(change.subject),
            is_regression: change.is_regression(),
            message: change.detail(),
        });
    }
    let gaps = assessment.gaps();
    if !gaps.is_empty() {
        cases.push(incomplete_run(&gaps.join("; ")));
    }
    cases
}

fn subject_class(SubjectKey { target, etcd, kubernetes }: &SubjectKey) -> String {
    // CI systems split a class name at its dots.
    let versions = format!("etcd-{etcd}-kubernetes-{kubernetes}").replace('.', "_");
    format!("quorate.{target}.{versions}")
}

impl Suite<'_> {
    fn case_count(&self) -> usize {
        self.report.scenarios.len() + self.extra_cases.len()
    }

    /// CI systems identify a case by its class and name, and one scenario may run in several labs or on several
    /// targets.
    fn class(&self, row: &Row) -> String {
        match (&row.trial, &row.target) {
            (Some(trial), _) => subject_class(&trial.subject),
            (None, Some(target)) => format!("quorate.{}.{target}", row.lab),
            (None, None) => format!("quorate.{}", row.lab),
        }
    }

    fn failure_type(&self, row: &Row) -> String {
        row.problems().first().map_or(verdict_name(row.judgement.verdict), |check| &check.name).to_owned()
    }

    fn message(&self, row: &Row) -> String {
        one_line(row.reason_or_first_problem().unwrap_or(verdict_name(row.judgement.verdict)))
    }

    fn terminal_output(&self, row: &Row) -> String {
        terminal::row(row, Some(self.out), false)
    }
}
