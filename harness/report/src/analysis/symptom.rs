//! Decides whether two failures are the same finding.

use crate::record::Row;
use quorate_judge::{CHECKS, Check, CheckKind, FailureCode, causes};
use serde::Serialize;
use std::fmt;

/// The parts of a failure that are the same in every run that hits the same bug.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Symptom {
    pub check: String,
    /// The description of the check's failure code. For a budget, the name of the measure. `None` for a failed step.
    #[serde(rename = "gist")]
    pub violation: Option<String>,
    pub cause: Option<String>,
    #[serde(rename = "known-bug", skip_serializing_if = "Option::is_none")]
    pub known_bug: Option<String>,
}

impl Symptom {
    pub fn of(row: &Row, check: &Check) -> Self {
        let violation = if check.is(CheckKind::Budget) {
            Some(budget_measure(check).to_owned())
        } else if CHECKS.contains(&check.name.as_str()) {
            Some(check.code.map_or_else(|| violation_without_code(check), |code| code.description().to_owned()))
        } else {
            None
        };
        let cause = row.judgement.causes.iter().find(|cause| causes::explains_check(cause, check));
        let cause = cause.filter(|_| check.known_bug.is_none()).map(|cause| cause.name.clone());
        Self { check: check.name.clone(), violation, cause, known_bug: check.known_bug.clone() }
    }

    pub fn of_first_failure(row: &Row) -> Option<Self> {
        row.failures().first().map(|check| Self::of(row, check))
    }

    /// Returns the row's findings, each with its check. Later failures are often consequences of the first. But a known bug
    /// must not hide another, so if the first failure is one, the first failure that is not the same bug counts too.
    pub fn of_findings(row: &Row) -> Vec<(Self, &Check)> {
        let failures = row.failures();
        let Some(first) = failures.first() else { return Vec::new() };
        let other = failures.iter().find(|check| first.known_bug.is_some() && check.known_bug != first.known_bug);
        [first].into_iter().chain(other).map(|check| (Self::of(row, check), *check)).collect()
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.check)?;
        if let Some(violation) = &self.violation {
            write!(f, ": {violation}")?;
        }
        if let Some(cause) = &self.cause {
            write!(f, " ({cause})")?;
        }
        if let Some(link) = &self.known_bug {
            write!(f, " (known bug {link})")?;
        }
        Ok(())
    }
}

/// Returns the name of the measure that a `budget` check is about. If the report does not store that name, returns the
/// first word of the check's summary.
pub(crate) fn budget_measure(check: &Check) -> &str {
    check.measure.as_deref().or(check.summary.split(' ').next()).unwrap_or_default()
}

/// Describes a violation by the check's summary, with every number masked. This is for a report that stores no failure
/// codes.
fn violation_without_code(check: &Check) -> String {
    if check.is(CheckKind::ClusterId) {
        return FailureCode::ClusterIdChanged.description().to_owned();
    }
    if check.is(CheckKind::Leases) && check.summary.ends_with("before its time") {
        return FailureCode::LeaseEndedEarly.description().to_owned();
    }
    let has_digit = |word: &str| word.contains(|c: char| c.is_ascii_digit());
    let words: Vec<&str> = check.summary.split(' ').map(|word| if has_digit(word) { "_" } else { word }).collect();
    words.join(" ")
}
