//! The conditions `log` and `pod`. In the containers lab, each container counts as a pod.

use super::evaluator::{Evaluator, Finding};
use super::subjects::Subjects;
use crate::runner::clock::StepClock;
use crate::runner::cluster::Cluster;
use anyhow::Result;
use quorate_judge::history::{Micros, Pod, PodState, Role};
use quorate_lab::Logs;
use quorate_spec::{LogExpectation, PodExpectation, Since};
use regex::Regex;
use std::cell::RefCell;
use std::future::ready;

/// Returns whether a condition is about this pod. With a `prefix`, the pod's name must start with it. Otherwise the pod
/// must be a member among `subjects`.
fn is_selected(prefix: Option<&str>, subjects: &Subjects, name: &str, role: Role) -> bool {
    match prefix {
        Some(prefix) => name.starts_with(prefix),
        None => role == Role::Member && subjects.includes(name),
    }
}

pub(super) fn log<'a>(
    logs: &'a Logs,
    wanted: &'a LogExpectation,
    subjects: &'a Subjects,
    clock: &StepClock,
) -> Result<Evaluator<'a>> {
    let text = wanted.contains.as_deref().or(wanted.matches.as_deref()).unwrap_or_default();
    let pattern = if wanted.contains.is_some() { Regex::new(&regex::escape(text))? } else { Regex::new(text)? };
    let since = match wanted.since {
        Since::Start => clock.round_started,
        Since::LastAction => clock.last_action_started,
    };
    let article = if wanted.absent { "no" } else { "a" };
    let source = wanted.pod.clone().unwrap_or_else(|| subjects.describe("any member"));
    let expected = format!("{article} line with `{text}` from {source}");
    Ok(Evaluator::new(expected, move || ready(search_logs(logs, wanted, subjects, &pattern, since))))
}

fn search_logs(
    logs: &Logs,
    wanted: &LogExpectation,
    subjects: &Subjects,
    pattern: &Regex,
    since: Micros,
) -> Result<Finding> {
    let sources = logs.sources(|name, role| is_selected(wanted.pod.as_deref(), subjects, name, role));
    // Without this, a misspelt name or an unreadable log would satisfy `absent: true`.
    if sources.is_empty() {
        let all_sources = logs.sources(|_, _| true);
        return Ok(Finding::NotYet(format!("no such log among [{}]", all_sources.join(", "))));
    }
    // An incomplete log matters only if no other log has the line.
    let mut all_complete = Ok(());
    for source in &sources {
        match logs.find(source, since, pattern) {
            Ok(Some(line)) if wanted.absent => return Ok(Finding::Wrong(format!("{source}: {line}"))),
            Ok(Some(_)) => return Ok(Finding::true_now()),
            Ok(None) => {}
            Err(error) => all_complete = Err(error),
        }
    }
    all_complete?;
    Ok(if wanted.absent { Finding::true_now() } else { Finding::NotYet(format!("none in [{}]", sources.join(", "))) })
}

/// The members' pods that were down, as a `pod` condition wanted, when it was last evaluated. The kubelet can start them
/// again while the step's other conditions are evaluated.
pub(super) type LastDown = RefCell<Vec<Pod>>;

pub(super) fn state<'a>(
    cluster: &'a Cluster,
    wanted: &'a PodExpectation,
    subjects: &'a Subjects,
    last_down: &'a LastDown,
) -> Evaluator<'a> {
    let count = wanted.count.map_or(String::new(), |count| format!("{count} of "));
    let pods = wanted.name.clone().unwrap_or_else(|| subjects.describe("every member"));
    let expected = format!("{count}{pods} to be {}", wanted.state);
    Evaluator::new(expected, move || {
        let mut pods = cluster.lab.view.pods_including_deleted();
        pods.retain(|pod| is_selected(wanted.name.as_deref(), subjects, &pod.name, pod.role));
        let is_down = |pod: &&Pod| pod.state == history_state(wanted.state) && !pod.state.is_running();
        last_down.replace(pods.iter().filter(|pod| pod.role == Role::Member).filter(is_down).cloned().collect());
        ready(Ok(Finding::from_mismatch(state_mismatch(cluster, wanted, subjects, pods))))
    })
}

/// Describes the selected pods, unless they are in the wanted state.
fn state_mismatch(
    cluster: &Cluster,
    wanted: &PodExpectation,
    subjects: &Subjects,
    mut pods: Vec<Pod>,
) -> Option<String> {
    // Without this, a misspelt name would satisfy `state: Gone`.
    if pods.is_empty() {
        return Some("no such pod at any time".to_owned());
    }
    pods.retain(|pod| pod.state != PodState::Gone);

    let wanted_state = history_state(wanted.state);
    let has_wanted_state =
        |pod: &&Pod| if wanted_state == PodState::Running { pod.state.is_running() } else { pod.state == wanted_state };
    let matching = pods.iter().filter(has_wanted_state).count();
    let total = match subjects {
        Subjects::Named(names) => names.len(),
        Subjects::AllMembers if wanted.name.is_some() => pods.len(),
        // A member whose pod is missing still counts among "every member".
        Subjects::AllMembers => pods.len().max(cluster.monitor.voters()),
    };
    let holds = match wanted.count {
        _ if wanted_state == PodState::Gone => pods.is_empty(),
        Some(count) => matching == count,
        None => matching > 0 && matching == total,
    };
    if holds {
        return None;
    }
    let descriptions: Vec<String> = pods.iter().map(describe).collect();
    Some(if pods.is_empty() { "no such pod".to_owned() } else { descriptions.join(", ") })
}

fn describe(pod: &Pod) -> String {
    match &pod.reason {
        Some(reason) => format!("{} {} ({reason})", pod.name, pod.state),
        None => format!("{} {}", pod.name, pod.state),
    }
}

/// Converts a scenario's `PodState` to the history's `PodState`.
fn history_state(state: quorate_spec::PodState) -> PodState {
    match state {
        quorate_spec::PodState::Pending => PodState::Pending,
        quorate_spec::PodState::Running => PodState::Running,
        quorate_spec::PodState::Ready => PodState::Ready,
        quorate_spec::PodState::Crashing => PodState::Crashing,
        quorate_spec::PodState::Terminating => PodState::Terminating,
        quorate_spec::PodState::Exited => PodState::Exited,
        quorate_spec::PodState::Gone => PodState::Gone,
    }
}
