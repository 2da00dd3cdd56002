//! The result of one scenario.

use super::{Colours, labelled, wrapped};
use crate::analysis::{measures, slow_host};
use crate::escape::one_line;
use crate::files::{TIMELINE, printable};
use crate::record::Row;
use crate::text::duration;
use quorate_judge::{Check, FailureCode, Verdict};
use std::path::Path;

/// Returns one line for a pass or a skip. For any other verdict, returns a block with the problem, its cause and the
/// command that repeats the run. If the output folder `out` is given, the block also has the timeline's path.
pub fn row(row: &Row, out: Option<&Path>, colour: bool) -> String {
    let colours = Colours { enabled: colour };
    let heading = heading(row, colours);
    let remark = match row.judgement.verdict {
        Verdict::Pass => pass_remark(row),
        Verdict::Skipped => row.judgement.reason.clone().unwrap_or_default(),
        Verdict::Fail | Verdict::Inconclusive => {
            return format!("{heading}\n{}", explanation(row, out, colours).join("\n"));
        }
    };
    if remark.is_empty() { heading } else { format!("{heading}  {}", one_line(&remark)) }
}

fn heading(row: &Row, colours: Colours) -> String {
    let verdict = row.judgement.verdict;
    let label = match verdict {
        Verdict::Pass => "PASS",
        Verdict::Fail => "FAIL",
        Verdict::Inconclusive => "INCONCLUSIVE",
        Verdict::Skipped => "SKIP",
    };
    let soak = row.soak_phrase().map(|phrase| format!(", {phrase}")).unwrap_or_default();
    let context = format!("({}, {}{soak})", one_line(&row.environment()), duration(row.seconds));
    format!("{} {}  {}", colours.verdict(verdict, label), one_line(&row.title()), colours.dim(&context))
}

fn pass_remark(row: &Row) -> String {
    let mut parts = Vec::new();
    if row.failed_as_declared() {
        let checks: Vec<&str> = row.checks_with(Verdict::Fail).map(|check| check.name.as_str()).collect();
        let cause = row.judgement.causes.first().map(|cause| format!(" ({})", cause.name)).unwrap_or_default();
        parts.push(format!("failed as declared: {}{cause}", checks.join(", ")));
        parts.extend(measures::unfinished_outage(row).map(|outage| outage.to_string()));
    } else {
        let headline = measures::headline_of_row(row);
        if !headline.is_empty() {
            parts.push(measures::joined(&headline));
        }
        parts.extend(row.caveat());
    }
    parts.extend(slow_host::summary(row));
    parts.join("; ")
}

fn explanation(row: &Row, out: Option<&Path>, colours: Colours) -> Vec<String> {
    let mut lines: Vec<String> = row.problems().into_iter().flat_map(|check| problem(check, row)).collect();
    let mut add_field =
        |label: &str, text: Vec<String>| lines.extend(labelled(label, |label| colours.dim(label), &text));
    if let Some(reason) = row.separate_reason() {
        add_field("why", wrapped(reason));
    }
    if let Some(outage) = measures::unfinished_outage(row) {
        add_field("outage", vec![format!("no writes for {}", outage.value())]);
    }
    if let Some(slowness) = slow_host::summary(row) {
        add_field("host", vec![slowness]);
    }
    for cause in &row.judgement.causes {
        add_field(
            "cause",
            [
                vec![one_line(&format!("{}{}", cause.name, row.explained_checks_phrase(cause)))],
                wrapped(&cause.evidence),
            ]
            .concat(),
        );
        // A fix may be configuration to paste, so it is not wrapped.
        add_field("fix", cause.fix.lines().map(|line| one_line(&line.replace('\t', "    "))).collect());
    }
    if row.judgement.causes.is_empty() && row.is_failure() {
        add_field("cause", vec!["not known".to_owned()]);
    }
    if let Some(out) = out {
        add_field("see", vec![printable(&out.join(&row.evidence).join(TIMELINE))]);
    }
    add_field("again", vec![one_line(&row.again)]);
    lines
}

fn is_failed_step(check: &Check) -> bool {
    match check.code {
        Some(code) => code == FailureCode::StepFailed,
        // If the report stores no failure codes, a failed step is recognised by its summary.
        None => check.summary.starts_with("expected "),
    }
}

fn problem(check: &Check, row: &Row) -> Vec<String> {
    let finding = match &check.location {
        // A failed step is identified by its location. Any other check needs its name too, because its location is only
        // the step that was running at the time.
        Some(location) if is_failed_step(check) => format!("{location}   {}", check.summary),
        Some(location) => format!("{location}   {}: {}", check.name, check.summary),
        None => format!("{}   {}", check.name, check.summary),
    };
    // Under the heading of a failure, an unmarked check would read as failed.
    let mark = if row.is_failure() && check.verdict == Verdict::Inconclusive { "(inconclusive) " } else { "" };
    let mut lines = vec![format!("  {mark}{}", one_line(&finding))];
    for sentence in &check.counterexample {
        for (index, line) in wrapped(sentence).iter().enumerate() {
            let bullet = if index == 0 { "-" } else { " " };
            lines.push(format!("    {bullet} {line}"));
        }
    }
    lines.extend(
        check.known_bug.iter().map(|link| format!("    - This matches a known bug of etcd: {}", one_line(link))),
    );
    lines
}
