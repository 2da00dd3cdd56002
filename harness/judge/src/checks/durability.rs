//! Checks that every acknowledged write is still there at the end, unless a later write replaced it. The evidence is
//! the *read-back*, which lists all of the workload's keys after the last step.
//!
//! This check does not need the calls to fit one linearizable order, so it can count the lost writes of a cluster that
//! restarted empty.

use super::Conclusion;
use crate::history::{KeyValue, Micros, Op, OpResult, Request, WORKLOAD_PREFIX};
use crate::index::{AFTER_PREFIX, Call, Effect, HistoryIndex, KeyId, KeyRange, NO_END, SimpleCall, count};
use crate::judgement::FailureCode;
use crate::store::Violation;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

/// How many lost writes a counterexample lists.
const EXAMPLES: usize = 3;

/// One reply of the read-back.
struct Page<'r, 'a> {
    call: &'r Call<'a>,
    range: KeyRange<'a>,
    kvs: &'a [KeyValue],
    more: bool,
}

impl<'a> Page<'_, 'a> {
    /// For a key in the page's range: false if the page's limit cut the reply off before this key.
    fn reaches(&self, key: &str) -> bool {
        !self.more || self.kvs.last().is_some_and(|last| key <= last.key.as_str())
    }

    fn find(&self, key: &str) -> Option<&'a KeyValue> {
        let position = self.kvs.binary_search_by(|kv| kv.key.as_str().cmp(key)).ok()?;
        Some(&self.kvs[position])
    }
}

/// One put or delete in an acknowledged call.
#[derive(Clone, Copy)]
struct Write<'r, 'a> {
    call: &'r Call<'a>,
    call_index: u32,
    /// An index into the operations that ran.
    op_index: u32,
}

impl<'a> Write<'_, 'a> {
    fn replace_if_older(&mut self, other: Self) {
        let order = |write: &Self| (write.call.epoch(), write.call.revision, write.call_index, write.op_index);
        if order(&other) > order(self) {
            *self = other;
        }
    }

    fn op(&self) -> &'a Op {
        &self.call.executed_ops()[self.op_index as usize]
    }
}

/// The last acknowledged write to each key. Writes that a restore deliberately discarded are left out.
struct LastWrites<'r, 'a> {
    /// In order of key.
    by_key: Vec<(&'a str, Write<'r, 'a>)>,
    /// The number of acknowledged calls that wrote, including those that were overwritten.
    writing_calls: usize,
}

struct LostWrite<'r, 'a> {
    write: Write<'r, 'a>,
    /// What the read-back has instead.
    found: Option<&'a KeyValue>,
    noticed_at: Micros,
}

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    let LastWrites { by_key, writing_calls } = last_writes(history);
    let pages = pages(history);
    // A cluster that was allowed to stay down has no read-back, so nothing can be said about its data.
    if writing_calls == 0 || (history.stayed_down() && pages.is_empty()) {
        return None;
    }
    let unknown = UnknownWrites::of(history);
    let mut lost = BTreeMap::new();
    for page in &pages {
        let in_range = &by_key[positions_in(&by_key, page.range)];
        for &(key, write) in in_range.iter().take_while(|(key, _)| page.reaches(key)) {
            let found = page.find(key);
            let overlaps_page = write.call.epoch() == page.call.epoch() && write.call.returned >= page.call.invoked;
            if !overlaps_page && !is_explained(key, write, found, &unknown) {
                lost.entry(key).or_insert(LostWrite { write, found, noticed_at: page.call.returned });
            }
        }
    }
    let keys = count(by_key.len(), "key");
    let writes = count(writing_calls, "acknowledged write");
    let Some(at) = lost.values().map(|lost| lost.noticed_at).min() else {
        return Some(if is_complete(&pages) {
            Conclusion::Passed(format!("the read-back agrees with {writes} to {keys}"))
        } else {
            Conclusion::TooLittleEvidence(format!("no complete read-back confirms the {writes}"), Vec::new())
        });
    };
    let examples = lost.iter().take(EXAMPLES).map(|(key, lost)| describe(key, lost)).collect();
    let summary = format!("the last acknowledged write to {} of {keys} was lost", lost.len());
    Some(Conclusion::Failed(Violation::new(at, FailureCode::WriteLost, examples).with_summary(summary)))
}

/// Whether the read-back's result for this key, `found`, has an explanation: the last acknowledged write, a write of
/// unknown outcome, or the end of a lease.
fn is_explained(key: &str, last_write: Write, found: Option<&KeyValue>, unknown: &UnknownWrites) -> bool {
    let revision = last_write.call.revision;
    match (found, last_write.op()) {
        (Some(kv), Op::Put { value, .. }) if kv.value == *value => true,
        (Some(kv), _) => kv.mod_revision > revision && unknown.values.contains(kv.value.as_str()),
        (None, Op::Put { lease: 0, .. }) => unknown.could_remove(key, revision),
        // The last write was a delete, or a put on a lease.
        (None, _) => true,
    }
}

fn describe(key: &str, lost: &LostWrite) -> String {
    let call = lost.write.call;
    let instead = match lost.found {
        Some(kv) => format!("has {key} = {:?} from revision {}", kv.value, kv.mod_revision),
        None => format!("does not have {key}"),
    };
    format!("{call} was acknowledged at revision {}, but the read-back {instead}.", call.revision)
}

/// Returns the positions of a range's keys in a list that is sorted by key.
fn positions_in(by_key: &[(&str, Write)], range: KeyRange) -> Range<usize> {
    let first = by_key.partition_point(|(key, _)| *key < range.key);
    first..first + by_key[first..].partition_point(|(key, _)| range.contains(key))
}

/// Returns, for each epoch, the highest revision that survives all later restores. An epoch is the time from the start
/// or a restore until the next restore.
fn kept_revisions(history: &HistoryIndex) -> Vec<i64> {
    let mut kept = vec![i64::MIN; history.epochs.len()];
    let mut epoch = history.last_epoch();
    kept[epoch] = i64::MAX;
    while let Some(snapshot) = history.epochs[epoch].origin {
        kept[snapshot.epoch] = snapshot.revision.min(kept[epoch]);
        epoch = snapshot.epoch;
    }
    kept
}

fn last_writes<'r, 'a>(history: &'r HistoryIndex<'a>) -> LastWrites<'r, 'a> {
    let kept = kept_revisions(history);
    let is_kept = |call: &Call| call.effect == Effect::Wrote && call.revision <= kept[call.epoch()];
    let mut by_key_id: Vec<Option<Write>> = vec![None; history.keys.names().len()];
    let mut add_put = |key: KeyId, write| by_key_id[key.index()].get_or_insert(write).replace_if_older(write);
    let mut deletes = Vec::new();
    let mut range_deletes = Vec::new();
    let mut writing_calls = 0;
    for (call_index, call) in (0..).zip(&history.calls).filter(|(_, call)| is_kept(call)) {
        writing_calls += 1;
        if let Some(SimpleCall::Put { key, .. }) = call.simple {
            add_put(key, Write { call, call_index, op_index: 0 });
            continue;
        }
        for (op_index, op) in (0..).zip(call.executed_ops()) {
            let write = Write { call, call_index, op_index };
            match op {
                Op::Put { key, .. } => add_put(history.keys.of_put(key), write),
                Op::Delete { key, end: None } => deletes.extend(history.keys.find(key).map(|key| (key, write))),
                Op::Delete { .. } => range_deletes.push((KeyRange::of(op), write)),
                Op::Range { .. } => {}
            }
        }
    }
    // A delete counts only for a key that was put, so the deletes are applied after all the puts.
    for (key, delete) in deletes {
        if let Some(last_write) = &mut by_key_id[key.index()] {
            last_write.replace_if_older(delete);
        }
    }
    let mut by_key = Vec::with_capacity(by_key_id.len());
    by_key.extend(history.keys.names().iter().zip(by_key_id).filter_map(|(name, write)| Some((*name, write?))));
    by_key.sort_unstable_by_key(|(key, _)| *key);
    for (range, delete) in range_deletes {
        let deleted = positions_in(&by_key, range);
        for (_, last_write) in &mut by_key[deleted] {
            last_write.replace_if_older(delete);
        }
    }
    LastWrites { by_key, writing_calls }
}

fn pages<'r, 'a>(history: &'r HistoryIndex<'a>) -> Vec<Page<'r, 'a>> {
    let mut pages = Vec::new();
    for (_, call) in history.uncommon_calls() {
        let is_final_read = call.read_back && call.quorum_read && call.epoch() == history.last_epoch();
        if is_final_read
            && let Request::Op(op) = call.request()
            && let Some(reply) = call.reply()
            && let [OpResult::Range { kvs, more }] = &reply.results[..]
        {
            pages.push(Page { call, range: KeyRange::of(op), kvs, more: *more });
        }
    }
    pages
}

/// Whether the pages cover the whole of the workload's prefix. Pages may overlap, as when a read-back starts again.
fn is_complete(pages: &[Page]) -> bool {
    let mut first_unread = WORKLOAD_PREFIX.to_owned();
    for page in pages {
        let page_end = if page.more {
            // The smallest key after the last key of the page.
            page.kvs.last().map(|last| format!("{}\0", last.key))
        } else {
            page.range.end.map(|end| if end == NO_END { AFTER_PREFIX } else { end }.to_owned())
        };
        if let Some(page_end) = page_end
            && page.range.key <= first_unread.as_str()
        {
            first_unread = first_unread.max(page_end);
        }
    }
    first_unread.as_str() >= AFTER_PREFIX
}

/// What the writes of unknown outcome could have done. Each may take effect at any time after it was sent.
#[derive(Default)]
struct UnknownWrites<'a> {
    values: HashSet<&'a str>,
    put_keys: HashSet<&'a str>,
    /// For each key, one entry for each operation that could remove the key: a delete, or a put on a lease, which may
    /// expire. The entry is the mod revision that the call's comparison requires of the key, or `None` if the call does
    /// not compare that key.
    removals: HashMap<&'a str, Vec<Option<i64>>>,
    deleted_ranges: Vec<KeyRange<'a>>,
}

impl<'a> UnknownWrites<'a> {
    fn of(history: &HistoryIndex<'a>) -> Self {
        let mut unknown = Self::default();
        for (_, call) in history.unknown_calls() {
            for compares_held in [true, false] {
                for op in call.ops(compares_held) {
                    unknown.add(call, op, compares_held);
                }
            }
        }
        unknown
    }

    fn add(&mut self, call: &Call, op: &'a Op, compares_held: bool) {
        if let Op::Put { key, value, .. } = op {
            self.values.insert(value);
            self.put_keys.insert(key);
        }
        match op {
            Op::Put { lease: 0, .. } | Op::Range { .. } => {}
            Op::Put { key, .. } | Op::Delete { key, end: None } => {
                let compare = call.compares().iter().find(|compare| compares_held && compare.key == *key);
                self.removals.entry(key).or_default().push(compare.map(|compare| compare.mod_revision));
            }
            Op::Delete { .. } => self.deleted_ranges.push(KeyRange::of(op)),
        }
    }

    /// Whether an unknown write could have removed a key whose last acknowledged write was at `revision`.
    fn could_remove(&self, key: &str, revision: i64) -> bool {
        // A comparison with a later revision can hold only if another unknown write put the key again.
        let could_hold = |required: i64| required == revision || (required > revision && self.put_keys.contains(key));
        let mut removals = self.removals.get(key).into_iter().flatten();
        removals.any(|required| required.is_none_or(could_hold))
            || self.deleted_ranges.iter().any(|range| range.contains(key))
    }
}
