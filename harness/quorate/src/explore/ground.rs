//! What a lab and its target can be asked to do.

use super::vocabulary::{FAULTS, Fault, MOMENTS};
use quorate_lab::images::Component;
use quorate_report::Coverage;
use quorate_spec::{LabKind, Plan, Tls};

pub(crate) struct Ground {
    pub lab: LabKind,
    /// The release of etcd, unless the target has its own.
    pub(super) version: Option<String>,
    /// The catalogue's next release, or else the same again.
    pub(super) next: String,
    has: Vec<String>,
}

fn numbers(release: &str) -> Vec<u32> {
    release.split('.').map_while(|part| part.parse().ok()).collect()
}

impl Ground {
    /// `plan` is any scenario in the lab, with the user's target and settings.
    pub fn of(plan: &Plan) -> Self {
        let (lab, etcd, releases) = (plan.scenario.lab, &plan.scenario.etcd, Component::Etcd.versions());
        let newest = releases.last().filter(|_| etcd.image.is_none()).map(|newest| (*newest).to_owned());
        let version = etcd.version.clone().or(newest);
        let own = version.as_deref().map(numbers);
        let next = releases.into_iter().find(|release| own.as_ref().is_some_and(|own| numbers(release) > *own));
        let next = next.map(str::to_owned).or(version.clone()).unwrap_or_default();

        let mut has = vec![lab.to_string()];
        let keys = match &plan.target {
            None => vec![("tls", true), ("restore", true), ("learners", own.is_none_or(|own| own >= vec![3, 4]))],
            Some((target, _)) => {
                has.extend(target.claims.iter().map(|claim| claim.clone() + "/"));
                vec![
                    ("tls", target.supports(Tls::Mutual)),
                    ("restore", !target.restore.is_empty()),
                    ("operator", target.operator.is_some()),
                    ("status", target.status.is_some() || !target.has_operator()),
                    ("delete", !target.delete.is_empty()),
                ]
            }
        };
        has.extend(keys.into_iter().filter(|(_, has)| *has).map(|(key, _)| key.to_owned()));
        Self { lab, version, next, has }
    }

    /// A need with a slash is a requirement, which the target claims by itself or with its profile.
    pub(super) fn has(&self, needs: &[&str]) -> bool {
        let claims =
            |own: &str, need: &str| need.contains('/') && own.ends_with('/') && format!("{need}/").starts_with(own);
        needs.iter().all(|need| self.has.iter().any(|own| own == need || claims(own, need)))
    }

    /// All that schedules can cover here.
    pub fn space(&self) -> Coverage {
        let faults = Vec::from_iter(FAULTS.iter().filter(|fault| self.has(fault.needs)));
        let pairs = faults.iter().flat_map(|first| {
            faults.iter().filter(|second| !second.first && second.name != first.name).map(|second| pair(first, second))
        });
        let moments = MOMENTS.iter().filter(|moment| self.has(moment.needs));
        Coverage {
            faults: faults.iter().map(|fault| fault.name.to_owned()).collect(),
            pairs: pairs.collect(),
            moments: moments.map(|moment| moment.name.to_owned()).collect(),
        }
    }
}

pub(super) fn pair(first: &Fault, second: &Fault) -> String {
    format!("{} + {}", first.name, second.name)
}
