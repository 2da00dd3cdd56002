//! `timeline.html`: one scenario's history and judgement on one page, whose size does not grow with the run's length.

mod calls;
mod lane;
mod logs;
mod script;
mod system;

use crate::figure::Figure;
use crate::{Row, evidence, store, text};
use askama::Template;
use calls::{Calls, Level};
use lane::Lane;
use logs::{Excerpt, Logs};
use quorate_judge::history::{History, Micros};
use quorate_judge::{Check, Latency, MEASURES, Recovery, Verdict};
use script::Step;
use serde::Serialize;
use std::io;
use std::path::Path;

/// What a browser lays out at once without lag.
const MAX_ITEMS: usize = 4000;
const MAX_CHART_BYTES: usize = 3 << 20;
/// Later failures tend to follow from the first few, and link to the log files instead.
const MAX_EXCERPTS: usize = 4;

/// Writes `timeline.html` into the row's evidence folder, atomically. The page links to `history.jsonl` and to the log
/// files that the history names, in the same folder.
pub fn write_timeline(out: &Path, row: &Row, history: &History) -> io::Result<()> {
    let folder = evidence::folder(out, row)?;
    let problems = row.problems();
    let end = script::end(history, &problems);
    let steps = script::steps(history);
    let calls = Calls::of(history, end);
    let logs = Logs::of(history);

    let mut lanes = script::lanes(history, &steps, &problems, end);
    lanes.extend(system::members(history, end));
    lanes.extend(calls.lanes());
    lanes.extend(system::surroundings(history, &row.judgement.slow_host, end));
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
        chart: chart.embedded()?,
    };
    store::write_atomically(&folder, evidence::TIMELINE, &page.render().map_err(io::Error::other)?)
}

/// What the page's script draws. `assets/lanes.js` has the same types.
#[derive(Serialize)]
struct Chart {
    end: Micros,
    lanes: Vec<Lane>,
    levels: Vec<Level>,
}

impl Chart {
    /// JSON for a `script` element, with crowded lanes thinned until it fits. With no `<`, it cannot end the element.
    fn embedded(&mut self) -> serde_json::Result<String> {
        let mut items = MAX_ITEMS;
        loop {
            lane::thin(&mut self.lanes, items);
            let json = serde_json::to_string(self)?.replace('<', "\\u003c");
            if json.len() <= MAX_CHART_BYTES || items == 0 {
                return Ok(json);
            }
            items /= 2;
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

/// A check that failed or was inconclusive, with what leads from it.
struct Finding<'a> {
    check: &'a Check,
    step: Option<&'a Step>,
    excerpt: Option<Excerpt>,
}

impl Page<'_> {
    /// The columns of the recovery table: the phases that any fault has, in the order in which they come.
    fn phases(&self) -> Vec<&str> {
        let mut names: Vec<&str> = self
            .row
            .judgement
            .recoveries
            .iter()
            .flat_map(|recovery| recovery.phases.keys().chain(recovery.not_recovered.keys()))
            .map(String::as_str)
            .collect();
        names.sort_by_key(|name| (MEASURES.iter().position(|known| known == name).unwrap_or(MEASURES.len()), *name));
        names.dedup();
        names
    }

    fn phase(&self, recovery: &Recovery, name: &str) -> String {
        let figure = |seconds: &f64, recovered| Figure { name, seconds: *seconds, recovered }.value();
        let ended = recovery.phases.get(name).map(|seconds| figure(seconds, true));
        let bound = recovery.not_recovered.get(name).map(|seconds| figure(seconds, false));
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
