//! The members that had exited by themselves, and their last errors.

use crate::causes::{Evidence, Exit, Line, last_error};
use crate::history::{Event, FaultKind, Micros, Pod, PodState, Role};
use crate::index::HistoryIndex;
use std::collections::BTreeMap;

/// These faults end a member's process without a word, so nothing that it logged before them says why it exited.
const KILLING_FAULTS: &[FaultKind] = &[
    FaultKind::Kill,
    FaultKind::KillProcess,
    FaultKind::StopNode,
    FaultKind::PowerCut,
    FaultKind::Wipe,
    FaultKind::Corrupt,
];

impl Evidence {
    /// Each error becomes a line too, however old it is and however long a stack trace follows it.
    pub(super) fn add_exits(&mut self, history: &HistoryIndex, at: Micros) {
        let mut pods = BTreeMap::new();
        for record in history.observations.iter().take_while(|record| record.at <= at) {
            if let Event::Pod(pod) = &record.event
                && pod.role == Role::Member
            {
                pods.insert(&pod.name, &**pod);
            }
        }
        for pod in pods.into_values() {
            let is_member = self.members.iter().any(|member| member.name == pod.name);
            let has_exited = match pod.state {
                // A member that was removed from the cluster is meant to exit.
                PodState::Exited | PodState::Crashing => is_member || self.membership.is_empty(),
                PodState::Gone => is_member,
                _ => false,
            };
            if has_exited && let Some(error) = error_of(history, pod, at) {
                self.lines.push(Line { source: pod.name.clone(), role: Role::Member, text: error.clone() });
                self.exits.push(Exit { member: pod.name.clone(), error });
            }
        }
    }
}

fn error_of(history: &HistoryIndex, pod: &Pod, until: Micros) -> Option<String> {
    let killed = history.faults.iter().rfind(|fault| {
        fault.injected <= until && KILLING_FAULTS.contains(fault.kind) && fault.members.contains(&pod.name)
    });
    let span = killed.map_or(0, |fault| fault.injected)..=until;
    let lines = history.observations.iter().filter_map(|record| match &record.event {
        Event::Log { source, line, .. } if source.as_str() == pod.name && span.contains(&record.at) => {
            Some(line.as_str())
        }
        _ => None,
    });
    let out_of_memory = pod.reason.clone().filter(|reason| reason.contains("OOMKilled"));
    out_of_memory.or_else(|| last_error(&lines.collect::<Vec<_>>()))
}
