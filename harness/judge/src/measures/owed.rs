//! The `owed-outage` measure: the parts of write outages during which the cluster should have been serving.
//!
//! A cluster *owes* service while a majority of its voters are not affected by a fault, no alarm is raised, and clients
//! are making calls. A member that goes down by itself does not excuse an outage. A member that an operator takes down
//! excuses an outage only if the other members were healthy at that time, or if a step stopped the whole cluster.

use super::{POLL_TIMEOUT, Reading};
use crate::history::{DEFAULT_ELECTION_TIMEOUT, Event, FaultKind, Micros, Peer, PodState, Role, StepKind};
use crate::index::{Fault, HistoryIndex, SECOND};
use std::collections::BTreeSet;
use std::ops::Range;

/// An outage is sampled at this interval, in microseconds.
const SAMPLE_INTERVAL: usize = 50_000;
/// How long a target may take to notice an unhealthy member. After that time, the target should block the eviction of
/// any other member.
const DETECTION_TIME: Micros = 15 * SECOND;
/// How stale an operator's view of the other members may be when it takes one member down for an upgrade.
const OPERATOR_LAG: Micros = 3 * SECOND;
/// An alarm counts as raised for this long after a status that reported it.
const ALARM_MEMORY: Micros = 2 * SECOND;

/// Returns how much longer a member can take to notice a lost leader than with etcd's default timing. Noticing takes up
/// to two election timeouts. `DETECTION_TIME`, `OPERATOR_LAG` and budgets already allow for the default.
fn extra_election_time(election_timeout: Micros) -> Micros {
    election_timeout.saturating_sub(DEFAULT_ELECTION_TIMEOUT).saturating_mul(2)
}

/// The period from a fault on a member, or the deletion of its pod, until the member answers again.
#[derive(Clone)]
struct Absence<'a> {
    member: &'a str,
    during: Range<Micros>,
}

/// True if this fault is a drain, and a member had been paused or partitioned for `DETECTION_TIME` when the drain
/// began. The target should have blocked the eviction.
fn is_drain_to_block(history: &HistoryIndex, fault: &Fault, extra_time: Micros) -> bool {
    let should_be_detected = |earlier: &Fault| {
        matches!(earlier.kind, FaultKind::Partition | FaultKind::Pause)
            && earlier.is_active(fault.injected)
            && earlier.injected + DETECTION_TIME + extra_time <= fault.injected
    };
    *fault.kind == FaultKind::Drain && history.faults.iter().any(should_be_detected)
}

/// Returns the time from which the fault's members were free to come back. That is when the fault released them, unless
/// a fault on DNS, the operator or the scheduler was still active. Such a fault takes no member down, but it can keep a
/// member from coming back.
fn free_to_return(history: &HistoryIndex, fault: &Fault) -> Micros {
    let mut free_at = fault.released().unwrap_or(Micros::MAX);
    for other in history.faults.iter().filter(|other| other.members.is_empty()) {
        if other.is_active(free_at) {
            free_at = other.healed.unwrap_or(Micros::MAX);
        }
    }
    free_at
}

fn absences_by_fault<'a>(history: &HistoryIndex<'a>, extra_time: Micros) -> Vec<Absence<'a>> {
    let mut absences = Vec::new();
    for fault in history.faults.iter().filter(|fault| !is_drain_to_block(history, fault, extra_time)) {
        let free_at = free_to_return(history, fault);
        for member in fault.members {
            let next_answer = history.statuses().find(|(poll, _)| poll.at > free_at && poll.member == member);
            let back_at = next_answer.map_or(Micros::MAX, |(poll, _)| poll.at);
            absences.push(Absence { member, during: fault.injected..back_at });
        }
    }
    absences
}

fn absences_by_deletion<'a>(history: &HistoryIndex<'a>) -> Vec<Absence<'a>> {
    let mut absences = Vec::new();
    for record in &history.observations {
        let Event::Pod(pod) = &record.event else { continue };
        if pod.role != Role::Member || pod.state != PodState::Terminating {
            continue;
        }
        if let Some(silent) = next_silence(history, &pod.name, record.at) {
            absences.push(Absence { member: &pod.name, during: record.at..silent.end });
        }
    }
    absences
}

/// Returns each member's first absence after each step that asks the target to stop every member.
fn absences_by_step<'a>(history: &HistoryIndex<'a>) -> Vec<Absence<'a>> {
    let mut absences = Vec::new();
    for step in history.steps.iter().filter(|step| StepKind::of(step.text).stops_every_member()) {
        let members: BTreeSet<&str> = history.polls_until(step.started).iter().map(|poll| poll.member).collect();
        for member in members {
            if let Some(silent) = next_silence(history, member, step.started) {
                absences.push(Absence { member, during: silent.start.saturating_sub(POLL_TIMEOUT)..silent.end });
            }
        }
    }
    absences
}

/// Returns the period from the first poll that the member missed at `since` or later, until its next answer.
fn next_silence(history: &HistoryIndex, member: &str, since: Micros) -> Option<Range<Micros>> {
    let mut polls = history.polls.iter().filter(|poll| poll.at >= since && poll.member == member);
    let missed = polls.find(|poll| poll.status.is_none())?;
    Some(missed.at..polls.find(|poll| poll.status.is_some()).map_or(Micros::MAX, |poll| poll.at))
}

/// Returns the absences that can excuse an outage. Deleting a member's pod counts only if the other members were
/// healthy. Once an upgrade has been requested, the operator deletes pods on its own schedule, and is not expected to
/// know of faults from the last `OPERATOR_LAG`.
fn excused_absences<'a>(history: &HistoryIndex<'a>, extra_time: Micros) -> Vec<Absence<'a>> {
    let by_fault = absences_by_fault(history, extra_time);
    let by_deletion = absences_by_deletion(history);
    let was_safe = |deletion: &&Absence| {
        let at = deletion.during.start;
        let is_upgrade =
            history.steps.iter().any(|step| step.started <= at && StepKind::of(step.text) == StepKind::Upgrade);
        let known_until = if is_upgrade { at.saturating_sub(OPERATOR_LAG.saturating_add(extra_time)) } else { at };
        let is_other_absent = |other: &Absence| other.member != deletion.member && other.during.contains(&at);
        let had_known_fault = by_fault.iter().any(|other| is_other_absent(other) && other.during.start <= known_until);
        !had_known_fault && !by_deletion.iter().any(is_other_absent)
    };
    let safe_deletions = Vec::from_iter(by_deletion.iter().filter(was_safe).cloned());
    [by_fault, safe_deletions, absences_by_step(history)].concat()
}

/// Returns each list of the members, with the time at which it was recorded.
fn memberships<'a>(history: &HistoryIndex<'a>) -> Vec<(Micros, &'a [Peer])> {
    let lists = history.observations.iter().filter_map(|record| match &record.event {
        Event::Membership { members } => Some((record.at, members.as_slice())),
        _ => None,
    });
    lists.collect()
}

fn has_available_majority(memberships: &[(Micros, &[Peer])], absences: &[Absence], at: Micros) -> bool {
    let membership = memberships.iter().rfind(|(recorded, _)| *recorded <= at).map(|(_, members)| *members);
    let voters: Vec<&Peer> = membership.into_iter().flatten().filter(|peer| !peer.learner).collect();
    let is_absent = |name: &str| absences.iter().any(|absence| absence.member == name && absence.during.contains(&at));
    // A member has no name until it has started.
    let available = voters.iter().filter(|voter| !voter.name.is_empty() && !is_absent(&voter.name)).count();
    available > voters.len() / 2
}

fn has_alarm(history: &HistoryIndex, at: Micros) -> bool {
    let recent_polls = history.polls_until(at).iter().rev().take_while(|poll| at - poll.at < ALARM_MEMORY);
    let mut errors = recent_polls.filter_map(|poll| poll.status).flat_map(|status| &status.errors);
    errors.any(|error| error.contains("alarm"))
}

/// Whether a client began a call to a member in the last second.
fn has_demand(history: &HistoryIndex, at: Micros) -> bool {
    let earlier_calls = &history.calls[..history.calls.partition_point(|call| call.invoked <= at)];
    earlier_calls.iter().rev().take_while(|call| at - call.invoked < SECOND).any(|call| !call.through_service)
}

struct Sample {
    at: Micros,
    owed: bool,
    /// When a fault was last injected or healed.
    last_change: Option<Micros>,
}

/// Returns the periods of `outages` in which service was owed. Each injection and each healing starts a new period.
/// If the members have a long election timeout, the extra time that an election takes is cut from each period's start.
pub(super) fn within(
    history: &HistoryIndex,
    election_timeout: Micros,
    outages: impl Iterator<Item = Reading>,
) -> Vec<Reading> {
    let extra_time = extra_election_time(election_timeout);
    let absences = excused_absences(history, extra_time);
    let memberships = memberships(history);
    let sample = |at: Micros| Sample {
        at,
        owed: has_available_majority(&memberships, &absences, at) && !has_alarm(history, at) && has_demand(history, at),
        last_change: history.fault_changes().filter(|changed| *changed <= at).max(),
    };
    let mut readings = Vec::new();
    for outage in outages {
        let times = (outage.from..outage.to).step_by(SAMPLE_INTERVAL).chain([outage.to]);
        let samples: Vec<Sample> = times.map(sample).collect();
        let periods = samples.chunk_by(|a, b| a.owed == b.owed && a.last_change == b.last_change);
        for period in periods.filter(|period| period[0].owed) {
            let to = period[period.len() - 1].at;
            let from = (period[0].at + extra_time).min(to);
            readings.push(Reading { finished: outage.finished || to < outage.to, ..Reading::between(from, to) });
        }
    }
    readings
}
