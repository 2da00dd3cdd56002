//! A watch is judged only as far as it got. These functions find watches that did not get far enough to pass.

use super::changes::writes;
use super::silence::fell_silent;
use super::{ended, named};
use crate::checks::Conclusion;
use crate::history::{CILIUM_PREFIX, KUBERNETES_PREFIX, Micros, WatchReply};
use crate::index::{Call, HistoryIndex, KeyRange, SECOND, Watch};
use crate::store::Coverage;
use std::collections::BTreeMap;

/// So many acknowledged writes to watched keys, with no word of them on a watch, mean that watches went untested.
const UNWATCHED_WRITES: usize = 50;
/// An open watch has had its chance to deliver a write after this long.
const PATIENCE: Micros = 2 * SECOND;
/// Longer than a client waits for its next turn, at the lowest rate of calls.
const REOPENING: Micros = 3 * SECOND;
const WATCHED_PREFIXES: [&str; 2] = [KUBERNETES_PREFIX, CILIUM_PREFIX];

/// The workload watches these prefixes whenever it writes to them, so a history without such a watch has lost it.
pub(super) fn missing_watch(history: &HistoryIndex) -> Option<Conclusion> {
    if history.stayed_down() {
        return None;
    }
    WATCHED_PREFIXES.into_iter().find_map(|prefix| {
        if history.watches.iter().any(|watch| watch.keys.contains(prefix)) {
            return None;
        }
        let end = format!("{}0", prefix.trim_end_matches('/'));
        writes(history, KeyRange { key: prefix, end: Some(&end) }).next()?;
        Some(Conclusion::Unsure(format!("keys under {prefix} were written, but never watched"), Vec::new()))
    })
}

/// A client of the workload opens another watch when one ends, or at least tries to list. Finds one that did neither.
pub(super) fn abandoned_watch(history: &HistoryIndex) -> Option<Conclusion> {
    let of_workload = history.watches.iter().filter(|watch| WATCHED_PREFIXES.contains(&watch.keys.key));
    let last_watches: BTreeMap<u32, &Watch> = of_workload.map(|watch| (watch.client, watch)).collect();
    last_watches.values().find_map(|watch| {
        let ended = ended(history, watch);
        let missed =
            writes(history, watch.keys).next_back().filter(|call| call.invoked > ended.saturating_add(REOPENING))?;
        let mut later_calls = history.calls.iter().rev().take_while(|call| call.invoked >= ended);
        let words = format!("Client {} never resumed {}, and so missed {missed}.", watch.client, named(watch));
        (!later_calls.any(|call| call.client() == watch.client)).then(|| fell_silent(vec![words]))
    })
}

/// For a run in which no watch delivered an event.
pub(super) fn missing_events(history: &HistoryIndex) -> Option<Conclusion> {
    let was_owed_one = |watch: &Watch| {
        let is_owed =
            |call: &Call| if watch.from > 0 { call.revision >= watch.from } else { call.invoked > watch.opened };
        !watch.replies.iter().any(|(_, reply)| matches!(reply, WatchReply::Compacted { .. }))
            && writes(history, watch.keys)
                .any(|call| call.epoch() == watch.epoch && call.invoked <= ended(history, watch) && is_owed(call))
    };
    let summary = "watched keys were written, but no watch delivered an event";
    history.watches.iter().any(was_owed_one).then(|| Conclusion::Unsure(summary.to_owned(), Vec::new()))
}

/// Once it has stopped, the workload makes a last write in each watched range. Every client's watch must get that far.
pub(super) fn not_caught_up(history: &HistoryIndex, coverages: &[Coverage]) -> Option<Conclusion> {
    let mut clients: BTreeMap<_, Vec<&Coverage>> = BTreeMap::new();
    let mut latest = BTreeMap::new();
    let client_of = |watch: &'_ Watch<'_>| (watch.keys.to_string(), watch.client);
    for watch in &history.watches {
        latest.insert(client_of(watch), watch);
    }
    for coverage in coverages {
        clients.entry(client_of(&history.watches[coverage.watch])).or_default().push(coverage);
    }
    let behind = latest.iter().filter_map(|(client, watch)| {
        let last_write = writes(history, watch.keys).next_back().filter(|call| call.read_back)?;
        let caught_up = clients.get(client).into_iter().flatten().any(|coverage| {
            history.watches[coverage.watch].epoch == last_write.epoch()
                && (coverage.first..=coverage.last).contains(&last_write.revision)
        });
        (!caught_up)
            .then(|| format!("The last of client {}, {}, did not reach {last_write}.", watch.client, named(watch)))
    });
    let behind: Vec<String> = behind.collect();
    let summary = "a watch did not catch up with the store at the end";
    (!behind.is_empty()).then(|| Conclusion::Unsure(summary.to_owned(), behind))
}

/// Finds a range whose watches all stopped short of many writes that they had the chance to deliver.
pub(super) fn silent_range(history: &HistoryIndex, coverages: &[Coverage]) -> Option<Conclusion> {
    let mut ranges: BTreeMap<_, Vec<&Coverage>> = BTreeMap::new();
    for coverage in coverages {
        let watch = &history.watches[coverage.watch];
        ranges.entry((watch.epoch, watch.keys.key, watch.keys.end)).or_default().push(coverage);
    }
    ranges.into_iter().find_map(|((epoch, key, end), coverages)| {
        let keys = KeyRange { key, end };
        let last = coverages.iter().map(|coverage| coverage.last).max()?;
        let chance =
            |coverage: &&Coverage| Some((coverage.first, due_before(history, &history.watches[coverage.watch])?));
        let chances: Vec<_> = coverages.iter().filter_map(chance).collect();
        let mut missed = writes(history, keys).filter(|call| {
            let due = |&(first, before): &(i64, Micros)| first <= call.revision && call.returned < before;
            call.revision > last && call.epoch() == epoch && chances.iter().any(due)
        });
        let first = missed.next()?;
        let others = UNWATCHED_WRITES - 1;
        missed.nth(others - 1)?;
        Some(fell_silent(vec![format!("No watch of {keys} delivered {first}, or {others} or more writes after it.")]))
    })
}

/// The watch had its chance to deliver the writes that were acknowledged before this moment.
fn due_before(history: &HistoryIndex, watch: &Watch) -> Option<Micros> {
    let created = watch.replies.iter().find(|(_, reply)| matches!(reply, WatchReply::Created { .. }));
    created.map(|(at, _)| *at).max(ended(history, watch).checked_sub(PATIENCE).filter(|at| *at >= watch.opened))
}
