//! The rows of a qualification, grouped by subject and by requirement.

use crate::analysis::measures::{self, Measurement};
use crate::record::{KnownFailure, Qualification, Report, Requirement, Row, Statistics, Subject, Terms, distinct};
use crate::text::verdict_name;
use quorate_judge::Verdict;
use std::collections::BTreeMap;

/// The results of one subject, which make up one column in the table of requirements.
pub(crate) struct SubjectResults<'a> {
    pub subject: &'a Subject,
    pub plan: &'a Qualification,
    /// One entry for each requirement that this report ran, or planned to run, on the subject.
    pub results: Vec<RequirementResult<'a>>,
}

/// All repeats of one requirement on one subject.
pub(crate) struct RequirementResult<'a> {
    pub subject: &'a Subject,
    pub plan: &'a Qualification,
    pub requirement: &'a Requirement,
    pub rows: Vec<&'a Row>,
    /// The number of planned repeats that have no row.
    pub missing: usize,
}

pub(super) fn by_subject(report: &Report) -> Vec<SubjectResults<'_>> {
    let mut subjects = Vec::new();
    for plan in report.plans() {
        let trials = plan.planned_trials();
        for (subject_index, subject) in plan.subjects.iter().enumerate() {
            let mut results = Vec::new();
            for (requirement_index, requirement) in plan.requirements.iter().enumerate() {
                let rows: Vec<&Row> =
                    report.scenarios.iter().filter(|row| row.is_trial_of(&subject.key, &requirement.id)).collect();
                let missing = trials
                    .iter()
                    .filter(|trial| trial.subject == subject_index && trial.requirement == requirement_index)
                    .filter(|trial| !rows.iter().any(|row| plan.is_result_of(**trial, row)))
                    .count();
                if missing > 0 || !rows.is_empty() {
                    results.push(RequirementResult { subject, plan, requirement, rows, missing });
                }
            }
            subjects.push(SubjectResults { subject, plan, results });
        }
    }
    subjects
}

impl<'a> SubjectResults<'a> {
    pub fn result(&self, id: &str) -> Option<&RequirementResult<'a>> {
        self.results.iter().find(|result| result.requirement.id == id)
    }

    pub fn rows(&self) -> impl Iterator<Item = &'a Row> {
        self.results.iter().flat_map(|result| result.rows.iter().copied())
    }

    /// Returns the reason that `result(id)` is `None`.
    pub fn why_no_result(&self, id: &str) -> &'static str {
        if self.plan.selects(id) { "other shard" } else { "not selected" }
    }

    /// Returns the name and the digest of each image that was used. A digest may be empty.
    pub fn images(&self) -> Vec<(&'a str, &'a str)> {
        let all = self.rows().flat_map(|row| row.images.values());
        let mut images = distinct(all.map(|image| image.split_once(' ').unwrap_or((image, ""))));
        images.sort_unstable();
        images
    }
}

impl<'a> RequirementResult<'a> {
    /// Returns the earliest repeat among those with the worst verdict.
    pub fn worst(&self) -> Option<&'a Row> {
        self.rows.iter().copied().min_by_key(|row| match row.judgement.verdict {
            Verdict::Fail => 0,
            Verdict::Inconclusive => 1,
            Verdict::Skipped if row.is_unexcused_skip() => 2,
            Verdict::Skipped => 3,
            Verdict::Pass => 4,
        })
    }

    /// Returns the worst repeat's verdict. Returns `None` if that verdict is a pass or a skip and some repeats have not
    /// run.
    pub fn verdict(&self) -> Option<Verdict> {
        let worst = self.worst()?.judgement.verdict;
        (self.missing == 0 || matches!(worst, Verdict::Fail | Verdict::Inconclusive)).then_some(worst)
    }

    /// Leaves out the inconclusive repeats, unless there are no others.
    pub fn without_inconclusive_repeats(&self) -> Self {
        let mut rows = self.rows.clone();
        rows.retain(|row| row.judgement.verdict != Verdict::Inconclusive);
        Self { rows: if rows.is_empty() { self.rows.clone() } else { rows }, ..*self }
    }

    /// Returns the verdict whose colour and icon the result is shown with. A skip that prevents a go is not shown as a
    /// skip.
    pub fn style(&self) -> Verdict {
        if self.unmet().is_some() {
            return Verdict::Fail;
        }
        self.verdict().filter(|_| !self.worst().is_some_and(Row::is_unexcused_skip)).unwrap_or(Verdict::Inconclusive)
    }

    pub fn verdict_name(&self) -> &'static str {
        self.verdict().map_or("not run", verdict_name)
    }

    /// Returns the deadline that the target file states, if any.
    pub fn target_deadline(&self) -> Option<f64> {
        self.terms()?.deadline
    }

    pub fn known_failure(&self) -> Option<&'a KnownFailure> {
        self.terms()?.known_failure.as_ref()
    }

    /// Returns the words that introduce `known_failure()`.
    pub fn known_failure_label(&self) -> &'static str {
        match self.verdict() {
            Some(Verdict::Fail) => "known failure",
            Some(Verdict::Pass) => "passed, though declared a known failure",
            _ => "declared a known failure",
        }
    }

    pub fn failed_checks(&self) -> Vec<&'a str> {
        let failed = self.rows.iter().copied().flat_map(|row| row.checks_with(Verdict::Fail));
        distinct(failed.map(|check| check.name.as_str()))
    }

    /// Returns the statistics of the measures that ended, over the repeats with the worst verdict.
    pub fn measures(&self) -> BTreeMap<&'a str, Statistics> {
        Statistics::of_measures(&self.worst_rows())
    }

    /// Returns the statistics of the measures that never ended, over the repeats with the worst verdict.
    pub fn lower_bounds(&self) -> BTreeMap<&'a str, Statistics> {
        Statistics::of_lower_bounds(&self.worst_rows())
    }

    /// Returns the medians of the main measures. If a measure never ended in some repeat, its highest lower bound
    /// is given too, and replaces a shorter median. An inconclusive or skipped requirement has no measures.
    pub fn headline(&self) -> Vec<Measurement<'a>> {
        if !self.worst().is_some_and(Row::is_conclusive) {
            return Vec::new();
        }
        let bounds = self.lower_bounds();
        let exceeds_bound = |name: &str, median: f64| bounds.get(name).is_none_or(|bound| median > bound.max);
        let ended = self.measures().into_iter().filter(|(name, values)| exceeds_bound(name, values.median));
        let medians = ended.map(|(name, values)| Measurement { name, seconds: values.median, recovered: true });
        let highest = bounds.iter().map(|(&name, values)| Measurement { name, seconds: values.max, recovered: false });
        measures::headline(medians.chain(highest).collect())
    }

    pub fn worst_rows(&self) -> Vec<&'a Row> {
        let worst = self.worst().map(|row| row.judgement.verdict);
        self.rows.iter().copied().filter(|row| Some(row.judgement.verdict) == worst).collect()
    }

    fn terms(&self) -> Option<&'a Terms> {
        self.subject.terms.get(&self.requirement.id)
    }
}
