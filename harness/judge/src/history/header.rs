//! The first line of a history.

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// What was run, and the settings for judging it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Header {
    pub scenario: String,
    pub lab: String,
    pub seed: u64,
    /// The wall-clock time of microsecond 0, in RFC 3339.
    pub started: String,
    /// Whether a workload was asked for, and so whether the data checks apply.
    pub workload: bool,
    /// If true, serializable reads must be as fresh as linearizable reads.
    pub strict_reads: bool,
    /// Upper limits on measures, in seconds.
    pub budgets: BTreeMap<String, f64>,
    /// The measures whose budgets were given for a whole suite, and so apply only if the measure occurs.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub suite_budgets: BTreeSet<String>,
    /// The minimum number of acknowledged writes a second, averaged over the whole workload.
    pub min_write_rate: Option<f64>,
    pub must_fail: Option<MustFail>,
    /// Whether the run can pass although the lab tested less than the scenario describes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allows_partial: bool,
    /// Whether the scenario limits the members' CPU from the start.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_cpu_limit: bool,
    /// Whether the scenario limits the members' memory from the start.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_memory_limit: bool,
    /// Whether the workload has `api` clients, and so whether the check `api` needs evidence.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_api_clients: bool,
}

/// The failure that a scenario reproduces. The run passes only if it fails in a way that matches every field that is
/// set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct MustFail {
    pub check: Option<String>,
    pub cause: Option<String>,
    /// Safety checks that may fail besides `check`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
    /// Text that the failed check must have in its summary or counterexample.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub says: Option<String>,
    /// A cause that must not be among those found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_cause: Option<String>,
    /// The number of the step that must fail. If `check` is a check of the whole history, it must fail during or after
    /// this step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    /// The number of the scenario's first fault step. It is in the header because the records do not have that step if
    /// an earlier step failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_fault: Option<usize>,
    /// Whether Rust code makes further steps. Those are not known in advance, so `first_fault` does not count them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_rust_steps: bool,
}
