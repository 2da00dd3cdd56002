//! Picks from a history the evidence that is relevant to one failed check.

mod clusters;
mod endpoints;
mod exits;
mod faults;
mod lines;
mod members;

use super::{Evidence, Failure, Harm, Member};
use crate::history::{Event, Micros, StepOutcome};
use crate::index::{HistoryIndex, SECOND, Step, seconds};
use crate::judgement::{CHECKS, Check, CheckKind, FailureCode, Verdict};
use crate::measures::{Measured, ServingMembers};
use std::collections::{BTreeMap, BTreeSet};

/// Whatever still causes a failure is assumed to have logged an error within this time before the failure.
const RECENT: Micros = 15 * SECOND;

/// `failed` is one of `checks`.
pub(super) fn collect(history: &HistoryIndex, measured: &Measured, failed: &Check, checks: &[Check]) -> Evidence {
    let serving = &measured.serving;
    let failed_at = failed.at.map_or(history.end, |seconds| (seconds * SECOND as f64).round() as Micros);
    let failed_step = history.steps.iter().find(|step| step.has_failed());
    // Polling ends before the history does, so the members' state is known only up to the last poll.
    let last_poll = history.polls.last().map_or(history.end, |poll| poll.at);
    let last_observed = failed_step.and_then(|step| step.ended).map_or(last_poll, |(at, _)| at);
    // A `budget` check fails at the end of the outage that it measures, when the members are already back. The cause of
    // the failure lies earlier.
    let is_over_budget = failed.is(CheckKind::Budget);
    let worst = if is_over_budget { worst_moment(history, serving, failed_at) } else { failed_at.min(last_observed) };

    let mut evidence = Evidence {
        failure: Some(to_failure(failed, history)),
        failed_a_check_of_history: checks
            .iter()
            .any(|check| check.verdict == Verdict::Fail && CHECKS.contains(&check.name.as_str())),
        steps: history.steps.iter().map(|step| step.text.to_owned()).collect(),
        restored: history.epoch_at(failed_at) > 0,
        ..Evidence::default()
    };
    add_observations(&mut evidence, history, failed_at);
    evidence.members = members::at(history, &evidence.membership, worst);
    clusters::add(&mut evidence, history);
    let service_failed = endpoints::FailedPeriod::of(history, measured, &evidence, failed);
    if let Some(period) = &service_failed {
        evidence.wrong_endpoints = endpoints::wrong_during(history, serving, evidence.voter_count(), period);
    }

    let mut unchanged_since = start_of_state(serving, evidence.voter_count(), worst);
    // If every member answered throughout, `worst` is the measure's end. The members may have only just recovered then.
    if is_over_budget && worst == failed_at {
        unchanged_since = unchanged_since.min(start_of_measure(measured, failed).unwrap_or(Micros::MAX));
    }
    // A measure spans its whole fault, so a healed fault can still explain an exceeded budget.
    let ignore_faults_healed_by = if is_over_budget { 0 } else { worst };
    let window = line_window(history, failed_step, worst, unchanged_since, ignore_faults_healed_by);
    evidence.lines = lines::collect(history, &evidence, &window, service_failed.is_some());
    evidence.disruptions = faults::disruptions(history, &evidence, worst, unchanged_since);
    if evidence.may_be_due_to(Harm::Exit) {
        let at = match CheckKind::of(&failed.name) {
            Some(CheckKind::Budget | CheckKind::NoCrash) => worst,
            Some(CheckKind::NoPanic) => failed_at.saturating_add(exits::EXIT_LAG),
            _ => last_observed,
        };
        exits::add(&mut evidence, history, at);
        exits::add_out_of_memory(&mut evidence, history, at);
    }

    // `cluster-id` fails at the first sight of a second cluster, before that cluster has elected a leader.
    let final_members = members::at(history, &evidence.membership, last_observed);
    if failed.is(CheckKind::ClusterId) && serve_separate_clusters(&final_members) {
        evidence.members = final_members;
    }
    evidence
}

fn to_failure(check: &Check, history: &HistoryIndex) -> Failure {
    Failure {
        check: check.name.clone(),
        code: check.code,
        summary: check.summary.clone(),
        saw: seen_by_failed_step(check, history).cloned(),
        counterexample: check.counterexample.clone(),
    }
}

/// Returns what the step saw, if `check` reports a failed step.
fn seen_by_failed_step<'a>(check: &Check, history: &'a HistoryIndex) -> Option<&'a String> {
    let number = check.step.filter(|_| check.code == Some(FailureCode::StepFailed))?;
    let step = history.steps.iter().find(|step| step.number == number && step.has_failed())?;
    let Some((_, StepOutcome::Failed { saw, .. })) = step.ended else { return None };
    Some(saw)
}

/// Returns when the reading began that exceeded its budget, if `check` reports one.
fn start_of_measure(measured: &Measured, check: &Check) -> Option<Micros> {
    let readings = measured.readings(check.measure.as_deref()?)?;
    readings.iter().find(|reading| check.at == Some(seconds(reading.to))).map(|reading| reading.from)
}

/// Returns when the cluster entered the state that it had at the time `at`. There are two states: all voters in
/// service, and fewer in service.
fn start_of_state(serving: &ServingMembers, voters: usize, at: Micros) -> Micros {
    let period = serving.period_at(at);
    if voters > 0 && period.members.len() >= voters {
        return period.since;
    }
    // The polls notice a failure a moment after the members do.
    serving.last_fell_below(voters, at).map_or(0, |fell| fell.saturating_sub(SECOND))
}

fn line_window(
    history: &HistoryIndex,
    failed_step: Option<&Step>,
    worst: Micros,
    unchanged_since: Micros,
    ignore_faults_healed_by: Micros,
) -> lines::Window {
    let recent = worst.saturating_sub(RECENT);
    // Lines count from the start of the failed step. If a fault was healed during that step, and more than `RECENT`
    // before `worst`, they count only from that healing.
    let healings = history.faults.iter().filter_map(|fault| fault.healed);
    let last_old_healing = healings.filter(|healed| *healed < recent).max().unwrap_or(0);
    let step_began = failed_step.map_or(recent, |step| step.started.max(last_old_healing));
    // Errors from the cluster's first start are irrelevant once the workload has begun.
    let cluster_ready = history.workload.map_or(0, |workload| workload.started).min(worst);
    lines::Window {
        members_since: recent.max(unchanged_since).max(cluster_ready),
        others_since: recent.min(step_began).max(cluster_ready),
        ignore_faults_healed_by,
    }
}

/// Adds the pods, the Corefile, the membership and the PodDisruptionBudgets as they were at the failure. For DNS and
/// certificates it adds the latest probes, because the runner probes those after a failure.
fn add_observations(evidence: &mut Evidence, history: &HistoryIndex, failed_at: Micros) {
    let mut dns = BTreeMap::new();
    let mut certificates = BTreeMap::new();
    let mut pods = BTreeMap::new();
    for record in &history.observations {
        let is_recent = record.at.saturating_add(RECENT) >= failed_at;
        let is_before_failure = record.at <= failed_at;
        match &record.event {
            Event::Dns(probe) if is_recent => {
                dns.insert((&probe.kind, &probe.name), &**probe);
            }
            Event::Certificate(served) => {
                certificates.insert((&served.member, &served.port), &**served);
            }
            Event::Pod(pod) if is_before_failure || !pods.contains_key(&pod.name) => {
                pods.insert(&pod.name, &**pod);
            }
            Event::Corefile { text, .. } if is_before_failure || evidence.corefile.is_none() => {
                evidence.corefile = Some(text.clone());
            }
            Event::Membership { members } if is_before_failure => evidence.membership = members.clone(),
            Event::DisruptionBudgets { names } if is_before_failure => {
                evidence.disruption_budgets = Some(names.clone())
            }
            _ => {}
        }
    }
    evidence.dns = dns.into_values().cloned().collect();
    evidence.certificates = certificates.into_values().cloned().collect();
    evidence.pods = pods.into_values().cloned().collect();
}

fn serve_separate_clusters(members: &[Member]) -> bool {
    let clusters: BTreeSet<_> = members.iter().filter(|member| member.is_serving()).map(Member::cluster).collect();
    clusters.len() > 1
}

/// Returns when the most members were down, between the last time that all were in service and `end`.
fn worst_moment(history: &HistoryIndex, serving: &ServingMembers, end: Micros) -> Micros {
    let had_fault = history.faults.iter().any(|fault| fault.injected <= end);
    let in_service_at_faults = history.faults.iter().map(|fault| serving.period_at(fault.injected).members.len());
    let full_size = in_service_at_faults.max().unwrap_or(0);
    let from = serving.last_fell_below(full_size, end).filter(|_| had_fault).unwrap_or(end);
    let mut down = BTreeSet::new();
    let mut most_down = 0;
    let mut worst = end;
    let mut changed_at = 0;
    for poll in history.polls_until(end) {
        let has_changed = if poll.status.is_none() { down.insert(poll.member) } else { down.remove(poll.member) };
        if has_changed {
            changed_at = poll.at;
        }
        if poll.at >= from && !down.is_empty() && down.len() >= most_down {
            most_down = down.len();
            // A member that returns can vote before it answers a poll, so the others may already have a leader.
            worst = poll.at.saturating_sub(SECOND / 2).max(changed_at).max(from);
        }
    }
    worst
}
