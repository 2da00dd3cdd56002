//! `index.html`: the whole run on one page.

use crate::record::Tally;
use crate::repeats::{self, Repeats};
use crate::{Report, Row, text};
use askama::Template;
use quorate_judge::Verdict;
use std::path::Path;

#[derive(Template)]
#[template(path = "index.html")]
struct Page<'a> {
    report: &'a Report,
    out: &'a Path,
    tally: Tally,
    troubled: Vec<&'a Row>,
    repeats: Vec<Repeats<'a>>,
}

pub(crate) fn render(report: &Report, out: &Path) -> askama::Result<String> {
    Page { report, out, tally: report.tally(), troubled: report.troubled(), repeats: repeats::of(report) }.render()
}

impl Page<'_> {
    fn link(&self, row: &Row) -> Option<String> {
        row.written_timeline_link(self.out)
    }

    fn counts(&self) -> Vec<(Verdict, usize)> {
        let Tally { passed, failed, inconclusive, skipped } = self.tally;
        let all = [
            (Verdict::Pass, passed),
            (Verdict::Fail, failed),
            (Verdict::Inconclusive, inconclusive),
            (Verdict::Skipped, skipped),
        ];
        all.into_iter().filter(|(_, count)| *count > 0).collect()
    }
}
