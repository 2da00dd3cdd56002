//! `summary.md`: a qualification for a GitHub job summary, where the files beside it cannot be linked to.

use super::KnownFailure;
use super::decision::Assessment;
use super::outcome::{Column, Outcome};
use crate::evidence::is_web_address;
use crate::text::{line, word};
use quorate_judge::Verdict;

/// The first line, by which a summary is known to be Quorate's.
pub(crate) const MARK: &str = "<!-- Quorate qualification -->\n";

pub(crate) fn render(found: &Assessment) -> String {
    let report = found.report;
    let heading = format!("## {} {}: {}", sign(found.tone()), found.decision().word(), escaped(&found.reason()));
    let scope = format!("Selected: {}. {}.", escaped(&found.scope()), report.tally());
    let mut blocks = vec![heading, scope, table(found)];
    blocks.extend(section("Notes", found.outcomes().filter_map(|outcome| note(found, outcome))));
    let changes = found.changes.iter().map(|change| {
        let what = format!("{}: {}", found.name(change.requirement, change.subject), change.detail());
        format!("**{}**: {}", change.label(), escaped(&what))
    });
    blocks.extend(section(
        "Against the baseline",
        found.comparison_notes().iter().map(|note| escaped(note)).chain(changes),
    ));
    blocks.extend(section("What was tested", found.columns.iter().map(subject)));
    let hosts = found.whole.hosts.iter().map(|host| format!("Host: {host}"));
    let run = format!("Quorate {}, started {}, seed {}", report.version, report.started, report.seed);
    blocks.extend(section("The run", hosts.chain([run]).map(|fact| escaped(&fact))));
    // Unlike a fence, an indented block cannot be ended by its content.
    let commands: Vec<_> = found.whole.again.lines().map(|command| format!("    {}", line(command))).collect();
    blocks.extend(["To repeat it:".to_owned(), commands.join("\n")]);
    format!("{MARK}{}\n", blocks.join("\n\n"))
}

fn section(title: &str, items: impl Iterator<Item = String>) -> Option<String> {
    let items: Vec<_> = items.map(|item| format!("- {item}")).collect();
    (!items.is_empty()).then(|| format!("### {title}\n\n{}", items.join("\n")))
}

fn table(found: &Assessment) -> String {
    let row = |label: &str, cell: &dyn Fn(&Column) -> String| {
        format!("| {label} | {} |", found.columns.iter().map(cell).collect::<Vec<_>>().join(" | "))
    };
    let mut lines = vec![
        row("Requirement", &|column| {
            format!("{}<br>{}", escaped(&column.subject.key.target), escaped(&column.subject.key.versions()))
        }),
        row("---", &|_| "---".to_owned()),
        row("**Decision**", &|column| {
            let decision = found.decision_on(column);
            format!("{} **{}**", sign(decision.tone()), decision.word())
        }),
    ];
    for requirement in found.by_profile().into_iter().flat_map(|(_, requirements)| requirements) {
        let label = format!("**{}**<br>{}", escaped(&requirement.id), escaped(&requirement.sentence));
        lines.push(row(&label, &|column| {
            column.outcome(&requirement.id).map_or_else(|| column.absence(&requirement.id).to_owned(), cell)
        }));
    }
    lines.join("\n")
}

fn cell(outcome: &Outcome) -> String {
    let verdict = format!("{} {}", sign(outcome.verdict().unwrap_or(Verdict::Inconclusive)), outcome.word());
    let measures = outcome.headline_in_words();
    if measures.is_empty() { verdict } else { format!("{verdict}<br>{}", escaped(&measures)) }
}

fn note(found: &Assessment, outcome: &Outcome) -> Option<String> {
    let why = outcome.why().zip(outcome.worst()).map(|(why, row)| format!("{}: {why}", word(row.judgement.verdict)));
    let mut notes: Vec<_> = why.into_iter().chain(outcome.remarks()).map(|note| escaped(&note)).collect();
    notes.extend(outcome.known_failure().map(|known| format!("{}: {}", outcome.known_label(), known_failure(known))));
    let name = escaped(&found.name(&outcome.requirement.id, &outcome.subject.key));
    (!notes.is_empty()).then(|| format!("**{name}**: {}", notes.join("; ")))
}

fn known_failure(KnownFailure { link, why }: &KnownFailure) -> String {
    if !is_web_address(link) {
        return escaped(&format!("{why} ({link})"));
    }
    let encode = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"-._~:/?#@!&+,;=%".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    format!("{} ([{}]({}))", escaped(why), escaped(link), link.bytes().map(encode).collect::<String>())
}

fn subject(column: &Column) -> String {
    let facts = column.facts().into_iter().map(|(label, fact)| format!("{label}: {fact}"));
    let images = column.images().into_iter().map(|(name, digest)| format!("Image: {name} {digest}"));
    let items: Vec<_> = facts.chain(images).map(|item| format!("  - {}", escaped(item.trim_end()))).collect();
    format!("**{}**\n{}", escaped(&column.subject.key.to_string()), items.join("\n"))
}

fn sign(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "✅",
        Verdict::Fail => "❌",
        Verdict::Inconclusive => "❔",
        Verdict::Skipped => "➖",
    }
}

/// For use within a line, never at its start.
fn escaped(text: &str) -> String {
    let mut shown = String::new();
    for c in line(text).chars() {
        if "\\`*_[]<>|&~#$".contains(c) {
            shown.push('\\');
        }
        shown.push(c);
    }
    shown
}
