//! What is fair: the parts of outages in which the cluster owed service.
//!
//! It does while a majority of its voters is untouched by faults, no alarm is raised, and clients ask. A member that
//! goes down by itself is no excuse, and one that an operator takes down only if the others were well.

use super::Reading;
use crate::history::{DEFAULT_ELECTION_TIMEOUT, Event, FaultKind, Micros, PodState, Role, StepKind};
use crate::index::{Fault, HistoryIndex, SECOND};

pub(super) const NAME: &str = "owed-outage";
const LOOK_EVERY: usize = 50_000;
/// How long a target has to notice an ill member, and to refuse a drain for its sake.
const NOTICE: Micros = 15 * SECOND;
/// How old an operator's knowledge of the other members may be when it takes one down to upgrade it.
const LAST_LOOK: Micros = 3 * SECOND;

/// How much longer than with etcd's default timing a member can take to miss its leader, which is up to two election
/// timeouts. `NOTICE`, `LAST_LOOK` and budgets allow for the default.
fn extra_election_time(election_timeout: Micros) -> Micros {
    2 * election_timeout.saturating_sub(DEFAULT_ELECTION_TIMEOUT)
}

/// A member that cannot be counted on, from a fault or the deletion of its pod until it answers again.
#[derive(Clone)]
struct Absence<'a> {
    member: &'a str,
    during: std::ops::Range<Micros>,
}

fn is_open(fault: &Fault, at: Micros) -> bool {
    fault.injected <= at && fault.healed.is_none_or(|healed| at < healed)
}

/// A drain asks first, so it is no excuse beside a member that the target knows to be ill.
fn is_refusable(history: &HistoryIndex, drain: &Fault, extra: Micros) -> bool {
    let is_known = |ill: &Fault| {
        matches!(ill.kind, FaultKind::Partition | FaultKind::Pause)
            && is_open(ill, drain.injected)
            && ill.injected + NOTICE + extra <= drain.injected
    };
    *drain.kind == FaultKind::Drain && history.faults.iter().any(is_known)
}

/// A fault of DNS, the operator or the scheduler keeps a member from coming back, and takes no member itself.
fn struck<'a>(history: &HistoryIndex<'a>, extra: Micros) -> Vec<Absence<'a>> {
    let mut all = Vec::new();
    for fault in history.faults.iter().filter(|fault| !is_refusable(history, fault, extra)) {
        let healed = history.faults.iter().fold(fault.healed.unwrap_or(Micros::MAX), |healed, other| {
            if other.members.is_empty() && is_open(other, healed) {
                other.healed.unwrap_or(Micros::MAX)
            } else {
                healed
            }
        });
        for member in fault.members {
            let back = history.statuses().find(|(poll, _)| poll.at > healed && poll.member == member);
            all.push(Absence { member, during: fault.injected..back.map_or(Micros::MAX, |(poll, _)| poll.at) });
        }
    }
    all
}

fn deletions<'a>(history: &HistoryIndex<'a>) -> Vec<Absence<'a>> {
    let deleted = history.observations.iter().filter_map(|record| match &record.event {
        Event::Pod(pod) if pod.role == Role::Member && pod.state == PodState::Terminating => {
            Some((record.at, &*pod.name))
        }
        _ => None,
    });
    let absence = |(at, member): (Micros, &'a str)| {
        let polls = history.polls.iter().filter(|poll| poll.at >= at && poll.member == member);
        let mut from_silence = polls.skip_while(|poll| poll.status.is_some());
        from_silence.next()?;
        let back = from_silence.find(|poll| poll.status.is_some());
        Some(Absence { member, during: at..back.map_or(Micros::MAX, |poll| poll.at) })
    };
    deleted.filter_map(absence).collect()
}

/// An operator may take a member of a whole cluster down, and cannot know that a fault is about to take another.
fn absences<'a>(history: &HistoryIndex<'a>, extra: Micros) -> Vec<Absence<'a>> {
    let struck = struck(history, extra);
    let deletions = deletions(history);
    let is_fair = |deletion: &&Absence| {
        let at = deletion.during.start;
        let is_upgrade =
            history.steps.iter().any(|step| step.started <= at && StepKind::of(step.text) == StepKind::Upgrade);
        let looked = if is_upgrade { at.saturating_sub(LAST_LOOK + extra) } else { at };
        let is_away = |other: &Absence| other.member != deletion.member && other.during.contains(&at);
        !deletions.iter().any(is_away) && !struck.iter().any(|other| is_away(other) && other.during.start <= looked)
    };
    let fair = Vec::from_iter(deletions.iter().filter(is_fair).cloned());
    [struck, fair].concat()
}

fn is_owed(history: &HistoryIndex, absences: &[Absence], at: Micros) -> bool {
    let earlier = &history.observations[..history.observations.partition_point(|record| record.at <= at)];
    let listed = earlier.iter().rev().find_map(|record| match &record.event {
        Event::Membership { members } => Some(members),
        _ => None,
    });
    let voters: Vec<&str> = listed.into_iter().flatten().filter(|peer| !peer.learner).map(|peer| &*peer.name).collect();
    let is_absent = |name: &str| absences.iter().any(|absence| absence.member == name && absence.during.contains(&at));
    // A member has no name until it has started.
    let sound = voters.iter().filter(|name| !name.is_empty() && !is_absent(name)).count();

    let polls = history.polls[..history.polls.partition_point(|poll| poll.at <= at)].iter().rev();
    let recent = polls.take_while(|poll| at - poll.at < 2 * SECOND).filter_map(|poll| poll.status);
    let alarmed = recent.flat_map(|status| &status.errors).any(|error| error.contains("alarm"));
    let last_call = history.calls[..history.calls.partition_point(|call| call.invoked <= at)].last();
    sound > voters.len() / 2 && !alarmed && last_call.is_some_and(|call| at - call.invoked < SECOND)
}

/// The stretches of `outages` in which service was owed. Each fault and each healing starts a new one, whose
/// beginning is excused for as long as the members' election timeout makes an election take longer than usual.
pub(super) fn within(
    history: &HistoryIndex,
    election_timeout: Micros,
    outages: impl Iterator<Item = Reading>,
) -> Vec<Reading> {
    let extra = extra_election_time(election_timeout);
    let absences = absences(history, extra);
    let stirred = |at: Micros| {
        history
            .faults
            .iter()
            .flat_map(|fault| [Some(fault.injected), fault.healed])
            .flatten()
            .filter(|then| *then <= at)
            .max()
    };
    let mut stretches = Vec::new();
    for outage in outages {
        let looks = (outage.from..outage.to).step_by(LOOK_EVERY).chain([outage.to]);
        let looks: Vec<_> = looks.map(|at| (at, is_owed(history, &absences, at), stirred(at))).collect();
        for alike in looks.chunk_by(|a, b| (a.1, a.2) == (b.1, b.2)).filter(|alike| alike[0].1) {
            let to = alike[alike.len() - 1].0;
            let from = (alike[0].0 + extra).min(to);
            stretches.push(Reading { finished: outage.finished || to < outage.to, ..Reading::between(from, to) });
        }
    }
    stretches
}
