//! How much of the suite a qualification covers. A go needs all of `core`.

use super::decision::Assessment;
use super::outcome::Column;
use super::{Qualification, distinct, profile_of};
use quorate_judge::Verdict;

pub(crate) const CORE: &str = "core";

/// The suite of the reports that do not list theirs.
const FIRST_SUITE: &str = "core/bootstrap core/clean-deletion core/dns-outage core/drain-while-ill core/follower-loss \
    core/leader-loss core/majority-loss core/node-loss core/operator-absence core/operator-restart core/partition \
    core/rolling-drain core/spread core/true-status \
    tls/ca-rotation tls/leaf-rotation tls/mutual tls/strangers tls/user-secrets \
    lifecycle/backup-restore lifecycle/control-plane-nodes lifecycle/etcd-upgrade lifecycle/interrupted-change \
    lifecycle/release-upgrade lifecycle/scale lifecycle/wiped-volume";

pub(super) fn first_suite() -> Vec<String> {
    FIRST_SUITE.split_whitespace().map(str::to_owned).collect()
}

impl Qualification {
    /// The IDs of all the profile's requirements, selected or not.
    pub(crate) fn ids_of(&self, profile: &str) -> Vec<&str> {
        let selected = self.requirements.iter().map(|requirement| &requirement.id);
        distinct(self.suite.iter().chain(selected).map(String::as_str).filter(|id| profile_of(id) == profile))
    }

    pub(crate) fn unselected_of_core(&self) -> usize {
        let is_selected = |id: &&str| self.requirements.iter().any(|requirement| requirement.id == **id);
        self.ids_of(CORE).into_iter().filter(|id| !is_selected(id)).count()
    }
}

/// How much of one profile a subject has met.
struct Share<'a> {
    profile: &'a str,
    met: usize,
    all: usize,
}

impl<'a> Column<'a> {
    /// `core` cannot be disclaimed, so an excused skip there is a requirement that does not apply, and counts as met.
    /// In another profile it is a feature that the target lacks.
    fn shares(&self) -> impl Iterator<Item = Share<'a>> {
        self.plan.profiles().into_iter().map(|profile| {
            let outcomes = self.outcomes.iter().filter(|outcome| outcome.requirement.profile() == profile);
            let met = outcomes.filter(|outcome| match outcome.verdict() {
                Some(Verdict::Pass) => true,
                Some(Verdict::Skipped) => profile == CORE && !outcome.rows.iter().any(|row| row.is_unexcused_skip()),
                _ => false,
            });
            Share { profile, met: met.count(), all: self.plan.ids_of(profile).len() }
        })
    }

    /// The profiles whose every requirement was met.
    pub fn covered_profiles(&self) -> Vec<&'a str> {
        let is_whole_run = self.plan.shard.is_none();
        self.shares().filter(|share| is_whole_run && share.met == share.all).map(|share| share.profile).collect()
    }

    /// Such as `core, tls and part of lifecycle (6 of 7)`.
    fn coverage(&self) -> String {
        let describe = |Share { profile, met, all }| {
            if met == all { profile.to_owned() } else { format!("part of {profile} ({met} of {all})") }
        };
        let parts: Vec<String> = self.shares().filter(|share| share.met > 0).map(describe).collect();
        match parts.split_last() {
            Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
            _ => parts.concat(),
        }
    }
}

impl Assessment<'_> {
    /// What the subjects have met, in words; by subject where they differ.
    pub fn coverage(&self) -> String {
        let is_alike = |one: &Column, other: &Column| one.coverage() == other.coverage();
        if self.columns.windows(2).all(|pair| is_alike(&pair[0], &pair[1])) {
            return self.columns.first().map(Column::coverage).unwrap_or_default();
        }
        let describe = |column: &Column| {
            let key = &column.subject.key;
            let mut of_target = self.columns.iter().filter(|other| other.subject.key.target == key.target);
            let name =
                if of_target.all(|other| is_alike(column, other)) { key.target.clone() } else { key.to_string() };
            format!("{} on {name}", column.coverage())
        };
        distinct(self.columns.iter().map(describe)).join("; ")
    }
}
