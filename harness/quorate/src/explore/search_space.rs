//! What a lab and its target support, and so which faults and moments a search can use.

use super::faults::{FAULTS, pair_name};
use super::moments::MOMENTS;
use quorate_lab::images::Component;
use quorate_report::Coverage;
use quorate_spec::{Capability, LabKind, Plan, Target, Tls, Version};
use std::sync::Arc;

/// Something that a fault, a moment or a promise needs from the lab or the target.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Need {
    Lab(Capability),
    /// The target claims the requirement with this ID, or the requirement's whole profile.
    Claim(&'static str),
    /// The cluster uses mutual TLS.
    Tls,
    /// The cluster has more than one member.
    Peers,
    /// The release of etcd has learners, and no target manages the membership.
    Learners,
    /// The release of etcd has every option that the `api` clients use.
    WholeApi,
    /// The release of etcd is known, and has the `--experimental-` flags of 3.5.
    ExperimentalFlags,
    /// The release of etcd is known, and has those flags without that prefix, as it does from 3.6 on.
    GraduatedFlags,
    /// The catalogue has a release that can run beside the one that is searched.
    OtherRelease,
    /// The cluster can be restored from a snapshot.
    Restore,
    /// The target has an operator.
    Operator,
    /// The target's view of its members' health can be read.
    Status,
    /// The target file says how to delete the cluster.
    Delete,
}

pub(crate) struct SearchSpace {
    pub lab: LabKind,
    /// The release of etcd to search. `None` if the scenario names an image instead.
    pub(super) version: Option<String>,
    /// The release to run beside `version`: the catalogue's next, or else its previous of the same minor release.
    pub(super) other_version: Option<&'static str>,
    is_at_least_3_4: bool,
    target: Option<Arc<Target>>,
}

impl SearchSpace {
    /// Returns the search space for the lab, target and settings of `plan`. The plan's steps do not matter.
    pub fn of(plan: &Plan) -> Self {
        let etcd = &plan.scenario.etcd;
        let releases = Component::Etcd.versions();
        let newest = releases.last().filter(|_| etcd.image.is_none()).map(|newest| (*newest).to_owned());
        let version = etcd.version.clone().or(newest);
        let parsed = version.as_deref().and_then(Version::parse);
        let next = releases.iter().find(|release| parsed.is_some() && Version::parse(release) > parsed);
        let minor = parsed.as_ref().map(Version::minor_release);
        let is_older_patch =
            |other: Version| Some(other.minor_release()) == minor && parsed.as_ref().is_some_and(|own| other < *own);
        let previous = releases.iter().rfind(|release| Version::parse(release).is_some_and(is_older_patch));
        Self {
            lab: plan.scenario.lab,
            other_version: next.or(previous).copied(),
            version,
            is_at_least_3_4: parsed.is_none_or(|version| version >= Version::new_minor(3, 4)),
            target: plan.target_definition().cloned(),
        }
    }

    pub(super) fn has(&self, need: Need) -> bool {
        let target = self.target.as_deref();
        let minor_release = || Some(Version::parse(self.version.as_deref()?)?.minor_release());
        match need {
            Need::Lab(capability) => self.lab.can(capability),
            Need::Claim(id) => target.is_some_and(|target| claims(target, id)),
            Need::Tls => target.is_none_or(|target| target.supports(Tls::Mutual)),
            Need::Learners => target.is_none() && self.is_at_least_3_4,
            Need::WholeApi => self.is_at_least_3_4,
            Need::Peers => true,
            Need::ExperimentalFlags => minor_release() == Some(Version::new_minor(3, 5)),
            Need::GraduatedFlags => minor_release() >= Some(Version::new_minor(3, 6)),
            Need::OtherRelease => self.other_version.is_some(),
            Need::Restore => target.is_none_or(|target| !target.restore.is_empty()),
            Need::Operator => target.is_some_and(|target| target.operator.is_some()),
            Need::Status => target.is_some_and(|target| target.status.is_some() || !target.has_operator()),
            Need::Delete => target.is_some_and(|target| !target.delete.is_empty()),
        }
    }

    pub(super) fn has_all(&self, needs: &[Need]) -> bool {
        needs.iter().all(|need| self.has(*need))
    }

    /// Returns everything that schedules can cover with this lab and target.
    pub fn full_coverage(&self) -> Coverage {
        let faults = Vec::from_iter(FAULTS.iter().filter(|fault| self.has_all(fault.needs)));
        let mut coverage = Coverage::default();
        for first in &faults {
            coverage.faults.insert(first.name.to_owned());
            let followers = faults.iter().filter(|second| !second.needs_healthy_cluster && second.name != first.name);
            coverage.pairs.extend(followers.map(|second| pair_name(first, second)));
        }
        let moments = MOMENTS.iter().filter(|moment| self.has_all(moment.needs));
        coverage.moments.extend(moments.map(|moment| moment.name.to_owned()));
        coverage
    }
}

fn claims(target: &Target, id: &str) -> bool {
    let profile = id.split_once('/').map_or(id, |(profile, _)| profile);
    target.claims.iter().any(|claim| claim == id || claim == profile)
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_spec::Source;

    #[test]
    fn releases_are_mixed_only_if_the_catalogue_has_another_that_fits() {
        for (etcd, other) in [
            ("version: 3.5.16", Some("3.5.30")),
            ("version: 3.5.30", Some("3.5.16")),
            ("version: 3.7.1, image: mine", None),
            ("image: mine", None),
        ] {
            let text = format!("{{name: any, lab: containers, etcd: {{{etcd}}}}}");
            let plans = crate::scenarios::loader().load_text(&Source::command_line(), &text).unwrap();
            let space = SearchSpace::of(&plans[0]);
            assert_eq!(space.other_version, other, "{etcd}");
            assert_eq!(space.full_coverage().moments.contains("mixed releases"), other.is_some(), "{etcd}");
        }
    }
}
