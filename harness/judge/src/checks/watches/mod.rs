//! Each watch is ordered, has no duplicates, keeps a revision in one message, resumes where the last left off, and
//! sends honest progress and compaction replies. Gaps, invented events and revisions from the future show when its
//! coverage is replayed.

mod changes;
mod claims;
mod silence;
mod untested;

use super::Conclusion;
use super::linearizability::conclude;
use crate::history::{Micros, WatchEvent, WatchReply};
use crate::index::{HistoryIndex, Watch, count, seconds};
use crate::judgement::FailureCode;
use crate::store::{Coverage, Explanation, Violation};

/// How far a watch has got.
#[derive(Clone, Copy, Default)]
struct Position {
    /// The first revision that it owes, once that is known.
    first: Option<i64>,
    /// The revision of its last event, or of the last event of the watch that it resumes.
    event: i64,
    progress: i64,
    compacted: bool,
    /// Whether etcd has sent it anything.
    begun: bool,
    ended: bool,
}

/// The coverage of every watch that is in order, and the first violation among the others.
pub(super) fn coverages(history: &HistoryIndex) -> (Vec<Coverage>, Option<Violation>) {
    let (mut coverages, mut violations) = (Vec::new(), Vec::new());
    let mut positions: Vec<Position> = Vec::new();
    for (index, watch) in history.watches.iter().enumerate() {
        let resumed = watch.resumes.filter(|&resumed| history.watches[resumed].epoch == watch.epoch);
        let mut position = Position::start(watch, resumed.map(|resumed| positions[resumed]));
        match watch.replies.iter().try_for_each(|&(at, reply)| position.advance(watch, at, reply)) {
            Ok(()) => {
                coverages.extend(position.first.map(|first| Coverage { watch: index, first, last: position.last() }))
            }
            Err(violation) => violations.push(violation),
        }
        positions.push(position);
    }
    (coverages, violations.into_iter().min_by_key(|violation| violation.at))
}

pub(super) fn check(
    history: &HistoryIndex,
    coverages: &[Coverage],
    disorder: Option<Violation>,
    replayed: Option<Explanation>,
) -> Option<Conclusion> {
    if history.watches.is_empty() {
        return untested::missing_watch(history);
    }
    if let Some(violation) = disorder {
        return Some(Conclusion::Broken(violation));
    }
    let events: usize = coverages.iter().map(|coverage| coverage.events(history).count()).sum();
    let success = format!("{} came in order and without gaps", count(events, "event"));
    if !matches!(replayed, Some(Explanation::Explained)) {
        return Some(conclude(replayed, success));
    }
    let false_claim = claims::created_ahead(history).or_else(|| claims::wrong_past(history, coverages));
    false_claim
        .map(Conclusion::Broken)
        .or_else(|| silence::check(history, coverages))
        .or_else(|| untested::not_caught_up(history, coverages))
        .or_else(|| untested::abandoned_watch(history))
        .or_else(|| untested::silent_range(history, coverages))
        .or_else(|| untested::missing_watch(history))
        .or_else(|| if events == 0 { untested::missing_events(history) } else { Some(Conclusion::Holds(success)) })
}

/// `watch 7 (of [/quorate/a, /quorate/b) through etcd-0)`.
pub(super) fn named(watch: &Watch) -> String {
    format!("watch {} (of {} through {})", watch.id, watch.keys, watch.member)
}

/// When the watch was closed or cancelled. One that never was lasts until a restore, or to the end of the history.
pub(super) fn ended(history: &HistoryIndex, watch: &Watch) -> Micros {
    let closed = watch.replies.iter().find(|(_, reply)| is_last(reply)).map(|(at, _)| *at);
    closed.unwrap_or_else(|| history.epochs.get(watch.epoch + 1).map_or(history.end, |next| next.began))
}

fn is_last(reply: &WatchReply) -> bool {
    matches!(reply, WatchReply::Closed { .. } | WatchReply::Compacted { .. })
}

impl Position {
    fn start(watch: &Watch, resumed: Option<Position>) -> Position {
        let asked = (watch.from > 0).then_some(watch.from);
        let Some(resumed) = resumed.filter(|resumed| !resumed.compacted) else {
            return Position { first: asked, ..Position::default() };
        };
        let owed = resumed.first.map(|first| first.max(resumed.last().saturating_add(1)));
        Position { first: asked.into_iter().chain(owed).min(), event: resumed.event, ..Position::default() }
    }

    fn last(&self) -> i64 {
        self.event.max(self.progress)
    }

    /// The lowest revision that etcd may hold to be the watch's next. Progress does not move that on, so a member that
    /// loads a snapshot may cancel a watch over a compaction that its progress had already passed.
    fn needs(&self) -> Option<i64> {
        self.first.map(|first| first.max(self.event.saturating_add(1)))
    }

    fn advance(&mut self, watch: &Watch, at: Micros, reply: &WatchReply) -> Result<(), Violation> {
        let result = match reply {
            WatchReply::Closed { .. } => Ok(()),
            _ if self.ended => Err((FailureCode::WatchWentOnAfterEnd, "sent another message".to_owned())),
            WatchReply::Created { .. } if self.begun => {
                Err((FailureCode::WatchCreatedLate, "reported its creation after another message".to_owned()))
            }
            // An empty store is at revision 1.
            WatchReply::Created { revision } | WatchReply::Progress { revision } if *revision < 1 => {
                Err((FailureCode::WatchInvalidRevision, format!("reported revision {revision}")))
            }
            WatchReply::Created { revision } => {
                self.first.get_or_insert(revision.saturating_add(1));
                Ok(())
            }
            WatchReply::Events(events) => {
                let mut messages = events.chunk_by(|a, b| a.revision == b.revision);
                messages.try_for_each(|revision| self.deliver(watch, revision))
            }
            // A member that lags behind the start of a watch honestly reports its own revision.
            WatchReply::Progress { revision } if *revision < self.event && self.event >= watch.from => Err((
                FailureCode::ProgressWentBack,
                format!("reported progress up to revision {revision}, after an event at revision {}", self.event),
            )),
            WatchReply::Progress { revision } if *revision < self.progress => Err((
                FailureCode::ProgressWentBack,
                format!("reported progress up to revision {revision}, after progress up to {}", self.progress),
            )),
            WatchReply::Progress { revision } => {
                self.progress = *revision;
                Ok(())
            }
            // A compaction keeps its own revision.
            WatchReply::Compacted { revision } if let Some(needs) = self.needs().filter(|needs| revision <= needs) => {
                Err((
                    FailureCode::WatchWronglyCancelled,
                    format!("reported a compaction to revision {revision}, but needed nothing before revision {needs}"),
                ))
            }
            WatchReply::Compacted { .. } => {
                self.compacted = true;
                Ok(())
            }
        };
        self.begun = true;
        self.ended |= is_last(reply);
        result.map_err(|(code, did)| {
            Violation::new(at, code, vec![format!("At {:.3} s, {} {did}.", seconds(at), named(watch))])
        })
    }

    /// Takes all the events of one revision in one message.
    fn deliver(&mut self, watch: &Watch, events: &[WatchEvent]) -> Result<(), (FailureCode, String)> {
        let WatchEvent { key, revision, .. } = &events[0];
        let broken = |code, why: String| Err((code, format!("delivered {key} at revision {revision}, {why}")));
        if *revision < self.event {
            return broken(FailureCode::WatchWentBack, format!("after an event at revision {}", self.event));
        } else if *revision == self.event {
            return broken(FailureCode::WatchRepeatedRevision, "which an earlier message already had".to_owned());
        } else if *revision <= self.progress {
            let why = format!("after reporting progress up to revision {}", self.progress);
            return broken(FailureCode::ProgressOvertookEvent, why);
        } else if *revision < watch.from {
            return broken(
                FailureCode::WatchBeganEarly,
                format!("although it was to start at revision {}", watch.from),
            );
        }
        let mut delivered = std::collections::HashSet::new();
        for event in events {
            let did = |how| format!("delivered {} at revision {revision}{how}", event.key);
            if !watch.keys.contains(&event.key) {
                return Err((FailureCode::WatchKeyOutOfRange, did("")));
            } else if !delivered.insert(&event.key) {
                return Err((FailureCode::WatchDuplicateEvent, did(" twice")));
            }
        }
        self.first = Some(self.first.map_or(*revision, |first| first.min(*revision)));
        self.event = *revision;
        Ok(())
    }
}
