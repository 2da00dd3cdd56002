//! The lines that end a plain run or a search.

use super::style::WIDTH;
use super::{Colours, wrapped};
use crate::analysis::repeats::{self, Repeats};
use crate::analysis::{Campaign, CoverageCounts};
use crate::escape::one_line;
use crate::qualification::verdict_of;
use crate::record::Report;
use crate::text::{counted, duration};

/// Returns the statistics of repeated scenarios, a search's findings, and a last line such as `5 passed, 1 failed`.
pub fn summary(report: &Report, colour: bool) -> String {
    let colours = Colours { enabled: colour };
    let mut lines = Vec::new();
    for repeats in repeats::of(report) {
        lines.extend(repeats_table(&repeats, colours));
        lines.push(String::new());
    }
    if let Some(campaign) = Campaign::of(report) {
        lines.extend(campaign_lines(&campaign));
    }
    if let excused @ 1.. = report.excused_rows().count() {
        lines.push(format!("The exit status leaves out {} matching known bugs of etcd.", counted(excused, "failure")));
    }
    if report.interrupted {
        lines.push("The run was interrupted; scenarios that had not started are not counted.".to_owned());
    }
    lines.push(colours.verdict(verdict_of(report), &report.tally().to_string()));
    lines.join("\n")
}

fn repeats_table(repeats: &Repeats, colours: Colours) -> Vec<String> {
    let name = one_line(&repeats.first.name_with_case());
    let context = format!("({}, {})", one_line(&repeats.first.environment()), counted(repeats.runs, "repeat"));
    let mut lines = vec![format!("{name}  {}  {}", colours.dim(&context), repeats.describe_hit_rate())];
    if let Some(width) = repeats.measures.keys().map(|name| one_line(name).chars().count().min(WIDTH)).max() {
        lines.push(colours.dim(&format!("  {:width$}  {:>9}  {:>9}  {:>9}", "", "min", "median", "max")));
        for (name, statistics) in &repeats.measures {
            let [min, median, max] = [statistics.min, statistics.median, statistics.max].map(duration);
            lines.push(format!("  {:width$}  {min:>9}  {median:>9}  {max:>9}", one_line(name)));
        }
    }
    lines.extend(repeats.describe_lower_bounds().iter().map(|line| format!("  {}", one_line(line))));
    lines
}

fn campaign_lines(campaign: &Campaign) -> Vec<String> {
    let [faults, pairs, moments] = &campaign.coverage;
    let fractions = [faults, pairs, moments].map(CoverageCounts::fraction).join(", ");
    let mut lines = vec![format!("Covered {fractions}; saw {}.", counted(campaign.states, "state"))];
    // There are too many pairs to list.
    for counts in [faults, moments].into_iter().filter(|counts| !counts.missed.is_empty()) {
        // No-break spaces keep each name on one line.
        let names = Vec::from_iter(counts.missed.iter().map(|name| name.replace(' ', "\u{a0}"))).join(", ");
        let paragraph = wrapped(&format!("The {} not reached: {names}.", counts.category));
        lines.extend(paragraph.iter().map(|line| line.replace('\u{a0}', " ")));
    }
    for (number, finding) in (1..).zip(&campaign.findings) {
        lines.push(one_line(&format!("Finding {number}  {}", finding.symptom)));
        lines.push(format!("  {}", finding.frequency()));
        lines.push(format!("  {}", one_line(&finding.first.again)));
    }
    lines
}
