//! `index.html`: the whole run on one page.

use crate::record::Tally;
use crate::repeats::{self, Repeats};
use crate::{Report, Row, evidence, text};
use askama::Template;
use quorate_judge::Verdict;
use std::path::Path;

#[derive(Template)]
#[template(path = "index.html")]
struct Page<'a> {
    report: &'a Report,
    out: &'a Path,
    tally: Tally,
    /// The rows that failed, then those that were inconclusive.
    troubled: Vec<&'a Row>,
    repeats: Vec<Repeats<'a>>,
}

pub(crate) fn render(report: &Report, out: &Path) -> askama::Result<String> {
    let with = |verdict| report.scenarios.iter().filter(move |row| row.judgement.verdict == verdict);
    let troubled = with(Verdict::Fail).chain(with(Verdict::Inconclusive)).collect();
    Page { report, out, tally: report.tally(), troubled, repeats: repeats::of(report) }.render()
}

impl Page<'_> {
    /// A skipped scenario may have left no evidence to link to.
    fn link(&self, row: &Row) -> Option<String> {
        let written = || self.out.join(&row.evidence).join(evidence::TIMELINE).exists();
        row.timeline_link().filter(|_| row.judgement.verdict != Verdict::Skipped || written())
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
