//! `quorate merge`: joins the shards of one run, or the qualifications of different subjects.

mod copy;
mod plans;
mod shards;

use crate::escape::one_line;
use crate::record::{Coverage, Report, Row, distinct};
use crate::store::{read_report, write_report};
use crate::text::counted;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

struct Input<'a> {
    folder: &'a Path,
    report: Report,
}

impl Input<'_> {
    fn name(&self) -> std::path::Display<'_> {
        self.folder.display()
    }
}

/// Joins the reports in `folders`, and writes the result to `out` with a copy of each row's evidence.
/// Nothing is written unless the reports belong together. An error is safe to print.
pub fn merge_reports(folders: &[PathBuf], out: &Path) -> Result<Report, String> {
    merge(folders, out).map_err(|error| one_line(&error))
}

fn merge(folders: &[PathBuf], out: &Path) -> Result<Report, String> {
    let mut inputs = Vec::new();
    for folder in folders {
        inputs.push(Input { folder, report: read_report(folder).map_err(|error| error.to_string())? });
    }
    let first = &inputs.first().ok_or("there is nothing to merge; name the folders of the reports")?.report;
    check_same_kind(&inputs)?;
    inputs.iter().try_for_each(check_finished)?;
    let plans = if first.qualification.is_some() {
        shards::join_qualifications(&inputs)?
    } else {
        shards::check_plain_runs(&inputs)?;
        Vec::new()
    };
    check_no_duplicate_rows(&inputs)?;

    let reports = || inputs.iter().map(|input| &input.report);
    let started = reports().map(|report| &report.started).min().unwrap_or(&first.started);
    let seeds = distinct(reports().flat_map(|report| report.all_seeds()).copied());
    let merged = Report {
        seeds: if seeds.len() > 1 { seeds } else { Vec::new() },
        version: distinct(reports().flat_map(|report| report.version.split(", "))).join(", "),
        scenarios: copy::copy_evidence(&inputs, out)?,
        space: reports().filter_map(|report| report.space.clone()).reduce(Coverage::union),
        excuses_known_bugs: reports().all(|report| report.excuses_known_bugs),
        qualification: plans::union(&plans),
        merged: if plans.len() > 1 { plans } else { Vec::new() },
        ..Report::new(first.seed, started.clone())
    };
    write_report(&merged, out).map_err(|error| error.to_string())?;
    Ok(merged)
}

fn check_same_kind(inputs: &[Input]) -> Result<(), String> {
    let qualification = inputs.iter().find(|input| input.report.qualification.is_some());
    let plain = inputs.iter().find(|input| input.report.qualification.is_none());
    let (Some(qualification), Some(plain)) = (qualification, plain) else { return Ok(()) };
    Err(format!(
        "{} is a qualification and {} is a plain run; merge each kind separately",
        qualification.name(),
        plain.name()
    ))
}

fn check_finished(input: &Input) -> Result<(), String> {
    if input.report.interrupted {
        return Err(format!("{} was interrupted; run it again to finish it", input.name()));
    }
    let remaining = input.report.remaining_trials().len();
    if remaining > 0 {
        let trials = counted(remaining, "trial");
        return Err(format!("{} is unfinished, with {trials} not run; run it again to finish it", input.name()));
    }
    Ok(())
}

fn check_no_duplicate_rows(inputs: &[Input]) -> Result<(), String> {
    let mut first_input_with = BTreeMap::new();
    for (index, input) in inputs.iter().enumerate() {
        for row in &input.report.scenarios {
            let Row { name, case, repeat, lab, target, trial, .. } = row;
            let subject = trial.as_ref().map(|trial| &trial.subject);
            let first = *first_input_with.entry((name, case, repeat, lab, target, subject)).or_insert(index);
            if first != index {
                let both = format!("{} and {}", inputs[first].name(), input.name());
                return Err(format!("{both} both have {} ({})", row.title(), row.environment()));
            }
        }
    }
    Ok(())
}
