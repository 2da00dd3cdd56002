//! Finds out which of the scenario's own faults are still relevant to its failure.

use crate::causes::{Disruption, Evidence, Placement};
use crate::history::{Event, EvictedPods, FaultKind, Micros, PodState, Role};
use crate::index::{Fault, HistoryIndex, SECOND};
use std::collections::BTreeMap;

/// A status that arrives this soon after a healing may have been sent before the fault.
const POLL_LAG: Micros = SECOND / 2;
/// If a member still reports no leader this long after a fault was healed, that fault is no longer the reason.
const TIME_TO_REJOIN: Micros = 5 * SECOND;

/// The `words` that members log because of these `kinds` of fault. Such a line can still appear for the time `lingers`
/// after the fault is healed. For example, a slow sync is logged only when it ends.
struct Symptom {
    kinds: &'static [FaultKind],
    words: &'static [&'static str],
    lingers: Micros,
}

const SYMPTOMS: &[Symptom] = &[
    Symptom {
        kinds: &[FaultKind::StallDisk, FaultKind::Pause],
        words: &["slow fdatasync", "sync duration of"],
        lingers: 5 * SECOND,
    },
    Symptom { kinds: &[FaultKind::LimitCpu, FaultKind::BlockLog], words: &["slow fdatasync"], lingers: 5 * SECOND },
    Symptom { kinds: &[FaultKind::FillDisk], words: &["no space left on device"], lingers: 0 },
    Symptom { kinds: &[FaultKind::Certificate], words: &["x509: ", "tls: "], lingers: 0 },
];

/// Whether a line that was logged at the time `at` is only a symptom of a fault that was healed by `healed_by`.
pub(super) fn is_symptom_of_healed_fault(history: &HistoryIndex, healed_by: Micros, at: Micros, line: &str) -> bool {
    history.faults.iter().any(|fault| {
        let Some(healed) = fault.healed.filter(|healed| *healed <= healed_by) else { return false };
        SYMPTOMS.iter().any(|symptom| {
            symptom.kinds.contains(fault.kind)
                && (fault.injected..=healed.saturating_add(symptom.lingers)).contains(&at)
                && symptom.words.iter().any(|words| line.contains(words))
        })
    })
}

/// Returns the faults that still had an effect at the time `worst`. A healed fault counts only if it was healed after
/// `unhealthy_since`, and only for the affected members that had not yet recovered.
pub(super) fn disruptions(
    history: &HistoryIndex,
    evidence: &Evidence,
    worst: Micros,
    unhealthy_since: Micros,
) -> Vec<Disruption> {
    let mut disruptions = Vec::new();
    for fault in history.faults.iter().filter(|fault| fault.injected <= worst) {
        let mut members = fault.members.to_vec();
        if let Some((finished, evicted)) = finished_eviction(fault) {
            // A drain stays open until its node is uncordoned, but it disrupts only until the evicted members are back.
            if finished < unhealthy_since {
                continue;
            }
            // A member whose eviction was refused was not disrupted.
            members.retain(|member| evicted.contains(member));
        }
        let healed = fault.released().filter(|healed| *healed < worst);
        if let Some(healed) = healed {
            let is_member = |name: &String| evidence.members.iter().any(|member| member.name == *name);
            members.retain(|name| is_member(name) && !has_recovered(history, fault, name, healed, worst));
            if members.is_empty() || evidence.is_healthy() || healed < unhealthy_since {
                continue;
            }
        }
        let mut placement = placement_before(history, fault.injected);
        placement.retain(|placed| !evidence.lists_as_learner(&placed.member));
        disruptions.push(Disruption { kind: fault.kind.clone(), members, placement, healed: healed.is_some() });
    }
    disruptions
}

/// Returns the node of each member that was running just before this time.
fn placement_before(history: &HistoryIndex, at: Micros) -> Vec<Placement> {
    let mut placements = BTreeMap::new();
    for record in history.observations.iter().take_while(|record| record.at < at) {
        if let Event::Pod(pod) = &record.event
            && pod.role == Role::Member
        {
            match &pod.node {
                Some(node) if pod.state.is_running() => {
                    let ready = pod.state == PodState::Ready;
                    placements.insert(&pod.name, Placement { member: pod.name.clone(), node: node.clone(), ready })
                }
                _ => placements.remove(&pod.name),
            };
        }
    }
    placements.into_values().collect()
}

/// If the fault is a drain that has finished evicting, returns when it finished and which pods it evicted.
fn finished_eviction(fault: &Fault) -> Option<(Micros, Vec<String>)> {
    let proof = fault.proof.filter(|_| *fault.kind == FaultKind::Drain)?;
    let EvictedPods(evicted) = EvictedPods::parse(proof.evidence)?;
    Some((proof.at, evicted))
}

/// Whether the member had recovered from a healed fault by the time `until`.
fn has_recovered(history: &HistoryIndex, fault: &Fault, member: &str, healed: Micros, until: Micros) -> bool {
    let polls = history.polls_until(until).iter().filter(|poll| poll.member == member && poll.at >= fault.injected);
    let mut was_seen_down = false;
    for poll in polls {
        let serves = poll.status.is_some_and(|status| status.leader != 0);
        let since_healing = poll.at.saturating_sub(healed);
        let uncertain_for = if was_seen_down { 0 } else { POLL_LAG };
        let is_back = serves && since_healing > uncertain_for;
        if is_back || (poll.status.is_some() && since_healing > TIME_TO_REJOIN) {
            return true;
        }
        was_seen_down |= !serves;
    }
    false
}
