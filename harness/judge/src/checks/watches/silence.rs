//! Checks that no watch stays *silent*, which means that the watch's member has a change and the watch does not deliver
//! it.

use super::changes::{Changes, WatchedRange};
use super::ended;
use crate::checks::Conclusion;
use crate::history::{FaultClass, FaultKind, Micros, ProcessEnd, WatchReply};
use crate::index::{HistoryIndex, SECOND, Watch, seconds};
use crate::judgement::FailureCode;
use crate::store::{Coverage, Violation};
use std::collections::HashMap;
use std::ops::Range;

/// This much of every wait is normal, and does not count. etcd syncs the watches that are behind every 100 ms.
const DELIVERY_TIME: Micros = SECOND / 2;
/// If a watch ends after this much silence, the check is inconclusive.
const DOUBTFUL_SILENCE: Micros = 2 * SECOND;
/// This much silence is a failure, even if the event arrives afterwards.
const FAILING_SILENCE: Micros = 5 * SECOND;

/// A period in which a watch got to no new revision.
struct Wait {
    from: Micros,
    to: Micros,
    /// The first revision that the watch had not reached.
    next_revision: i64,
    /// True if the wait ended with a reply, and false if the watch or the history ended first.
    answered: bool,
}

/// The member that a watch was opened on, and when.
#[derive(Clone, Copy)]
pub(in crate::checks) struct Connection<'a> {
    pub member: &'a str,
    pub opened: Micros,
}

/// A period in which a member was seen to have a revision that its watch had not delivered.
#[derive(Clone, Copy)]
struct Silence {
    from: Micros,
    to: Micros,
    /// This can be less than the time between `from` and `to`, because it leaves out the periods in which a fault could
    /// have delayed the watch.
    length: Micros,
}

impl Silence {
    fn followed_by(self, later: Silence) -> Silence {
        Silence { from: self.from, to: later.to, length: self.length + later.length }
    }

    /// `missed` says which watch did not deliver which change.
    fn conclusion(self, history: &HistoryIndex, missed: &str) -> Conclusion {
        let period = format!("between {:.3} and {:.3} s", seconds(self.from), seconds(self.to));
        let words = vec![format!("For {:.1} s {period}, {missed}, which its member had.", seconds(self.length))];
        if self.length < FAILING_SILENCE {
            return fell_silent(words);
        }
        Conclusion::failed_unless_starved(history, self.from, Violation::new(self.to, FailureCode::WatchSilent, words))
    }
}

/// Returns the worst conclusion about any watch's silence. Silence adds up over the watches that a client opens one
/// after another, so reopening a watch does not hide the silence.
pub(super) fn check(history: &HistoryIndex, coverages: &[Coverage]) -> Option<Conclusion> {
    let changes = Changes::of(history);
    // For each client and range, the silence that was still going on when the client's last watch of that range ended.
    let mut unfinished: HashMap<_, Silence> = HashMap::new();
    let mut doubt = None;
    for coverage in coverages {
        let watch = &history.watches[coverage.watch];
        // If the watch got no reply, its request may never have reached the member. A client soon gives up on such a
        // watch.
        let replied = watch.replies.iter().any(|(_, reply)| !matches!(reply, WatchReply::Closed { .. }));
        if !replied && ended(history, watch).saturating_sub(watch.opened) < FAILING_SILENCE {
            continue;
        }
        let client = (watch.client, WatchedRange::of(watch));
        let mut earlier = unfinished.remove(&client).filter(|silence| silence.to <= watch.opened);
        let connection = Connection { member: watch.member, opened: watch.opened };
        for wait in waits(history, watch, coverage.first) {
            let before = earlier.take();
            let Some(undelivered) = changes.first_from(watch, wait.next_revision) else {
                // A watch that starts after the last change says nothing about the silence before it.
                unfinished.extend(before.map(|silence| (client, silence)));
                continue;
            };
            let silence = match (before, silence_during(history, connection, wait.from..wait.to, undelivered.revision))
            {
                (Some(before), Some(now)) => Some(before.followed_by(now)),
                (before, now) => before.or(now),
            };
            let missed = || format!("{watch} did not deliver the change at revision {}", undelivered.revision);
            match silence {
                Some(silence) if silence.length >= FAILING_SILENCE => {
                    match silence.conclusion(history, &missed()) {
                        failed @ Conclusion::Failed(_) => return Some(failed),
                        doubtful => _ = doubt.get_or_insert(doubtful),
                    }
                    continue;
                }
                _ if wait.answered => continue,
                Some(silence) if silence.length >= DOUBTFUL_SILENCE => {
                    doubt.get_or_insert_with(|| silence.conclusion(history, &missed()));
                }
                _ if is_unexplained(history, watch, wait.from.max(undelivered.known), wait.to) => {
                    doubt.get_or_insert_with(|| {
                        fell_silent(vec![format!("By {:.3} s, {}.", seconds(wait.to), missed())])
                    });
                }
                _ => {}
            }
            unfinished.extend(silence.map(|silence| (client, silence)));
        }
    }
    doubt
}

/// Judges the wait of an `api` client for its watch to reach `revision`. `answered` says whether the watch did.
pub(in crate::checks) fn check_wait(
    history: &HistoryIndex,
    connection: Connection,
    wait: Range<Micros>,
    revision: i64,
    answered: bool,
) -> Option<Conclusion> {
    let limit = if answered { FAILING_SILENCE } else { DOUBTFUL_SILENCE };
    let waited = Some(wait.end.saturating_sub(wait.start)).filter(|waited| *waited >= limit)?;
    // A poll that the member missed before the wait may have left the connection dead too.
    let mut silence = silence_during(history, connection, connection.opened..wait.end, revision)?;
    silence.length = silence.length.min(waited);
    let missed = format!("a watch through {} did not catch up with revision {revision}", connection.member);
    (silence.length >= limit).then(|| silence.conclusion(history, &missed))
}

pub(super) fn fell_silent(details: Vec<String>) -> Conclusion {
    Conclusion::TooLittleEvidence("watched keys were written after their watches fell silent".to_owned(), details)
}

/// Splits the life of a watch into waits. Each reply that reaches a new revision ends one wait and starts the next.
/// `first` is the first revision that the watch must deliver.
fn waits(history: &HistoryIndex, watch: &Watch, first: i64) -> Vec<Wait> {
    let mut waits = Vec::new();
    let mut from = watch.opened;
    let mut next_revision = first;
    for &(at, reply) in &watch.replies {
        let reached = match reply {
            WatchReply::Events(events) => events.last().map(|event| event.revision),
            WatchReply::Progress { revision } => Some(*revision),
            WatchReply::Compacted { .. } => Some(i64::MAX),
            WatchReply::Created { .. } | WatchReply::Closed { .. } => None,
        };
        if let Some(reached) = reached.filter(|reached| *reached >= next_revision) {
            waits.push(Wait { from, to: at, next_revision, answered: true });
            from = at;
            next_revision = reached.saturating_add(1);
        }
    }
    waits.push(Wait { from, to: ended(history, watch), next_revision, answered: false });
    waits
}

/// Returns the part of a wait in which replies and statuses show that the watch's member had `revision`.
fn silence_during(
    history: &HistoryIndex,
    connection: Connection,
    wait: Range<Micros>,
    revision: i64,
) -> Option<Silence> {
    let from = wait.start.saturating_add(DELIVERY_TIME);
    if from >= wait.end {
        return None;
    }
    let polls = history.polls[history.polls.partition_point(|poll| poll.at < wait.start)..].iter();
    let polls = polls.take_while(|poll| poll.at <= wait.end).filter(|poll| poll.member == connection.member);
    // After the member has failed to answer a poll, the watch's connection may be dead although a newer connection
    // works.
    let to = polls.clone().find(|poll| poll.status.is_none()).map_or(wait.end, |poll| poll.at);

    let statuses = polls.filter(|poll| poll.status.is_some_and(|status| status.revision >= revision));
    let replies = history.answers[history.answers.partition_point(|answer| answer.at < from)..].iter();
    let replies = replies
        .take_while(|answer| answer.at <= to)
        .filter(|answer| answer.revision >= revision && history.call_of(answer).member() == connection.member);
    let mut seen: Vec<Micros> = statuses.map(|poll| poll.at).chain(replies.map(|answer| answer.at)).collect();
    seen.retain(|at| (from..=to).contains(at));
    seen.sort_unstable();

    let intervals = seen.windows(2).map(|pair| Silence { from: pair[0], to: pair[1], length: pair[1] - pair[0] });
    let unexcused = intervals.filter(|interval| !could_fault_delay(history, connection, interval.from, interval.to));
    unexcused.reduce(Silence::followed_by)
}

/// Whether a fault on the watch's member could have delayed its messages between these moments. TCP backs off while
/// packets are lost, so a connection can stay stuck after the healing for as long as the fault had lasted.
fn could_fault_delay(history: &HistoryIndex, connection: Connection, from: Micros, to: Micros) -> bool {
    history.faults.iter().any(|fault| {
        let healed = fault.healed.unwrap_or(Micros::MAX);
        let fault_duration = healed.saturating_sub(fault.injected.max(connection.opened));
        // A kill does not count as a delay. A member that answers after a kill is a new process, even if the kill has
        // not been healed. So is a member that answers after its node was lost.
        let info = fault.kind.info();
        let is_kill = info.class == FaultClass::Process && info.process_end == ProcessEnd::Killed;
        let only_kills = is_kill || *fault.kind == FaultKind::LoseNode;
        !only_kills
            && fault.targets(connection.member)
            && fault.injected <= to
            && from <= healed.saturating_add(fault_duration)
    })
}

/// Whether a watch was behind for a long time, although no fault was active and no restore ended it. This applies only
/// if the watch's member was never polled, so that its silence cannot be measured.
fn is_unexplained(history: &HistoryIndex, watch: &Watch, from: Micros, to: Micros) -> bool {
    let ended_by_restore = history.epochs.get(watch.epoch + 1).is_some_and(|next| next.began <= to);
    to.saturating_sub(from) >= DELIVERY_TIME + DOUBTFUL_SILENCE
        && !ended_by_restore
        && !history.faults.iter().any(|fault| fault.injected <= to && fault.healed.is_none_or(|healed| healed >= from))
        && !history.polls.iter().any(|poll| poll.member == watch.member)
}
