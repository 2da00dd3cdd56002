//! The names that a scenario may use, but that other crates define.

use crate::model::ConditionKind;

/// The check names that are reported when the set-up fails, or when a step other than `expect` fails.
const STEP_CHECKS: [&str; 9] =
    ["set-up", "drain", "leader", "assertion", "call", "exec", "restart", "membership", "target"];

#[derive(Clone, Debug, Default)]
pub struct Names {
    /// The checks that judge a history.
    pub checks: Vec<&'static str>,
    pub causes: Vec<&'static str>,
    pub measures: Vec<&'static str>,
    /// The values, such as `image.etcd`, that only the running lab can substitute.
    pub deferred: Vec<String>,
    /// The releases of Kubernetes that the lab can build, oldest first.
    pub kubernetes: Vec<&'static str>,
}

impl Names {
    /// Returns every name that `must-fail.check` accepts: the checks on a history, the conditions, and the steps'
    /// checks.
    pub fn all_checks(&self) -> Vec<&'static str> {
        let conditions = ConditionKind::all().map(ConditionKind::name);
        self.checks.iter().copied().chain(conditions).chain(STEP_CHECKS).collect()
    }
}
