//! `timeline.html`: one scenario's history and judgement on one page, whose size does not grow with the run's length.

mod calls;
mod lane;
mod logs;
mod scenario;
mod system;

use super::{assets, links};
use crate::analysis::measures::{self, Measurement};
use crate::analysis::slow_host;
use crate::files::{TIMELINE, evidence, write_atomically};
use crate::record::Row;
use crate::{escape, text};
use askama::Template;
use calls::{Calls, Level};
use lane::Lane;
use logs::{Excerpt, Logs};
use quorate_judge::history::{History, Micros};
use quorate_judge::{Check, Latency, MEASURES, Recovery, Verdict};
use scenario::Step;
use serde::Serialize;
use std::io;
use std::path::Path;

/// A browser can lay out this many items without lag.
const MAX_ITEMS: usize = 4000;
const MAX_CHART_BYTES: usize = 3 << 20;
/// Only this many failures get a log excerpt. Later failures are usually consequences, and only link to the logs.
const MAX_EXCERPTS: usize = 4;

/// Writes `timeline.html` into the row's evidence folder, atomically. The page links to `history.jsonl` and to the log
/// files that the history names, in the same folder.
pub fn write_timeline(out: &Path, row: &Row, history: &History) -> io::Result<()> {
    let folder = evidence::folder(out, row)?;
    let problems = row.problems();
    let end = scenario::chart_end(history, &problems);
    let steps = scenario::steps(history);
    let calls = Calls::of(history, end);
    let logs = Logs::of(history);

    let mut lanes = scenario::lanes(history, &steps, &problems, end);
    lanes.extend(system::member_lanes(history, end));
    lanes.extend(calls.lanes());
    lanes.extend(system::environment_lanes(history, &row.judgement.slow_host, end));
    let mut chart = Chart { end, lanes, levels: calls.levels() };

    let findings = problems.iter().enumerate().map(|(position, check)| Finding {
        check,
        step: steps.iter().find(|step| Some(step.number) == check.step),
        excerpt: if position < MAX_EXCERPTS { logs.around(check.at.map_or(end, micros)) } else { None },
    });
    let page = Page {
        row,
        started: &history.header.started,
        findings: findings.collect(),
        steps: &steps,
        logs: &logs,
        calls: calls.total(),
        chart: chart.render_json()?,
    };
    write_atomically(&folder, TIMELINE, &page.render().map_err(io::Error::other)?)
}

/// The data that the page's script draws. `assets/lanes.js` has the same types.
#[derive(Serialize)]
struct Chart {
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
    calls: usize,
    chart: String,
}

/// A check that failed or was inconclusive, with its step and the log lines around it.
struct Finding<'a> {
    check: &'a Check,
    step: Option<&'a Step>,
    excerpt: Option<Excerpt>,
}

impl Page<'_> {
    /// Returns the columns of the recovery table: every phase that some fault has, in the order of recovery.
    fn phases(&self) -> Vec<&str> {
        let recoveries = &self.row.judgement.recoveries;
        let mut names: Vec<&str> = recoveries
            .iter()
            .flat_map(|recovery| recovery.phases.keys().chain(recovery.not_recovered.keys()))
            .map(String::as_str)
            .collect();
        names.sort_by_key(|name| (MEASURES.iter().position(|known| known == name).unwrap_or(MEASURES.len()), *name));
        names.dedup();
        names
    }

    fn phase(&self, recovery: &Recovery, name: &str) -> String {
        let format = |seconds: &f64, recovered| Measurement { name, seconds: *seconds, recovered }.value();
        let ended = recovery.phases.get(name).map(|seconds| format(seconds, true));
        let bound = recovery.not_recovered.get(name).map(|seconds| format(seconds, false));
        ended.or(bound).unwrap_or_else(|| "–".to_owned())
    }

    fn latencies(&self, recovery: &Recovery) -> [Option<Latency>; 3] {
        [recovery.before, recovery.during, recovery.after]
    }
}

fn micros(seconds: f64) -> Micros {
    (seconds * 1e6).round() as Micros
}

fn seconds(micros: Micros) -> f64 {
    micros as f64 / 1e6
}
