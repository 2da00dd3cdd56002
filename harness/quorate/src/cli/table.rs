//! `quorate list --markdown`: a row for each scenario, with how each of its cases is to end.

use super::options::Selection;
use super::{CommandResult, Status};
use crate::output::console::{print, sanitize};
use crate::scenarios;
use quorate_spec::Plan;

/// Text that cannot end its cell, or turn into HTML or a link.
fn cell(text: &str) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|");
    // Between backticks, the others have no meaning and no escape.
    let escape = |(index, part): (usize, &str)| match index % 2 == 1 && text.matches('`').count() > index {
        true => part.to_owned(),
        false => part.replace('<', "&lt;").replace('[', "\\["),
    };
    sanitize(&text.split('`').enumerate().map(escape).collect::<Vec<_>>().join("`"))
}

/// `owner/repository#7` for an issue or pull request on GitHub.
fn link(url: &str) -> String {
    let url = &*quorate_spec::secrets::redact(url);
    let short = match url.strip_prefix("https://github.com/").map(|path| path.split('/').collect::<Vec<_>>()).as_deref()
    {
        Some([owner, repository, "issues" | "pull", number]) => format!("{owner}/{repository}#{number}"),
        Some([owner, repository, ..]) => format!("{owner}/{repository}"),
        _ => return cell(url),
    };
    if url.chars().all(|c| c.is_ascii_alphanumeric() || ":/._-".contains(c)) {
        format!("[{short}]({url})")
    } else {
        cell(url)
    }
}

fn failure(plan: &Plan) -> Option<String> {
    let way = plan.scenario.must_fail.as_ref()?;
    let how = way.cause.as_ref().or(way.check.as_ref())?;
    let rate = way.hit_rate.as_ref().map_or(String::new(), |rate| format!(" in {rate} tries"));
    Some(format!("{}`{how}`{rate}", plan.case.as_ref().map_or(String::new(), |case| format!("{case}: "))))
}

pub(super) fn list(selection: &Selection) -> CommandResult {
    let plans = selection.plans(&scenarios::loader())?;
    print("| Scenario | Lab | What happens | Must fail | Must pass |\n|---|---|---|---|---|");
    for cases in plans.chunk_by(|a, b| a.scenario.name == b.scenario.name) {
        let scenario = &cases[0].scenario;
        let failing: Vec<String> = cases.iter().filter_map(failure).collect();
        let sound = cases.iter().filter(|plan| plan.scenario.must_fail.is_none());
        let passing: Vec<&str> = sound.map(|plan| plan.case.as_deref().unwrap_or("yes")).collect();
        let source = scenario.source.as_ref().map_or(String::new(), |url| format!(" ({})", link(url)));
        let what = cell(scenario.description.as_deref().unwrap_or_default()) + &source;
        print(&format!(
            "| `{}` | {} | {what} | {} | {} |",
            scenario.name,
            scenario.lab,
            failing.join("; "),
            passing.join(", ")
        ));
    }
    Ok(Status::AsExpected)
}

#[cfg(test)]
mod tests {
    #[test]
    fn users_text_stays_text_in_a_cell() {
        assert_eq!(super::cell("a | <b>\n[x](y) `<c>` `<d>"), "a \\| &lt;b> \\[x](y) `<c>` `&lt;d>");
        assert_eq!(super::link("https://github.com/a/b/issues/1)<i>"), "https://github.com/a/b/issues/1)&lt;i>");
    }
}
