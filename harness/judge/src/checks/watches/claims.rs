//! What a watch says beside the changes themselves: the revision at which it was created, whether an event created its
//! key, and what the key held before. These checks rely on the watches having no gaps.

use super::named;
use crate::history::{Micros, Op, WatchEvent, WatchReply};
use crate::index::{Effect, HistoryIndex, KeyRange, Watch, seconds};
use crate::judgement::FailureCode;
use crate::store::{Coverage, Violation};
use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};

/// A member has applied the revision at which it creates a watch, so no later linearizable call can be older.
pub(super) fn created_ahead(history: &HistoryIndex) -> Option<Violation> {
    struct Creation<'r, 'a> {
        at: Micros,
        revision: i64,
        watch: &'r Watch<'a>,
    }
    let mut creations = Vec::new();
    for watch in &history.watches {
        if let Some(&(at, &WatchReply::Created { revision })) = watch.replies.first() {
            creations.push(Creation { at, revision, watch });
        }
    }
    creations.sort_by_key(|creation| creation.at);
    let mut creations = creations.iter().peekable();
    let mut highest: Option<&Creation> = None;
    for call in history.calls.iter().filter(|call| call.is_linearizable()) {
        while let Some(creation) = creations.next_if(|creation| creation.at < call.invoked) {
            highest = highest.into_iter().chain([creation]).max_by_key(|known| (known.watch.epoch, known.revision));
        }
        let found = call.revision.saturating_sub(i64::from(call.effect == Effect::Wrote));
        if let Some(Creation { at, revision, watch }) = highest
            && watch.epoch == call.epoch()
            && found < *revision
        {
            let words = vec![
                format!("At {:.3} s, {} was created at revision {revision}.", seconds(*at), named(watch)),
                format!("{call} began after that, and found the store at revision {found}."),
            ];
            return Some(Violation::new(call.returned, FailureCode::WatchCreatedAhead, words));
        }
    }
    None
}

/// Holds each event against the one before it on the same key, in this watch or in those that it resumes.
pub(super) fn wrong_past(history: &HistoryIndex, coverages: &[Coverage]) -> Option<Violation> {
    let puts = LazyCell::new(|| Puts::of(history));
    let mut left_off: HashMap<usize, HashMap<&str, &WatchEvent>> = HashMap::new();
    for coverage in coverages {
        let watch = &history.watches[coverage.watch];
        let resumed = watch.resumes.filter(|&resumed| history.watches[resumed].epoch == watch.epoch);
        let mut latest = resumed.and_then(|resumed| left_off.remove(&resumed)).unwrap_or_default();
        for (at, event) in coverage.events(history) {
            let Some(created) = event.created else { continue };
            let before = latest.insert(&event.key, event);
            let could_be_as_said = match before {
                Some(before) => before.value.is_none() == created,
                None => created || puts.has_another(event, at),
            };
            let could_have_held = |value: &str| match before {
                Some(before) => before.value.as_deref() == Some(value),
                None => Some(value) != event.value.as_deref() && puts.has(&event.key, value, at),
            };
            let (code, said) = if !could_be_as_said {
                let said = if created { "the key was new" } else { "the key already existed" };
                (FailureCode::WatchWrongCreateFlag, said.to_owned())
            } else if let Some(previous) = event.previous.as_deref()
                && (created || !could_have_held(previous))
            {
                (FailureCode::WatchWrongPreviousValue, format!("the key had held {previous:?}"))
            } else {
                continue;
            };
            let delivered = format!("{} delivered {} at revision {}", named(watch), event.key, event.revision);
            let words = format!("At {:.3} s, {delivered}, and wrongly said that {said}.", seconds(at));
            return Some(Violation::new(at, code, vec![words]));
        }
        // A compaction leaves a gap before the next watch.
        if !watch.replies.iter().any(|(_, reply)| matches!(reply, WatchReply::Compacted { .. })) {
            left_off.insert(coverage.watch, latest);
        }
    }
    None
}

/// Every put that was asked for on a watched key, whatever became of it.
#[derive(Default)]
struct Puts<'a> {
    /// By key, in order of sending.
    by_key: HashMap<&'a str, Vec<Put<'a>>>,
    /// When the put of each key and value was sent.
    sent: HashMap<(&'a str, &'a str), Micros>,
}

struct Put<'a> {
    sent: Micros,
    value: &'a str,
}

impl<'a> Puts<'a> {
    fn of(history: &HistoryIndex<'a>) -> Self {
        let ranges: BTreeSet<_> = history.watches.iter().map(|watch| (watch.keys.key, watch.keys.end)).collect();
        let is_watched = |wanted: &str| ranges.iter().any(|&(key, end)| KeyRange { key, end }.contains(wanted));
        let mut puts = Puts::default();
        for call in &history.calls {
            for op in call.ops(true).iter().chain(call.ops(false)) {
                if let Op::Put { key, value, .. } = op
                    && is_watched(key)
                {
                    puts.by_key.entry(key).or_default().push(Put { sent: call.invoked, value });
                    puts.sent.insert((key, value), call.invoked);
                }
            }
        }
        puts
    }

    /// Whether this put had been sent by `at`.
    fn has(&self, key: &str, value: &str, at: Micros) -> bool {
        self.sent.get(&(key, value)).is_some_and(|sent| *sent <= at)
    }

    /// Whether a put of the event's key, other than the event's own, had been sent by `at`.
    fn has_another(&self, event: &WatchEvent, at: Micros) -> bool {
        let puts = self.by_key.get(event.key.as_str()).into_iter().flatten();
        puts.take_while(|put| put.sent <= at).any(|put| Some(put.value) != event.value.as_deref())
    }
}
