//! The commands that work on saved runs, and need no Docker: `quorate check` and `quorate merge`.

use super::{CommandError, CommandResult, print_summary};
use crate::known_bugs;
use crate::output::HISTORY_FILE;
use crate::output::console::{colour, print, sanitize};
use quorate_judge::history::{self, History};
use quorate_judge::judge_file;
use quorate_report::{Report, Row, merge_reports, read_report, terminal};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(super) fn merge(folders: &[PathBuf], out: &Path) -> CommandResult {
    let report = merge_reports(folders, out).map_err(CommandError::Usage)?;
    print(&sanitize(&format!("report: {}", out.join("index.html").display())));
    Ok(print_summary(&report))
}

/// Judges the saved histories again. Nothing on disk is changed.
pub(super) fn check(folder: &Path) -> CommandResult {
    let is_evidence_folder = folder.join(HISTORY_FILE).exists();
    let mut report = if is_evidence_folder {
        report_from_history(folder)?
    } else {
        read_report(folder).map_err(CommandError::usage)?
    };
    for row in &mut report.scenarios {
        let path = history_path_of(row, folder)?;
        // A history from 0.1.0 does not record which of its budgets were given for the whole suite.
        let of_trial = report.qualification.as_ref().zip(row.trial.as_ref());
        let of_suite = of_trial.map(|(qualification, trial)| suite_budgets(&qualification.budgets, &trial.requirement));
        let judge_round = |round: &mut History| {
            round.header.suite_budgets.extend(of_suite.iter().flatten().cloned());
            known_bugs::judge_and_label(round)
        };
        (_, row.judgement) = judge_file(&path, judge_round).map_err(CommandError::usage)?;
        print(&terminal::row(row, Some(folder), colour()));
    }
    print("");
    Ok(print_summary(&report))
}

/// Returns the path of the row's history. Fails if another run has replaced that history.
fn history_path_of(row: &Row, out: &Path) -> Result<PathBuf, CommandError> {
    let path = out.join(&row.evidence).join(HISTORY_FILE);
    let (header, _) = history::stream(&path).map_err(CommandError::usage)?;
    let name = row.case.as_ref().map_or(row.name.clone(), |case| format!("{}:{case}", row.name));
    if header.scenario != name || header.seed != row.seed {
        let found = format!("{} with seed {}", header.scenario, header.seed);
        let expected = format!("{name} with seed {}", row.seed);
        return Err(CommandError::Usage(format!("{} is a history of {found}, not of {expected}", path.display())));
    }
    Ok(path)
}

/// Returns the measures that have a budget for all requirements, and no separate budget for this requirement.
fn suite_budgets(budgets: &BTreeMap<String, f64>, requirement: &str) -> Vec<String> {
    let is_suite_wide = |key: &&String| !key.contains(':') && !budgets.contains_key(&format!("{requirement}:{key}"));
    budgets.keys().filter(is_suite_wide).cloned().collect()
}

/// Builds a report with one row from an evidence folder. After a crash, the history may be all that was saved.
fn report_from_history(folder: &Path) -> Result<Report, CommandError> {
    let (header, records) = history::stream(&folder.join(HISTORY_FILE)).map_err(CommandError::usage)?;
    let mut end = 0;
    for record in records {
        end = record.map_err(CommandError::usage)?.at.max(end);
    }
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
