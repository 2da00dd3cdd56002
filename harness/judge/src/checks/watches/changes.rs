//! The changes that are known to have happened in each watched range.

use crate::history::{Micros, Op, OpResult, WatchReply};
use crate::index::{Call, HistoryIndex, KeyRange, Watch};
use std::collections::HashMap;

#[derive(Clone, Copy)]
pub(super) struct Change {
    pub revision: i64,
    /// When a client first heard of it.
    pub known: Micros,
}

#[derive(PartialEq, Eq, Hash)]
struct Range<'a> {
    epoch: usize,
    key: &'a str,
    end: Option<&'a str>,
}

/// Acknowledged writes, and whatever else any watch of the range delivered, in order of revision.
pub(super) struct Changes<'a>(HashMap<Range<'a>, Vec<Change>>);

impl<'a> Range<'a> {
    fn of(watch: &Watch<'a>) -> Self {
        Range { epoch: watch.epoch, key: watch.keys.key, end: watch.keys.end }
    }
}

impl<'a> Changes<'a> {
    pub fn of(history: &HistoryIndex<'a>) -> Self {
        let mut ranges: HashMap<_, Vec<Change>> = HashMap::new();
        for watch in &history.watches {
            let changes = ranges.entry(Range::of(watch)).or_default();
            for &(known, reply) in &watch.replies {
                if let WatchReply::Events(events) = reply {
                    changes.extend(events.iter().map(|event| Change { revision: event.revision, known }));
                }
            }
        }
        for (range, changes) in &mut ranges {
            let keys = KeyRange { key: range.key, end: range.end };
            let writes = writes(history, keys).filter(|call| call.epoch() == range.epoch);
            changes.extend(writes.map(|call| Change { revision: call.revision, known: call.returned }));
            changes.sort_by_key(|change| (change.revision, change.known));
        }
        Changes(ranges)
    }

    /// The first change to the watch's keys at `revision` or later.
    pub fn first_from(&self, watch: &Watch<'a>, revision: i64) -> Option<Change> {
        let changes = self.0.get(&Range::of(watch))?;
        changes.get(changes.partition_point(|change| change.revision < revision)).copied()
    }
}

/// The acknowledged calls that certainly changed one of these keys, in order of their replies.
pub(super) fn writes<'r, 'a>(
    history: &'r HistoryIndex<'a>,
    keys: KeyRange<'r>,
) -> impl DoubleEndedIterator<Item = &'r Call<'a>> {
    let calls = history.answers.iter().filter(|answer| answer.wrote).map(|answer| &history.calls[answer.call as usize]);
    calls.filter(move |call| {
        let results = call.reply().map_or(&[][..], |reply| &reply.results);
        call.ops(call.compares_held).iter().zip(results).any(|(op, result)| {
            matches!(result, OpResult::Put | OpResult::Delete { deleted: 1.. }) && is_within(op, keys)
        })
    })
}

fn is_within(op: &Op, keys: KeyRange) -> bool {
    let range = KeyRange::of(op);
    let ends_within = |end: &str| keys.end.is_some_and(|limit| limit == "\0" || (end != "\0" && end <= limit));
    keys.contains(range.key) && range.end.is_none_or(ends_within)
}
