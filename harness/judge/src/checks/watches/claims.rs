//! What a watch says beside the changes themselves: the revision at which it was created, whether an event created its
//! key, and what the key held before. These checks rely on the watches having no gaps.

use super::named;
use crate::history::{Micros, Op, WatchEvent, WatchReply};
use crate::run::{Effect, Run, Watch, seconds};
use crate::store::{Coverage, Violation};
use std::collections::HashMap;

/// A member has applied the revision at which it creates a watch, so no later linearizable call can be older.
pub(super) fn created_ahead(run: &Run) -> Option<Violation> {
    struct Creation<'r, 'a> {
        at: Micros,
        revision: i64,
        watch: &'r Watch<'a>,
    }
    let mut creations = Vec::new();
    for watch in &run.watches {
        if let Some(&(at, &WatchReply::Created { revision })) = watch.replies.first() {
            creations.push(Creation { at, revision, watch });
        }
    }
    creations.sort_by_key(|creation| creation.at);
    let mut creations = creations.iter().peekable();
    let mut highest: Option<&Creation> = None;
    for call in run.calls.iter().filter(|call| call.is_linearizable()) {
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
            return Some(Violation::new(call.returned, "a watch was created ahead of the store", words));
        }
    }
    None
}

struct Put<'a> {
    sent: Micros,
    value: &'a str,
}

/// Holds each event against the one before it on the same key, in this watch or in those that it resumes.
pub(super) fn wrong_past(run: &Run, coverages: &[Coverage]) -> Option<Violation> {
    let mut puts = None;
    let mut left_off: HashMap<usize, HashMap<&str, &WatchEvent>> = HashMap::new();
    for coverage in coverages {
        let watch = &run.watches[coverage.watch];
        let resumed = watch.resumes.filter(|&resumed| run.watches[resumed].epoch == watch.epoch);
        let mut latest = resumed.and_then(|resumed| left_off.remove(&resumed)).unwrap_or_default();
        for (at, event) in coverage.events(run) {
            let Some(created) = event.created else { continue };
            // What the key can have held just before the event, where `None` is nothing.
            let possible: Vec<Option<&str>> = match latest.insert(&event.key, event) {
                Some(before) => vec![before.value.as_deref()],
                None => {
                    let puts = puts.get_or_insert_with(|| puts_by_key(run)).get(event.key.as_str());
                    let others = puts.into_iter().flatten().filter(|put| Some(put.value) != event.value.as_deref());
                    others.filter(|put| put.sent <= at).map(|put| Some(put.value)).chain([None]).collect()
                }
            };
            let (summary, said) = if !possible.iter().any(|value| value.is_none() == created) {
                let said = if created { "the key was new" } else { "the key already existed" };
                ("a watch mixed up a new key and a changed one", said.to_owned())
            } else if let Some(previous) = event.previous.as_deref()
                && (created || !possible.contains(&Some(previous)))
            {
                ("a watch gave a wrong previous value", format!("the key had held {previous:?}"))
            } else {
                continue;
            };
            let delivered = format!("{} delivered {} at revision {}", named(watch), event.key, event.revision);
            let words = format!("At {:.3} s, {delivered}, and wrongly said that {said}.", seconds(at));
            return Some(Violation::new(at, summary, vec![words]));
        }
        // A compaction leaves a gap before the next watch.
        if !watch.replies.iter().any(|(_, reply)| matches!(reply, WatchReply::Compacted { .. })) {
            left_off.insert(coverage.watch, latest);
        }
    }
    None
}

/// Every put that was asked for, whatever became of it.
fn puts_by_key<'a>(run: &Run<'a>) -> HashMap<&'a str, Vec<Put<'a>>> {
    let mut puts: HashMap<_, Vec<_>> = HashMap::new();
    for call in &run.calls {
        for op in call.ops(true).iter().chain(call.ops(false)) {
            if let Op::Put { key, value, .. } = op {
                puts.entry(key.as_str()).or_default().push(Put { sent: call.invoked, value });
            }
        }
    }
    puts
}
