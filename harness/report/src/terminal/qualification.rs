//! The table and the decision that end a qualification.

use super::{Colours, summary};
use crate::analysis::measures;
use crate::escape::{one_line, truncated_line};
use crate::qualification::{Assessment, SubjectResults, wording};
use crate::record::{Report, distinct};
use quorate_judge::Verdict;

const MIN_COLUMN_WIDTH: usize = "inconclusive".len();
const HEADING_LINES: usize = 3;
/// The other renderings show a longer value in full.
const MAX_PARAMETER: usize = 100;

/// Returns how each target was deployed, a table of verdicts, notes, and a last line with the decision, its reason and the tally. If the report is
/// not a qualification, returns its [`summary`].
pub fn qualification(report: &Report, colour: bool) -> String {
    let Some(assessment) = Assessment::of(report) else { return summary(report, colour) };
    let colours = Colours { enabled: colour };
    let decision = colours.verdict(assessment.style(), assessment.decision().label());
    let details = format!("{}; {}; {}", wording::reason(&assessment), wording::selection(&assessment), report.tally());
    let last_line = format!("{decision}  {}", one_line(&details));
    let sections = [
        deployments(&assessment),
        table(&assessment, colours),
        notes(&assessment),
        comparison(&assessment, colours),
        vec![last_line],
    ];
    let paragraphs: Vec<String> =
        sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n")).collect();
    paragraphs.join("\n\n")
}

/// Returns the configuration, the TLS mode and the parameters of each target. A report from 0.1.0 has none.
fn deployments(assessment: &Assessment) -> Vec<String> {
    let describe = |SubjectResults { subject, .. }: &SubjectResults| {
        let facts = wording::deployment_facts(subject).into_iter().map(|(label, fact)| format!("  {label}: {fact}"));
        let parameters = subject.parameters.iter();
        let parameters =
            parameters.map(|(name, value)| format!("  Parameter {name}: {}", truncated_line(value, MAX_PARAMETER)));
        let lines = std::iter::once(subject.key.target.clone()).chain(facts).chain(parameters);
        Vec::from_iter(lines.map(|line| one_line(&line)))
    };
    distinct(assessment.subjects.iter().map(describe).filter(|lines| lines.len() > 1)).concat()
}

struct Cell {
    text: String,
    /// The verdict whose colour the text has.
    style: Option<Verdict>,
}

fn heading(results: &SubjectResults) -> [String; HEADING_LINES] {
    let key = &results.subject.key;
    let lines = [key.target.clone(), format!("etcd {}", key.etcd), format!("Kubernetes {}", key.kubernetes)];
    lines.map(|line| one_line(&line))
}

fn table(assessment: &Assessment, colours: Colours) -> Vec<String> {
    let Assessment { subjects, plan, .. } = assessment;
    let length = |text: &String| text.chars().count();
    let label_width = plan.requirements.iter().map(|requirement| length(&one_line(&requirement.id))).max().unwrap_or(0);
    let format_line = |label: &str, cell_of: &dyn Fn(&SubjectResults) -> Cell, remark: &str| {
        let mut line = format!("{:label_width$}", one_line(label));
        for subject in subjects {
            let Cell { text, style } = cell_of(subject);
            let width = heading(subject).iter().map(length).fold(MIN_COLUMN_WIDTH, usize::max);
            let padding = " ".repeat(width.saturating_sub(length(&text)));
            let coloured = style.map_or_else(|| text.clone(), |style| colours.verdict(style, &text));
            line += &format!("  {coloured}{padding}");
        }
        format!("{line}  {}", colours.dim(&one_line(remark))).trim_end().to_owned()
    };

    let mut lines = Vec::new();
    for index in 0..HEADING_LINES {
        lines.push(format_line("", &|subject| Cell { text: heading(subject)[index].clone(), style: None }, ""));
    }
    for requirement in &plan.requirements {
        let id = &requirement.id;
        // There is room for the measures only if the table has a single subject.
        let headline = match subjects.as_slice() {
            [only] => only.result(id).map(|result| measures::joined(&result.headline())),
            _ => None,
        };
        lines.push(format_line(id, &|subject| verdict_cell(subject, id), &headline.unwrap_or_default()));
    }
    if subjects.len() > 1 {
        let decision_cell = |subject: &SubjectResults| {
            let decision = assessment.decision_on(subject);
            Cell { text: decision.label().to_owned(), style: Some(decision.style()) }
        };
        lines.push(format_line("", &decision_cell, ""));
    }
    lines
}

fn verdict_cell(subject: &SubjectResults, id: &str) -> Cell {
    match subject.result(id) {
        Some(result) => Cell { text: result.verdict_name().to_owned(), style: Some(result.style()) },
        None => Cell { text: subject.why_no_result(id).to_owned(), style: Some(Verdict::Skipped) },
    }
}

fn notes(assessment: &Assessment) -> Vec<String> {
    let mut lines = Vec::new();
    for result in assessment.results() {
        let mut notes = Vec::from_iter(wording::why_not_passed(result));
        notes.extend(wording::remarks(result));
        if let Some(known) = result.known_failure() {
            notes.push(format!("{}: {} {}", result.known_failure_label(), known.why, known.link));
        }
        if !notes.is_empty() {
            lines.push(one_line(&assessment.title(&result.requirement.id, &result.subject.key)));
            lines.extend(notes.iter().map(|note| format!("  {}", one_line(note))));
        }
    }
    let with_required = assessment.report.plans().iter().filter(|plan| !plan.required.is_empty());
    lines.extend(distinct(with_required.map(|plan| one_line(&format!("Required: {}", wording::required(plan))))));
    let with_budgets = assessment.report.plans().iter().filter(|plan| !plan.budgets.is_empty());
    lines.extend(distinct(with_budgets.map(|plan| one_line(&format!("Your budgets: {}", wording::budgets(plan))))));
    lines
}

fn comparison(assessment: &Assessment, colours: Colours) -> Vec<String> {
    let mut lines: Vec<String> = wording::comparison_notes(assessment).iter().map(|note| one_line(note)).collect();
    for change in &assessment.changes {
        let text = format!("{}: {}", assessment.title(change.requirement, change.subject), change.detail());
        lines.push(format!("  {}  {}", colours.verdict(change.style(), change.label()), one_line(&text)));
    }
    lines
}
