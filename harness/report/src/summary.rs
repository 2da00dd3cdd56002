//! `index.html`: the whole run on one page.

use crate::campaign::Campaign;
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
    campaign: Option<Campaign<'a>>,
}

pub(crate) fn render(report: &Report, out: &Path) -> askama::Result<String> {
    let (campaign, mut troubled) = (Campaign::of(report), report.troubled());
    if let Some(Campaign { findings, .. }) = &campaign {
        let repeats_one = |row: &Row| findings.iter().any(|finding| finding.schedules[1..].contains(&&*row.name));
        troubled.retain(|row| !repeats_one(row));
    }
    Page { report, out, tally: report.tally(), troubled, repeats: repeats::of(report), campaign }.render()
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
