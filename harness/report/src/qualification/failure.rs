//! What exactly failed in a requirement, so that one failure in a baseline does not excuse another.

use super::distinct;
use super::outcome::Outcome;
use crate::Row;
use crate::figure::WRITE_OUTAGE;
use quorate_judge::{CHECKS, Check, Verdict};

/// etcd's own bug, which any requirement that kills a member can provoke.
const CORRUPTING_RELEASES: [&str; 3] = ["3.5.0", "3.5.1", "3.5.2"];
const CORRUPTION: &str = "https://github.com/etcd-io/etcd/issues/13766";
const SIGNS_OF_CORRUPTION: [&str; 4] = ["members-agree", "durability", "linearizability", "watches"];

#[derive(PartialEq)]
pub(crate) struct Failure<'a> {
    /// `None` for an outage that never ended, which is no check.
    pub check: Option<&'a str>,
    /// It tells apart the failures of one check, as in `budget of recovery` or `quorum in step 3`.
    pub label: String,
}

impl Failure<'_> {
    pub fn names_a_step(&self) -> bool {
        self.label.contains(" in step ")
    }
}

fn label(check: &Check) -> String {
    let name = check.name.as_str();
    match check.step {
        // A budget's summary starts with its measure.
        _ if name == "budget" => format!("budget of {}", check.summary.split(' ').next().unwrap_or_default()),
        // Any other check of the whole history has a step only because one was running at the time.
        Some(step) if !CHECKS.contains(&name) => format!("{name} in step {step}"),
        _ => name.to_owned(),
    }
}

/// A report from before lower bounds were recorded shows one only by its lack of a figure, beside a finished set-up.
fn has_lasting_outage(row: &Row) -> bool {
    let measures = &row.judgement.measures;
    row.lasting_outage().is_some() || (measures.contains_key("set-up") && !measures.contains_key(WRITE_OUTAGE))
}

impl<'a> Outcome<'a> {
    pub fn failures(&self) -> Vec<Failure<'a>> {
        let checks = self.rows.iter().copied().flat_map(|row| &row.judgement.checks);
        let failed = checks.filter(|check| check.verdict == Verdict::Fail);
        let failures = failed.map(|check| Failure { check: Some(&check.name), label: label(check) });
        let mut failed_rows = self.rows.iter().filter(|row| row.judgement.verdict == Verdict::Fail);
        let stayed_down = failed_rows.any(|row| has_lasting_outage(row));
        let outage = stayed_down.then(|| Failure { check: None, label: format!("a {WRITE_OUTAGE} that never ended") });
        distinct(failures.chain(outage))
    }

    /// A remark on a failure that a known bug of the release can explain, whatever the target does.
    pub fn etcd_bug(&self) -> Option<String> {
        let mut seen = self.rows.iter().flat_map(|row| &row.trial).flat_map(|trial| &trial.etcd_seen);
        let release = seen.find(|release| CORRUPTING_RELEASES.contains(&release.as_str()))?;
        self.failed_checks().iter().any(|name| SIGNS_OF_CORRUPTION.contains(name)).then(|| {
            format!(
                "this may be no fault of the target: etcd {release} can lose data when a member is killed \
                 ({CORRUPTION}); use 3.5.3 or later"
            )
        })
    }
}
