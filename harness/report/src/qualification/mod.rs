//! The go or no-go report. The record holds the plan and the rows; every conclusion is derived from them when asked for.

pub(crate) mod baseline;
mod coverage;
pub(crate) mod decision;
pub(crate) mod derived;
mod failure;
pub(crate) mod markdown;
pub(crate) mod outcome;
pub(crate) mod page;
pub(crate) mod table;
pub(crate) mod wording;
pub(crate) mod work;

pub use baseline::Comparison;
pub use work::Work;

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

/// What was to be run, on what, and on which terms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Qualification {
    /// The command that repeats it. A merged report has one on each line.
    pub again: String,
    pub hosts: Vec<Machine>,
    /// The user's own, in seconds.
    pub budgets: BTreeMap<String, f64>,
    /// At least 1.
    pub repeat: u32,
    /// The ID of every requirement of the suite, selected or not.
    #[serde(default = "coverage::first_suite")]
    pub suite: Vec<String>,
    /// Those selected, in order.
    pub requirements: Vec<Requirement>,
    pub subjects: Vec<Subject>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Comparison>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Machine {
    pub system: String,
    pub cores: u32,
    pub memory_gib: f64,
    pub docker: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Requirement {
    /// Such as `core/leader-loss`. The profile is the part before the slash.
    pub id: String,
    pub sentence: String,
    /// The suite's, in seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<f64>,
    /// The seconds that it is expected to take.
    pub takes: f64,
    /// The kind of each step, such as `expect`. A report from 0.1.0 has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<String>,
}

/// A target at one version of etcd and one of Kubernetes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub key: SubjectKey,
    /// Of the target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// A hash of the target's files, parameters and image choices.
    pub fingerprint: String,
    /// By the ID of the requirement.
    pub terms: BTreeMap<String, Terms>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SubjectKey {
    pub target: String,
    pub etcd: String,
    pub kubernetes: String,
}

/// What a target says of one requirement.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Terms {
    /// The target's own, in seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known_failure: Option<KnownFailure>,
}

/// It explains a failure, and does not excuse it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownFailure {
    pub link: String,
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    /// From 1.
    pub index: usize,
    pub count: usize,
}

/// The place of a row in a qualification.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Trial {
    pub requirement: String,
    pub subject: SubjectKey,
    /// The versions that members reported.
    pub etcd_seen: Vec<String>,
    /// A skip that does not stand in the way of a go: the target does not claim the feature, or has no operator.
    pub excused: bool,
}

/// The requirements whose steps are not those of 0.1.0, whose reports do not record them.
const STEPS_CHANGED_SINCE_FIRST_RELEASE: [&str; 1] = ["core/true-status"];

impl Requirement {
    /// Whether a step's number means the same in `other`, which is this requirement in another report.
    pub(crate) fn has_same_steps(&self, other: &Self) -> bool {
        if self.steps.is_empty() == other.steps.is_empty() {
            self.steps == other.steps
        } else {
            !STEPS_CHANGED_SINCE_FIRST_RELEASE.contains(&self.id.as_str())
        }
    }

    /// Like `==`, but allows for a report that does not record the steps.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.has_same_steps(other) && *other == Self { steps: other.steps.clone(), ..self.clone() }
    }

    pub(crate) fn profile(&self) -> &str {
        profile_of(&self.id)
    }
}

fn profile_of(id: &str) -> &str {
    id.split_once('/').map_or(id, |(profile, _)| profile)
}

impl Qualification {
    pub(crate) fn profiles(&self) -> Vec<&str> {
        distinct(self.requirements.iter().map(Requirement::profile))
    }
}

impl SubjectKey {
    pub(crate) fn versions(&self) -> String {
        format!("etcd {}, Kubernetes {}", self.etcd, self.kubernetes)
    }
}

impl fmt::Display for SubjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.target, self.versions())
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "shard {} of {}", self.index, self.count)
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cores = crate::text::counted(self.cores as usize, "core");
        let docker = if self.docker.is_empty() { "no Docker".to_owned() } else { format!("Docker {}", self.docker) };
        write!(f, "{}, {cores}, {:.1} GiB, {docker}", self.system, self.memory_gib)
    }
}

/// In the order of first appearance.
pub(crate) fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}
