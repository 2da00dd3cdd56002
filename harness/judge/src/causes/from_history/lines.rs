//! The log lines, events and errors that are recent enough to be relevant to a failure.

use super::faults::is_symptom_of_healed_fault;
use crate::causes::{Evidence, Line};
use crate::history::{Event, Micros, Outcome, PodState, Role, StepOutcome, TlsProbe, WatchReply};
use crate::index::{HistoryIndex, SECOND};
use std::collections::{BTreeMap, BTreeSet};

/// A program that is not running logs nothing new, so this many of its last lines count however old they are.
const LAST_LINES: usize = 20;

/// The times from which lines count as evidence.
pub(super) struct Window {
    /// For members' logs and clients' errors.
    pub members_since: Micros,
    /// For everything else.
    pub others_since: Micros,
    /// The errors that a fault caused do not count if the fault was healed by this time.
    pub ignore_faults_healed_by: Micros,
}

/// The lines so far. A line that repeats an earlier line of the same source is dropped.
#[derive(Default)]
struct Lines<'a> {
    lines: Vec<Line>,
    seen: BTreeSet<(&'a str, &'a str)>,
}

impl<'a> Lines<'a> {
    fn add(&mut self, source: &'a str, role: Role, text: &'a str) {
        if self.seen.insert((source, text)) {
            self.lines.push(Line { source: source.to_owned(), role, text: text.to_owned() });
        }
    }
}

/// Returns the lines that count as evidence. `evidence` must already have its pods and members. The errors of calls
/// through the Service count only if `service_failed`, because they may have nothing to do with any member.
pub(super) fn collect<'a>(
    history: &HistoryIndex<'a>,
    evidence: &'a Evidence,
    window: &Window,
    service_failed: bool,
) -> Vec<Line> {
    let mut lines = Lines::default();
    for step in &history.steps {
        if let Some((_, StepOutcome::Failed { saw, .. })) = step.ended {
            lines.add("the failed step", Role::Other, saw);
        }
    }
    add_observations(&mut lines, history, evidence, window);
    for pod in evidence.pods.iter().filter(|pod| !pod.state.is_running()) {
        if let Some(reason) = &pod.reason {
            lines.add(&pod.name, pod.role, reason);
        }
    }
    for member in &evidence.members {
        for error in member.status.iter().flat_map(|status| &status.errors) {
            lines.add(&member.name, Role::Member, error);
        }
    }
    add_client_errors(&mut lines, history, window, service_failed);
    lines.lines
}

/// Adds log lines, Kubernetes events and refused TLS probes, the latest first.
fn add_observations<'a>(lines: &mut Lines<'a>, history: &HistoryIndex<'a>, evidence: &Evidence, window: &Window) {
    // If a step succeeded although its probes were refused, it expected those refusals.
    let ends_of_steps = history.steps.iter().filter_map(|step| step.ended);
    let successes = ends_of_steps.filter(|(_, outcome)| **outcome == StepOutcome::Done).map(|(at, _)| at);
    let probes_since = successes.fold(window.others_since, Micros::max);
    let invalid_probes = probes_with_invalid_identity(history);
    let was_just_probed = |member: &str, at: Micros| {
        invalid_probes.iter().any(|(probed_at, probe)| probe.member == member && probed_at.abs_diff(at) < SECOND / 2)
    };
    let is_stopped = |name: &str| evidence.pod(name).is_some_and(|pod| !pod.state.is_running());
    let mut lines_from_end: BTreeMap<&str, usize> = BTreeMap::new();
    for record in history.observations.iter().rev() {
        match &record.event {
            Event::Log { source, role, line, .. } => {
                let from_end = lines_from_end.entry(source).or_default();
                *from_end += 1;
                let since = if *role == Role::Member { window.members_since } else { window.others_since };
                let is_among_last = *from_end <= LAST_LINES && history.has_whole_log(source, history.end);
                let is_recent = record.at >= since || (is_among_last && is_stopped(source));
                let is_provoked = || line.contains("rejected connection") && was_just_probed(source, record.at);
                if is_recent
                    && !is_provoked()
                    && !is_symptom_of_healed_fault(history, window.ignore_faults_healed_by, record.at, line)
                {
                    lines.add(source, *role, line);
                }
            }
            Event::KubeEvent { object, message, .. } => {
                let name = object.rsplit('/').next().unwrap_or(object);
                let is_relevant = match evidence.pod(name) {
                    Some(pod) => !pod.state.is_running() && pod.state != PodState::Gone,
                    None => record.at >= window.others_since,
                };
                if is_relevant {
                    lines.add(object, Role::Other, message);
                }
            }
            Event::Tls(probe) if record.at >= probes_since && probe.has_valid_identity() => {
                if let Some(refusal) = &probe.refusal {
                    lines.add("a TLS probe", Role::Other, refusal);
                }
            }
            _ => {}
        }
    }
}

/// Returns the TLS probes that presented no certificate, or a wrong one. Members are meant to refuse these probes, so
/// what a member logs about them is not evidence.
fn probes_with_invalid_identity<'a>(history: &HistoryIndex<'a>) -> Vec<(Micros, &'a TlsProbe)> {
    let probes = history.observations.iter().filter_map(|record| match &record.event {
        Event::Tls(probe) if !probe.has_valid_identity() => Some((record.at, &**probe)),
        _ => None,
    });
    probes.collect()
}

fn add_client_errors<'a>(lines: &mut Lines<'a>, history: &HistoryIndex<'a>, window: &Window, service_failed: bool) {
    for call in history.calls.iter().rev().take_while(|call| call.invoked >= window.members_since.max(history.start)) {
        if let Some(Outcome::Unknown { error } | Outcome::NotSent { error }) = call.outcome
            && (service_failed || !call.through_service)
            && !is_symptom_of_healed_fault(history, window.ignore_faults_healed_by, call.invoked, error)
        {
            lines.add(if call.through_service { "a client of the Service" } else { "a client" }, Role::Other, error);
        }
    }
    for watch in &history.watches {
        if let Some(&(at, WatchReply::Closed { error })) = watch.replies.last()
            && at >= window.members_since
        {
            lines.add("a watch", Role::Other, error);
        }
    }
}
