//! `index.html` of a qualification: the decision, followed by the results that led to it.

use super::{assets, links};
use crate::analysis::repeats::{self, Repeats};
use crate::qualification::{Assessment, RequirementResult, changes_since, wording};
use crate::record::{Report, Row, distinct};
use crate::{escape, text};
use askama::Template;
use quorate_judge::Verdict;
use std::path::Path;

#[derive(Template)]
#[template(path = "qualification.html")]
struct Page<'a> {
    assessment: &'a Assessment<'a>,
    report: &'a Report,
    out: &'a Path,
    problem_rows: Vec<&'a Row>,
    repeats: Vec<Repeats<'a>>,
}

pub(crate) fn render(assessment: &Assessment, out: &Path) -> askama::Result<String> {
    let report = assessment.report;
    Page { assessment, report, out, problem_rows: report.problem_rows(), repeats: repeats::of(report) }.render()
}

impl Page<'_> {
    fn link(&self, row: &Row) -> Option<String> {
        links::to_timeline(self.out, row)
    }

    fn link_to_worst(&self, result: &RequirementResult) -> Option<String> {
        self.link(result.worst()?)
    }

    fn regression_labels(&self, result: &RequirementResult) -> Vec<&'static str> {
        let changes = self.assessment.plan.comparison.iter().flat_map(|comparison| changes_since(comparison, result));
        distinct(changes.filter(|change| change.is_regression()).map(|change| change.label()))
    }
}
