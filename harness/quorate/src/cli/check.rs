//! `quorate check`: the saved histories, judged again. It changes nothing on disk.

use super::{Outcome, Refusal};
use crate::console::{colour, print};
use crate::session::HISTORY_FILE;
use quorate_judge::history::{self, History};
use quorate_report::{Report, Row, terminal};
use std::path::Path;

fn unreadable(error: impl std::fmt::Display) -> Refusal {
    Refusal::Usage(error.to_string())
}

pub(super) fn check(folder: &Path) -> Outcome {
    let mut report =
        if folder.join(HISTORY_FILE).exists() { alone(folder)? } else { Report::read(folder).map_err(unreadable)? };
    for row in &mut report.scenarios {
        let path = folder.join(&row.evidence).join(HISTORY_FILE);
        let history = History::read(&path).map_err(unreadable)?;
        let expected = row.case.as_ref().map_or(row.name.clone(), |case| format!("{}:{case}", row.name));
        if history.header.scenario != expected || history.header.seed != row.seed {
            let found = format!("{} with seed {}", history.header.scenario, history.header.seed);
            return Err(unreadable(format!(
                "{} is a history of {found}, not of {expected} with seed {}",
                path.display(),
                row.seed
            )));
        }
        row.judgement = quorate_judge::judge(&history);
        print(&terminal::row(row, Some(folder), colour()));
    }
    print(&format!("\n{}", super::summary(&report)));
    Ok(report.verdict().into())
}

/// A report of the one scenario whose folder this is. After a crash it is all that there is.
fn alone(folder: &Path) -> Result<Report, Refusal> {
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
