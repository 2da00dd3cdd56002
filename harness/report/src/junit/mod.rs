//! `junit.xml`, with a test case for each row. A failed row is a `failure`, and an inconclusive row is an `error`.

use crate::escape::one_line;
use crate::qualification::{Assessment, ChangeKind, wording};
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
    /// The decision of a qualification, and its reason.
    decision: Option<String>,
}

/// A test case for a problem that has no row of its own. Without this case, CI would show the run as green.
struct ExtraCase {
    name: String,
    class: String,
    /// The `type` of the case's `failure`. If this is `None`, the case is an `error`.
    failure: Option<&'static str>,
    message: String,
}

pub(crate) fn render(report: &Report, out: &Path) -> askama::Result<String> {
    let mut tally = report.tally();
    let assessment = Assessment::of(report);
    let extra_cases = match &assessment {
        Some(assessment) => qualification_cases(assessment),
        None if report.interrupted => vec![incomplete_run("the run was interrupted")],
        None if tally.passed + tally.failed + tally.inconclusive == 0 => vec![incomplete_run("no scenario ran")],
        None => Vec::new(),
    };
    tally.failed += extra_cases.iter().filter(|case| case.failure.is_some()).count();
    tally.inconclusive += extra_cases.iter().filter(|case| case.failure.is_none()).count();
    let decision =
        assessment.map(|assessment| format!("{}: {}", assessment.decision().label(), wording::reason(&assessment)));
    Suite { report, out, tally, extra_cases, decision }.render()
}

fn incomplete_run(reason: &str) -> ExtraCase {
    ExtraCase { name: "the run".to_owned(), class: "quorate".to_owned(), failure: None, message: reason.to_owned() }
}

fn qualification_cases(assessment: &Assessment) -> Vec<ExtraCase> {
    let mut cases = Vec::new();
    for result in assessment.results().filter(|result| result.missing > 0) {
        cases.push(ExtraCase {
            name: format!("{} (not run)", result.requirement.id),
            class: subject_class(&result.subject.key),
            failure: None,
            message: format!("{} not run", counted(result.missing, "trial")),
        });
    }
    for result in assessment.results().filter(|result| result.unmet().is_some()) {
        cases.push(ExtraCase {
            name: format!("{} (required)", result.requirement.id),
            class: subject_class(&result.subject.key),
            failure: Some("required"),
            message: one_line(&wording::why_not_passed(result).unwrap_or_default()),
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
            failure: change.is_regression().then_some("regression"),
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

    /// Returns the name and the value of each property that says how a subject was deployed.
    fn subject_properties(&self) -> Vec<(String, &str)> {
        let mut properties = Vec::new();
        for subject in self.report.qualification.iter().flat_map(|plan| &plan.subjects) {
            let class = subject_class(&subject.key);
            let configuration = subject.configuration.iter().map(|chosen| ("configuration".to_owned(), &chosen.name));
            let tls = subject.tls.iter().map(|mode| ("tls".to_owned(), mode));
            let parameters = subject.parameters.iter().map(|(name, value)| (format!("parameter.{name}"), value));
            let all = configuration.chain(tls).chain(parameters);
            properties.extend(all.map(|(name, value)| (format!("{class}.{name}"), value.as_str())));
        }
        properties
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
