//! A qualification's conclusions as `report.json` states them, so that other programs need not derive them.

use crate::qualification::{
    Assessment, Change, Decision, RequirementResult, SubjectResults, covered_profiles, wording,
};
use crate::record::SubjectKey;
use quorate_judge::Verdict;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub(super) struct Conclusions<'a> {
    decision: Decision,
    reason: String,
    /// The verdict that sets the exit status.
    verdict: Verdict,
    subjects: Vec<SubjectConclusions<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<&'a [Change<'a>]>,
}

#[derive(Serialize)]
struct SubjectConclusions<'a> {
    #[serde(flatten)]
    key: &'a SubjectKey,
    decision: Decision,
    /// The profiles that have at least one selected requirement.
    profiles: Vec<&'a str>,
    /// The profiles in which every requirement was met.
    covers: Vec<&'a str>,
    /// The required requirements that the target does not claim, or that do not apply to it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unmet: Vec<&'a str>,
    /// The requirements of `core` or of a required profile that were skipped because they do not apply.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    excused: Vec<&'a str>,
    /// The verdict is `None` if the requirement has not finished.
    requirements: BTreeMap<&'a str, Option<Verdict>>,
}

impl<'a> Conclusions<'a> {
    pub fn of(assessment: &'a Assessment<'a>) -> Self {
        let subjects = assessment.subjects.iter().map(|subject| SubjectConclusions {
            key: &subject.subject.key,
            decision: assessment.decision_on(subject),
            profiles: subject.plan.profiles(),
            covers: covered_profiles(subject),
            unmet: ids_where(subject, |result| result.unmet().is_some()),
            excused: ids_where(subject, |result| result.is_excused_from_decision()),
            requirements: subject
                .results
                .iter()
                .map(|result| (result.requirement.id.as_str(), result.verdict()))
                .collect(),
        });
        Self {
            decision: assessment.decision(),
            reason: wording::reason(assessment),
            verdict: assessment.verdict(),
            subjects: subjects.collect(),
            changes: assessment.plan.comparison.is_some().then_some(assessment.changes.as_slice()),
        }
    }
}

fn ids_where<'a>(subject: &SubjectResults<'a>, is_wanted: fn(&RequirementResult) -> bool) -> Vec<&'a str> {
    subject.results.iter().filter(|result| is_wanted(result)).map(|result| result.requirement.id.as_str()).collect()
}
