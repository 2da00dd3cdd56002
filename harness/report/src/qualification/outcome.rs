//! The rows of a qualification, sorted under the subjects and requirements that were planned.

use super::{KnownFailure, Qualification, Requirement, Subject, SubjectKey, Terms, distinct};
use crate::repeats::Spread;
use crate::{Report, Row};
use quorate_judge::Verdict;
use std::collections::BTreeMap;

/// One subject's results.
pub(crate) struct Column<'a> {
    pub subject: &'a Subject,
    pub plan: &'a Qualification,
    /// For the requirements that this report was to run on it.
    pub outcomes: Vec<Outcome<'a>>,
}

/// Every repeat of one requirement on one subject.
pub(crate) struct Outcome<'a> {
    pub subject: &'a Subject,
    pub requirement: &'a Requirement,
    pub rows: Vec<&'a Row>,
    /// Planned repeats that have no row.
    pub missing: usize,
}

impl Row {
    pub(crate) fn tests(&self, subject: &SubjectKey, requirement: &str) -> bool {
        self.trial.as_ref().is_some_and(|trial| trial.subject == *subject && trial.requirement == requirement)
    }

    pub(crate) fn is_unexcused_skip(&self) -> bool {
        self.judgement.verdict == Verdict::Skipped && !self.trial.as_ref().is_some_and(|trial| trial.excused)
    }
}

pub(crate) fn columns(report: &Report) -> Vec<Column<'_>> {
    let mut columns = Vec::new();
    for plan in report.plans() {
        let work = plan.work();
        for (position, subject) in plan.subjects.iter().enumerate() {
            let outcomes = plan.requirements.iter().enumerate().filter_map(|(index, requirement)| {
                let rows: Vec<_> =
                    report.scenarios.iter().filter(|row| row.tests(&subject.key, &requirement.id)).collect();
                let planned = work.iter().filter(|work| (work.subject, work.requirement) == (position, index));
                let missing = planned.filter(|work| !rows.iter().any(|row| plan.is_done_by(**work, row))).count();
                (missing + rows.len() > 0).then_some(Outcome { subject, requirement, rows, missing })
            });
            columns.push(Column { subject, plan, outcomes: outcomes.collect() });
        }
    }
    columns
}

impl<'a> Column<'a> {
    pub fn outcome(&self, id: &str) -> Option<&Outcome<'a>> {
        self.outcomes.iter().find(|outcome| outcome.requirement.id == id)
    }

    pub fn rows(&self) -> impl Iterator<Item = &'a Row> {
        self.outcomes.iter().flat_map(|outcome| outcome.rows.iter().copied())
    }
}

impl<'a> Outcome<'a> {
    /// The first of the worst repeats.
    pub fn worst(&self) -> Option<&'a Row> {
        self.rows.iter().copied().min_by_key(|row| match row.judgement.verdict {
            Verdict::Fail => 0,
            Verdict::Inconclusive => 1,
            Verdict::Skipped if row.is_unexcused_skip() => 2,
            Verdict::Skipped => 3,
            Verdict::Pass => 4,
        })
    }

    /// The worst repeat's. `None` where a repeat that has yet to run could make it worse than a pass or a skip.
    pub fn verdict(&self) -> Option<Verdict> {
        let worst = self.worst()?.judgement.verdict;
        (self.missing == 0 || matches!(worst, Verdict::Fail | Verdict::Inconclusive)).then_some(worst)
    }

    fn terms(&self) -> Option<&'a Terms> {
        self.subject.terms.get(&self.requirement.id)
    }

    pub fn own_deadline(&self) -> Option<f64> {
        self.terms()?.deadline
    }

    pub fn known_failure(&self) -> Option<&'a KnownFailure> {
        self.terms()?.known_failure.as_ref()
    }

    pub fn failed_checks(&self) -> Vec<&'a str> {
        let checks = self.rows.iter().flat_map(|row| &row.judgement.checks);
        distinct(checks.filter(|check| check.verdict == Verdict::Fail).map(|check| check.name.as_str()))
    }

    /// Over the repeats that have the worst verdict, and in which the measure ended.
    pub fn measures(&self) -> BTreeMap<&'a str, Spread> {
        Spread::by_measure(&self.worst_rows(), |judgement| &judgement.measures)
    }

    /// The lower bounds, over those of the same repeats in which the measure did not end.
    pub fn not_recovered(&self) -> BTreeMap<&'a str, Spread> {
        Spread::by_measure(&self.worst_rows(), |judgement| &judgement.not_recovered)
    }

    fn worst_rows(&self) -> Vec<&'a Row> {
        let worst = self.worst().map(|row| row.judgement.verdict);
        self.rows.iter().copied().filter(|row| Some(row.judgement.verdict) == worst).collect()
    }
}
