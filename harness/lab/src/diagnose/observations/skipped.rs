//! A list of the checks that could not be made.

use quorate_judge::causes::Unchecked;
use serde::{Deserialize, Serialize};

/// The names of the checks that can be skipped both during collection and when observations are judged.
pub(crate) mod check {
    pub const MEMBER_DNS: &str = "the members' names in DNS";
    pub const LOADED_COREFILE: &str = "whether CoreDNS runs the stored Corefile";
    pub const OPERATOR_PERMISSIONS: &str = "the operator's permissions";
}

/// Keeps the order of the entries, and ignores an entry that it already has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct SkippedChecks(Vec<Unchecked>);

impl SkippedChecks {
    /// Adds a check that could not be made, for example for lack of a permission. If the diagnosis then finds no fault,
    /// it is inconclusive.
    pub fn blocked(&mut self, what: impl Into<String>, why: impl Into<String>) {
        self.add(Unchecked { what: what.into(), why: why.into(), blocked: true });
    }

    /// Adds a check that cannot be made on a cluster like this one. Such a check does not affect the verdict.
    pub fn not_applicable(&mut self, what: impl Into<String>, why: impl Into<String>) {
        self.add(Unchecked { what: what.into(), why: why.into(), blocked: false });
    }

    pub fn extend(&mut self, other: &Self) {
        other.0.iter().cloned().for_each(|check| self.add(check));
    }

    pub fn into_vec(self) -> Vec<Unchecked> {
        self.0
    }

    fn add(&mut self, check: Unchecked) {
        if !self.0.contains(&check) {
            self.0.push(check);
        }
    }
}
