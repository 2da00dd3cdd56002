//! The plan of a qualification: which requirements run on which subjects, and how the trials are divided among shards.

use super::requirement::{first_suite, profile_of};
use super::{CORE, Comparison, Requirement, Row, distinct};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Qualification {
    /// The command that repeats the qualification. A merged report has one command on each line.
    pub again: String,
    pub hosts: Vec<Machine>,
    /// The limits given with `--budget`, in seconds.
    pub budgets: BTreeMap<String, f64>,
    /// How many times each requirement runs. At least 1.
    pub repeat: u32,
    /// The ID of every requirement of the suite, selected or not.
    #[serde(default = "first_suite")]
    pub suite: Vec<String>,
    /// The selected requirements, in order.
    pub requirements: Vec<Requirement>,
    /// The profiles and requirement IDs given with `--require`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub required: BTreeSet<String>,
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
    /// Docker's version. Empty if the run did not use Docker.
    pub docker: String,
}

/// A target in one configuration, at one version of etcd and one version of Kubernetes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub key: SubjectKey,
    /// The `revision` of the target file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// A hash of the target's files, parameters and image choices.
    pub fingerprint: String,
    /// The keys are requirement IDs.
    pub terms: BTreeMap<String, Terms>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub configuration: Option<Configuration>,
    /// The TLS mode of every requirement that does not set its own. `None` in a report from 0.1.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<String>,
    /// The value of each of the target's parameters, as YAML on one line, with passwords concealed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, String>,
    /// The IDs of the selected requirements that the target does not claim in this configuration.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unclaimed: BTreeSet<String>,
}

/// The target's configuration that `--configuration` chose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Configuration {
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The IDs of the selected requirements that the target claims, but that need another TLS mode.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub needs_other_tls: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SubjectKey {
    /// `TARGET` or `TARGET:CONFIGURATION`, followed by `+FAMILY` unless the IP family is IPv4. These are not fields of
    /// their own, because a program that ignores unknown fields would then mix the rows of two subjects.
    pub target: String,
    pub etcd: String,
    pub kubernetes: String,
}

/// What a target file declares about one requirement.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Terms {
    /// The target's own deadline, in seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known_failure: Option<KnownFailure>,
}

/// A note that is shown beside a failure. The failure still makes the decision a no-go.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownFailure {
    pub link: String,
    pub why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    /// Counted from 1.
    pub index: usize,
    pub count: usize,
}

/// The requirement and the subject that a row tested.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Trial {
    pub requirement: String,
    pub subject: SubjectKey,
    /// The etcd versions that the members reported.
    pub etcd_seen: Vec<String>,
    /// True if the target does not claim the requirement, or the requirement does not apply to the target. Skipping the
    /// trial then prevents a go decision only if `Qualification::required` has the requirement.
    pub excused: bool,
}

/// One run of one requirement on one subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PlannedTrial {
    /// An index into `Qualification::subjects`.
    pub subject: usize,
    /// An index into `Qualification::requirements`.
    pub requirement: usize,
    /// Counted from 1. `Row::repeat` is `None` if `Qualification::repeat` is 1.
    pub repeat: u32,
}

/// The work that has been assigned to one shard.
#[derive(Clone, Default)]
struct ShardLoad {
    seconds: f64,
    trials: usize,
}

impl Qualification {
    /// Returns this shard's trials, or all trials if there is no shard, sorted by subject, requirement and repeat.
    pub fn planned_trials(&self) -> Vec<PlannedTrial> {
        let mut trials = Vec::new();
        for subject in 0..self.subjects.len() {
            for requirement in 0..self.requirements.len() {
                trials.extend((1..=self.repeat.max(1)).map(|repeat| PlannedTrial { subject, requirement, repeat }));
            }
        }
        match self.shard {
            Some(shard) => self.assigned_to(shard, trials),
            None => trials,
        }
    }

    /// Assigns the longest trial first, each to the least loaded shard. Every machine computes the same assignment.
    fn assigned_to(&self, shard: Shard, mut trials: Vec<PlannedTrial>) -> Vec<PlannedTrial> {
        let seconds = |trial: &PlannedTrial| self.requirements[trial.requirement].takes;
        trials.sort_by(|a, b| seconds(b).total_cmp(&seconds(a)));
        let mut loads = vec![ShardLoad::default(); shard.count.min(trials.len())];
        let mut assigned = Vec::new();
        for trial in trials {
            // The number of trials breaks ties, so that trials with no estimate are spread evenly too.
            let lighter = |a: &ShardLoad, b: &ShardLoad| a.seconds.total_cmp(&b.seconds).then(a.trials.cmp(&b.trials));
            let Some((index, load)) = (1..).zip(&mut loads).min_by(|(_, a), (_, b)| lighter(a, b)) else { break };
            load.seconds += seconds(&trial);
            load.trials += 1;
            if shard.index == index {
                assigned.push(trial);
            }
        }
        assigned.sort();
        assigned
    }

    pub(crate) fn is_result_of(&self, trial: PlannedTrial, row: &Row) -> bool {
        row.repeat.unwrap_or(1) == trial.repeat
            && row.is_trial_of(&self.subjects[trial.subject].key, &self.requirements[trial.requirement].id)
    }

    /// Returns the profiles that have at least one selected requirement.
    pub(crate) fn profiles(&self) -> Vec<&str> {
        distinct(self.requirements.iter().map(Requirement::profile))
    }

    /// Returns the IDs of all of the profile's requirements, selected or not.
    pub(crate) fn ids_in_profile(&self, profile: &str) -> Vec<&str> {
        let selected = self.requirements.iter().map(|requirement| &requirement.id);
        let ids = self.suite.iter().chain(selected).map(String::as_str);
        distinct(ids.filter(|id| profile_of(id) == profile))
    }

    /// Returns the number of requirements, selected or not, in the profiles of `profiles()`.
    pub(crate) fn size_of_profiles(&self) -> usize {
        self.profiles().iter().map(|profile| self.ids_in_profile(profile).len()).sum()
    }

    pub(crate) fn selects(&self, id: &str) -> bool {
        self.requirements.iter().any(|requirement| requirement.id == id)
    }

    pub(crate) fn selects_all_of_core(&self) -> bool {
        self.ids_in_profile(CORE).into_iter().all(|id| self.selects(id))
    }
}

impl Subject {
    /// The key, in `parameters`, of an IP family other than IPv4.
    pub const IP_FAMILY: &str = "ip-family";

    pub(crate) fn ip_family(&self) -> &str {
        self.parameters.get(Self::IP_FAMILY).map_or("ipv4", String::as_str)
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
