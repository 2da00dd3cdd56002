//! The results of an earlier qualification, saved so that rows added later can still be compared with them.

use super::{Statistics, SubjectKey, distinct};
use quorate_judge::Verdict;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The baseline's results for each subject that has a counterpart in the baseline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub(crate) counterparts: Vec<BaselineSubject>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct BaselineSubject {
    /// The subject in this report.
    pub subject: SubjectKey,
    /// The name of the baseline, which is the path that the user gave.
    pub baseline: String,
    /// The subject in the baseline that `subject` is compared with.
    pub was: SubjectKey,
    pub requirements: BTreeMap<String, BaselineResult>,
}

/// The baseline's result for one requirement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct BaselineResult {
    pub verdict: Verdict,
    pub failed_checks: Vec<String>,
    /// The label of each failure, such as `quorum in step 3`. `None` in a report that stores only `failed_checks`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failures: Option<Vec<String>>,
    /// True if the requirement had different steps in the baseline, so that step numbers cannot be compared.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub steps_changed: bool,
    pub measures: BTreeMap<String, Statistics>,
}

impl Comparison {
    pub(crate) fn counterpart_of(&self, subject: &SubjectKey) -> Option<&BaselineSubject> {
        self.counterparts.iter().find(|counterpart| counterpart.subject == *subject)
    }

    pub(crate) fn baseline_names(&self) -> Vec<&str> {
        distinct(self.counterparts.iter().map(|counterpart| counterpart.baseline.as_str()))
    }

    pub(crate) fn results(&self) -> impl Iterator<Item = &BaselineResult> {
        self.counterparts.iter().flat_map(|counterpart| counterpart.requirements.values())
    }
}
