//! Rules about the members' pods: their state, nodes, zones, storage and PodDisruptionBudgets.

use super::{Budget, Evidence, Found, Live, LiveMember, When, found};
use crate::causes::advice::BEFORE_QUORUM_PROBE;
use crate::causes::exits::last_error_of_pod;
use crate::history::{Pod, PodState, Role};
use std::collections::BTreeMap;

const CORRECT_BUDGET: &str = "selects only the members, and has an integer `minAvailable` equal to their quorum";

/// Returns `NAME (REASON)` for each member or operator pod in this state, or `None` if there is no such pod.
fn describe_pods_in(evidence: &Evidence, state: PodState) -> Option<String> {
    let describe = |pod: &Pod| format!("{} ({})", pod.name, pod.reason.as_deref().unwrap_or("no reason is given"));
    let pods = evidence.pods.iter().filter(|pod| pod.state == state && pod.role != Role::Dns);
    let descriptions: Vec<String> = pods.map(describe).collect();
    (!descriptions.is_empty()).then(|| descriptions.join("; "))
}

pub(super) fn pending(evidence: &Evidence) -> Found {
    found(
        When::Now,
        format!("Pending: {}.", describe_pods_in(evidence, PodState::Pending)?),
        "Resolve the reason that Kubernetes gives. `kubectl describe pod` shows the details.",
    )
}

pub(super) fn crashing(evidence: &Evidence) -> Found {
    let mut seen = format!("Crashing: {}.", describe_pods_in(evidence, PodState::Crashing)?);
    for pod in evidence.pods.iter().filter(|pod| pod.state == PodState::Crashing) {
        if let Some(error) = last_error_of_pod(evidence, &pod.name) {
            seen += &format!(" The last error of {} was `{error}`.", pod.name);
        }
    }
    found(When::Now, seen, "Read the crashed container's log with `kubectl logs --previous`.")
}

/// Returns a node or zone whose loss would lose the quorum, and the names of the voters in it. Returns `None` for a
/// cluster that is too small to survive the loss of any voter.
fn single_point_of_failure(live: &Live, location: fn(&LiveMember) -> Option<&String>) -> Option<(&String, String)> {
    if live.fault_tolerance() == 0 {
        return None;
    }
    let mut voters_by_location: BTreeMap<&String, Vec<&str>> = BTreeMap::new();
    for member in live.voting() {
        if let Some(location) = location(member) {
            voters_by_location.entry(location).or_default().push(&member.name);
        }
    }
    let (location, voters) =
        voters_by_location.into_iter().find(|(_, voters)| voters.len() > live.fault_tolerance())?;
    Some((location, voters.join(", ")))
}

pub(super) fn one_node(evidence: &Evidence) -> Found {
    let (node, voters) = single_point_of_failure(&evidence.live, |member| member.node.as_ref())?;
    found(
        When::Later,
        format!("{voters} all run on {node}, so losing that node loses the quorum."),
        "Give the members required pod anti-affinity on `kubernetes.io/hostname`.",
    )
}

pub(super) fn one_zone(evidence: &Evidence) -> Found {
    let (zone, voters) = single_point_of_failure(&evidence.live, |member| member.zone.as_ref())?;
    found(
        if evidence.live.zones > 1 { When::Later } else { When::Note },
        format!("{voters} all run in {zone}, so losing that zone loses the quorum."),
        "Spread the members over three zones, by `topology.kubernetes.io/zone`.",
    )
}

/// Returns the budgets that select a member. Returns `None` if the budgets are not known, or if the cluster is too
/// small for a budget to protect its quorum.
fn budgets_of_members(live: &Live) -> Option<Vec<&Budget>> {
    if live.fault_tolerance() == 0 {
        return None;
    }
    Some(live.budgets.as_ref()?.iter().filter(|budget| budget.selected_members > 0).collect())
}

pub(super) fn no_budget(evidence: &Evidence) -> Found {
    if !budgets_of_members(&evidence.live)?.is_empty() {
        return None;
    }
    let others: Vec<&str> = evidence.live.budgets.iter().flatten().map(|budget| budget.name.as_str()).collect();
    let others = if others.is_empty() { String::new() } else { format!(" (the namespace has {})", others.join(", ")) };
    found(
        When::Later,
        format!("No PodDisruptionBudget selects the members{others}, so drains can evict a majority."),
        format!("Add a PodDisruptionBudget that {CORRECT_BUDGET}."),
    )
}

/// Describes what is wrong with the members' only budget, if anything is.
fn problem_with_budget(budget: &Budget, member_pods: usize, fault_tolerance: usize) -> Option<String> {
    let Budget { name, selected_members, allowed_evictions, error } = budget;
    if let Some(error) = error {
        Some(format!("Kubernetes cannot apply {name}, and so refuses every eviction: {error}."))
    } else if *selected_members < member_pods {
        Some(format!("{name} selects only {selected_members} of the {member_pods} members."))
    } else if *allowed_evictions <= 0 {
        Some(format!("{name} allows no eviction, so a drain hangs until it is forced."))
    } else if *allowed_evictions > fault_tolerance as i64 {
        Some(format!(
            "{name} allows {allowed_evictions} evictions at once, but the quorum survives only {fault_tolerance}."
        ))
    } else {
        None
    }
}

fn no_readiness_probe(live: &Live, budget: &Budget) -> Found {
    if live.members.iter().any(|member| member.readiness_needs_quorum.is_some()) {
        return None;
    }
    found(
        When::Note,
        format!(
            "The members have no readiness probe, so {} counts a member as healthy even if it does not serve.",
            budget.name
        ),
        format!("Give the members a readiness probe that requests `/health`. {BEFORE_QUORUM_PROBE}"),
    )
}

pub(super) fn useless_budget(evidence: &Evidence) -> Found {
    let live = &evidence.live;
    let member_pods =
        evidence.pods.iter().filter(|pod| pod.role == Role::Member && pod.state != PodState::Exited).count();
    let budgets = budgets_of_members(live)?;
    let budgets_overlap = budgets.iter().map(|budget| budget.selected_members).sum::<usize>() > member_pods;
    let seen = match budgets[..] {
        [] => return None,
        [only] => match problem_with_budget(only, member_pods, live.fault_tolerance()) {
            Some(problem) => problem,
            None => return no_readiness_probe(live, only),
        },
        [first, second, ..] if budgets_overlap => format!(
            "{} and {} both select members, and Kubernetes refuses to evict a pod that two budgets select.",
            first.name, second.name
        ),
        [first, second, ..] => format!(
            "{} and {} each select only some members, so neither budget counts the evictions of the other members.",
            first.name, second.name
        ),
    };
    found(When::Later, seen, format!("Change the budgets so that exactly one PodDisruptionBudget {CORRECT_BUDGET}."))
}

pub(super) fn ephemeral_data(evidence: &Evidence) -> Found {
    let members = &evidence.live.members;
    let storage = members.iter().find_map(|member| member.ephemeral_storage.as_ref())?;
    let affected = members.iter().filter(|member| member.ephemeral_storage.is_some());
    let names = affected.map(|member| member.name.as_str()).collect::<Vec<_>>().join(", ");
    found(
        When::Later,
        format!(
            "The data of {names} is on {storage}, so deleting a pod deletes its data. If a majority of the members lose \
             their data, the cluster is lost."
        ),
        "Save a snapshot. Then move the members to persistent volumes one at a time, and wait for each to catch up. \
         Changing a pod template that all members share would lose the data.",
    )
}

pub(super) fn too_few(evidence: &Evidence) -> Found {
    if evidence.live.voters_guessed_from_endpoints {
        return None;
    }
    let voters = match evidence.live.voters {
        1 => "one voter",
        2 => "two voters",
        _ => return None,
    };
    found(When::Note, format!("With {voters}, any restart is an outage."), "Run three members on separate nodes.")
}
