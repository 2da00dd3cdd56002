//! Checks that every watch delivers exactly the changes to its keys, in order and without undue delay.

mod changes;
mod claims;
mod order;
pub(super) mod silence;
pub(super) mod untested;

pub(super) use order::coverages;

use super::Conclusion;
use super::linearizability::conclude;
use crate::history::{Micros, WatchReply};
use crate::index::{HistoryIndex, Watch, count};
use crate::store::{Coverage, Explanation, Violation};

/// `coverages` and `order_violation` come from [`coverages`]. `replayed` says whether the model of the store agrees with
/// the events, which is how skipped and invented events are found.
pub(super) fn check(
    history: &HistoryIndex,
    coverages: &[Coverage],
    order_violation: Option<Violation>,
    replayed: Option<Explanation>,
) -> Option<Conclusion> {
    if history.watches.is_empty() {
        return untested::missing_watch(history);
    }
    if let Some(violation) = order_violation {
        return Some(Conclusion::Failed(violation));
    }
    let events: usize = coverages.iter().map(|coverage| coverage.events(history).count()).sum();
    let success = format!("{} came in order and without gaps", count(events, "event"));
    if !matches!(replayed, Some(Explanation::Explained)) {
        return Some(conclude(replayed, success));
    }
    let false_claim = claims::created_ahead(history).or_else(|| claims::wrong_previous_state(history, coverages));
    false_claim
        .or_else(|| claims::wrong_version(history))
        .map(Conclusion::Failed)
        .or_else(|| silence::check(history, coverages))
        .or_else(|| untested::cancelled_watch(history))
        .or_else(|| untested::not_caught_up(history, coverages))
        .or_else(|| untested::abandoned_watch(history))
        .or_else(|| untested::silent_range(history, coverages))
        .or_else(|| untested::missing_watch(history))
        .or_else(|| if events == 0 { untested::missing_events(history) } else { Some(Conclusion::Passed(success)) })
}

/// Returns when the watch was closed or cancelled. Otherwise it lasts until a restore, or to the end of the history.
fn ended(history: &HistoryIndex, watch: &Watch) -> Micros {
    let closed = watch.replies.iter().find(|(_, reply)| ends_watch(reply)).map(|(at, _)| *at);
    let next_restore = history.epochs.get(watch.epoch + 1).map(|next| next.began);
    closed.or(next_restore).unwrap_or(history.end)
}

fn ends_watch(reply: &WatchReply) -> bool {
    matches!(reply, WatchReply::Closed { .. } | WatchReply::Compacted { .. })
}
