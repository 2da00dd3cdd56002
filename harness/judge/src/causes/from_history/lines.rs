//! The log lines, events and errors that are recent enough to bear on a failure.

use super::faults::is_symptom_of_healed_fault;
use super::is_running;
use crate::causes::{Evidence, Line};
use crate::history::{Event, Micros, Outcome, PodState, Role, StepOutcome, WatchReply};
use crate::index::{HistoryIndex, SECOND};
use std::collections::{BTreeMap, BTreeSet};

/// A program that is not running says nothing new, so this many of its last lines count at any age.
const LAST_WORDS: usize = 20;

/// Which lines count.
pub(super) struct Window {
    pub members_since: Micros,
    pub others_since: Micros,
    /// What a fault made members say does not count if the fault was healed by this time.
    pub healed_by: Micros,
}

impl Evidence {
    pub(super) fn add_lines(&mut self, history: &HistoryIndex, window: Window) {
        let Window { members_since, others_since, healed_by } = window;
        let stopped: BTreeSet<_> =
            self.pods.iter().filter(|pod| !is_running(pod)).map(|pod| pod.name.as_str()).collect();
        let mut last_words: BTreeMap<&str, usize> = BTreeMap::new();
        let mut lines: Vec<(&str, Role, &str)> = Vec::new();
        for step in &history.steps {
            if let Some((_, StepOutcome::Failed { saw, .. })) = step.ended {
                lines.push(("the failed step", Role::Other, saw));
            }
        }
        // A step that held got the refusals that it asked for.
        let held =
            history.steps.iter().filter_map(|step| step.ended.filter(|(_, outcome)| **outcome == StepOutcome::Done));
        let probes_since = held.map(|(at, _)| at).fold(others_since, Micros::max);
        // Probes with another identity are meant to be refused, and so is what the member logs about them.
        let provocations: Vec<_> = history
            .observations
            .iter()
            .filter_map(|record| match &record.event {
                Event::Tls(probe) if probe.identity != "client" && probe.identity != probe.port => {
                    Some((&probe.member, record.at))
                }
                _ => None,
            })
            .collect();
        let is_provoked = |member: &str, at: Micros| {
            provocations.iter().any(|(probed, when)| *probed == member && when.abs_diff(at) < SECOND / 2)
        };
        for record in history.observations.iter().rev() {
            match &record.event {
                Event::Log { source, role, line, .. } => {
                    let said = last_words.entry(source).or_default();
                    *said += 1;
                    let since = if *role == Role::Member { members_since } else { others_since };
                    let recent = record.at >= since || (*said <= LAST_WORDS && stopped.contains(source.as_str()));
                    let provoked = line.contains("rejected connection") && is_provoked(source, record.at);
                    if recent && !provoked && !is_symptom_of_healed_fault(history, healed_by, record.at, line) {
                        lines.push((source, *role, line));
                    }
                }
                Event::KubeEvent { object, message, .. } => {
                    let pod = self.pod(object.rsplit('/').next().unwrap_or(object));
                    if pod.map_or(record.at >= others_since, |pod| !is_running(pod) && pod.state != PodState::Gone) {
                        lines.push((object, Role::Other, message));
                    }
                }
                Event::Tls(probe)
                    if record.at >= probes_since && (probe.identity == "client" || probe.identity == probe.port) =>
                {
                    lines.extend(probe.refusal.as_deref().map(|refusal| ("a TLS probe", Role::Other, refusal)));
                }
                _ => {}
            }
        }
        for pod in self.pods.iter().filter(|pod| !is_running(pod)) {
            lines.extend(pod.reason.as_deref().map(|reason| (pod.name.as_str(), pod.role, reason)));
        }
        let complaints = self.members.iter().filter_map(|member| Some((&member.name, member.status.as_ref()?)));
        lines.extend(
            complaints
                .flat_map(|(name, status)| status.errors.iter().map(move |e| (name.as_str(), Role::Member, &**e))),
        );
        for call in history.calls.iter().rev().take_while(|call| call.invoked >= members_since) {
            if let Some(Outcome::Unknown { error } | Outcome::NotSent { error }) = call.outcome
                && !is_symptom_of_healed_fault(history, healed_by, call.invoked, error)
            {
                lines.push(("a client", Role::Other, error));
            }
        }
        for (_, reply) in
            history.watches.iter().filter_map(|watch| watch.replies.last()).filter(|(at, _)| *at >= members_since)
        {
            if let WatchReply::Closed { error } = reply {
                lines.push(("a watch", Role::Other, error));
            }
        }
        let mut seen = BTreeSet::new();
        lines.retain(|(source, _, text)| seen.insert((*source, *text)));
        let line =
            |(source, role, text): (&str, Role, &str)| Line { source: source.to_owned(), role, text: text.to_owned() };
        self.lines = lines.into_iter().map(line).collect();
    }
}
