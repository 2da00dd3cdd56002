//! Checks what a watch reports besides the changes themselves: the revision at which it was created, whether an event
//! created its key, the key's version, and its previous value. These checks assume that the watches have no gaps.

use crate::history::{Event, Micros, Op, WatchEvent, WatchReply};
use crate::index::{HistoryIndex, Watch, seconds};
use crate::judgement::FailureCode;
use crate::store::{Coverage, Violation};
use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};

/// Finds a watch whose creation reported a higher revision than a later linearizable call saw. That is impossible,
/// because a member reports only a revision that it has already applied.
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
        let found = call.revision_before();
        if let Some(Creation { at, revision, watch }) = highest
            && watch.epoch == call.epoch()
            && found < *revision
        {
            let words = vec![
                format!("At {:.3} s, {watch} was created at revision {revision}.", seconds(*at)),
                format!("{call} began after that, and found the store at revision {found}."),
            ];
            return Some(Violation::new(call.returned, FailureCode::WatchCreatedAhead, words));
        }
    }
    None
}

/// Finds an event that contradicts the previous event on the same key, in this watch or in the watches that it resumes.
/// A key's first event is compared with the puts that clients sent.
pub(super) fn wrong_previous_state(history: &HistoryIndex, coverages: &[Coverage]) -> Option<Violation> {
    let puts = LazyCell::new(|| Puts::of(history));
    let mut last_events_by_watch: HashMap<usize, HashMap<&str, &WatchEvent>> = HashMap::new();
    for coverage in coverages {
        let watch = &history.watches[coverage.watch];
        let resumed = watch.resumes.filter(|&resumed| history.watches[resumed].epoch == watch.epoch);
        let mut last_events = resumed.and_then(|resumed| last_events_by_watch.remove(&resumed)).unwrap_or_default();
        for (at, event) in coverage.events(history) {
            let Some(created) = event.created else { continue };
            let before = last_events.insert(&event.key, event);
            let is_create_flag_possible = match before {
                Some(before) => before.value.is_none() == created,
                None => created || puts.has_another(event, at),
            };
            let could_have_held = |value: &str| match before {
                Some(before) => before.value.as_deref() == Some(value),
                None => Some(value) != event.value.as_deref() && puts.has(&event.key, value, at),
            };
            let (code, said) = if !is_create_flag_possible {
                let said = if created { "the key was new" } else { "the key already existed" };
                (FailureCode::WatchWrongCreateFlag, said.to_owned())
            } else if let Some(previous) = event.previous.as_deref()
                && (created || !could_have_held(previous))
            {
                (FailureCode::WatchWrongPreviousValue, format!("the key had held {previous:?}"))
            } else {
                continue;
            };
            let delivered = format!("{watch} delivered {} at revision {}", event.key, event.revision);
            let words = format!("At {:.3} s, {delivered}, and wrongly said that {said}.", seconds(at));
            return Some(Violation::new(at, code, vec![words]));
        }
        // If a compaction cancelled this watch, the next watch misses some events, so the two watches' events must not
        // be compared.
        if !watch.was_compacted() {
            last_events_by_watch.insert(coverage.watch, last_events);
        }
    }
    None
}

/// Finds an event that the workload itself found to be impossible.
pub(super) fn wrong_version(history: &HistoryIndex) -> Option<Violation> {
    history.observations.iter().find_map(|record| {
        let Event::ImpossibleEvent { watch, delivered } = &record.event else { return None };
        let words = format!("At {:.3} s, watch {watch} delivered {delivered}.", seconds(record.at));
        Some(Violation::new(record.at, FailureCode::WatchWrongVersion, vec![words]))
    })
}

/// Every put of a watched key, whatever its outcome.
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
        let ranges: BTreeSet<_> = history.watches.iter().map(|watch| watch.keys).collect();
        let is_watched = |wanted: &str| ranges.iter().any(|range| range.contains(wanted));
        let mut puts = Puts::default();
        for call in &history.calls {
            for op in call.all_ops() {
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
