//! One requirement of the conformance suite.

use serde::{Deserialize, Serialize};

/// The profile whose requirements must all be met for a go decision.
pub(crate) const CORE: &str = "core";

/// The requirement IDs of Quorate 0.1.0, whose reports do not list them.
const FIRST_SUITE: &str = "core/bootstrap core/clean-deletion core/dns-outage core/drain-while-ill core/follower-loss \
    core/leader-loss core/majority-loss core/node-loss core/operator-absence core/operator-restart core/partition \
    core/rolling-drain core/spread core/true-status \
    tls/ca-rotation tls/leaf-rotation tls/mutual tls/strangers tls/user-secrets \
    lifecycle/backup-restore lifecycle/control-plane-nodes lifecycle/etcd-upgrade lifecycle/interrupted-change \
    lifecycle/release-upgrade lifecycle/scale lifecycle/wiped-volume";

/// The requirements that had different steps in Quorate 0.1.0, whose reports do not list steps.
const STEPS_CHANGED_SINCE_FIRST_RELEASE: [&str; 1] = ["core/true-status"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Requirement {
    /// Such as `core/leader-loss`. The part before the slash is the profile.
    pub id: String,
    /// What is required, in one sentence.
    pub sentence: String,
    /// The suite's deadline, in seconds. A target may state its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<f64>,
    /// The estimated duration of one trial, in seconds.
    pub takes: f64,
    /// The key of each step, such as `expect`. Empty in a report from 0.1.0.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<String>,
}

impl Requirement {
    /// True if step numbers mean the same in `other`, which is the same requirement in another report.
    pub(crate) fn has_same_steps(&self, other: &Self) -> bool {
        if self.steps.is_empty() == other.steps.is_empty() {
            self.steps == other.steps
        } else {
            !STEPS_CHANGED_SINCE_FIRST_RELEASE.contains(&self.id.as_str())
        }
    }

    /// Like `==`, except that the wording may differ, and that either may come from a report that does not list steps.
    pub(crate) fn has_same_definition(&self, other: &Self) -> bool {
        self.has_same_steps(other)
            && *other == Self { sentence: other.sentence.clone(), steps: other.steps.clone(), ..self.clone() }
    }

    pub(crate) fn profile(&self) -> &str {
        profile_of(&self.id)
    }
}

pub(super) fn profile_of(id: &str) -> &str {
    id.split_once('/').map_or(id, |(profile, _)| profile)
}

pub(super) fn first_suite() -> Vec<String> {
    FIRST_SUITE.split_whitespace().map(str::to_owned).collect()
}
