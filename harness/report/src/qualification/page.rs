//! `index.html` of a qualification: the decision first, then the grounds for it.

use super::decision::Assessment;
use super::outcome::Outcome;
use crate::repeats::{self, Repeats};
use crate::{Report, Row, evidence, text};
use askama::Template;
use quorate_judge::Verdict;
use std::path::Path;

#[derive(Template)]
#[template(path = "qualification.html")]
struct Page<'a> {
    found: &'a Assessment<'a>,
    report: &'a Report,
    out: &'a Path,
    troubled: Vec<&'a Row>,
    repeats: Vec<Repeats<'a>>,
}

pub(crate) fn render(found: &Assessment, out: &Path) -> askama::Result<String> {
    let report = found.report;
    Page { found, report, out, troubled: report.troubled(), repeats: repeats::of(report) }.render()
}

impl Page<'_> {
    fn link(&self, row: &Row) -> Option<String> {
        row.written_timeline_link(self.out)
    }

    fn worst_link(&self, outcome: &Outcome) -> Option<String> {
        self.link(outcome.worst()?)
    }

    fn regressions(&self, outcome: &Outcome) -> Vec<&'static str> {
        let changes = self.found.whole.comparison.iter().flat_map(|comparison| comparison.changes(outcome));
        super::distinct(changes.filter(|change| change.is_regression()).map(|change| change.label()))
    }

    fn tone(&self, outcome: &Outcome) -> &'static str {
        let in_the_way = |verdict| verdict == Verdict::Skipped && outcome.worst().is_some_and(Row::is_unexcused_skip);
        text::word(outcome.verdict().filter(|verdict| !in_the_way(*verdict)).unwrap_or(Verdict::Inconclusive))
    }
}
