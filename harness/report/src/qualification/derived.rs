//! The conclusions as `report.json` states them, for programs that would rather not derive them.

use super::SubjectKey;
use super::baseline::Change;
use super::decision::{Assessment, Decision};
use quorate_judge::Verdict;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub(crate) struct Derived<'a> {
    decision: Decision,
    reason: String,
    /// What the exit status follows.
    verdict: Verdict,
    subjects: Vec<OnSubject<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<&'a [Change<'a>]>,
}

#[derive(Serialize)]
struct OnSubject<'a> {
    #[serde(flatten)]
    key: &'a SubjectKey,
    decision: Decision,
    /// Those from which anything was selected.
    profiles: Vec<&'a str>,
    /// Those whose every requirement was met.
    covers: Vec<&'a str>,
    /// `None` for one that has yet to run.
    requirements: BTreeMap<&'a str, Option<Verdict>>,
}

impl Assessment<'_> {
    pub fn derived(&self) -> Derived<'_> {
        let subjects = self.columns.iter().map(|column| OnSubject {
            key: &column.subject.key,
            decision: self.decision_on(column),
            profiles: column.plan.profiles(),
            covers: column.covered_profiles(),
            requirements: column.outcomes.iter().map(|each| (each.requirement.id.as_str(), each.verdict())).collect(),
        });
        Derived {
            decision: self.decision(),
            reason: self.reason(),
            verdict: self.verdict(),
            subjects: subjects.collect(),
            changes: self.whole.comparison.as_ref().map(|_| self.changes.as_slice()),
        }
    }
}
