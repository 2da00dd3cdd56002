//! A watch is judged only as far as it got, so watches that fall silent leave writes untested.

use crate::history::{Micros, OpResult, WatchReply};
use crate::run::{Call, Effect, Run, SECOND, Span, Watch};
use crate::store::Coverage;
use std::collections::BTreeMap;

/// So many acknowledged writes to watched keys, with no word of them on a watch, mean that watches went untested.
const UNWATCHED_WRITES: usize = 50;
/// An open watch has had its chance to deliver a write after this long.
const PATIENCE: Micros = 2 * SECOND;

/// Whether many watched keys were written after a watch on them was opened.
pub(super) fn events_were_due(run: &Run) -> bool {
    let watched = run.calls.iter().filter(|call| call.effect == Effect::Wrote);
    let watched =
        watched.filter(|call| run.watches.iter().any(|watch| watch.opened < call.invoked && changed(call, watch.keys)));
    watched.take(UNWATCHED_WRITES).count() == UNWATCHED_WRITES
}

/// Describes a range whose watches all stopped short of many writes that they had the chance to deliver.
pub(super) fn find(run: &Run, coverages: &[Coverage]) -> Option<String> {
    let mut ranges: BTreeMap<_, Vec<&Coverage>> = BTreeMap::new();
    for coverage in coverages {
        let watch = &run.watches[coverage.watch];
        ranges.entry((watch.epoch, watch.keys.key, watch.keys.end)).or_default().push(coverage);
    }
    ranges.into_iter().find_map(|((epoch, key, end), coverages)| {
        let keys = Span { key, end };
        let last = coverages.iter().map(|coverage| coverage.last).max()?;
        let chance = |coverage: &&Coverage| Some((coverage.first, due_before(run, &run.watches[coverage.watch])?));
        let chances: Vec<_> = coverages.iter().filter_map(chance).collect();
        let writes = run.answers.iter().filter(|answer| answer.wrote && answer.revision > last);
        let mut missed = writes.map(|answer| &run.calls[answer.call as usize]).filter(|call| {
            let due = |&(first, before): &(i64, Micros)| first <= call.revision && call.returned < before;
            call.epoch() == epoch && changed(call, keys) && chances.iter().any(due)
        });
        let first = missed.next()?;
        missed.nth(UNWATCHED_WRITES - 2)?;
        Some(format!("No watch of {keys} delivered {first}, or {} or more writes after it.", UNWATCHED_WRITES - 1))
    })
}

/// The watch had its chance to deliver the writes that were acknowledged before this moment.
fn due_before(run: &Run, watch: &Watch) -> Option<Micros> {
    let when =
        |wanted: fn(&WatchReply) -> bool| watch.replies.iter().find(|(_, reply)| wanted(reply)).map(|(at, _)| *at);
    let created = when(|reply| matches!(reply, WatchReply::Created { .. }));
    let closed = when(|reply| matches!(reply, WatchReply::Closed { .. } | WatchReply::Compacted { .. }));
    let closed = closed.unwrap_or_else(|| run.epochs.get(watch.epoch + 1).map_or(run.end, |next| next.began));
    created.max(closed.checked_sub(PATIENCE).filter(|at| *at >= watch.opened))
}

/// Whether an acknowledged call changed one of these keys. A deleted range goes by its first key.
fn changed(call: &Call, keys: Span) -> bool {
    let results = call.reply().map_or(&[][..], |reply| &reply.results);
    call.ops(call.held).iter().zip(results).any(|(op, result)| {
        matches!(result, OpResult::Put | OpResult::Delete { deleted: 1.. }) && keys.contains(Span::of(op).key)
    })
}
