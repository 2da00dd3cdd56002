//! The record that every rendering is made from.

use crate::qualification::decision::Assessment;
use crate::{Coverage, Explored, Qualification, Shard, Trial};
use quorate_judge::{Check, Judgement, Verdict};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

/// Raised only by a change that an older reader would misread. A new field is not one.
pub(crate) const FORMAT: u32 = 1;

/// One invocation's results: the content of `report.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    /// The version of Quorate that ran the scenarios.
    pub version: String,
    /// In RFC 3339.
    pub started: String,
    pub seed: u64,
    /// Whether the run was stopped before its last scenario ended.
    pub interrupted: bool,
    /// Of a plain run. A qualification has its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub qualification: Option<Qualification>,
    /// The qualifications that a merge set side by side, each with its own selection, budgets and repeats.
    /// `qualification` is then their union.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub merged: Vec<Qualification>,
    /// All that a search could have covered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub space: Option<Coverage>,
    pub scenarios: Vec<Row>,
}

/// One case, repeat or explored schedule of a scenario.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case: Option<String>,
    /// Which of several repeats this is. Rows that differ only in this get statistics.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tries: Option<Tries>,
    pub lab: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub explored: Option<Explored>,
    /// The report that the scenario reproduces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub tags: Vec<String>,
    pub seed: u64,
    pub seconds: f64,
    /// The command that repeats it.
    pub again: String,
    /// Its folder, relative to the output folder, with `/` between the parts.
    pub evidence: String,
    pub images: BTreeMap<String, String>,
    #[serde(flatten)]
    pub judgement: Judgement,
}

/// Of a reproduction that depends on timing. The row is its last try.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Tries {
    pub used: u32,
    pub most: u32,
    /// As the scenario states it.
    pub hit_rate: String,
}

impl Report {
    pub fn new(seed: u64, started: String) -> Self {
        let version = env!("CARGO_PKG_VERSION").to_owned();
        Self {
            format: FORMAT,
            version,
            started,
            seed,
            interrupted: false,
            shard: None,
            qualification: None,
            merged: Vec::new(),
            space: None,
            scenarios: Vec::new(),
        }
    }

    /// A run passes only if it finished, something passed, and everything else was skipped. A qualification follows its
    /// decision, but a shard answers only for its own share, and with a baseline only a regression fails.
    pub fn verdict(&self) -> Verdict {
        if let Some(assessment) = Assessment::of(self) {
            return assessment.verdict();
        }
        let tally = self.tally();
        if tally.failed > 0 {
            Verdict::Fail
        } else if tally.inconclusive > 0 || self.interrupted || tally.passed == 0 {
            Verdict::Inconclusive
        } else {
            Verdict::Pass
        }
    }

    pub(crate) fn tally(&self) -> Tally {
        let count = |verdict| self.scenarios.iter().filter(|row| row.judgement.verdict == verdict).count();
        Tally {
            passed: count(Verdict::Pass),
            failed: count(Verdict::Fail),
            inconclusive: count(Verdict::Inconclusive),
            skipped: count(Verdict::Skipped),
        }
    }

    /// The rows that failed, then those that were inconclusive.
    pub(crate) fn troubled(&self) -> Vec<&Row> {
        let with = |verdict| self.scenarios.iter().filter(move |row| row.judgement.verdict == verdict);
        with(Verdict::Fail).chain(with(Verdict::Inconclusive)).collect()
    }

    pub(crate) fn seconds(&self) -> f64 {
        self.scenarios.iter().fold(0.0, |sum, row| sum + row.seconds)
    }
}

impl Row {
    /// The name with its case, which all repeats share.
    pub(crate) fn subject(&self) -> String {
        match &self.case {
            Some(case) => format!("{} [{case}]", self.name),
            None => self.name.clone(),
        }
    }

    pub(crate) fn title(&self) -> String {
        match self.repeat {
            Some(repeat) => format!("{} #{repeat}", self.subject()),
            None => match &self.tries {
                Some(Tries { used, most, hit_rate }) => {
                    format!("{} try {used} of {most}, hit rate {hit_rate}", self.subject())
                }
                None => self.subject(),
            },
        }
    }

    /// The lab, with the target where there is one; in a qualification, the subject.
    pub(crate) fn place(&self) -> String {
        match (&self.trial, &self.target) {
            (Some(Trial { subject, .. }), _) => format!("{}, {}", subject.target, subject.versions()),
            (None, Some(target)) => format!("{}, {target}", self.lab),
            (None, None) => self.lab.clone(),
        }
    }

    /// Whether it fails only because it had to fail and did not.
    pub fn missed(&self) -> bool {
        self.judgement.verdict == Verdict::Fail && !self.has_failed_check()
    }

    pub(crate) fn has_failed_check(&self) -> bool {
        self.judgement.checks.iter().any(|check| check.verdict == Verdict::Fail)
    }

    pub(crate) fn failed_as_declared(&self) -> bool {
        self.judgement.verdict == Verdict::Pass && self.has_failed_check()
    }

    /// What a plain pass leaves unshown.
    pub(crate) fn caveat(&self) -> Option<String> {
        self.judgement.reason.clone().filter(|_| self.judgement.verdict == Verdict::Pass && !self.has_failed_check())
    }

    /// The checks that failed, then those that were inconclusive.
    pub(crate) fn problems(&self) -> Vec<&Check> {
        let with = |verdict| self.judgement.checks.iter().filter(move |check| check.verdict == verdict);
        with(Verdict::Fail).chain(with(Verdict::Inconclusive)).collect()
    }

    /// The judgement's reason, unless a check's summary already says as much.
    pub(crate) fn separate_reason(&self) -> Option<&str> {
        let repeats = |reason: &str, check: &Check| {
            reason == check.summary || reason == format!("{}: {}", check.name, check.summary)
        };
        self.judgement.reason.as_deref().filter(|reason| !self.problems().iter().any(|check| repeats(reason, check)))
    }
}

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
