//! Go or no-go, and the exit status that follows from it.

use super::Qualification;
use super::baseline::{Change, Kind};
use super::outcome::{self, Column, Outcome};
use crate::text::counted;
use crate::{Report, Row};
use quorate_judge::Verdict;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Decision {
    Go,
    /// All that was selected passed, but not all of `core` was selected.
    Partial,
    NoGo,
    Undecided,
}

impl Decision {
    pub fn word(self) -> &'static str {
        match self {
            Self::Go => "GO",
            Self::Partial => "PARTIAL",
            Self::NoGo => "NO-GO",
            Self::Undecided => "UNDECIDED",
        }
    }

    pub fn tone(self) -> Verdict {
        match self {
            Self::Go => Verdict::Pass,
            Self::Partial => Verdict::Skipped,
            Self::NoGo => Verdict::Fail,
            Self::Undecided => Verdict::Inconclusive,
        }
    }
}

/// All that follows from a qualification's record.
pub(crate) struct Assessment<'a> {
    pub report: &'a Report,
    /// In a merged report, the union of its plans.
    pub whole: &'a Qualification,
    pub columns: Vec<Column<'a>>,
    /// Against the baseline; regressions first.
    pub changes: Vec<Change<'a>>,
}

fn failed(row: &Row) -> bool {
    row.judgement.verdict == Verdict::Fail
}

fn is_conclusive(row: &Row) -> bool {
    matches!(row.judgement.verdict, Verdict::Pass | Verdict::Fail)
}

impl<'a> Assessment<'a> {
    pub fn of(report: &'a Report) -> Option<Self> {
        let whole = report.qualification.as_ref()?;
        let columns = outcome::columns(report);
        let mut changes = Vec::new();
        if let Some(comparison) = &whole.comparison {
            changes
                .extend(columns.iter().flat_map(|column| &column.outcomes).flat_map(|each| comparison.changes(each)));
            changes.sort_by_key(|change| !change.is_regression());
        }
        Some(Self { report, whole, columns, changes })
    }

    pub fn outcomes(&self) -> impl Iterator<Item = &Outcome<'a>> {
        self.columns.iter().flat_map(|column| &column.outcomes)
    }

    pub fn regressions(&self) -> usize {
        self.changes.iter().filter(|change| change.is_regression()).count()
    }

    /// Why this report's own share of the work settles nothing, failures apart.
    pub fn gaps(&self) -> Vec<String> {
        let rows = &self.report.scenarios;
        let missing: usize = self.outcomes().map(|outcome| outcome.missing).sum();
        let inconclusive = self.report.tally().inconclusive;
        let unexcused = rows.iter().filter(|row| row.is_unexcused_skip()).count();
        let mut gaps = Vec::new();
        if self.report.interrupted {
            gaps.push("the run was interrupted".to_owned());
        }
        for (count, how) in
            [(missing, "not run"), (inconclusive, "inconclusive"), (unexcused, "skipped with no excuse")]
        {
            if count > 0 {
                gaps.push(format!("{} {how}", counted(count, "trial")));
            }
        }
        if gaps.is_empty() && !self.columns.iter().flat_map(Column::rows).any(is_conclusive) {
            gaps.push("nothing passed".to_owned());
        } else if gaps.is_empty() && self.whole.shard.is_none() {
            let idle = self.columns.iter().filter(|column| !column.rows().any(is_conclusive));
            gaps.extend(idle.map(|column| format!("nothing passed on {}", column.subject.key)));
        }
        gaps
    }

    pub fn decision(&self) -> Decision {
        if self.report.scenarios.iter().any(failed) {
            Decision::NoGo
        } else if self.whole.shard.is_none() && self.gaps().is_empty() {
            let has_all_of_core = self.report.plans().iter().all(|plan| plan.unselected_of_core() == 0);
            if has_all_of_core { Decision::Go } else { Decision::Partial }
        } else {
            Decision::Undecided
        }
    }

    pub fn decision_on(&self, column: &Column) -> Decision {
        let settled = |row: &Row| row.judgement.verdict != Verdict::Inconclusive && !row.is_unexcused_skip();
        let complete = self.whole.shard.is_none() && column.outcomes.iter().all(|outcome| outcome.missing == 0);
        if column.rows().any(failed) {
            Decision::NoGo
        } else if complete && column.rows().all(settled) && column.rows().any(is_conclusive) {
            if column.plan.unselected_of_core() == 0 { Decision::Go } else { Decision::Partial }
        } else {
            Decision::Undecided
        }
    }

    /// A failure is forgiven only where the baseline is known to have had it.
    pub fn verdict(&self) -> Verdict {
        let inherited = |row: &Row| {
            let mut old = self.changes.iter().filter(|change| matches!(change.kind, Kind::StillFailing { .. }));
            old.any(|change| row.tests(change.subject, change.requirement))
        };
        if self.regressions() > 0 || self.report.scenarios.iter().any(|row| failed(row) && !inherited(row)) {
            Verdict::Fail
        } else if self.gaps().is_empty() {
            Verdict::Pass
        } else {
            Verdict::Inconclusive
        }
    }
}
