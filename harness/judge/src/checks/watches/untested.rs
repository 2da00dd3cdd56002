//! A watch is judged only up to the last revision that it reported. These functions find watches that stopped too early
//! to pass, and make the check inconclusive.

use super::changes::{WatchedRange, writes};
use super::ended;
use super::silence::fell_silent;
use crate::checks::Conclusion;
use crate::history::{CANCELLED_PREFIX, CILIUM_PREFIX, KUBERNETES_PREFIX, Micros, WatchReply, is_token_refusal};
use crate::index::{Call, HistoryIndex, KeyRange, SECOND, Watch};
use crate::store::Coverage;
use std::collections::BTreeMap;

/// A range counts as untested if its watches all missed at least this many acknowledged writes.
const UNWATCHED_WRITES: usize = 50;
/// An open watch should deliver a write within this time.
const DELIVERY_LIMIT: Micros = 2 * SECOND;
/// A client reopens a watch within this time, even at the lowest rate of calls.
const REOPEN_LIMIT: Micros = 3 * SECOND;
const WATCHED_PREFIXES: [&str; 2] = [KUBERNETES_PREFIX, CILIUM_PREFIX];
/// Finds a prefix that was written but never watched. The workload always watches these prefixes if it writes to them.
pub(super) fn missing_watch(history: &HistoryIndex) -> Option<Conclusion> {
    if history.stayed_down() {
        return None;
    }
    WATCHED_PREFIXES.into_iter().find_map(|prefix| {
        let is_unused = || !history.keys.names().iter().any(|key| key.starts_with(prefix));
        if history.watches.iter().any(|watch| watch.keys.contains(prefix)) || is_unused() {
            return None;
        }
        let end = format!("{}0", prefix.trim_end_matches('/'));
        writes(history, KeyRange { key: prefix, end: Some(&end) }).next()?;
        Some(Conclusion::TooLittleEvidence(format!("keys under {prefix} were written, but never watched"), Vec::new()))
    })
}

/// Finds a watch that etcd cancelled, although nothing was compacted.
pub(super) fn cancelled_watch(history: &HistoryIndex) -> Option<Conclusion> {
    history.watches.iter().find_map(|watch| {
        let (_, WatchReply::Closed { error }) = watch.replies.last()? else { return None };
        let reason = error.strip_prefix(CANCELLED_PREFIX)?;
        cancellation(reason, || format!("etcd cancelled {watch} with the reason `{reason}`."))
    })
}

/// Makes the check inconclusive, because etcd may be cancelling every watch with these options, which would leave them
/// untested. Returns `None` for a stale or missing token, which has nothing to do with a watch's options.
pub(in crate::checks) fn cancellation(reason: &str, describe: impl FnOnce() -> String) -> Option<Conclusion> {
    let summary = "etcd cancelled a watch, and not because of a compaction";
    (!is_token_refusal(reason)).then(|| Conclusion::TooLittleEvidence(summary.to_owned(), vec![describe()]))
}

/// Finds a client that made no further call after its last watch ended. A client of the workload always opens another
/// watch, or at least tries to list the keys.
pub(super) fn abandoned_watch(history: &HistoryIndex) -> Option<Conclusion> {
    let of_workload = history.watches.iter().filter(|watch| WATCHED_PREFIXES.contains(&watch.keys.key));
    let last_watches: BTreeMap<u32, &Watch> = of_workload.map(|watch| (watch.client, watch)).collect();
    last_watches.values().find_map(|watch| {
        let ended = ended(history, watch);
        let missed =
            writes(history, watch.keys).next_back().filter(|call| call.invoked > ended.saturating_add(REOPEN_LIMIT))?;
        let mut later_calls = history.calls.iter().rev().take_while(|call| call.invoked >= ended);
        let words = format!("Client {} never resumed {watch}, and so missed {missed}.", watch.client);
        (!later_calls.any(|call| call.client() == watch.client)).then(|| fell_silent(vec![words]))
    })
}

/// Call this only if no watch delivered an event. Finds a watch that should have delivered one.
pub(super) fn missing_events(history: &HistoryIndex) -> Option<Conclusion> {
    let should_have_had_event = |watch: &Watch| {
        let is_after_start =
            |call: &Call| if watch.from > 0 { call.revision >= watch.from } else { call.invoked > watch.opened };
        !watch.was_compacted()
            && writes(history, watch.keys).any(|call| {
                call.epoch() == watch.epoch && call.invoked <= ended(history, watch) && is_after_start(call)
            })
    };
    let summary = "watched keys were written, but no watch delivered an event";
    history
        .watches
        .iter()
        .any(should_have_had_event)
        .then(|| Conclusion::TooLittleEvidence(summary.to_owned(), Vec::new()))
}

/// Finds clients whose watches did not deliver the last write. After the last step, the workload makes one more write
/// in each watched range, and waits for the watches to deliver that write.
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
        (!caught_up).then(|| format!("The last watch of client {}, {watch}, did not reach {last_write}.", watch.client))
    });
    let behind: Vec<String> = behind.collect();
    let summary = "a watch did not catch up with the store at the end";
    (!behind.is_empty()).then(|| Conclusion::TooLittleEvidence(summary.to_owned(), behind))
}

/// Finds a range with many writes that none of its watches delivered, although the watches had enough time.
pub(super) fn silent_range(history: &HistoryIndex, coverages: &[Coverage]) -> Option<Conclusion> {
    let mut ranges: BTreeMap<_, Vec<&Coverage>> = BTreeMap::new();
    for coverage in coverages {
        let watch = &history.watches[coverage.watch];
        ranges.entry(WatchedRange::of(watch)).or_default().push(coverage);
    }
    ranges.into_iter().find_map(|(WatchedRange { epoch, keys }, coverages)| {
        let last = coverages.iter().map(|coverage| coverage.last).max()?;
        let deadlines: Vec<(&Coverage, Micros)> = coverages
            .iter()
            .filter_map(|&coverage| Some((coverage, delivery_deadline(history, &history.watches[coverage.watch])?)))
            .collect();
        let was_due = |call: &Call| {
            deadlines.iter().any(|(coverage, deadline)| coverage.first <= call.revision && call.returned < *deadline)
        };
        let mut missed =
            writes(history, keys).filter(|call| call.revision > last && call.epoch() == epoch && was_due(call));
        let first = missed.next()?;
        let others = UNWATCHED_WRITES - 1;
        missed.nth(others - 1)?;
        Some(fell_silent(vec![format!("No watch of {keys} delivered {first}, or {others} or more writes after it.")]))
    })
}

/// Returns a cut-off time. The watch should have delivered every write that was acknowledged before that time.
fn delivery_deadline(history: &HistoryIndex, watch: &Watch) -> Option<Micros> {
    let created = watch.replies.iter().find(|(_, reply)| matches!(reply, WatchReply::Created { .. }));
    let shortly_before_end = ended(history, watch).checked_sub(DELIVERY_LIMIT).filter(|at| *at >= watch.opened);
    created.map(|(at, _)| *at).max(shortly_before_end)
}
