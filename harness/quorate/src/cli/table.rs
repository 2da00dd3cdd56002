//! `quorate list --markdown`: a row for each scenario, with the cases that must fail and the cases that must pass.

use super::options::Selection;
use super::{CommandResult, Status};
use crate::output::console::print;
use crate::scenarios;
use quorate_report::escape;
use quorate_spec::{Plan, secrets};

pub(super) fn list(selection: &Selection) -> CommandResult {
    let plans = selection.plans(&scenarios::loader())?;
    print("| Scenario | Lab | What happens | Must fail | Must pass |\n|---|---|---|---|---|");
    for cases in plans.chunk_by(|a, b| a.scenario.name == b.scenario.name) {
        let scenario = &cases[0].scenario;
        let mut description = cell(scenario.description.as_deref().unwrap_or_default());
        if let Some(url) = &scenario.source {
            description += &format!(" ({})", source_link(url));
        }
        let failing = Vec::from_iter(cases.iter().filter_map(expected_failure)).join("; ");
        let passing_cases = cases.iter().filter(|plan| plan.scenario.must_fail.is_none());
        let passing = Vec::from_iter(passing_cases.map(|plan| plan.case.as_deref().unwrap_or("yes"))).join(", ");
        print(&format!("| `{}` | {} | {description} | {failing} | {passing} |", scenario.name, scenario.lab));
    }
    Ok(Status::AsExpected)
}

/// Returns the text redacted, on one line, and escaped for Markdown.
fn cell(text: &str) -> String {
    let redacted = secrets::redact(text);
    escape::markdown(&Vec::from_iter(redacted.split_whitespace()).join(" "))
}

/// Returns a link labelled like `owner/repository#7` for a GitHub URL. Any other URL is returned as text.
fn source_link(url: &str) -> String {
    let url = &*secrets::redact(url);
    let needs_no_escape = url.chars().all(|c| c.is_ascii_alphanumeric() || ":/._-".contains(c));
    let Some(path) = url.strip_prefix("https://github.com/").filter(|_| needs_no_escape) else { return cell(url) };
    match Vec::from_iter(path.split('/'))[..] {
        [owner, repository, "issues" | "pull", number] => format!("[{owner}/{repository}#{number}]({url})"),
        [owner, repository, ..] => format!("[{owner}/{repository}]({url})"),
        _ => cell(url),
    }
}

/// Returns the case's name, the cause or check that it must fail with, and its hit rate.
fn expected_failure(plan: &Plan) -> Option<String> {
    let must_fail = plan.scenario.must_fail.as_ref()?;
    let cause_or_check = must_fail.cause.as_ref().or(must_fail.check.as_ref())?;
    let case = plan.case.as_ref().map_or(String::new(), |case| format!("{case}: "));
    let hit_rate = must_fail.hit_rate.as_ref().map_or(String::new(), |rate| format!(" in {rate} tries"));
    Some(format!("{case}`{cause_or_check}`{hit_rate}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_stays_text_in_a_cell() {
        assert_eq!(cell("a | <b>\n[x](y) `<c>`"), r"a \| \<b\> \[x\](y) `<c>`");
        assert_eq!(source_link("https://github.com/a/b/issues/1)<i>"), r"https://github.com/a/b/issues/1)\<i\>");
    }
}
