//! `summary.md`: a qualification as a GitHub job summary. A job summary cannot link to the other files of the report.

use crate::analysis::measures;
use crate::escape::{is_web_address, markdown, one_line, percent_encoded};
use crate::qualification::{Assessment, RequirementResult, SubjectResults, wording};
use crate::record::{KnownFailure, Report};
use crate::text::verdict_name;
use quorate_judge::Verdict;

/// The first line of the file, which shows that Quorate wrote it.
pub(crate) const MARKER: &str = "<!-- Quorate qualification -->\n";

pub(crate) fn render(assessment: &Assessment) -> String {
    let Assessment { report, plan, .. } = assessment;
    let reason = markdown(&wording::reason(assessment));
    let mut blocks = vec![
        format!("## {} {}: {reason}", icon(assessment.style()), assessment.decision().label()),
        format!("Selected: {}. {}.", markdown(&wording::selection(assessment)), report.tally()),
        table(assessment),
    ];
    blocks.extend(section("Notes", assessment.results().filter_map(|result| note(assessment, result))));
    blocks.extend(section("Against the baseline", comparison(assessment)));
    blocks.extend(section("What was tested", assessment.subjects.iter().map(|results| subject_facts(results, report))));

    let hosts = plan.hosts.iter().map(|host| format!("Host: {}", wording::host(host)));
    let seeds = format!("{} {}", report.seed_label().to_lowercase(), report.seed_list());
    let run = format!("Quorate {}, started {}, {seeds}", report.version, report.started);
    blocks.extend(section("The run", hosts.chain([run]).map(|fact| markdown(&fact))));

    // The commands are indented and not fenced, because a command could close a fence.
    let commands: Vec<_> = plan.again.lines().map(|command| format!("    {}", one_line(command))).collect();
    blocks.extend(["To repeat it:".to_owned(), commands.join("\n")]);
    format!("{MARKER}{}\n", blocks.join("\n\n"))
}

/// Returns a heading and a list, or `None` if there are no items.
fn section(title: &str, items: impl IntoIterator<Item = String>) -> Option<String> {
    let items: Vec<_> = items.into_iter().map(|item| format!("- {item}")).collect();
    (!items.is_empty()).then(|| format!("### {title}\n\n{}", items.join("\n")))
}

fn table(assessment: &Assessment) -> String {
    let table_row = |label: &str, cell_of: &dyn Fn(&SubjectResults) -> String| {
        let cells: Vec<String> = assessment.subjects.iter().map(cell_of).collect();
        format!("| {label} | {} |", cells.join(" | "))
    };
    let mut lines = vec![
        table_row("Requirement", &|results| {
            let key = &results.subject.key;
            let lines = [key.target.clone(), key.versions(), wording::tls_mode(results.subject)];
            Vec::from_iter(lines.iter().filter(|line| !line.is_empty()).map(|line| markdown(line))).join("<br>")
        }),
        table_row("---", &|_| "---".to_owned()),
        table_row("**Decision**", &|subject| {
            let decision = assessment.decision_on(subject);
            format!("{} **{}**", icon(decision.style()), decision.label())
        }),
    ];
    for requirement in assessment.requirements_by_profile().into_iter().flat_map(|(_, requirements)| requirements) {
        let label = format!("**{}**<br>{}", markdown(&requirement.id), markdown(&requirement.sentence));
        lines.push(table_row(&label, &|subject| match subject.result(&requirement.id) {
            Some(result) => result_cell(result),
            None => subject.why_no_result(&requirement.id).to_owned(),
        }));
    }
    lines.join("\n")
}

fn result_cell(result: &RequirementResult) -> String {
    let verdict = format!("{} {}", icon(result.style()), result.verdict_name());
    let headline = measures::joined(&result.headline());
    if headline.is_empty() { verdict } else { format!("{verdict}<br>{}", markdown(&headline)) }
}

fn note(assessment: &Assessment, result: &RequirementResult) -> Option<String> {
    let mut notes = Vec::new();
    if let (Some(reason), Some(worst)) = (wording::why_not_passed(result), result.worst()) {
        notes.push(format!("{}: {}", verdict_name(worst.judgement.verdict), markdown(&reason)));
    }
    notes.extend(wording::remarks(result).iter().map(|remark| markdown(remark)));
    if let Some(known) = result.known_failure() {
        notes.push(format!("{}: {}", result.known_failure_label(), known_failure(known)));
    }
    let title = markdown(&assessment.title(&result.requirement.id, &result.subject.key));
    (!notes.is_empty()).then(|| format!("**{title}**: {}", notes.join("; ")))
}

fn known_failure(KnownFailure { link, why }: &KnownFailure) -> String {
    if !is_web_address(link) {
        return markdown(&format!("{why} ({link})"));
    }
    format!("{} ([{}]({}))", markdown(why), markdown(link), percent_encoded(link, "-._~:/?#@!&+,;=%"))
}

fn comparison(assessment: &Assessment) -> Vec<String> {
    let mut items: Vec<String> = wording::comparison_notes(assessment).iter().map(|note| markdown(note)).collect();
    for change in &assessment.changes {
        let text = format!("{}: {}", assessment.title(change.requirement, change.subject), change.detail());
        items.push(format!("**{}**: {}", change.label(), markdown(&text)));
    }
    items
}

fn subject_facts(results: &SubjectResults, report: &Report) -> String {
    let facts = wording::subject_facts(results, report).into_iter().map(|(label, fact)| format!("{label}: {fact}"));
    let parameters = results.subject.parameters.iter().map(|(name, value)| format!("Parameter {name}: {value}"));
    let images = results.images().into_iter().map(|(name, digest)| format!("Image: {name} {digest}"));
    let items: Vec<_> =
        facts.chain(parameters).chain(images).map(|item| format!("  - {}", markdown(item.trim_end()))).collect();
    format!("**{}**\n{}", markdown(&results.subject.key.to_string()), items.join("\n"))
}

fn icon(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "✅",
        Verdict::Fail => "❌",
        Verdict::Inconclusive => "❔",
        Verdict::Skipped => "➖",
    }
}
