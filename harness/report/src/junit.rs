//! `junit.xml`: a test case for each row. A fail is a failure, and an inconclusive row is an error.

use crate::record::Tally;
use crate::{Report, Row, terminal, text};
use askama::Template;
use quorate_judge::Verdict;
use std::path::Path;

#[derive(Template)]
#[template(path = "junit.xml")]
struct Suite<'a> {
    report: &'a Report,
    out: &'a Path,
    tally: Tally,
    /// Why the run is inconclusive where no row is. It becomes a case of its own, or CI would show the run as green.
    unfinished: Option<&'static str>,
}

pub(crate) fn render(report: &Report, out: &Path) -> askama::Result<String> {
    let mut tally = report.tally();
    let unfinished = if report.interrupted {
        Some("the run was interrupted")
    } else {
        (tally.passed + tally.failed + tally.inconclusive == 0).then_some("no scenario ran")
    };
    tally.inconclusive += usize::from(unfinished.is_some());
    Suite { report, out, tally, unfinished }.render()
}

impl Suite<'_> {
    fn tests(&self) -> usize {
        self.report.scenarios.len() + usize::from(self.unfinished.is_some())
    }

    /// CI systems tell cases apart by class and name, and one scenario may run in several labs and on several targets.
    fn class(&self, row: &Row) -> String {
        ["quorate", &row.lab].into_iter().chain(row.target.as_deref()).collect::<Vec<_>>().join(".")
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
