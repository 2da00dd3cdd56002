//! Checks each watch's replies against its earlier replies: revisions only go up, no event comes twice, a revision is
//! not split over messages, and progress and compaction replies agree with the events.

use super::ends_watch;
use crate::history::{Micros, WatchEvent, WatchReply};
use crate::index::{HistoryIndex, Watch, seconds};
use crate::judgement::FailureCode;
use crate::store::{Coverage, Violation};
use std::collections::HashSet;

/// Returns the range of revisions that each watch covers, and the earliest violation of the rules above. A watch that
/// breaks a rule gets no range.
pub(in crate::checks) fn coverages(history: &HistoryIndex) -> (Vec<Coverage>, Option<Violation>) {
    let mut coverages = Vec::new();
    let mut violations = Vec::new();
    let mut positions: Vec<Position> = Vec::new();
    for (index, watch) in history.watches.iter().enumerate() {
        let resumed = watch.resumes.filter(|&resumed| history.watches[resumed].epoch == watch.epoch);
        let mut position = Position::start(watch, resumed.map(|resumed| positions[resumed]));
        let outcome = watch.replies.iter().try_for_each(|&(at, reply)| position.advance(watch, at, reply));
        match (outcome, position.first) {
            (Ok(()), Some(first)) => coverages.push(Coverage { watch: index, first, last: position.last() }),
            (Ok(()), None) => {}
            (Err(violation), _) => violations.push(violation),
        }
        positions.push(position);
    }
    (coverages, violations.into_iter().min_by_key(|violation| violation.at))
}

/// How far a watch has got.
#[derive(Clone, Copy, Default)]
struct Position {
    /// The first revision that the watch must deliver, once that is known.
    first: Option<i64>,
    /// The revision of the last event of this watch, or of the watch that it resumes.
    last_event: i64,
    last_progress: i64,
    compacted: bool,
    has_replied: bool,
    ended: bool,
}

struct BadReply {
    code: FailureCode,
    /// What the watch did, as the end of a sentence.
    action: String,
}

fn bad_reply(code: FailureCode, action: impl Into<String>) -> Result<(), BadReply> {
    Err(BadReply { code, action: action.into() })
}

impl Position {
    fn start(watch: &Watch, resumed: Option<Position>) -> Position {
        let requested = (watch.from > 0).then_some(watch.from);
        let Some(resumed) = resumed.filter(|resumed| !resumed.compacted) else {
            return Position { first: requested, ..Position::default() };
        };
        let first_undelivered = resumed.first.map(|first| first.max(resumed.last().saturating_add(1)));
        let first = requested.into_iter().chain(first_undelivered).min();
        Position { first, last_event: resumed.last_event, ..Position::default() }
    }

    /// Returns the revision up to which the watch claims to have delivered everything.
    fn last(&self) -> i64 {
        self.last_event.max(self.last_progress)
    }

    /// Returns the lowest revision that etcd may think the watch still needs. A progress notification does not raise
    /// this revision. So a member that loads a snapshot may cancel a watch as compacted, even if the watch had reported
    /// progress beyond the compaction.
    fn next_needed(&self) -> Option<i64> {
        self.first.map(|first| first.max(self.last_event.saturating_add(1)))
    }

    fn advance(&mut self, watch: &Watch, at: Micros, reply: &WatchReply) -> Result<(), Violation> {
        let result = self.add_reply(watch, reply);
        self.has_replied = true;
        self.ended |= ends_watch(reply);
        result.map_err(|BadReply { code, action }| {
            Violation::new(at, code, vec![format!("At {:.3} s, {watch} {action}.", seconds(at))])
        })
    }

    fn add_reply(&mut self, watch: &Watch, reply: &WatchReply) -> Result<(), BadReply> {
        match reply {
            WatchReply::Closed { .. } => Ok(()),
            _ if self.ended => bad_reply(FailureCode::WatchWentOnAfterEnd, "sent another message"),
            WatchReply::Created { .. } if self.has_replied => {
                bad_reply(FailureCode::WatchCreatedLate, "reported its creation after another message")
            }
            // An empty store is at revision 1.
            WatchReply::Created { revision } | WatchReply::Progress { revision } if *revision < 1 => {
                bad_reply(FailureCode::WatchInvalidRevision, format!("reported revision {revision}"))
            }
            WatchReply::Created { revision } => {
                self.first.get_or_insert(revision.saturating_add(1));
                Ok(())
            }
            WatchReply::Events(events) => {
                let mut by_revision = events.chunk_by(|a, b| a.revision == b.revision);
                by_revision.try_for_each(|events| self.add_events(watch, events))
            }
            WatchReply::Progress { revision } => self.add_progress(watch, *revision),
            WatchReply::Compacted { revision } => self.add_compaction(*revision),
        }
    }

    fn add_progress(&mut self, watch: &Watch, revision: i64) -> Result<(), BadReply> {
        let went_back = |after: String| {
            bad_reply(
                FailureCode::ProgressWentBack,
                format!("reported progress up to revision {revision}, after {after}"),
            )
        };
        // The last event may have come from the earlier watch that this one resumes. This watch's member may not have
        // reached that event yet, and may then rightly report a lower revision.
        if revision < self.last_event && self.last_event >= watch.from {
            return went_back(format!("an event at revision {}", self.last_event));
        }
        if revision < self.last_progress {
            return went_back(format!("progress up to {}", self.last_progress));
        }
        self.last_progress = revision;
        Ok(())
    }

    fn add_compaction(&mut self, revision: i64) -> Result<(), BadReply> {
        // A compaction removes only the revisions before `revision`.
        if let Some(needed) = self.next_needed().filter(|needed| revision <= *needed) {
            let action =
                format!("reported a compaction to revision {revision}, but needed nothing before revision {needed}");
            return bad_reply(FailureCode::WatchWronglyCancelled, action);
        }
        self.compacted = true;
        Ok(())
    }

    /// `events` are all the events of one revision in one message.
    fn add_events(&mut self, watch: &Watch, events: &[WatchEvent]) -> Result<(), BadReply> {
        let key = &events[0].key;
        let revision = events[0].revision;
        let out_of_order = |code, why: &str| bad_reply(code, format!("delivered {key} at revision {revision}, {why}"));
        if revision < self.last_event {
            return out_of_order(
                FailureCode::WatchWentBack,
                &format!("after an event at revision {}", self.last_event),
            );
        } else if revision == self.last_event {
            return out_of_order(FailureCode::WatchRepeatedRevision, "which an earlier message already had");
        } else if revision <= self.last_progress {
            let why = format!("after reporting progress up to revision {}", self.last_progress);
            return out_of_order(FailureCode::ProgressOvertookEvent, &why);
        } else if revision < watch.from {
            let why = format!("although it was to start at revision {}", watch.from);
            return out_of_order(FailureCode::WatchBeganEarly, &why);
        }
        let mut delivered = HashSet::new();
        for WatchEvent { key, .. } in events {
            if !watch.keys.contains(key) {
                return bad_reply(FailureCode::WatchKeyOutOfRange, format!("delivered {key} at revision {revision}"));
            } else if !delivered.insert(key) {
                return bad_reply(
                    FailureCode::WatchDuplicateEvent,
                    format!("delivered {key} at revision {revision} twice"),
                );
            }
        }
        self.first = Some(self.first.map_or(revision, |first| first.min(revision)));
        self.last_event = revision;
        Ok(())
    }
}
