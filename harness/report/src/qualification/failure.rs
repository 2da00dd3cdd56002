//! Identifies each failure of a requirement, so that one failure in a baseline does not excuse a different one.

use super::RequirementResult;
use crate::analysis::budget_measure;
use crate::analysis::measures::{self, WRITE_OUTAGE};
use crate::record::{Row, distinct};
use quorate_judge::{CHECKS, Check, CheckKind, Verdict};

/// These releases of etcd can lose data when a member is killed, and many requirements kill members.
const CORRUPTING_RELEASES: [&str; 3] = ["3.5.0", "3.5.1", "3.5.2"];
const CORRUPTION_ISSUE: &str = "https://github.com/etcd-io/etcd/issues/13766";
const CHECKS_THAT_DETECT_CORRUPTION: [CheckKind; 4] =
    [CheckKind::MembersAgree, CheckKind::Durability, CheckKind::Linearizability, CheckKind::Watches];

#[derive(PartialEq)]
pub(super) struct Failure<'a> {
    /// The name of the check. `None` for a write outage that never ended.
    pub check: Option<&'a str>,
    /// Distinguishes the failures of one check, such as `budget of recovery` or `quorum in step 3`.
    pub label: String,
    pub label_has_step: bool,
}

impl<'a> Failure<'a> {
    fn of(check: &'a Check) -> Self {
        let name = check.name.as_str();
        // A check of the whole history may have a step too, but only because that step was running at the time.
        let step = check.step.filter(|_| !CHECKS.contains(&name));
        let label = match step {
            Some(step) => format!("{name} in step {step}"),
            None if check.is(CheckKind::Budget) => format!("budget of {}", budget_measure(check)),
            None => name.to_owned(),
        };
        Self { check: Some(name), label, label_has_step: step.is_some() }
    }
}

pub(super) fn failures_of<'a>(result: &RequirementResult<'a>) -> Vec<Failure<'a>> {
    let failed_checks = result.rows.iter().copied().flat_map(|row| row.checks_with(Verdict::Fail));
    let mut failures = distinct(failed_checks.map(Failure::of));
    if result.rows.iter().any(|row| row.is_failure() && has_unfinished_outage(row)) {
        let label = format!("a {WRITE_OUTAGE} that never ended");
        failures.push(Failure { check: None, label, label_has_step: false });
    }
    failures
}

fn has_unfinished_outage(row: &Row) -> bool {
    // A report from 0.1.0 has no lower bounds. In such a report, an outage never ended if `set-up` has a value and
    // `write-outage` has none.
    let ended = &row.judgement.measures;
    let has_no_value = ended.contains_key("set-up") && !ended.contains_key(WRITE_OUTAGE);
    measures::unfinished_outage(row).is_some() || has_no_value
}

/// Returns a note if a known bug of the etcd release could have caused the failure, whatever the target did.
pub(super) fn etcd_bug_note(result: &RequirementResult) -> Option<String> {
    let mut releases = result.rows.iter().flat_map(|row| &row.trial).flat_map(|trial| &trial.etcd_seen);
    let release = releases.find(|release| CORRUPTING_RELEASES.contains(&release.as_str()))?;
    let mut failed_checks = result.failed_checks().into_iter().filter_map(CheckKind::of);
    let lost_data = failed_checks.any(|kind| CHECKS_THAT_DETECT_CORRUPTION.contains(&kind));
    lost_data.then(|| {
        format!(
            "this may be no fault of the target: etcd {release} can lose data when a member is killed \
             ({CORRUPTION_ISSUE}); use 3.5.3 or later"
        )
    })
}
