//! The names that a file may use, but that other crates define.

use crate::model::{ConditionKind, STEP_CHECKS};

/// Names that other crates define and files may use.
#[derive(Clone, Debug, Default)]
pub struct Names {
    pub checks: Vec<&'static str>,
    pub causes: Vec<&'static str>,
    pub measures: Vec<&'static str>,
    /// The values, such as `image.etcd`, that only the lab can fill in.
    pub deferred: Vec<String>,
    /// The releases of Kubernetes that the lab can build, the oldest first.
    pub kubernetes: Vec<&'static str>,
}

impl Names {
    /// With the names of steps that can fail.
    pub fn all_checks(&self) -> Vec<&'static str> {
        let conditions = ConditionKind::all().map(ConditionKind::name);
        self.checks.iter().copied().chain(conditions).chain(STEP_CHECKS).collect()
    }
}
