//! The result of one run of a scenario.

use super::{Explored, SubjectKey, Trial};
use quorate_judge::{Cause, Check, Judgement, Soak, Verdict, causes};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The result of one case, repeat or generated schedule of a scenario.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub case: Option<String>,
    /// The number of this repeat, counted from 1. The report gives statistics over the repeats of a scenario.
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
    /// The bug report or incident that the scenario reproduces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub tags: Vec<String>,
    pub seed: u64,
    pub seconds: f64,
    /// The command that repeats this run.
    pub again: String,
    /// The run's evidence folder, relative to the output folder, with `/` as the separator.
    pub evidence: String,
    /// For each component, the image's name, a space and the image's ID.
    pub images: BTreeMap<String, String>,
    #[serde(flatten)]
    pub judgement: Judgement,
}

/// How many times a scenario was tried, if its expected failure depends on timing. The row has the result of the last
/// try.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Tries {
    pub used: u32,
    pub most: u32,
    /// The hit rate that the scenario file states.
    pub hit_rate: String,
}

impl Row {
    /// Returns the name and the case, which all repeats of the scenario share.
    pub(crate) fn name_with_case(&self) -> String {
        match &self.case {
            Some(case) => format!("{} [{case}]", self.name),
            None => self.name.clone(),
        }
    }

    /// Returns the name and the case, followed by the number of the repeat or the try.
    pub(crate) fn title(&self) -> String {
        let name = self.name_with_case();
        match (self.repeat, &self.tries) {
            (Some(repeat), _) => format!("{name} #{repeat}"),
            (None, Some(Tries { used, most, hit_rate })) => format!("{name} try {used} of {most}, hit rate {hit_rate}"),
            (None, None) => name,
        }
    }

    /// Returns what the scenario ran on: the lab and the target, or in a qualification the target and its versions.
    pub(crate) fn environment(&self) -> String {
        match (&self.trial, &self.target) {
            (Some(Trial { subject, .. }), _) => format!("{}, {}", subject.target, subject.versions()),
            (None, Some(target)) => format!("{}, {target}", self.lab),
            (None, None) => self.lab.clone(),
        }
    }

    /// For a soak, returns a phrase such as "81000 calls in 12 rounds, of which 1 failed".
    pub(crate) fn soak_phrase(&self) -> Option<String> {
        let Soak { rounds, failed, calls, .. } = self.judgement.soak?;
        let failures = if failed > 0 { format!(", of which {failed} failed") } else { String::new() };
        Some(format!("{calls} calls in {rounds} rounds{failures}"))
    }

    /// True if the row failed only because the scenario has `must-fail` and no check failed.
    pub fn missed_expected_failure(&self) -> bool {
        self.is_failure() && !self.has_failed_check()
    }

    pub(crate) fn is_failure(&self) -> bool {
        self.judgement.verdict == Verdict::Fail
    }

    /// True if every failed check matches a known bug of etcd, and no data was lost or left unchecked.
    pub(crate) fn failed_only_by_known_bugs(&self) -> bool {
        self.is_failure()
            && self.has_failed_check()
            && self.checks_with(Verdict::Fail).all(|check| check.known_bug.is_some())
            && !self.problems().into_iter().any(Check::is_about_lost_data)
    }

    /// True for a pass or a fail.
    pub(crate) fn is_conclusive(&self) -> bool {
        matches!(self.judgement.verdict, Verdict::Pass | Verdict::Fail)
    }

    pub(crate) fn has_failed_check(&self) -> bool {
        self.checks_with(Verdict::Fail).next().is_some()
    }

    /// True if the row passed because it failed in the way that the scenario's `must-fail` declares.
    pub(crate) fn failed_as_declared(&self) -> bool {
        self.judgement.verdict == Verdict::Pass && self.has_failed_check()
    }

    /// True if the row was skipped for a reason that prevents a go.
    pub(crate) fn is_unexcused_skip(&self) -> bool {
        self.judgement.verdict == Verdict::Skipped && !self.trial.as_ref().is_some_and(|trial| trial.excused)
    }

    pub fn passed_in_part(&self) -> bool {
        self.judgement.verdict == Verdict::Pass && self.judgement.tested_less
    }

    pub fn is_trial_of(&self, subject: &SubjectKey, requirement: &str) -> bool {
        self.trial.as_ref().is_some_and(|trial| trial.subject == *subject && trial.requirement == requirement)
    }

    /// For a pass with no failed check, returns the judge's note on what the run did not prove.
    pub(crate) fn caveat(&self) -> Option<String> {
        let is_ordinary_pass = self.judgement.verdict == Verdict::Pass && !self.has_failed_check();
        self.judgement.reason.clone().filter(|_| is_ordinary_pass)
    }

    /// If the cause explains only some of the failed checks, returns a phrase such as " (explains only quorum)".
    pub(crate) fn explained_checks_phrase(&self, cause: &Cause) -> String {
        let (explained, others): (Vec<&Check>, Vec<&Check>) =
            self.checks_with(Verdict::Fail).partition(|check| causes::explains_check(cause, check));
        let mut names: Vec<&str> = explained.iter().map(|check| check.name.as_str()).collect();
        names.dedup();
        match (names.is_empty(), others.is_empty()) {
            (_, true) => String::new(),
            (true, _) => " (explains no failed check)".to_owned(),
            _ => format!(" (explains only {})", names.join(", ")),
        }
    }

    pub(crate) fn checks_with(&self, verdict: Verdict) -> impl Iterator<Item = &Check> {
        self.judgement.checks.iter().filter(move |check| check.verdict == verdict)
    }

    /// Returns the failed checks, followed by the inconclusive checks.
    pub(crate) fn problems(&self) -> Vec<&Check> {
        self.checks_with(Verdict::Fail).chain(self.checks_with(Verdict::Inconclusive)).collect()
    }

    /// Returns the failed checks in order of time. Later failures are often consequences of the first.
    pub fn failures(&self) -> Vec<&Check> {
        let mut failed: Vec<&Check> = self.checks_with(Verdict::Fail).collect();
        failed.sort_by(|a, b| a.at.unwrap_or(f64::MAX).total_cmp(&b.at.unwrap_or(f64::MAX)));
        failed
    }

    /// Returns the judgement's reason, or else the summary of the first problem.
    pub(crate) fn reason_or_first_problem(&self) -> Option<&str> {
        let first_problem = self.problems().first().map(|check| check.summary.as_str());
        self.judgement.reason.as_deref().or(first_problem)
    }

    /// Returns the judgement's reason, unless the reason only repeats a check's summary.
    pub(crate) fn separate_reason(&self) -> Option<&str> {
        let reason = self.judgement.reason.as_deref()?;
        let is_repeated =
            |check: &&Check| reason == check.summary || reason == format!("{}: {}", check.name, check.summary);
        (!self.problems().iter().any(is_repeated)).then_some(reason)
    }
}
