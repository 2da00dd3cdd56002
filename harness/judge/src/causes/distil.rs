//! Picks from a history the evidence that bears on its failure.

use super::{Disruption, Evidence, Failure, Line, Member};
use crate::history::{Event, Micros, Outcome, Pod, Role, StepOutcome, WatchReply};
use crate::measures::Service;
use crate::run::{Run, SECOND};
use crate::{Check, Verdict};
use std::collections::{BTreeMap, BTreeSet};

/// Whatever still causes a failure has complained within this time of it.
const RECENT: Micros = 15 * SECOND;
/// A program that is not running says nothing new, so this many of its last lines count at any age.
const LAST_WORDS: usize = 20;

impl Evidence {
    pub(crate) fn distil(run: &Run, service: &Service, checks: &[Check]) -> Evidence {
        let failed = || checks.iter().filter(|check| check.verdict == Verdict::Fail);
        let moment = |check: &Check| check.at.map(|at| (at * SECOND as f64).round() as Micros);
        let failed_at = failed().filter_map(moment).min().unwrap_or(run.end);
        let failed_step = run.steps.iter().find(|step| matches!(step.ended, Some((_, StepOutcome::Failed { .. }))));
        // A budget fails when its outage ends, by when the members are back.
        let worst = match failed_step {
            None if failed().any(|check| check.name == "budget") => worst_moment(run, service, failed_at),
            _ => failed_at,
        };
        let mut evidence = Evidence {
            failures: failed()
                .map(|check| Failure {
                    check: check.name.clone(),
                    summary: check.summary.clone(),
                    counterexample: check.counterexample.clone(),
                })
                .collect(),
            steps: run.steps.iter().map(|step| step.text.to_owned()).collect(),
            restored: run.epoch_at(failed_at) > 0,
            ..Evidence::default()
        };
        evidence.add_state(run, failed_at);
        evidence.add_members(run, worst);
        evidence.add_clusters(run);

        let wanted = evidence.members.len();
        let troubled_since = match service.at(worst) {
            (since, serving) if wanted > 0 && serving.len() >= wanted => since,
            // Polls notice a failure a moment after the members do.
            _ => service.last_fell_below(wanted, worst).map_or(0, |fell| fell.saturating_sub(SECOND)),
        };
        let recent = worst.saturating_sub(RECENT);
        let healed = run.faults.iter().filter_map(|fault| fault.healed).filter(|healed| *healed < recent).max();
        let step_began = failed_step.map_or(recent, |step| step.started.max(healed.unwrap_or(0)));
        // What was said while the cluster was first coming up is noise once it has come up.
        let came_up = run.workload.map_or(0, |(started, _)| started).min(worst);
        evidence.add_lines(run, recent.max(troubled_since).max(came_up), recent.min(step_began).max(came_up));
        evidence.add_disruptions(run, worst, troubled_since);
        evidence
    }

    /// DNS and certificates are probed after a failure, so the latest of those count. Pods are taken as they were.
    fn add_state(&mut self, run: &Run, failed_at: Micros) {
        let (mut dns, mut certificates, mut pods) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for record in &run.observations {
            let recent = record.at.saturating_add(RECENT) >= failed_at;
            match &record.event {
                Event::Dns(probe) if recent => dns.extend([((&probe.kind, &probe.name), &**probe)]),
                Event::Certificate(served) => certificates.extend([((&served.member, &served.port), &**served)]),
                Event::Pod(pod) if record.at <= failed_at || !pods.contains_key(&pod.name) => {
                    pods.extend([(&pod.name, &**pod)])
                }
                Event::Corefile { text, .. } if record.at <= failed_at || self.corefile.is_none() => {
                    self.corefile = Some(text.clone());
                }
                Event::Membership { members } if record.at <= failed_at => self.membership = members.clone(),
                _ => {}
            }
        }
        self.dns = dns.into_values().cloned().collect();
        self.certificates = certificates.into_values().cloned().collect();
        self.pods = pods.into_values().cloned().collect();
    }

    fn add_members(&mut self, run: &Run, at: Micros) {
        let polls = run.polls.iter().take_while(|poll| poll.at <= at);
        let latest: BTreeMap<_, _> = polls.map(|poll| (poll.member, poll)).collect();
        let ids: BTreeMap<_, _> = run.statuses().map(|(poll, status)| (poll.member, status.id)).collect();
        for (name, poll) in latest {
            let listed = self.membership.iter().any(|peer| peer.name == name || Some(&peer.id) == ids.get(name));
            let status = poll.status.filter(|_| poll.at.saturating_add(3 * SECOND) > at);
            if listed || status.is_some() || self.membership.is_empty() {
                self.members.push(Member { name: name.to_owned(), status: status.cloned() });
            }
        }
    }

    fn add_clusters(&mut self, run: &Run) {
        let epoch = run.epochs.len() - 1;
        let polled = run.statuses().map(|(poll, status)| (poll.epoch, status.cluster));
        for (_, id) in
            polled.chain(run.calls.iter().map(|call| (call.epoch(), call.cluster()))).filter(|seen| seen.0 == epoch)
        {
            if id != 0 && !self.clusters.contains(&id) {
                self.clusters.push(id);
            }
        }
        // Only a leader is sure to be up to date, so a member that is catching up does not count as a fall. Nor does
        // one that goes on leading a term which has ended without its knowledge.
        let (mut highest, mut reigns) = ((0, 0, 0), BTreeMap::new());
        for (poll, status) in run.statuses() {
            let leads = status.leader == status.id && status.revision > 0;
            let before = reigns.insert(poll.member, leads.then_some((poll.epoch, status.term, status.revision)));
            let goes_on =
                |(epoch, term, revision)| (epoch, term) == (poll.epoch, status.term) && revision <= status.revision;
            if !leads || (status.term < highest.2 && before.flatten().is_some_and(goes_on)) {
                continue;
            }
            let began_again = poll.epoch != highest.1 || status.term < highest.2 || status.revision == 1;
            if status.revision < highest.0 && began_again {
                // A restore that came after the failure explains nothing.
                if poll.epoch == highest.1 || self.restored {
                    self.revision_fell = Some((highest.0, status.revision));
                }
                highest = (0, poll.epoch, 0);
            }
            highest = (highest.0.max(status.revision), poll.epoch, status.term);
        }
    }

    fn add_lines(&mut self, run: &Run, members_since: Micros, others_since: Micros) {
        let stopped: BTreeSet<_> =
            self.pods.iter().filter(|pod| !is_running(pod)).map(|pod| pod.name.as_str()).collect();
        let mut last_words: BTreeMap<&str, usize> = BTreeMap::new();
        let mut lines: Vec<(&str, Role, &str)> = Vec::new();
        for step in &run.steps {
            if let Some((_, StepOutcome::Failed { saw, .. })) = step.ended {
                lines.push(("the failed step", Role::Other, saw));
            }
        }
        // A step that held got the refusals that it asked for.
        let held = run.steps.iter().filter_map(|step| step.ended.filter(|(_, outcome)| **outcome == StepOutcome::Done));
        let probes_since = held.map(|(at, _)| at).fold(others_since, Micros::max);
        // Probes with another identity are meant to be refused, and so is what the member logs about them.
        let provocations: Vec<_> = run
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
        for record in run.observations.iter().rev() {
            match &record.event {
                Event::Log { source, role, line, .. } => {
                    let said = last_words.entry(source).or_default();
                    *said += 1;
                    let since = if *role == Role::Member { members_since } else { others_since };
                    let recent = record.at >= since || (*said <= LAST_WORDS && stopped.contains(source.as_str()));
                    if recent && !(line.contains("rejected connection") && is_provoked(source, record.at)) {
                        lines.push((source, *role, line));
                    }
                }
                Event::KubeEvent { object, message, .. } => {
                    let pod = self.pod(object.rsplit('/').next().unwrap_or(object));
                    if pod.map_or(record.at >= others_since, |pod| !is_running(pod) && pod.state != "Gone") {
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
        for call in run.calls.iter().rev().take_while(|call| call.invoked >= members_since) {
            if let Some(Outcome::Unknown { error } | Outcome::NotSent { error }) = call.outcome {
                lines.push(("a client", Role::Other, error));
            }
        }
        for (_, reply) in
            run.watches.iter().filter_map(|watch| watch.replies.last()).filter(|(at, _)| *at >= members_since)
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

    fn add_disruptions(&mut self, run: &Run, worst: Micros, troubled_since: Micros) {
        let healthy = self.is_healthy();
        for fault in run.faults.iter().filter(|fault| fault.injected <= worst) {
            if fault.healed.is_some_and(|healed| healed < if healthy { worst } else { troubled_since }) {
                continue;
            }
            let mut placement = BTreeMap::new();
            for record in run.observations.iter().take_while(|record| record.at < fault.injected) {
                if let Event::Pod(pod) = &record.event
                    && pod.role == Role::Member
                {
                    match pod.node.as_ref().filter(|_| is_running(pod)) {
                        Some(node) => placement.insert(pod.name.clone(), node.clone()),
                        None => placement.remove(&pod.name),
                    };
                }
            }
            let (kind, members) = (fault.kind.to_owned(), fault.members.to_vec());
            self.disruptions.push(Disruption { kind, members, placement: placement.into_iter().collect() });
        }
    }
}

fn is_running(pod: &Pod) -> bool {
    matches!(pod.state.as_str(), "Running" | "Ready")
}

/// When the fewest members answered, since the last time before `end` that all were in service.
fn worst_moment(run: &Run, service: &Service, end: Micros) -> Micros {
    let fault = run.faults.iter().rfind(|fault| fault.injected <= end);
    let all = run.faults.iter().map(|fault| service.at(fault.injected).1.len()).max().unwrap_or(0);
    let from = fault.and(service.last_fell_below(all, end)).unwrap_or(end);
    let mut down = BTreeSet::new();
    let mut worst = (0, end);
    for poll in run.polls.iter().take_while(|poll| poll.at <= end) {
        if poll.status.is_none() {
            down.insert(poll.member)
        } else {
            down.remove(poll.member)
        };
        if poll.at >= from && !down.is_empty() {
            worst = if down.len() >= worst.0 { (down.len(), poll.at) } else { worst };
        }
    }
    worst.1
}
