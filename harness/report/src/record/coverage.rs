//! What `quorate explore` covered.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub faults: BTreeSet<String>,
    /// Pairs of faults in which the second was injected before the first was healed.
    pub pairs: BTreeSet<String>,
    /// What the cluster was doing when the faults were injected, such as `election`.
    pub moments: BTreeSet<String>,
}

impl Coverage {
    pub fn union(mut self, other: Self) -> Self {
        self.faults.extend(other.faults);
        self.pairs.extend(other.pairs);
        self.moments.extend(other.moments);
        self
    }
}

/// What one generated schedule added to the search.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Explored {
    /// The seconds from the start of the search to the end of this schedule.
    pub after: f64,
    /// What the schedule covered, counting only the steps that completed.
    #[serde(flatten)]
    pub covered: Coverage,
    /// The states that the cluster was seen in, such as `leaderless`.
    pub states: BTreeSet<String>,
}
