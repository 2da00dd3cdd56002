//! The members that had exited by themselves, and their last errors.

use crate::causes::last_error::{fatal_error, last_error};
use crate::causes::{Evidence, Exit, Line};
use crate::history::{Event, Micros, OOM_KILLED, Pod, PodState, ProcessEnd, Role};
use crate::index::{HistoryIndex, SECOND};
use std::collections::BTreeMap;

/// How far apart an exit's record and its effects, such as a failed call, may be.
pub(super) const EXIT_LAG: Micros = 3 * SECOND;

/// Adds the members that had exited by this time. Each error is also added to `lines`, however old the error is.
pub(super) fn add(evidence: &mut Evidence, history: &HistoryIndex, at: Micros) {
    let mut pods = BTreeMap::new();
    let mut last_exits = BTreeMap::new();
    for record in history.observations.iter().take_while(|record| record.at <= at) {
        if let Event::Pod(pod) = &record.event
            && pod.role == Role::Member
        {
            let before = pods.insert(&pod.name, &**pod);
            // The kubelet can restart a container so quickly that only the count of restarts shows it.
            let has_restarted = before.is_some_and(|before| before.restarts < pod.restarts);
            if has_restarted || matches!(pod.state, PodState::Exited | PodState::Crashing) {
                last_exits.insert(&pod.name, record.at);
            } else if pod.state == PodState::Gone {
                last_exits.remove(&pod.name);
            }
        }
    }
    for pod in pods.into_values() {
        let is_member = evidence.members.iter().any(|member| member.name == pod.name);
        let has_exited = match pod.state {
            // A member that was removed from the cluster is meant to exit.
            PodState::Exited | PodState::Crashing => is_member || evidence.membership.is_empty(),
            PodState::Gone => is_member,
            // A start script can keep a restarted container running while etcd is not.
            PodState::Running | PodState::Ready => {
                is_member && last_exits.get(&pod.name).is_some_and(|exited| !answered(history, &pod.name, *exited, at))
            }
            _ => false,
        };
        if has_exited && let Some(error) = error_of(history, pod, at) {
            evidence.lines.push(Line { source: pod.name.clone(), role: Role::Member, text: error.clone() });
            evidence.exits.push(Exit { member: pod.name.clone(), error });
        }
    }
}

/// Adds the members that the kernel killed for lack of memory shortly before the time `at`. Such a member logs nothing, a
/// kubelet may have it back already, and its clients notice before the lab does.
pub(super) fn add_out_of_memory(evidence: &mut Evidence, history: &HistoryIndex, at: Micros) {
    let mut restarts = BTreeMap::new();
    for record in history.observations.iter().take_while(|record| record.at <= at.saturating_add(EXIT_LAG)) {
        let Event::Pod(pod) = &record.event else { continue };
        let has_restarted = restarts.insert(&pod.name, pod.restarts).is_some_and(|before| before < pod.restarts);
        let is_recent_exit = (has_restarted || pod.state.has_exited()) && record.at.saturating_add(EXIT_LAG) >= at;
        if pod.role == Role::Member && is_recent_exit && pod.ran_out_of_memory() {
            evidence.exits.push(Exit { member: pod.name.clone(), error: OOM_KILLED.to_owned() });
        }
    }
}

fn answered(history: &HistoryIndex, member: &str, from: Micros, until: Micros) -> bool {
    history.polls_until(until).iter().any(|poll| poll.member == member && poll.at > from && poll.status.is_some())
}

/// Returns why the pod's process exited, from what it logged since a fault last killed it.
fn error_of(history: &HistoryIndex, pod: &Pod, until: Micros) -> Option<String> {
    let last_kill = history.faults.iter().rfind(|fault| {
        let kills = fault.kind.info().process_end == ProcessEnd::Killed;
        kills && fault.injected <= until && fault.members.contains(&pod.name)
    });
    let period = last_kill.map_or(0, |fault| fault.injected)..=until;
    let lines = history.observations.iter().filter_map(|record| match &record.event {
        Event::Log { source, line, .. } if source.as_str() == pod.name && period.contains(&record.at) => {
            Some(line.as_str())
        }
        _ => None,
    });
    let out_of_memory = pod.reason.clone().filter(|_| pod.ran_out_of_memory());
    let find_error = if pod.state.is_running() { fatal_error } else { last_error };
    let lines: Vec<&str> = if history.has_whole_log(&pod.name, until) { lines.collect() } else { Vec::new() };
    out_of_memory.or_else(|| find_error(&lines))
}
