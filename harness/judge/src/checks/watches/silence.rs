//! A watch is silent if it does not deliver a change that its member already has.

use super::changes::Changes;
use super::{ended, named};
use crate::checks::Conclusion;
use crate::history::{FaultKind, Micros, WatchReply};
use crate::index::{HistoryIndex, SECOND, Watch, seconds};
use crate::judgement::FailureCode;
use crate::store::{Coverage, Violation};
use std::collections::HashMap;

/// The start of every wait does not count. etcd looks after the watches that are behind every 100 ms.
const DELIVERY_TIME: Micros = SECOND / 2;
/// A watch that ends after this much silence has not shown that it worked.
const DOUBTFUL_SILENCE: Micros = 2 * SECOND;
/// This much silence is a failure, even if the event arrives afterwards.
const FAILING_SILENCE: Micros = 5 * SECOND;

/// A time in which a watch got no further.
struct Wait {
    from: Micros,
    to: Micros,
    /// The first revision that the watch had not reached.
    needs: i64,
    /// False if the watch ended, or the history did, before it got further.
    answered: bool,
}

/// For how long a member was seen to have a revision that its watch had not delivered.
#[derive(Clone, Copy)]
struct Silence {
    from: Micros,
    to: Micros,
    length: Micros,
}

/// The worst conclusion that any watch's silence allows. Silence adds up over the watches that a client opens one after
/// another, so reopening a watch does not hide it.
pub(super) fn check(history: &HistoryIndex, coverages: &[Coverage]) -> Option<Conclusion> {
    let changes = Changes::of(history);
    let mut unfinished: HashMap<_, Silence> = HashMap::new();
    let mut doubt = None;
    for coverage in coverages {
        let watch = &history.watches[coverage.watch];
        // Without any reply, the request may never have reached the member. A client gives up on such a watch soon.
        let replied = watch.replies.iter().any(|(_, reply)| !matches!(reply, WatchReply::Closed { .. }));
        if !replied && ended(history, watch).saturating_sub(watch.opened) < FAILING_SILENCE {
            continue;
        }
        let client = (watch.epoch, watch.client, watch.keys.key, watch.keys.end);
        let mut earlier = unfinished.remove(&client).filter(|silence| silence.to <= watch.opened);
        for wait in waits(history, watch, coverage.first) {
            let before = earlier.take();
            let Some(owed) = changes.first_from(watch, wait.needs) else { continue };
            let silence = match (before, served_in_silence(history, watch, &wait, owed.revision)) {
                (Some(before), Some(now)) => {
                    Some(Silence { from: before.from, to: now.to, length: before.length + now.length })
                }
                (before, now) => before.or(now),
            };
            let missed = || format!("{} did not deliver the change at revision {}", named(watch), owed.revision);
            let in_words = |silence: Silence| {
                let length = seconds(silence.length);
                let period = format!("between {:.3} and {:.3} s", seconds(silence.from), seconds(silence.to));
                vec![format!("For {length:.1} s {period}, {}, which its member had.", missed())]
            };
            match silence {
                Some(silence) if silence.length >= FAILING_SILENCE => {
                    let code = FailureCode::WatchSilent;
                    match Conclusion::slow(history, silence.from, Violation::new(silence.to, code, in_words(silence))) {
                        broken @ Conclusion::Broken(_) => return Some(broken),
                        excused => _ = doubt.get_or_insert(excused),
                    }
                    continue;
                }
                _ if wait.answered => continue,
                Some(silence) if silence.length >= DOUBTFUL_SILENCE => {
                    doubt.get_or_insert_with(|| fell_silent(in_words(silence)));
                }
                _ if is_unexplained(history, watch, wait.from.max(owed.known), wait.to) => {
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

pub(super) fn fell_silent(details: Vec<String>) -> Conclusion {
    Conclusion::Unsure("watched keys were written after their watches fell silent".to_owned(), details)
}

/// The whole life of a watch that begins at revision `first`, cut wherever it got further.
fn waits(history: &HistoryIndex, watch: &Watch, first: i64) -> Vec<Wait> {
    let mut waits = Vec::new();
    let mut from = watch.opened;
    let mut needs = first;
    for &(at, reply) in &watch.replies {
        let reached = match reply {
            WatchReply::Events(events) => events.last().map(|event| event.revision),
            WatchReply::Progress { revision } => Some(*revision),
            WatchReply::Compacted { .. } => Some(i64::MAX),
            WatchReply::Created { .. } | WatchReply::Closed { .. } => None,
        };
        if let Some(reached) = reached.filter(|reached| *reached >= needs) {
            waits.push(Wait { from, to: at, needs, answered: true });
            from = at;
            needs = reached.saturating_add(1);
        }
    }
    waits.push(Wait { from, to: ended(history, watch), needs, answered: false });
    waits
}

/// The part of a wait in which replies and statuses show the watch's member at `revision` or later.
fn served_in_silence(history: &HistoryIndex, watch: &Watch, wait: &Wait, revision: i64) -> Option<Silence> {
    let from = wait.from.saturating_add(DELIVERY_TIME);
    if from >= wait.to {
        return None;
    }
    let polls = history.polls[history.polls.partition_point(|poll| poll.at < wait.from)..].iter();
    let polls = polls.take_while(|poll| poll.at <= wait.to).filter(|poll| poll.member == watch.member);
    // Once a member has not answered, the watch's connection may be dead although a newer connection works.
    let to = polls.clone().find(|poll| poll.status.is_none()).map_or(wait.to, |poll| poll.at);

    let statuses = polls.filter(|poll| poll.status.is_some_and(|status| status.revision >= revision));
    let replies = history.answers[history.answers.partition_point(|answer| answer.at < from)..].iter();
    let replies = replies
        .take_while(|answer| answer.at <= to)
        .filter(|answer| answer.revision >= revision && history.calls[answer.call as usize].member() == watch.member);
    let mut seen: Vec<Micros> = statuses.map(|poll| poll.at).chain(replies.map(|answer| answer.at)).collect();
    seen.retain(|at| (from..=to).contains(at));
    seen.sort_unstable();

    let counted = seen.windows(2).filter(|pair| !is_held_up(history, watch, pair[0], pair[1]));
    counted.map(|pair| Silence { from: pair[0], to: pair[1], length: pair[1] - pair[0] }).reduce(|sum, next| Silence {
        from: sum.from,
        to: next.to,
        length: sum.length + next.length,
    })
}

/// Whether a fault on the watch's member could have delayed its messages between these moments. TCP backs off while
/// packets are lost, so a connection can stay stuck after the healing for as long as the fault had lasted.
fn is_held_up(history: &HistoryIndex, watch: &Watch, from: Micros, to: Micros) -> bool {
    history.faults.iter().any(|fault| {
        let healed = fault.healed.unwrap_or(Micros::MAX);
        let endured = healed.saturating_sub(fault.injected.max(watch.opened));
        // A member that answers after it was killed is a new process, whether or not the kill has been healed.
        !matches!(fault.kind, FaultKind::Kill | FaultKind::KillProcess | FaultKind::KillPod(_))
            && fault.members.iter().any(|member| member == watch.member)
            && fault.injected <= to
            && from <= healed.saturating_add(endured)
    })
}

/// Whether a watch was long behind between these moments, with no fault to blame and no status of its member to go by.
fn is_unexplained(history: &HistoryIndex, watch: &Watch, from: Micros, to: Micros) -> bool {
    let ended_by_restore = history.epochs.get(watch.epoch + 1).is_some_and(|next| next.began <= to);
    to.saturating_sub(from) >= DELIVERY_TIME + DOUBTFUL_SILENCE
        && !ended_by_restore
        && !history.faults.iter().any(|fault| fault.injected <= to && fault.healed.is_none_or(|healed| healed >= from))
        && !history.polls.iter().any(|poll| poll.member == watch.member)
}
