//! Where members run, and what protects them there.

use super::{Budget, Evidence, Found, Live, Seat, When, found};
use crate::causes::exits::last_error_of_pod;
use crate::history::{PodState, Role};
use std::collections::BTreeMap;

const SOUND_BUDGET: &str = "selects just the members, with an integer `minAvailable` of their quorum";

fn pods_that_are(evidence: &Evidence, state: PodState) -> Option<String> {
    let pods = evidence.pods.iter().filter(|pod| pod.state == state && pod.role != Role::Dns);
    let all: Vec<String> =
        pods.map(|pod| format!("{} ({})", pod.name, pod.reason.as_deref().unwrap_or("no reason is given"))).collect();
    (!all.is_empty()).then(|| all.join("; "))
}

pub(super) fn pending(evidence: &Evidence) -> Found {
    found(
        When::Now,
        format!("Pending: {}.", pods_that_are(evidence, PodState::Pending)?),
        "Give it what Kubernetes says that it lacks.",
    )
}

pub(super) fn crashing(evidence: &Evidence) -> Found {
    let crashing = evidence.pods.iter().filter(|pod| pod.state == PodState::Crashing);
    let errors = crashing.filter_map(|pod| {
        let error = last_error_of_pod(evidence, &pod.name)?;
        Some(format!(" The last error of {} was `{error}`.", pod.name))
    });
    found(
        When::Now,
        format!("Crashing: {}.{}", pods_that_are(evidence, PodState::Crashing)?, errors.collect::<String>()),
        "Read its last words with `kubectl logs --previous`.",
    )
}

/// The place that has more voters than the cluster can do without, and their names.
fn crowded(live: &Live, place: fn(&Seat) -> Option<&String>) -> Option<(&String, String)> {
    let mut places: BTreeMap<&String, Vec<&str>> = BTreeMap::new();
    live.voting()
        .filter_map(|seat| Some((place(seat)?, seat)))
        .for_each(|(at, seat)| places.entry(at).or_default().push(&seat.name));
    let (place, there) =
        places.into_iter().find(|(_, there)| live.tolerance() > 0 && there.len() > live.tolerance())?;
    Some((place, there.join(", ")))
}

pub(super) fn one_node(evidence: &Evidence) -> Found {
    let (node, there) = crowded(&evidence.live, |seat| seat.node.as_ref())?;
    found(
        When::Later,
        format!("{there} all run on {node}, so the loss of that node takes the quorum."),
        "Give the members required pod anti-affinity on `kubernetes.io/hostname`.",
    )
}

pub(super) fn one_zone(evidence: &Evidence) -> Found {
    let (zone, there) = crowded(&evidence.live, |seat| seat.zone.as_ref())?;
    found(
        if evidence.live.zones > 1 { When::Later } else { When::Note },
        format!("{there} all run in {zone}, so the loss of that zone takes the quorum."),
        "Spread the members over three zones, by `topology.kubernetes.io/zone`.",
    )
}

/// Those that select a member, of a cluster that one could protect.
fn budgets(live: &Live) -> Option<Vec<&Budget>> {
    Some(live.budgets.as_ref().filter(|_| live.tolerance() > 0)?.iter().filter(|budget| budget.covers > 0).collect())
}

pub(super) fn no_budget(evidence: &Evidence) -> Found {
    budgets(&evidence.live)?.is_empty().then_some(())?;
    let others: Vec<&str> = evidence.live.budgets.iter().flatten().map(|budget| budget.name.as_str()).collect();
    let others = if others.is_empty() { String::new() } else { format!(" (there is {})", others.join(", ")) };
    found(
        When::Later,
        format!("No PodDisruptionBudget selects the members{others}, so drains can evict a majority."),
        format!("Add a PodDisruptionBudget that {SOUND_BUDGET}."),
    )
}

pub(super) fn useless_budget(evidence: &Evidence) -> Found {
    let live = &evidence.live;
    let pods = evidence.pods.iter().filter(|pod| pod.role == Role::Member && pod.state != PodState::Exited).count();
    let (when, seen) = match &budgets(live)?[..] {
        [] => return None,
        [Budget { name, error: Some(error), .. }] => {
            (When::Later, format!("Kubernetes cannot apply {name}, and so refuses every eviction: {error}."))
        }
        [Budget { name, covers, .. }] if *covers < pods => {
            (When::Later, format!("{name} selects only {covers} of the {pods} members."))
        }
        [Budget { name, allows: ..=0, .. }] => {
            (When::Later, format!("{name} allows no eviction, so a drain hangs until it is forced."))
        }
        [Budget { name, allows, .. }] if *allows > live.tolerance() as i64 => (
            When::Later,
            format!("{name} allows {allows} evictions at once, and the quorum survives {}.", live.tolerance()),
        ),
        [Budget { name, .. }] if live.seats.iter().all(|seat| seat.probe_needs_quorum.is_none()) => {
            let seen =
                format!("The members have no readiness probe, so {name} counts one that does not serve as healthy.");
            return found(When::Note, seen, "Give them a readiness probe of `/health`.");
        }
        [_] => return None,
        all if all.iter().map(|budget| budget.covers).sum::<usize>() > pods => (
            When::Later,
            format!(
                "{} and {} both select members, and Kubernetes evicts no pod that has two.",
                all[0].name, all[1].name
            ),
        ),
        all => (
            When::Later,
            format!("{} and {} each select some members, and neither knows of the others.", all[0].name, all[1].name),
        ),
    };
    found(when, seen, format!("Change what is there, so that exactly one PodDisruptionBudget {SOUND_BUDGET}."))
}

pub(super) fn fleeting_data(evidence: &Evidence) -> Found {
    let all: Vec<(&str, &String)> =
        evidence.live.seats.iter().filter_map(|seat| Some((&*seat.name, seat.fleeting.as_ref()?))).collect();
    let names: Vec<&str> = all.iter().map(|(name, _)| *name).collect();
    found(
        When::Later,
        format!(
            "The data of {} is on {}, and goes with the pod. Without a majority's, the cluster is lost.",
            names.join(", "),
            all.first()?.1
        ),
        "Save a snapshot. Then move the members to persistent volumes one at a time, and wait for each to catch up. A \
         change to the pod template of them all would lose the data.",
    )
}

pub(super) fn too_few(evidence: &Evidence) -> Found {
    let voters = Some(evidence.live.voters).filter(|voters| (1..3).contains(voters))?;
    let voters = if voters == 1 { "one voter" } else { "two voters" };
    found(When::Note, format!("With {voters}, any restart is an outage."), "Run three members on separate nodes.")
}
