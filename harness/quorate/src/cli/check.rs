//! `quorate check`: the saved histories, judged again. It changes nothing on disk.

use super::{CommandError, CommandResult};
use crate::output::HISTORY_FILE;
use crate::output::console::{colour, print};
use quorate_judge::history::{self, History};
use quorate_report::{Report, Row, terminal};
use std::collections::BTreeMap;
use std::path::Path;

fn unreadable(error: impl std::fmt::Display) -> CommandError {
    CommandError::Usage(error.to_string())
}

pub(super) fn check(folder: &Path) -> CommandResult {
    let mut report =
        if folder.join(HISTORY_FILE).exists() { alone(folder)? } else { Report::read(folder).map_err(unreadable)? };
    for row in &mut report.scenarios {
        let path = folder.join(&row.evidence).join(HISTORY_FILE);
        let mut history = History::read(&path).map_err(unreadable)?;
        let expected = row.case.as_ref().map_or(row.name.clone(), |case| format!("{}:{case}", row.name));
        if history.header.scenario != expected || history.header.seed != row.seed {
            let found = format!("{} with seed {}", history.header.scenario, history.header.seed);
            return Err(unreadable(format!(
                "{} is a history of {found}, not of {expected} with seed {}",
                path.display(),
                row.seed
            )));
        }
        // A history from 0.1.0 does not say which of its budgets were given for the whole suite.
        if let (Some(qualification), Some(trial)) = (&report.qualification, &row.trial) {
            history.header.suite_budgets.extend(suite_budgets(&qualification.budgets, &trial.requirement));
        }
        row.judgement = quorate_judge::judge(&history);
        print(&terminal::row(row, Some(folder), colour()));
    }
    print(&format!("\n{}", super::summary(&report)));
    Ok(report.verdict().into())
}

/// The measures that have a budget with no `ID:`, and none with the ID of this requirement.
fn suite_budgets(budgets: &BTreeMap<String, f64>, requirement: &str) -> Vec<String> {
    let is_suite_wide = |key: &&String| !key.contains(':') && !budgets.contains_key(&format!("{requirement}:{key}"));
    budgets.keys().filter(is_suite_wide).cloned().collect()
}

/// A report of the one scenario whose folder this is. After a crash it is all that there is.
fn alone(folder: &Path) -> Result<Report, CommandError> {
    let (header, mut records) = history::stream(&folder.join(HISTORY_FILE)).map_err(unreadable)?;
    let end = records.try_fold(0, |end, record| record.map(|record| record.at.max(end))).map_err(unreadable)?;
    let mut report = Report::new(header.seed, header.started);
    report.scenarios.push(Row {
        again: format!("quorate check {}", quorate_lab::quote(&folder.to_string_lossy())),
        name: header.scenario,
        case: None,
        repeat: None,
        tries: None,
        trial: None,
        explored: None,
        lab: header.lab,
        target: None,
        source: None,
        tags: Vec::new(),
        seed: header.seed,
        seconds: end as f64 / 1e6,
        evidence: String::new(),
        images: Default::default(),
        judgement: quorate_judge::judge(&History::default()),
    });
    Ok(report)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_suite_wide_unless_it_names_the_requirement() {
        let budgets = BTreeMap::from(["new-leader", "core/leader-loss:new-leader"].map(|key| (key.to_owned(), 5.0)));
        assert_eq!(suite_budgets(&budgets, "core/follower-loss"), ["new-leader"]);
        assert!(suite_budgets(&budgets, "core/leader-loss").is_empty());
    }
}
