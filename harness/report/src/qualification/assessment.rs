//! The go or no-go decision, and the verdict that sets the exit status.

use super::baseline::has_inconclusive_baseline;
use super::results::by_subject;
use super::{Change, ChangeKind, RequirementResult, SubjectResults, changes_since};
use crate::record::{Qualification, Report, Requirement, Row, SubjectKey};
use crate::text::counted;
use quorate_judge::Verdict;
use serde::Serialize;

/// Returns the verdict on a whole report, which sets the exit status.
///
/// A run that is not a qualification passes only if it finished, at least one scenario passed, and every scenario that
/// did not pass was skipped. For a qualification, see `Assessment::verdict`.
pub fn verdict_of(report: &Report) -> Verdict {
    if let Some(assessment) = Assessment::of(report) {
        return assessment.verdict();
    }
    let tally = report.tally();
    let excused = report.excused_rows().count();
    let has_doubt = tally.inconclusive > 0 || report.excused_rows().any(|row| row.judgement.also_inconclusive);
    if tally.failed > excused {
        Verdict::Fail
    } else if has_doubt || report.interrupted || tally.passed + excused == 0 {
        Verdict::Inconclusive
    } else {
        Verdict::Pass
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Decision {
    Go,
    /// Every selected requirement passed, but the selection did not include all of `core`, or the lab could test a
    /// requirement only in part.
    Partial,
    NoGo,
    Undecided,
}

impl Decision {
    pub fn label(self) -> &'static str {
        match self {
            Self::Go => "GO",
            Self::Partial => "PARTIAL",
            Self::NoGo => "NO-GO",
            Self::Undecided => "UNDECIDED",
        }
    }

    /// Returns the verdict whose colour and icon the decision is shown with.
    pub fn style(self) -> Verdict {
        match self {
            Self::Go => Verdict::Pass,
            Self::Partial => Verdict::Skipped,
            Self::NoGo => Verdict::Fail,
            Self::Undecided => Verdict::Inconclusive,
        }
    }
}

/// A qualification's results, grouped and compared with the baseline.
pub(crate) struct Assessment<'a> {
    pub report: &'a Report,
    /// The report's plan. In a merged report, this is the union of the merged plans.
    pub plan: &'a Qualification,
    pub subjects: Vec<SubjectResults<'a>>,
    /// The changes since the baseline, regressions first.
    pub changes: Vec<Change<'a>>,
}

impl<'a> Assessment<'a> {
    /// Returns `None` unless the report is a qualification.
    pub fn of(report: &'a Report) -> Option<Self> {
        let plan = report.qualification.as_ref()?;
        let subjects = by_subject(report);
        let mut changes = Vec::new();
        if let Some(comparison) = &plan.comparison {
            let results = subjects.iter().flat_map(|subject| &subject.results);
            changes.extend(results.flat_map(|result| changes_since(comparison, result)));
            changes.sort_by_key(|change| !change.is_regression());
        }
        Some(Self { report, plan, subjects, changes })
    }

    pub fn results(&self) -> impl Iterator<Item = &RequirementResult<'a>> {
        self.subjects.iter().flat_map(|subject| &subject.results)
    }

    pub fn regressions(&self) -> usize {
        self.changes.iter().filter(|change| change.is_regression()).count()
    }

    /// Returns the number of failed requirements that `--require` names.
    pub fn required_failures(&self) -> usize {
        self.results().filter(|result| result.is_required() && result.verdict() == Some(Verdict::Fail)).count()
    }

    /// Returns the results that have no measures to be compared with, because every repeat in the baseline was
    /// inconclusive.
    pub fn uncompared(&self) -> Vec<&RequirementResult<'a>> {
        let Some(comparison) = &self.plan.comparison else { return Vec::new() };
        self.results().filter(|result| has_inconclusive_baseline(comparison, result)).collect()
    }

    /// Returns the reasons that the evidence is incomplete. A shard considers only its own trials.
    pub fn gaps(&self) -> Vec<String> {
        let mut gaps = Vec::new();
        if self.report.interrupted {
            gaps.push("the run was interrupted".to_owned());
        }
        let missing: usize = self.results().map(|result| result.missing).sum();
        let inconclusive = self.report.tally().inconclusive;
        let unexcused = self.report.scenarios.iter().filter(|row| row.is_unexcused_skip()).count();
        let counts = [(missing, "not run"), (inconclusive, "inconclusive"), (unexcused, "skipped with no excuse")];
        for (count, state) in counts {
            if count > 0 {
                gaps.push(format!("{} {state}", counted(count, "trial")));
            }
        }
        if !gaps.is_empty() {
            return gaps;
        }
        let is_tested = |subject: &SubjectResults| subject.rows().any(Row::is_conclusive);
        if !self.subjects.iter().any(is_tested) {
            gaps.push("nothing passed".to_owned());
        } else if self.plan.shard.is_none() {
            let untested = self.subjects.iter().filter(|results| !is_tested(results));
            gaps.extend(untested.map(|results| format!("nothing passed on {}", results.subject.key)));
        }
        gaps
    }

    pub fn decision(&self) -> Decision {
        if self.report.scenarios.iter().any(Row::is_failure) || self.results().any(|result| result.unmet().is_some()) {
            Decision::NoGo
        } else if self.plan.shard.is_some() || !self.gaps().is_empty() {
            Decision::Undecided
        } else if self.report.plans().iter().all(Qualification::selects_all_of_core)
            && !self.report.scenarios.iter().any(Row::passed_in_part)
        {
            Decision::Go
        } else {
            Decision::Partial
        }
    }

    pub fn decision_on(&self, subject: &SubjectResults) -> Decision {
        let is_settled = |row: &Row| row.judgement.verdict != Verdict::Inconclusive && !row.is_unexcused_skip();
        let all_ran = self.plan.shard.is_none() && subject.results.iter().all(|result| result.missing == 0);
        let has_full_evidence = all_ran && subject.rows().all(is_settled) && subject.rows().any(Row::is_conclusive);
        if subject.rows().any(Row::is_failure) || subject.results.iter().any(|result| result.unmet().is_some()) {
            Decision::NoGo
        } else if !has_full_evidence {
            Decision::Undecided
        } else if subject.plan.selects_all_of_core() && !subject.rows().any(Row::passed_in_part) {
            Decision::Go
        } else {
            Decision::Partial
        }
    }

    /// Returns the verdict that sets the exit status. It differs from the decision in two ways: a single shard can
    /// pass, and a failure that the baseline also had does not fail the run, unless its requirement is required.
    pub fn verdict(&self) -> Verdict {
        let also_failed_in_baseline = |row: &Row| {
            self.changes.iter().any(|change| {
                matches!(change.kind, ChangeKind::StillFailing { .. })
                    && row.is_trial_of(change.subject, change.requirement)
            })
        };
        let has_new_failure = self.report.scenarios.iter().any(|row| row.is_failure() && !also_failed_in_baseline(row));
        let lacks_required = self.results().any(|result| result.unmet().is_some()) || self.required_failures() > 0;
        if self.regressions() > 0 || has_new_failure || lacks_required {
            Verdict::Fail
        } else if self.gaps().is_empty() && !self.changes.iter().any(Change::is_inconclusive) {
            Verdict::Pass
        } else {
            Verdict::Inconclusive
        }
    }

    /// Returns the verdict whose colour and icon the heading is shown with. A go with a regression is shown as a fail.
    pub fn style(&self) -> Verdict {
        if self.regressions() > 0 { Verdict::Fail } else { self.decision().style() }
    }

    pub fn requirements_by_profile(&self) -> Vec<(&'a str, Vec<&'a Requirement>)> {
        let requirements = &self.plan.requirements;
        let in_profile = |profile| requirements.iter().filter(|requirement| requirement.profile() == profile).collect();
        self.plan.profiles().into_iter().map(|profile| (profile, in_profile(profile))).collect()
    }

    /// Returns the requirement's ID, followed by the subject if the report has several subjects.
    pub fn title(&self, requirement: &str, subject: &SubjectKey) -> String {
        if self.subjects.len() > 1 { format!("{requirement} on {subject}") } else { requirement.to_owned() }
    }
}
