//! Picks from a history the evidence that bears on its failure.

mod exits;
mod faults;
mod lines;
mod members;

use super::{Evidence, Failure, Member};
use crate::history::{Event, Micros, Pod, StepOutcome};
use crate::index::{HistoryIndex, SECOND};
use crate::judgement::CheckKind;
use crate::measures::Service;
use crate::{Check, Verdict};
use std::collections::{BTreeMap, BTreeSet};

/// Whatever still causes a failure has complained within this time of it.
const RECENT: Micros = 15 * SECOND;

impl Evidence {
    pub(crate) fn from_history(history: &HistoryIndex, service: &Service, checks: &[Check]) -> Evidence {
        let failed = || checks.iter().filter(|check| check.verdict == Verdict::Fail);
        let moment = |check: &Check| check.at.map(|at| (at * SECOND as f64).round() as Micros);
        let failed_at = failed().filter_map(moment).min().unwrap_or(history.end);
        let failed_step = history.steps.iter().find(|step| matches!(step.ended, Some((_, StepOutcome::Failed { .. }))));
        // A budget fails when its outage ends, by when the members are back.
        let is_over_budget = failed_step.is_none() && failed().any(|check| check.is(CheckKind::Budget));
        // Polling ends before the history does.
        let last_poll = history.polls.last().map_or(history.end, |poll| poll.at);
        let last_look = failed_step.and_then(|step| step.ended).map_or(last_poll, |(at, _)| at);
        let worst = if is_over_budget { worst_moment(history, service, failed_at) } else { failed_at.min(last_look) };
        let mut evidence = Evidence {
            failures: failed()
                .map(|check| Failure {
                    check: check.name.clone(),
                    code: check.code,
                    summary: check.summary.clone(),
                    counterexample: check.counterexample.clone(),
                })
                .collect(),
            steps: history.steps.iter().map(|step| step.text.to_owned()).collect(),
            restored: history.epoch_at(failed_at) > 0,
            ..Evidence::default()
        };
        evidence.add_state(history, failed_at);
        evidence.members = evidence.members_at(history, worst);
        evidence.add_clusters(history);

        let wanted = evidence.voter_count();
        let troubled_since = match service.at(worst) {
            (since, serving) if wanted > 0 && serving.len() >= wanted => since,
            // Polls notice a failure a moment after the members do.
            _ => service.last_fell_below(wanted, worst).map_or(0, |fell| fell.saturating_sub(SECOND)),
        };
        let recent = worst.saturating_sub(RECENT);
        let healed = history.faults.iter().filter_map(|fault| fault.healed).filter(|healed| *healed < recent).max();
        let step_began = failed_step.map_or(recent, |step| step.started.max(healed.unwrap_or(0)));
        // What was said while the cluster was first coming up is noise once it has come up.
        let came_up = history.workload.map_or(0, |(started, _)| started).min(worst);
        let window = lines::Window {
            members_since: recent.max(troubled_since).max(came_up),
            others_since: recent.min(step_began).max(came_up),
            // A measure spans its fault, so a healed fault still explains a budget.
            healed_by: if is_over_budget { 0 } else { worst },
        };
        evidence.add_lines(history, window);
        evidence.add_disruptions(history, worst, troubled_since);
        if evidence.outage_could_explain() || evidence.failure(CheckKind::Log).is_some() {
            let exit_is_the_failure = evidence.failure(CheckKind::MembersServe).is_some();
            evidence.add_exits(history, if is_over_budget && !exit_is_the_failure { worst } else { last_look });
        }

        // `cluster-id` fails at the first sight of a second cluster, before that cluster has elected a leader.
        let members_at_last = evidence.members_at(history, last_look);
        if evidence.failure(CheckKind::ClusterId).is_some() && serve_separate_clusters(&members_at_last) {
            evidence.members = members_at_last;
        }
        evidence
    }

    /// DNS and certificates are probed after a failure, so the latest of those count. Pods are taken as they were.
    fn add_state(&mut self, history: &HistoryIndex, failed_at: Micros) {
        let (mut dns, mut certificates, mut pods) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for record in &history.observations {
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
                Event::DisruptionBudgets { names } if record.at <= failed_at => {
                    self.disruption_budgets = Some(names.clone());
                }
                _ => {}
            }
        }
        self.dns = dns.into_values().cloned().collect();
        self.certificates = certificates.into_values().cloned().collect();
        self.pods = pods.into_values().cloned().collect();
    }
}

fn serve_separate_clusters(members: &[Member]) -> bool {
    let clusters: BTreeSet<_> = members.iter().filter(|member| member.is_serving()).map(Member::cluster).collect();
    clusters.len() > 1
}

fn is_running(pod: &Pod) -> bool {
    pod.state.is_running()
}

/// When the fewest members answered, since the last time before `end` that all were in service.
fn worst_moment(history: &HistoryIndex, service: &Service, end: Micros) -> Micros {
    let fault = history.faults.iter().rfind(|fault| fault.injected <= end);
    let all = history.faults.iter().map(|fault| service.at(fault.injected).1.len()).max().unwrap_or(0);
    let from = fault.and(service.last_fell_below(all, end)).unwrap_or(end);
    let mut down = BTreeSet::new();
    let mut worst = (0, end);
    for poll in history.polls.iter().take_while(|poll| poll.at <= end) {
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
