//! A qualification for the terminal.

use super::decision::Assessment;
use super::outcome::Column;
use crate::terminal::Paint;
use crate::text::line;
use quorate_judge::Verdict;

/// The longest word that a cell holds.
const CELL: usize = "inconclusive".len();

pub(crate) fn render(assessment: &Assessment, paint: Paint) -> String {
    let decision = assessment.decision().word();
    let last = format!(
        "{}  {}",
        paint.verdict(assessment.tone(), decision),
        line(&format!("{}; {}; {}", assessment.reason(), assessment.scope(), assessment.report.tally()))
    );
    let sections = [table(assessment, paint), notes(assessment), comparison(assessment, paint), vec![last]];
    sections.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n")).collect::<Vec<_>>().join("\n\n")
}

fn headings(column: &Column) -> [String; 3] {
    let key = &column.subject.key;
    [key.target.clone(), format!("etcd {}", key.etcd), format!("Kubernetes {}", key.kubernetes)].map(|text| line(&text))
}

fn table(assessment: &Assessment, paint: Paint) -> Vec<String> {
    let Assessment { columns, whole, .. } = assessment;
    let length = |text: &String| text.chars().count();
    let margin = whole.requirements.iter().map(|each| length(&line(&each.id))).max().unwrap_or(0);
    let row = |label: &str, cell: &dyn Fn(&Column) -> (String, Option<Verdict>), end: &str| {
        let mut text = format!("{:margin$}", line(label));
        for column in columns {
            let (word, tone) = cell(column);
            let width = headings(column).iter().map(length).fold(CELL, usize::max);
            let padding = " ".repeat(width.saturating_sub(length(&word)));
            text += &format!("  {}{padding}", tone.map_or_else(|| word.clone(), |tone| paint.verdict(tone, &word)));
        }
        format!("{text}  {}", paint.dim(&line(end))).trim_end().to_owned()
    };
    let mut lines: Vec<_> = (0..3).map(|part| row("", &|column| (headings(column)[part].clone(), None), "")).collect();
    for requirement in &whole.requirements {
        let id = &requirement.id;
        let cell = |column: &Column| match column.outcome(id) {
            Some(outcome) => (outcome.word().to_owned(), outcome.verdict().or(Some(Verdict::Inconclusive))),
            None => (column.absence(id).to_owned(), Some(Verdict::Skipped)),
        };
        let measures = match columns.as_slice() {
            [only] => only.outcome(id).map(|outcome| outcome.headline_in_words()),
            _ => None,
        };
        lines.push(row(id, &cell, &measures.unwrap_or_default()));
    }
    if columns.len() > 1 {
        let cell = |column: &Column| {
            let decision = assessment.decision_on(column);
            (decision.word().to_owned(), Some(decision.tone()))
        };
        lines.push(row("", &cell, ""));
    }
    lines
}

fn notes(assessment: &Assessment) -> Vec<String> {
    let mut lines = Vec::new();
    for outcome in assessment.outcomes() {
        let mut notes: Vec<_> = outcome.why().into_iter().chain(outcome.remarks()).collect();
        notes.extend(
            outcome.known_failure().map(|known| format!("{}: {} {}", outcome.known_label(), known.why, known.link)),
        );
        if !notes.is_empty() {
            lines.push(line(&assessment.name(&outcome.requirement.id, &outcome.subject.key)));
            lines.extend(notes.iter().map(|note| format!("  {}", line(note))));
        }
    }
    let budgeted = assessment.report.plans().iter().filter(|plan| !plan.budgets.is_empty());
    lines.extend(super::distinct(budgeted.map(|plan| line(&format!("Your budgets: {}", plan.budgets_in_words())))));
    lines
}

fn comparison(assessment: &Assessment, paint: Paint) -> Vec<String> {
    let changes = assessment.changes.iter().map(|change| {
        let what = format!("{}: {}", assessment.name(change.requirement, change.subject), change.detail());
        format!("  {}  {}", paint.verdict(change.tone(), change.label()), line(&what))
    });
    assessment.comparison_notes().iter().map(|note| line(note)).chain(changes).collect()
}
