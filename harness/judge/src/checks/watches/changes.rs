//! The changes that are known to have happened in each watched range.

use crate::history::{Micros, Op, WatchReply};
use crate::index::{Call, HistoryIndex, KeyRange, NO_END, Watch};
use std::collections::HashMap;

#[derive(Clone, Copy)]
pub(super) struct Change {
    pub revision: i64,
    /// When a client learnt of the change.
    pub known: Micros,
}

/// A range of keys in one epoch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct WatchedRange<'a> {
    pub epoch: usize,
    pub keys: KeyRange<'a>,
}

/// For each watched range, in order of revision: the acknowledged writes to that range, and the events that any watch
/// of the range delivered.
pub(super) struct Changes<'a>(HashMap<WatchedRange<'a>, Vec<Change>>);

impl<'a> WatchedRange<'a> {
    pub fn of(watch: &Watch<'a>) -> Self {
        WatchedRange { epoch: watch.epoch, keys: watch.keys }
    }
}

impl<'a> Changes<'a> {
    pub fn of(history: &HistoryIndex<'a>) -> Self {
        let mut ranges: HashMap<_, Vec<Change>> = HashMap::new();
        for watch in &history.watches {
            let changes = ranges.entry(WatchedRange::of(watch)).or_default();
            for &(known, reply) in &watch.replies {
                if let WatchReply::Events(events) = reply {
                    changes.extend(events.iter().map(|event| Change { revision: event.revision, known }));
                }
            }
        }
        for (range, changes) in &mut ranges {
            let writes = writes(history, range.keys).filter(|call| call.epoch() == range.epoch);
            changes.extend(writes.map(|call| Change { revision: call.revision, known: call.returned }));
            changes.sort_by_key(|change| (change.revision, change.known));
        }
        Changes(ranges)
    }

    /// Returns the first change to the watch's keys at `revision` or later.
    pub fn first_from(&self, watch: &Watch<'a>, revision: i64) -> Option<Change> {
        let changes = self.0.get(&WatchedRange::of(watch))?;
        changes.get(changes.partition_point(|change| change.revision < revision)).copied()
    }
}

/// Returns the acknowledged calls that certainly changed one of these keys, in order of their replies.
pub(super) fn writes<'r, 'a>(
    history: &'r HistoryIndex<'a>,
    keys: KeyRange<'r>,
) -> impl DoubleEndedIterator<Item = &'r Call<'a>> {
    let calls = history.answers.iter().filter(|answer| answer.wrote).map(|answer| history.call_of(answer));
    calls.filter(move |call| {
        let results = call.reply().map_or(&[][..], |reply| &reply.results);
        call.executed_ops().iter().zip(results).any(|(op, result)| result.changed_keys() && is_within(op, keys))
    })
}

/// Whether every key of the operation is in `keys`.
fn is_within(op: &Op, keys: KeyRange) -> bool {
    let range = KeyRange::of(op);
    let ends_within = |end: &str| keys.end.is_some_and(|limit| limit == NO_END || (end != NO_END && end <= limit));
    keys.contains(range.key) && range.end.is_none_or(ends_within)
}
