//! The results of one command.

use super::{Coverage, PlannedTrial, Qualification, Row, Shard};
use quorate_judge::Verdict;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The version of the file format. Raise it only if an older reader would misread a change; a new field is harmless.
pub(crate) const FORMAT: u32 = 1;

/// The content of `report.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    /// The version of Quorate that ran the scenarios.
    pub version: String,
    /// The start time, in RFC 3339.
    pub started: String,
    /// In a merged report, the seed of the first input.
    pub seed: u64,
    /// The seed of each run that `quorate merge` joined. Empty unless their seeds differ.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub seeds: Vec<u64>,
    /// True if the run was stopped before its last scenario ended.
    pub interrupted: bool,
    /// The shard of a plain run. A qualification keeps its shard in `qualification`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub qualification: Option<Qualification>,
    /// The separate qualifications that `quorate merge` joined, each with its own selection, budgets and repeats.
    /// `qualification` is then their union.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merged: Vec<Qualification>,
    /// Everything that `quorate explore` could have covered. Other commands leave it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub space: Option<Coverage>,
    /// True if a row whose failures all match known bugs of etcd is left out of the exit status.
    #[serde(default, rename = "excuses-known-bugs", skip_serializing_if = "std::ops::Not::not")]
    pub excuses_known_bugs: bool,
    pub scenarios: Vec<Row>,
}

impl Report {
    pub fn new(seed: u64, started: String) -> Self {
        Self {
            format: FORMAT,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            started,
            seed,
            seeds: Vec::new(),
            interrupted: false,
            shard: None,
            qualification: None,
            merged: Vec::new(),
            space: None,
            excuses_known_bugs: false,
            scenarios: Vec::new(),
        }
    }

    /// Returns the planned trials that have no row yet. Their indices refer to the lists of `self.qualification`.
    pub fn remaining_trials(&self) -> Vec<PlannedTrial> {
        let Some(combined) = &self.qualification else { return Vec::new() };
        let mut remaining = Vec::new();
        for plan in self.plans() {
            for trial in plan.planned_trials() {
                if self.scenarios.iter().any(|row| plan.is_result_of(trial, row)) {
                    continue;
                }
                let key = &plan.subjects[trial.subject].key;
                let id = &plan.requirements[trial.requirement].id;
                let subject = combined.subjects.iter().position(|subject| subject.key == *key);
                let requirement = combined.requirements.iter().position(|requirement| requirement.id == *id);
                if let (Some(subject), Some(requirement)) = (subject, requirement) {
                    remaining.push(PlannedTrial { subject, requirement, ..trial });
                }
            }
        }
        remaining
    }

    /// Returns the qualifications that the rows belong to. There are several only after a merge.
    pub(crate) fn plans(&self) -> &[Qualification] {
        if self.merged.is_empty() { self.qualification.as_slice() } else { &self.merged }
    }

    /// Returns the seed of each run that the rows come from.
    pub(crate) fn all_seeds(&self) -> &[u64] {
        if self.seeds.is_empty() { std::slice::from_ref(&self.seed) } else { &self.seeds }
    }

    pub(crate) fn seed_label(&self) -> &'static str {
        if self.all_seeds().len() == 1 { "Seed" } else { "Seeds" }
    }

    pub(crate) fn seed_list(&self) -> String {
        Vec::from_iter(self.all_seeds().iter().map(u64::to_string)).join(", ")
    }

    pub(crate) fn tally(&self) -> Tally {
        Tally {
            passed: self.rows_with(Verdict::Pass).count(),
            failed: self.rows_with(Verdict::Fail).count(),
            inconclusive: self.rows_with(Verdict::Inconclusive).count(),
            skipped: self.rows_with(Verdict::Skipped).count(),
        }
    }

    /// Returns the rows whose failures are left out of the exit status.
    pub(crate) fn excused_rows(&self) -> impl Iterator<Item = &Row> {
        self.scenarios.iter().filter(|row| self.excuses_known_bugs && row.failed_only_by_known_bugs())
    }

    /// Returns the failed rows, followed by the inconclusive rows.
    pub(crate) fn problem_rows(&self) -> Vec<&Row> {
        self.rows_with(Verdict::Fail).chain(self.rows_with(Verdict::Inconclusive)).collect()
    }

    /// Returns the total time that the scenarios took.
    pub(crate) fn seconds(&self) -> f64 {
        self.scenarios.iter().fold(0.0, |sum, row| sum + row.seconds)
    }

    fn rows_with(&self, verdict: Verdict) -> impl Iterator<Item = &Row> {
        self.scenarios.iter().filter(move |row| row.judgement.verdict == verdict)
    }
}

/// The number of rows with each verdict.
pub(crate) struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub inconclusive: usize,
    pub skipped: usize,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed", self.passed, self.failed)?;
        for (count, word) in [(self.inconclusive, "inconclusive"), (self.skipped, "skipped")] {
            if count > 0 {
                write!(f, ", {count} {word}")?;
            }
        }
        Ok(())
    }
}
