//! `timeline.html`: one scenario's history and judgement on one page, whose size does not grow with the run's length.

mod calls;
mod files;
mod lane;
mod log_entry;
mod logs;
mod outage;
mod recovery;
mod scenario;
mod system;

use super::{assets, links};
use crate::analysis::measures;
use crate::analysis::slow_host;
use crate::files::{TIMELINE, evidence, write_atomically};
use crate::record::Row;
use crate::{escape, text};
use askama::Template;
use calls::{Calls, Level};
use files::EvidenceFile;
use lane::Lane;
use logs::{Excerpt, Logs};
use quorate_judge::history::{History, Micros};
use quorate_judge::{Check, Verdict};
use recovery::RecoveryTable;
use scenario::Step;
use serde::Serialize;
use std::io;
use std::path::Path;

/// A browser can lay out this many items without lag.
const MAX_ITEMS: usize = 4000;
const MAX_CHART_BYTES: usize = 3 << 20;
/// Only this many failures get a log excerpt. Later failures are usually consequences, and only link to the logs.
const MAX_EXCERPTS: usize = 4;

/// Writes `timeline.html` into the row's evidence folder, atomically. The page links to every file that is in the
/// folder by then, so write the other evidence first.
pub fn write_timeline(out: &Path, row: &Row, history: &History) -> io::Result<()> {
    let folder = evidence::folder(out, row)?;
    let problems = row.problems();
    let start = history.start();
    // A soak's problems may be in other rounds than this one.
    let is_soak = row.judgement.soak.is_some();
    let end = scenario::chart_end(history, if is_soak { &[] } else { &problems });
    let is_on_chart = |check: &Check| check.at.is_none_or(|at| (start..=end).contains(&micros(at)));
    let steps = scenario::steps(history);
    let calls = Calls::of(history, end);
    let logs = Logs::of(history);

    let mut lanes = scenario::lanes(history, &steps, &problems, end);
    lanes.extend(system::member_lanes(history, end));
    let outage = outage::lane(row, history).filter(|_| calls.total() > 0);
    let has_outage_lane = outage.is_some();
    lanes.extend(outage);
    lanes.extend(calls.lanes());
    lanes.extend(system::environment_lanes(history, &row.judgement.slow_host, end));
    let mut chart = Chart { start, end, lanes, levels: calls.levels() };

    let findings = problems.iter().enumerate().map(|(position, check)| Finding {
        check,
        step: steps.iter().find(|step| Some(step.number) == check.step),
        excerpt: if position < MAX_EXCERPTS && is_on_chart(check) {
            logs.around(check.at.map_or(end, micros))
        } else {
            None
        },
    });
    let page = Page {
        row,
        started: &history.header.started,
        findings: findings.collect(),
        steps: &steps,
        logs: &logs,
        files: files::list(&folder, &logs),
        recovery_table: RecoveryTable::of(&row.judgement.recoveries, history),
        has_outage_lane,
        calls: calls.total(),
        chart: chart.render_json()?,
    };
    write_atomically(&folder, TIMELINE, &page.render().map_err(io::Error::other)?)
}

/// The data that the page's script draws. `assets/lanes.js` has the same types.
#[derive(Serialize)]
struct Chart {
    start: Micros,
    end: Micros,
    lanes: Vec<Lane>,
    levels: Vec<Level>,
}

impl Chart {
    /// Returns JSON for a `script` element, merging items until the JSON is small enough. Every `<` is escaped, so the
    /// JSON cannot close the element.
    fn render_json(&mut self) -> serde_json::Result<String> {
        let mut limit = MAX_ITEMS;
        loop {
            lane::limit_items(&mut self.lanes, limit);
            let json = serde_json::to_string(self)?.replace('<', "\\u003c");
            if json.len() <= MAX_CHART_BYTES || limit == 0 {
                return Ok(json);
            }
            limit /= 2;
        }
    }
}

#[derive(Template)]
#[template(path = "timeline.html")]
struct Page<'a> {
    row: &'a Row,
    started: &'a str,
    findings: Vec<Finding<'a>>,
    steps: &'a [Step],
    logs: &'a Logs<'a>,
    files: Vec<EvidenceFile>,
    recovery_table: RecoveryTable<'a>,
    has_outage_lane: bool,
    calls: usize,
    chart: String,
}

/// A check that failed or was inconclusive, with its step and the log lines around it.
struct Finding<'a> {
    check: &'a Check,
    step: Option<&'a Step>,
    excerpt: Option<Excerpt>,
}

fn micros(seconds: f64) -> Micros {
    (seconds * 1e6).round() as Micros
}

fn seconds(micros: Micros) -> f64 {
    micros as f64 / 1e6
}
