//! `junit.xml`: a test case for each row. A fail is a failure, and an inconclusive row is an error.

use crate::qualification::baseline::Kind;
use crate::qualification::decision::Assessment;
use crate::record::Tally;
use crate::{Report, Row, SubjectKey, terminal, text};
use askama::Template;
use quorate_judge::Verdict;
use std::path::Path;

#[derive(Template)]
#[template(path = "junit.xml")]
struct Suite<'a> {
    report: &'a Report,
    out: &'a Path,
    tally: Tally,
    extras: Vec<Extra>,
}

/// A case for something wrong that no row shows. Without it CI would show the run as green.
struct Extra {
    name: String,
    class: String,
    regression: bool,
    message: String,
}

pub(crate) fn render(report: &Report, out: &Path) -> askama::Result<String> {
    let mut tally = report.tally();
    let extras = match Assessment::of(report) {
        Some(found) => of_qualification(&found),
        None if report.interrupted => vec![unfinished("the run was interrupted")],
        None if tally.passed + tally.failed + tally.inconclusive == 0 => vec![unfinished("no scenario ran")],
        None => Vec::new(),
    };
    tally.failed += extras.iter().filter(|extra| extra.regression).count();
    tally.inconclusive += extras.iter().filter(|extra| !extra.regression).count();
    Suite { report, out, tally, extras }.render()
}

fn unfinished(why: &str) -> Extra {
    Extra { name: "the run".to_owned(), class: "quorate".to_owned(), regression: false, message: why.to_owned() }
}

fn of_qualification(found: &Assessment) -> Vec<Extra> {
    let mut extras = Vec::new();
    for outcome in found.outcomes().filter(|outcome| outcome.missing > 0) {
        let message = format!("{} not run", text::counted(outcome.missing, "trial"));
        let name = format!("{} (not run)", outcome.requirement.id);
        extras.push(Extra { name, class: class_of(&outcome.subject.key), regression: false, message });
    }
    for change in &found.changes {
        let name = match &change.kind {
            Kind::Slower { measure, .. } => format!("{} (slower: {measure})", change.requirement),
            Kind::NotRecovered { measure, .. } => format!("{} (not recovered: {measure})", change.requirement),
            Kind::Unmeasured { measure } => format!("{} (no {measure})", change.requirement),
            Kind::NowSkipped => format!("{} (now skipped)", change.requirement),
            Kind::NewFailure { .. } | Kind::StillFailing { .. } | Kind::Fixed => continue,
        };
        extras.push(Extra { name, class: class_of(change.subject), regression: true, message: change.detail() });
    }
    let gaps = found.gaps();
    extras.extend((!gaps.is_empty()).then(|| unfinished(&gaps.join("; "))));
    extras
}

/// CI systems split a class at its dots, so a version has none.
fn class_of(SubjectKey { target, etcd, kubernetes }: &SubjectKey) -> String {
    format!("quorate.{target}.{}", format!("etcd-{etcd}-kubernetes-{kubernetes}").replace('.', "_"))
}

impl Suite<'_> {
    fn tests(&self) -> usize {
        self.report.scenarios.len() + self.extras.len()
    }

    /// CI systems tell cases apart by class and name, and one scenario may run in several labs and on several targets.
    fn class(&self, row: &Row) -> String {
        match &row.trial {
            Some(trial) => class_of(&trial.subject),
            None => ["quorate", &row.lab].into_iter().chain(row.target.as_deref()).collect::<Vec<_>>().join("."),
        }
    }

    fn kind(&self, row: &Row) -> String {
        row.problems().first().map_or(text::word(row.judgement.verdict), |check| &check.name).to_owned()
    }

    fn message(&self, row: &Row) -> String {
        let summary = row.problems().first().map(|check| check.summary.as_str());
        text::line(row.judgement.reason.as_deref().or(summary).unwrap_or(text::word(row.judgement.verdict)))
    }

    fn account(&self, row: &Row) -> String {
        terminal::row(row, Some(self.out), false)
    }
}
