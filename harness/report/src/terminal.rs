//! The report as lines for a terminal or a CI log. No result ends in a line feed, and the only escape sequences are
//! this module's own colours.

use crate::campaign::Campaign;
use crate::qualification::{decision::Assessment, table};
use crate::text::{counted, duration, line};
use crate::{Report, Row, evidence, figure, repeats};
use quorate_judge::{Check, Verdict};
use std::path::Path;

const WIDTH: usize = 100;
/// The column at which the text beside a label starts.
const MARGIN: usize = 9;

/// One line for a pass or a skip; otherwise a block that says what went wrong, why, and how to see it again.
/// With `out`, the output folder, the block points to the timeline.
pub fn row(row: &Row, out: Option<&Path>, colour: bool) -> String {
    let paint = Paint(colour);
    let judgement = &row.judgement;
    let label = match judgement.verdict {
        Verdict::Pass => "PASS",
        Verdict::Fail => "FAIL",
        Verdict::Inconclusive => "INCONCLUSIVE",
        Verdict::Skipped => "SKIP",
    };
    let context = format!("({}, {})", line(&row.place()), duration(row.seconds));
    let heading =
        format!("{} {}  {}", paint.verdict(judgement.verdict, label), line(&row.title()), paint.dim(&context));
    let remark = match judgement.verdict {
        Verdict::Pass if row.failed_as_declared() => declared_failure(row),
        Verdict::Pass => {
            let figures = Some(figure::in_words(&row.headline())).filter(|words| !words.is_empty());
            figures.into_iter().chain(row.caveat()).chain(row.slow_host()).collect::<Vec<_>>().join("; ")
        }
        Verdict::Skipped => judgement.reason.clone().unwrap_or_default(),
        Verdict::Fail | Verdict::Inconclusive => {
            return format!("{heading}\n{}", explanation(row, out, paint).join("\n"));
        }
    };
    if remark.is_empty() { heading } else { format!("{heading}  {}", line(&remark)) }
}

/// Statistics of the repeated scenarios, then a last line such as `5 passed, 1 failed`.
pub fn summary(report: &Report, colour: bool) -> String {
    let paint = Paint(colour);
    let mut lines = Vec::new();
    for group in repeats::of(report) {
        let context = format!("({}, {})", line(&group.first.place()), counted(group.runs, "repeat"));
        lines.push(format!("{}  {}  {}", line(&group.first.subject()), paint.dim(&context), group.hit_rate_in_words()));
        if let Some(width) = group.measures.keys().map(|name| line(name).chars().count().min(WIDTH)).max() {
            lines.push(paint.dim(&format!("  {:width$}  {:>9}  {:>9}  {:>9}", "", "min", "median", "max")));
            for (name, spread) in &group.measures {
                let [min, median, max] = [spread.min, spread.median, spread.max].map(duration);
                lines.push(format!("  {:width$}  {min:>9}  {median:>9}  {max:>9}", line(name)));
            }
        }
        lines.extend(group.lower_bounds_in_words().iter().map(|words| format!("  {}", line(words))));
        lines.push(String::new());
    }
    lines.extend(Campaign::of(report).iter().flat_map(Campaign::lines));
    if report.interrupted {
        lines.push("The run was interrupted; scenarios that had not started are not counted.".to_owned());
    }
    lines.push(paint.verdict(report.verdict(), &report.tally().to_string()));
    lines.join("\n")
}

/// A table of verdicts, notes on it, and a last line with the decision, its reason and the tally. A report that is no
/// qualification gets its `summary`.
pub fn qualification(report: &Report, colour: bool) -> String {
    Assessment::of(report).map_or_else(|| summary(report, colour), |found| table::render(&found, Paint(colour)))
}

fn declared_failure(row: &Row) -> String {
    let failed = row.judgement.checks.iter().filter(|check| check.verdict == Verdict::Fail);
    let names = failed.map(|check| check.name.as_str()).collect::<Vec<_>>().join(", ");
    let cause = row.judgement.causes.first().map(|cause| format!(" ({})", cause.name)).unwrap_or_default();
    let outage = row.lasting_outage().map(|outage| format!("; {outage}")).unwrap_or_default();
    let host = row.slow_host().map(|words| format!("; {words}")).unwrap_or_default();
    format!("failed as declared: {names}{cause}{outage}{host}")
}

fn explanation(row: &Row, out: Option<&Path>, paint: Paint) -> Vec<String> {
    let mut lines = Vec::new();
    let mut field = |label: &str, text: Vec<String>| {
        for (position, text) in text.iter().enumerate() {
            let label = if position == 0 { label } else { "" };
            let padding = " ".repeat((MARGIN - 2).saturating_sub(label.len()));
            lines.push(format!("  {}{padding}{text}", paint.dim(label)).trim_end().to_owned());
        }
    };
    if let Some(reason) = row.separate_reason() {
        field("why", wrapped(reason));
    }
    if let Some(outage) = row.lasting_outage() {
        field("outage", vec![format!("no writes for {}", outage.value())]);
    }
    field("host", row.slow_host().into_iter().collect());
    for cause in &row.judgement.causes {
        field("cause", [vec![line(&cause.name)], wrapped(&cause.evidence)].concat());
        // A fix may be configuration to paste, so it keeps its own lines.
        field("fix", cause.fix.lines().map(|text| line(&text.replace('\t', "    "))).collect());
    }
    if row.judgement.causes.is_empty() && row.judgement.verdict == Verdict::Fail {
        field("cause", vec!["not known".to_owned()]);
    }
    if let Some(out) = out {
        field("see", vec![line(&out.join(&row.evidence).join(evidence::TIMELINE).to_string_lossy())]);
    }
    field("again", vec![line(&row.again)]);
    row.problems().into_iter().flat_map(problem).chain(lines).collect()
}

fn problem(check: &Check) -> Vec<String> {
    let finding = match &check.location {
        // An expectation's line names it. For any other check the line is only where the scenario had got to.
        Some(location) if check.summary.starts_with("expected ") => format!("{location}   {}", check.summary),
        Some(location) => format!("{location}   {}: {}", check.name, check.summary),
        None => format!("{}   {}", check.name, check.summary),
    };
    let mut lines = vec![format!("  {}", line(&finding))];
    for sentence in &check.counterexample {
        let bullet = |position| if position == 0 { "-" } else { " " };
        lines.extend(
            wrapped(sentence).iter().enumerate().map(|(position, text)| format!("    {} {text}", bullet(position))),
        );
    }
    lines
}

/// Breaks at spaces only, so that a long key or address stays whole.
pub(crate) fn wrapped(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for paragraph in text.lines().map(line) {
        for (position, word) in paragraph.split(' ').enumerate() {
            match lines.last_mut() {
                Some(last) if position > 0 && last.chars().count() + word.chars().count() < WIDTH - MARGIN => {
                    last.push(' ');
                    last.push_str(word);
                }
                _ => lines.push(word.to_owned()),
            }
        }
    }
    lines
}

#[derive(Clone, Copy)]
pub(crate) struct Paint(pub bool);

impl Paint {
    pub(crate) fn verdict(self, verdict: Verdict, text: &str) -> String {
        let style = match verdict {
            Verdict::Pass => "1;32",
            Verdict::Fail => "1;31",
            Verdict::Inconclusive => "1;33",
            Verdict::Skipped => "2",
        };
        self.styled(style, text)
    }

    pub(crate) fn dim(self, text: &str) -> String {
        self.styled("2", text)
    }

    fn styled(self, style: &str, text: &str) -> String {
        if self.0 && !text.is_empty() { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
    }
}
