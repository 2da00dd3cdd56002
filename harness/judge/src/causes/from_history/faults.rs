//! Which of the scenario's own faults still bear on its failure.

use super::is_running;
use crate::causes::{Disruption, Evidence};
use crate::history::{Event, EvictedPods, FaultKind, Micros, Role};
use crate::index::{Fault, HistoryIndex, SECOND};
use std::collections::BTreeMap;

/// A status that arrives this soon after a healing may have been sent before the fault.
const POLL_LAG: Micros = SECOND / 2;
/// A member that still answers without a leader this long after a healing lacks a leader for another reason.
const TIME_TO_REJOIN: Micros = 5 * SECOND;

/// What a fault makes members log, and for how long after its healing. A slow sync is logged when it ends.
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
    Symptom { kinds: &[FaultKind::FillDisk], words: &["no space left on device"], lingers: 0 },
    Symptom { kinds: &[FaultKind::Certificate], words: &["x509: ", "tls: "], lingers: 0 },
];

/// Whether a line that was logged `at` only shows a fault that was healed before the failure.
pub(super) fn is_symptom_of_healed_fault(history: &HistoryIndex, failed_at: Micros, at: Micros, line: &str) -> bool {
    history.faults.iter().any(|fault| {
        let Some(healed) = fault.healed.filter(|healed| *healed <= failed_at) else { return false };
        SYMPTOMS.iter().any(|symptom| {
            symptom.kinds.contains(fault.kind)
                && (fault.injected..=healed.saturating_add(symptom.lingers)).contains(&at)
                && symptom.words.iter().any(|words| line.contains(words))
        })
    })
}

impl Evidence {
    /// A healed fault counts only for those of its members that had not recovered from it by `worst`.
    pub(super) fn add_disruptions(&mut self, history: &HistoryIndex, worst: Micros, troubled_since: Micros) {
        for fault in history.faults.iter().filter(|fault| fault.injected <= worst) {
            let mut members = members_hit(fault);
            let healed = fault.healed.filter(|healed| *healed < worst);
            if let Some(healed) = healed {
                members.retain(|name| {
                    self.members.iter().any(|member| member.name == *name)
                        && !has_recovered(history, fault, name, healed, worst)
                });
                if members.is_empty() || self.is_healthy() || healed < troubled_since {
                    continue;
                }
            }
            let placement = self.voter_placement(history, fault.injected);
            let kind = fault.kind.clone();
            self.disruptions.push(Disruption { kind, members, placement, healed: healed.is_some() });
        }
    }

    fn voter_placement(&self, history: &HistoryIndex, at: Micros) -> Vec<(String, String)> {
        let mut placement = BTreeMap::new();
        for record in history.observations.iter().take_while(|record| record.at < at) {
            if let Event::Pod(pod) = &record.event
                && pod.role == Role::Member
            {
                match pod.node.as_ref().filter(|_| is_running(pod)) {
                    Some(node) => placement.insert(pod.name.clone(), node.clone()),
                    None => placement.remove(&pod.name),
                };
            }
        }
        placement.into_iter().filter(|(member, _)| !self.lists_as_learner(member)).collect()
    }
}

/// A drain is aimed at every member on its nodes. Its proof lists the pods whose eviction was allowed.
fn members_hit(fault: &Fault) -> Vec<String> {
    let proof = fault.proof.filter(|_| *fault.kind == FaultKind::Drain).map_or("", |(_, proof)| proof);
    let Some(EvictedPods(evicted)) = EvictedPods::parse(proof) else { return fault.members.to_vec() };
    fault.members.iter().filter(|member| evicted.contains(member)).cloned().collect()
}

fn has_recovered(history: &HistoryIndex, fault: &Fault, member: &str, healed: Micros, until: Micros) -> bool {
    let mut was_out = false;
    for poll in history.polls.iter().filter(|poll| poll.member == member && (fault.injected..=until).contains(&poll.at))
    {
        let serves = poll.status.is_some_and(|status| status.leader != 0);
        let since_healing = poll.at.saturating_sub(healed);
        let is_back = serves && since_healing > if was_out { 0 } else { POLL_LAG };
        if is_back || (poll.status.is_some() && since_healing > TIME_TO_REJOIN) {
            return true;
        }
        was_out |= !serves;
    }
    false
}
