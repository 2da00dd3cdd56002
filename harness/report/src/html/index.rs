//! `index.html` of a plain run or a search.

use super::{assets, links};
use crate::analysis::repeats::{self, Repeats};
use crate::analysis::{Campaign, measures, slow_host};
use crate::qualification::verdict_of;
use crate::record::{Report, Row, Tally};
use crate::{escape, text};
use askama::Template;
use quorate_judge::Verdict;
use std::path::Path;

#[derive(Template)]
#[template(path = "index.html")]
struct Page<'a> {
    report: &'a Report,
    out: &'a Path,
    verdict: Verdict,
    tally: Tally,
    problem_rows: Vec<&'a Row>,
    repeats: Vec<Repeats<'a>>,
    campaign: Option<Campaign<'a>>,
}

pub(crate) fn render(report: &Report, out: &Path) -> askama::Result<String> {
    let campaign = Campaign::of(report);
    let mut problem_rows = report.problem_rows();
    if let Some(campaign) = &campaign {
        problem_rows.retain(|row| !campaign.is_duplicate(row));
    }
    let repeats = repeats::of(report);
    Page { report, out, verdict: verdict_of(report), tally: report.tally(), problem_rows, repeats, campaign }.render()
}

impl Page<'_> {
    fn link(&self, row: &Row) -> Option<String> {
        links::to_timeline(self.out, row)
    }

    /// Returns the number of rows for each verdict that occurs.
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
