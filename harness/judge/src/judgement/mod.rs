//! The result of judging a history.

mod check_kind;
mod failure_code;

pub use check_kind::{CHECKS, CheckKind, SAFETY_CHECKS};
pub use failure_code::FailureCode;

use crate::history::Cause;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Pass,
    /// The system under test did something wrong.
    Fail,
    /// The run shows nothing either way: the lab broke, the host was too slow, or there was too little evidence.
    Inconclusive,
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub verdict: Verdict,
    /// One sentence that explains the verdict. An ordinary pass has only its caveats, if there are any.
    pub reason: Option<String>,
    /// The value of each measure, in seconds. If several faults have the same measure, this is the worst value.
    pub measures: BTreeMap<String, f64>,
    /// The measures that had not ended by the end of the run, each with a lower bound in seconds.
    #[serde(default, rename = "not-recovered", skip_serializing_if = "BTreeMap::is_empty")]
    pub not_recovered: BTreeMap<String, f64>,
    /// Every check that applied. If the scenario has `must-fail`, the verdict can be a pass although some checks
    /// failed.
    pub checks: Vec<Check>,
    pub recoveries: Vec<Recovery>,
    /// The causes of a failure, the most specific first. It is empty if no rule recognises the failure.
    pub causes: Vec<Cause>,
    /// The periods in which the host was too slow for timings to be trusted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slow_host: Vec<SlowHost>,
    /// Whether the run tested less than the scenario describes, as with a weaker form of a fault.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tested_less: bool,
    /// Whether the run could not have passed even without its failed checks, as when the lab broke or steps were left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub also_inconclusive: bool,
    /// Present if the run had several rounds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<Soak>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Soak {
    pub rounds: u32,
    /// The number of rounds that failed.
    pub failed: u32,
    /// The number of calls in all rounds.
    pub calls: u64,
    /// The round that the recoveries, the causes and the summaries of passed checks are about.
    pub shown: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub verdict: Verdict,
    /// The kind of violation. An inconclusive check has a code if it saw a violation that may not be etcd's fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub code: Option<FailureCode>,
    /// For a `budget` check, the name of the measure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measure: Option<String>,
    pub summary: String,
    /// A few sentences that show the violation.
    pub counterexample: Vec<String>,
    /// The step that failed, or that was running when the violation showed.
    pub step: Option<usize>,
    /// The `file:line` of `step`.
    pub location: Option<String>,
    /// When the violation showed, in seconds since the scenario began.
    pub at: Option<f64>,
    /// The link to the report of an etcd bug that this failure matches. The judge itself leaves it empty.
    #[serde(default, rename = "known-bug", skip_serializing_if = "Option::is_none")]
    pub known_bug: Option<String>,
}

impl Check {
    pub fn is(&self, kind: CheckKind) -> bool {
        self.name == kind.into_str()
    }

    /// Whether a failure of this check can mean that data was lost, on one member or on all.
    pub fn is_about_lost_data(&self) -> bool {
        use FailureCode::{DuplicateRevision, ReadMissedKey, RevisionTooOld, WrongReply};
        [CheckKind::Durability, CheckKind::ClusterId, CheckKind::MembersAgree].into_iter().any(|kind| self.is(kind))
            || matches!(self.code, Some(DuplicateRevision | ReadMissedKey | RevisionTooOld | WrongReply))
    }
}

/// How the cluster recovered from one fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recovery {
    pub fault: u32,
    pub kind: String,
    pub members: Vec<String>,
    /// Seconds since the scenario began.
    pub injected: f64,
    pub healed: Option<f64>,
    /// Seconds, by measure: `new-leader`, `write-outage`, `read-outage`, `service-outage`, `rejoined`,
    /// `full-redundancy`.
    pub phases: BTreeMap<String, f64>,
    /// The phases that had not ended by the end of the run, each with a lower bound in seconds.
    #[serde(default, rename = "not-recovered", skip_serializing_if = "BTreeMap::is_empty")]
    pub not_recovered: BTreeMap<String, f64>,
    pub before: Option<Latency>,
    pub during: Option<Latency>,
    pub after: Option<Latency>,
}

/// Percentiles of the calls that succeeded or timed out, in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub calls: usize,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
}

/// A period in which the host was starved, in seconds since the scenario began.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlowHost {
    pub from: f64,
    pub to: f64,
    pub evidence: String,
}
