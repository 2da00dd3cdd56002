//! Joining reports: the shards of one run, and qualifications of different subjects.

mod copy;
mod shards;

use crate::qualification::distinct;
use crate::text::line;
use crate::{Comparison, Coverage, Qualification, Report, Row};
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

impl Report {
    /// Joins the reports in `folders`, and writes the result to `out` with a copy of each row's evidence. An error names
    /// the folder and the cause. Nothing is written unless the reports belong together.
    pub fn merge(folders: &[PathBuf], out: &Path) -> Result<Report, String> {
        merge(folders, out).map_err(|why| line(&why))
    }
}

fn merge(folders: &[PathBuf], out: &Path) -> Result<Report, String> {
    let mut inputs = Vec::new();
    for folder in folders {
        inputs.push(Input { folder, report: Report::read(folder).map_err(|error| error.to_string())? });
    }
    let first = inputs.first().ok_or("there is nothing to merge; name the folders of the reports")?;
    refuse_unfit(&inputs)?;
    let plans = if first.report.qualification.is_some() {
        shards::qualifications(&inputs)?
    } else {
        shards::check_runs(&inputs)?;
        Vec::new()
    };
    refuse_duplicate_rows(&inputs)?;
    let reports = || inputs.iter().map(|input| &input.report);
    let started = reports().map(|report| &report.started).min().unwrap_or(&first.report.started);
    let merged = Report {
        version: distinct(reports().flat_map(|report| report.version.split(", "))).join(", "),
        scenarios: copy::evidence(&inputs, out)?,
        space: reports().filter_map(|report| report.space.clone()).reduce(Coverage::union),
        qualification: union(&plans),
        merged: if plans.len() > 1 { plans } else { Vec::new() },
        ..Report::new(first.report.seed, started.clone())
    };
    merged.write(out).map_err(|error| error.to_string())?;
    Ok(merged)
}

fn refuse_unfit(inputs: &[Input]) -> Result<(), String> {
    let qualifies = |input: &&Input| input.report.qualification.is_some();
    if let (Some(one), Some(plain)) = (inputs.iter().find(qualifies), inputs.iter().find(|input| !qualifies(input))) {
        return Err(format!("{} is a qualification and {} is a plain run; merge them apart", one.name(), plain.name()));
    }
    for input in inputs {
        if input.report.interrupted {
            return Err(format!("{} was interrupted; run it again to finish it", input.name()));
        }
        let left = input.report.remaining().len();
        if left > 0 {
            let left = crate::text::counted(left, "trial");
            return Err(format!("{} is unfinished, with {left} not run; run it again to finish it", input.name()));
        }
    }
    Ok(())
}

fn refuse_duplicate_rows(inputs: &[Input]) -> Result<(), String> {
    let mut owners = BTreeMap::new();
    for (position, input) in inputs.iter().enumerate() {
        for row in &input.report.scenarios {
            let Row { name, case, repeat, lab, target, trial, .. } = row;
            let subject = trial.as_ref().map(|trial| &trial.subject);
            let owner = *owners.entry((name, case, repeat, lab, target, subject)).or_insert(position);
            if owner != position {
                let (one, other) = (inputs[owner].name(), input.name());
                return Err(format!("{one} and {other} both have {} ({})", row.title(), row.place()));
            }
        }
    }
    Ok(())
}

/// Everything that any of them has, but only the budgets that they share.
fn union(plans: &[Qualification]) -> Option<Qualification> {
    let mut whole = plans.first()?.clone();
    for plan in &plans[1..] {
        for requirement in &plan.requirements {
            if !whole.requirements.iter().any(|each| each.id == requirement.id) {
                whole.requirements.push(requirement.clone());
            }
        }
        whole.subjects.extend(plan.subjects.iter().cloned());
        whole.budgets.retain(|name, limit| plan.budgets.get(name) == Some(limit));
        whole.repeat = whole.repeat.min(plan.repeat);
        absorb(&mut whole, plan);
    }
    Some(whole)
}

/// Adds the other's commands, hosts and comparison.
fn absorb(plan: &mut Qualification, other: &Qualification) {
    plan.again = distinct(plan.again.lines().chain(other.again.lines()).map(without_shard)).join("\n");
    plan.hosts = distinct(plan.hosts.iter().chain(&other.hosts).cloned());
    for counterpart in other.comparison.iter().flat_map(|comparison| &comparison.counterparts) {
        let comparison = plan.comparison.get_or_insert(Comparison { counterparts: Vec::new() });
        if comparison.of(&counterpart.subject).is_none() {
            comparison.counterparts.push(counterpart.clone());
        }
    }
}

fn without_shard(command: &str) -> String {
    let mut kept = Vec::new();
    let mut words = command.split(' ');
    while let Some(word) = words.next() {
        if word == "--shard" {
            words.next();
        } else if !word.starts_with("--shard=") {
            kept.push(word);
        }
    }
    kept.join(" ")
}
