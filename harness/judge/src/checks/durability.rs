//! The final read-back still shows every acknowledged write that nothing later replaced.
//!
//! This needs no order of revisions, so it still counts the losses of a cluster that began again from nothing.

use super::Conclusion;
use crate::history::{KeyValue, Op, OpResult, Request, WORKLOAD_PREFIX};
use crate::index::{AFTER_PREFIX, Call, Effect, HistoryIndex, KeyId, KeyRange, SimpleCall, count};
use crate::judgement::FailureCode;
use crate::store::Violation;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

const EXAMPLES: usize = 3;

/// One reply of the read-back.
struct Page<'r, 'a> {
    call: &'r Call<'a>,
    range: KeyRange<'a>,
    kvs: &'a [KeyValue],
    more: bool,
}

/// The acknowledged write of a key with the highest revision.
#[derive(Clone, Copy)]
struct Latest<'r, 'a> {
    call: &'r Call<'a>,
    /// The index of the call, and of the operation among those that ran.
    place: (u32, u32),
}

impl<'a> Latest<'_, 'a> {
    /// Becomes the other, if that is later.
    fn advance(&mut self, other: Self) {
        let order = |write: &Self| (write.call.epoch(), write.call.revision, write.place);
        if order(&other) > order(self) {
            *self = other;
        }
    }

    fn op(&self) -> &'a Op {
        &self.call.ops(self.call.compares_held)[self.place.1 as usize]
    }
}

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    let (latest, writes) = latest_writes(history);
    // What such a cluster holds is not known, and nothing is claimed of it.
    if writes == 0 || (history.stayed_down() && pages(history).is_empty()) {
        return None;
    }
    let pages = pages(history);
    let unknown = Unknown::of(history);
    let mut lost = BTreeMap::new();
    for page in &pages {
        let last = page.kvs.last().filter(|_| page.more).map(|kv| kv.key.as_str());
        let covered = latest[within(&latest, page.range)].iter();
        for (key, write) in covered.take_while(|(key, _)| !page.more || Some(*key) <= last) {
            let found = page.kvs.binary_search_by(|kv| kv.key.as_str().cmp(key)).ok().map(|place| &page.kvs[place]);
            let (value, leased) = match write.op() {
                Op::Put { value, lease, .. } => (Some(value), *lease != 0),
                _ => (None, false),
            };
            let survived = match found {
                _ if write.call.epoch() == page.call.epoch() && write.call.returned >= page.call.invoked => true,
                Some(kv) if Some(&kv.value) == value => true,
                Some(kv) => kv.mod_revision > write.call.revision && unknown.values.contains(kv.value.as_str()),
                None => value.is_none() || leased || unknown.could_remove(key, write.call.revision),
            };
            if !survived {
                lost.entry(*key).or_insert((write, found, page.call.returned));
            }
        }
    }
    let Some(at) = lost.values().map(|(_, _, at)| *at).min() else {
        return Some(if is_complete(&pages) {
            let keys = count(latest.len(), "key");
            Conclusion::Holds(format!("the read-back agrees with {} to {keys}", count(writes, "acknowledged write")))
        } else {
            let summary = format!("no complete read-back confirms the {}", count(writes, "acknowledged write"));
            Conclusion::Unsure(summary, Vec::new())
        });
    };
    let words = lost.iter().take(EXAMPLES).map(|(key, (write, found, _))| {
        let now = found.map_or(format!("does not have {key}"), |kv| {
            format!("has {key} = {:?} from revision {}", kv.value, kv.mod_revision)
        });
        format!("{} was acknowledged at revision {}, but the read-back {now}.", write.call, write.call.revision)
    });
    let summary = format!("the last acknowledged write to {} of {} was lost", lost.len(), count(latest.len(), "key"));
    Some(Conclusion::Broken(Violation::new(at, FailureCode::WriteLost, words.collect()).with_summary(summary)))
}

/// The places of a span's keys in a list that is in order of key.
fn within(latest: &[(&str, Latest)], range: KeyRange) -> Range<usize> {
    let first = latest.partition_point(|(key, _)| *key < range.key);
    first..first + latest[first..].partition_point(|(key, _)| range.contains(key))
}

/// In order of key, of the writes that the last restore, if any, was meant to keep. Also gives their number.
fn latest_writes<'r, 'a>(history: &'r HistoryIndex<'a>) -> (Vec<(&'a str, Latest<'r, 'a>)>, usize) {
    let mut kept = vec![i64::MIN; history.epochs.len()];
    let mut next = Some((history.epochs.len() - 1, i64::MAX));
    while let Some((epoch, until)) = next {
        kept[epoch] = until;
        next = history.epochs[epoch].origin.map(|(parent, revision)| (parent, revision.min(until)));
    }
    let mut puts: Vec<Option<Latest>> = vec![None; history.keys.names().len()];
    let (mut deletes, mut range_deletes, mut writes) = (Vec::new(), Vec::new(), 0);
    let mut put = |key: KeyId, write| puts[key.index()].get_or_insert(write).advance(write);
    let is_kept = |call: &Call| call.effect == Effect::Wrote && call.revision <= kept[call.epoch()];
    for (index, call) in (0..).zip(&history.calls).filter(|(_, call)| is_kept(call)) {
        writes += 1;
        if let Some(SimpleCall::Put { key, .. }) = call.simple {
            put(key, Latest { call, place: (index, 0) });
            continue;
        }
        for (place, op) in (0..).zip(call.ops(call.compares_held)) {
            let write = Latest { call, place: (index, place) };
            match op {
                Op::Put { key, .. } => put(history.keys.of_put(key), write),
                Op::Delete { key, end: None } => deletes.extend(history.keys.find(key).map(|key| (key, write))),
                Op::Delete { .. } => range_deletes.push((KeyRange::of(op), write)),
                Op::Range { .. } => {}
            }
        }
    }
    // A delete counts only for a key that was put, so the deletes come second.
    for (key, delete) in deletes {
        if let Some(latest) = &mut puts[key.index()] {
            latest.advance(delete);
        }
    }
    let named = history.keys.names().iter().zip(puts).filter_map(|(name, latest)| Some((*name, latest?)));
    let mut latest = Vec::with_capacity(history.keys.names().len());
    latest.extend(named);
    latest.sort_unstable_by_key(|(key, _)| *key);
    for (range, delete) in range_deletes {
        let covered = within(&latest, range);
        latest[covered].iter_mut().for_each(|(_, latest)| latest.advance(delete));
    }
    (latest, writes)
}

fn pages<'r, 'a>(history: &'r HistoryIndex<'a>) -> Vec<Page<'r, 'a>> {
    let calls = history
        .uncommon_calls()
        .map(|(_, call)| call)
        .filter(|call| call.read_back && call.quorum_read && call.epoch() == history.epochs.len() - 1);
    let page = |call: &'r Call<'a>| match (call.request(), &call.reply()?.results[..]) {
        (Request::Op(op), [OpResult::Range { kvs, more }]) => {
            Some(Page { call, range: KeyRange::of(op), kvs, more: *more })
        }
        _ => None,
    };
    calls.filter_map(page).collect()
}

/// Whether the pages leave no key of the prefix out. They may overlap, as when a read-back begins again.
fn is_complete(pages: &[Page]) -> bool {
    let mut next = WORKLOAD_PREFIX.to_owned();
    for page in pages {
        let reach = match (page.more, page.kvs.last(), page.range.end) {
            (true, Some(last), _) => format!("{}\0", last.key),
            (false, _, Some("\0")) => AFTER_PREFIX.to_owned(),
            (false, _, Some(end)) => end.to_owned(),
            _ => continue,
        };
        if page.range.key <= next.as_str() {
            next = next.max(reach);
        }
    }
    next.as_str() >= AFTER_PREFIX
}

/// What writes of unknown outcome could have done. They may land at any time after they were sent.
#[derive(Default)]
struct Unknown<'a> {
    values: HashSet<&'a str>,
    /// Keys that were deleted or put on a lease, each with the revisions that guards demanded of it.
    removed: HashMap<&'a str, Vec<Option<i64>>>,
    removed_ranges: Vec<KeyRange<'a>>,
    rewritten: HashSet<&'a str>,
}

impl<'a> Unknown<'a> {
    fn of(history: &HistoryIndex<'a>) -> Unknown<'a> {
        let mut unknown = Unknown::default();
        for (_, call) in history.unknown_calls() {
            for (compares_held, op) in [true, false]
                .into_iter()
                .flat_map(|compares_held| call.ops(compares_held).iter().map(move |op| (compares_held, op)))
            {
                if let Op::Put { key, value, .. } = op {
                    unknown.values.insert(value);
                    unknown.rewritten.insert(key);
                }
                match op {
                    Op::Put { lease: 0, .. } | Op::Range { .. } => {}
                    Op::Put { key, .. } | Op::Delete { key, end: None } => {
                        let guard = call.compares().iter().find(|compare| compares_held && compare.key == *key);
                        unknown.removed.entry(key).or_default().push(guard.map(|guard| guard.mod_revision));
                    }
                    Op::Delete { .. } => unknown.removed_ranges.push(KeyRange::of(op)),
                }
            }
        }
        unknown
    }

    /// Whether a key that was last known to be written at `revision` could be gone.
    fn could_remove(&self, key: &str, revision: i64) -> bool {
        let could_hold = |guard: i64| guard == revision || (guard > revision && self.rewritten.contains(key));
        self.removed.get(key).is_some_and(|guards| guards.iter().any(|guard| guard.is_none_or(could_hold)))
            || self.removed_ranges.iter().any(|range| range.contains(key))
    }
}
