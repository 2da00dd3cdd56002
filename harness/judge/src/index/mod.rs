//! A history, indexed once for all the checks and measures.

mod builder;
mod call;
mod compact;
mod damage;
mod forced_cluster;
pub(crate) mod host;
mod inherited_faults;
mod key_range;
mod malformed;
mod open_calls;
mod sort;

pub(crate) use call::{Call, Effect};
pub(crate) use compact::{Answer, KeyId, Keys, SimpleCall, Value};
pub(crate) use key_range::{KeyRange, NO_END};
pub(crate) use malformed::AFTER_PREFIX;
pub(crate) use sort::sort_nearly_sorted;

use crate::history::{
    DEFAULT_ELECTION_TIMEOUT, Event, FaultKind, Header, History, MemberStatus, Micros, Record, Role, StepKind,
    StepOutcome, WatchReply, election_timeout_in_log,
};
use std::collections::HashMap;
use std::fmt;
use std::sync::OnceLock;

pub(crate) const SECOND: Micros = 1_000_000;

/// The revision of a new, empty store.
pub(crate) const FIRST_REVISION: i64 = 1;

pub(crate) fn seconds(micros: Micros) -> f64 {
    micros as f64 / SECOND as f64
}

/// Returns a number with its noun, such as `1 write` or `2 writes`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The life of a cluster from its start or a restore until the next restore. `--force-new-cluster` counts as a restore of
/// the surviving member's data.
#[derive(Clone, Copy, Default)]
pub(crate) struct Epoch {
    pub began: Micros,
    /// The snapshot that was restored. The first epoch has none.
    pub origin: Option<Snapshot>,
}

#[derive(Clone, Copy)]
pub(crate) struct Snapshot {
    /// The epoch in which the snapshot was saved.
    pub epoch: usize,
    pub revision: i64,
}

pub(crate) struct Watch<'a> {
    pub id: u64,
    pub client: u32,
    pub member: &'a str,
    pub keys: KeyRange<'a>,
    /// The first revision that the client asked for, or 0 for "from now on".
    pub from: i64,
    /// The watch that this one resumes, as an index into `HistoryIndex::watches`.
    pub resumes: Option<usize>,
    pub opened: Micros,
    pub epoch: usize,
    /// Each reply, with the time at which it arrived.
    pub replies: Vec<(Micros, &'a WatchReply)>,
}

impl Watch<'_> {
    /// Whether etcd cancelled the watch because of a compaction.
    pub fn was_compacted(&self) -> bool {
        self.replies.iter().any(|(_, reply)| matches!(reply, WatchReply::Compacted { .. }))
    }
}

/// Names the watch so that it can be found in the history: `watch 7 (of [/quorate/a, /quorate/b) through etcd-0)`.
impl fmt::Display for Watch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "watch {} (of {} through {})", self.id, self.keys, self.member)
    }
}

pub(crate) struct Step<'a> {
    pub number: usize,
    pub text: &'a str,
    pub location: &'a str,
    pub started: Micros,
    pub ended: Option<(Micros, &'a StepOutcome)>,
}

impl Step<'_> {
    pub fn has_failed(&self) -> bool {
        matches!(self.ended, Some((_, StepOutcome::Failed { .. })))
    }
}

pub(crate) struct Fault<'a> {
    pub id: u32,
    pub kind: &'a FaultKind,
    pub members: &'a [String],
    /// The pods with new names that replaced its members while it was open, and to which the lab applied it again.
    replacement_pods: Vec<&'a str>,
    pub injected: Micros,
    pub healed: Option<Micros>,
    /// The first proof that the fault did not take effect, or else the last proof that it did.
    pub proof: Option<Proof<'a>>,
}

impl Fault<'_> {
    pub fn targets(&self, member: &str) -> bool {
        self.members.iter().any(|target| target == member) || self.replacement_pods.contains(&member)
    }

    /// Returns when the lab stopped acting on the fault's members, so that they were free to come back. That is the
    /// healing, except for a lost node: it is never healed, and its member can be replaced once the loss is proved.
    pub fn released(&self) -> Option<Micros> {
        if *self.kind == FaultKind::LoseNode { self.proof.map(|proof| proof.at) } else { self.healed }
    }

    /// Whether the fault had been injected and not yet healed at this time.
    pub fn is_active(&self, at: Micros) -> bool {
        self.injected <= at && self.healed.is_none_or(|healed| at < healed)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Proof<'a> {
    pub at: Micros,
    pub effective: bool,
    pub evidence: &'a str,
}

/// One request for a member's status.
pub(crate) struct Poll<'a> {
    pub at: Micros,
    pub epoch: usize,
    pub member: &'a str,
    /// `None` if the member did not answer.
    pub status: Option<&'a MemberStatus>,
}

/// From `WorkloadStarted` to `WorkloadStopped`, or to the last call if the history was cut short.
#[derive(Clone, Copy)]
pub(crate) struct WorkloadPeriod {
    pub started: Micros,
    pub stopped: Micros,
}

/// The moment from which a log's lines were not saved.
pub(crate) struct LogEnd {
    pub at: Micros,
    pub is_of_member: bool,
    pub description: String,
}

/// The records of a history, grouped by kind. It borrows the records.
pub(crate) struct HistoryIndex<'a> {
    pub header: &'a Header,
    /// In order of invocation.
    pub calls: Vec<Call<'a>>,
    /// The replies to the calls that read or wrote keys, in order of arrival and then of invocation.
    pub answers: Vec<Answer>,
    /// Indexes into `calls`. See [`Self::uncommon_calls`].
    uncommon_calls: Vec<u32>,
    /// Whether any call puts a key on a lease.
    pub puts_on_lease: bool,
    /// The longest time that any call took to return.
    pub longest_call: Micros,
    pub keys: Keys<'a>,
    pub watches: Vec<Watch<'a>>,
    pub epochs: Vec<Epoch>,
    pub steps: Vec<Step<'a>>,
    /// In order of injection.
    pub faults: Vec<Fault<'a>>,
    /// In order of time.
    pub polls: Vec<Poll<'a>>,
    /// The records that belong in no other field, in order of time.
    pub observations: Vec<&'a Record>,
    /// When each log that was cut short ends, by its source.
    log_ends: HashMap<&'a str, Micros>,
    /// Caches [`Self::recorded_election_timeout`], which searches every log line.
    election_timeout: OnceLock<Option<Micros>>,
    pub workload: Option<WorkloadPeriod>,
    /// See [`History::start`].
    pub start: Micros,
    /// The time of the latest record.
    pub end: Micros,
    /// Whether the history has an `End` record.
    pub complete: bool,
    /// The first way in which the records break the rules of the history format.
    pub format_error: Option<String>,
}

impl<'a> HistoryIndex<'a> {
    pub fn new(history: &'a History) -> HistoryIndex<'a> {
        std::thread::scope(|scope| {
            let validation = scope.spawn(|| malformed::first_format_error(&history.records));
            let mut index = builder::build(history);
            let format_error = validation.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            index.format_error = format_error.or(index.format_error);
            index
        })
    }

    /// Whether the cluster did not come back, in a scenario that allows that.
    pub fn stayed_down(&self) -> bool {
        // The members are checked at the end only if the cluster came back after all.
        let mut events = self.observations.iter().map(|record| &record.event);
        events.rfind(|event| matches!(event, Event::StayedDown | Event::FinalMembers(_))) == Some(&Event::StayedDown)
    }

    /// Returns the calls of the final read-back, and the calls for which [`Call::shows_keys`] is false. They come with
    /// their indexes, in order of invocation. They are few, so scanning them is much faster than scanning `calls`.
    pub fn uncommon_calls(&self) -> impl Iterator<Item = (usize, &Call<'a>)> {
        self.uncommon_calls.iter().map(|&index| (index as usize, &self.calls[index as usize]))
    }

    /// Returns the calls of unknown outcome, with their indexes, in order of invocation.
    pub fn unknown_calls(&self) -> impl Iterator<Item = (usize, &Call<'a>)> {
        self.uncommon_calls().filter(|(_, call)| call.effect == Effect::Unknown)
    }

    pub fn call_of(&self, answer: &Answer) -> &Call<'a> {
        &self.calls[answer.call as usize]
    }

    pub fn epoch_at(&self, at: Micros) -> usize {
        self.epochs.iter().rposition(|epoch| epoch.began <= at).unwrap_or(0)
    }

    /// Returns when the member first answered with a leader, from this time on.
    pub fn first_answer_with_leader(&self, member: &str, from: Micros) -> Option<Micros> {
        let mut later = self.polls[self.polls.partition_point(|poll| poll.at < from)..].iter();
        Some(later.find(|poll| poll.member == member && poll.status.is_some_and(|status| status.leader != 0))?.at)
    }

    /// Returns the number of voters in the latest membership that had been recorded by this time.
    pub fn voters_at(&self, at: Micros) -> Option<usize> {
        self.observations_between(0, at).iter().rev().find_map(|record| match &record.event {
            Event::Membership { members } => Some(members.iter().filter(|peer| !peer.learner).count()),
            _ => None,
        })
    }

    pub fn last_epoch(&self) -> usize {
        self.epochs.len() - 1
    }

    /// Returns the step that was running at this time.
    pub fn step_at(&self, at: Micros) -> Option<&Step<'a>> {
        self.steps.iter().rfind(|step| step.started <= at && step.ended.is_none_or(|(ended, _)| at <= ended))
    }

    /// Returns the polls that were answered, each with its status.
    pub fn statuses(&self) -> impl DoubleEndedIterator<Item = (&Poll<'a>, &'a MemberStatus)> {
        self.polls.iter().filter_map(|poll| Some((poll, poll.status?)))
    }

    /// Returns the polls up to and including this time.
    pub fn polls_until(&self, at: Micros) -> &[Poll<'a>] {
        &self.polls[..self.polls.partition_point(|poll| poll.at <= at)]
    }

    /// Returns the observations from `from` to `to`, both included.
    pub fn observations_between(&self, from: Micros, to: Micros) -> &[&'a Record] {
        let first = self.observations.partition_point(|record| record.at < from);
        let end = self.observations.partition_point(|record| record.at <= to);
        &self.observations[first..end.max(first)]
    }

    /// Returns every time at which a fault was injected or healed, in no particular order.
    pub fn fault_changes(&self) -> impl Iterator<Item = Micros> {
        self.faults.iter().flat_map(|fault| [Some(fault.injected), fault.healed]).flatten()
    }

    /// Returns the time and the description of the first `heal: last` that undid nothing while an older fault stayed.
    pub fn missed_heal(&self) -> Option<(Micros, &str)> {
        self.observations.iter().find_map(|record| match &record.event {
            Event::MissedHeal { how } => Some((record.at, how.as_str())),
            _ => None,
        })
    }

    /// Returns the logs that were cut short, the earliest first.
    pub fn logs_cut_short(&self) -> impl Iterator<Item = LogEnd> {
        self.observations.iter().filter_map(|record| match &record.event {
            Event::LogCutShort { source, role, reason } => {
                let description = format!("the log of {source} ends at {:.1} s, as {reason}", seconds(record.at));
                Some(LogEnd { at: record.at, is_of_member: *role == Role::Member, description })
            }
            _ => None,
        })
    }

    /// Whether the log of `source` has every line up to the time `until`. If not, its last lines explain nothing.
    pub fn has_whole_log(&self, source: &str, until: Micros) -> bool {
        self.log_ends.get(source).is_none_or(|end| *end > until)
    }

    /// Returns the start and the end of each `snapshot` step.
    pub fn snapshot_periods(&self) -> impl Iterator<Item = (Micros, Micros)> {
        let snapshots = self.steps.iter().filter(|step| StepKind::of(step.text) == StepKind::Snapshot);
        snapshots.map(|step| (step.started, step.ended.map_or(self.end, |(at, _)| at).max(step.started)))
    }

    /// Returns the longest election timeout of any member, or etcd's default.
    pub fn election_timeout(&self) -> Micros {
        self.recorded_election_timeout().unwrap_or(DEFAULT_ELECTION_TIMEOUT)
    }

    /// Returns the longest election timeout of any member, or `None` if the history does not record one.
    pub fn recorded_election_timeout(&self) -> Option<Micros> {
        let timeouts = self.observations.iter().filter_map(|record| match &record.event {
            Event::ElectionTimeout { timeout, .. } => Some(*timeout),
            Event::Log { role: Role::Member, line, .. } => election_timeout_in_log(line),
            _ => None,
        });
        *self.election_timeout.get_or_init(|| timeouts.max())
    }
}
