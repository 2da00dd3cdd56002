//! Orders the calls whose revision is known, and holds that order against real time.

use super::frontier::{Frontier, Sighting, Source};
use super::{Coverage, Violation};
use crate::history::{Micros, Op, Request};
use crate::index::{Call, Effect, HistoryIndex, SimpleCall, Value, Watch, seconds};
use crate::judgement::FailureCode;

/// The revision of a new, empty store.
const FIRST_REVISION: i64 = 1;

/// By index of call, the revision at which an unknown write was seen, and whether its comparisons had held.
pub(super) type SeenWrites = foldhash::HashMap<usize, (i64, bool)>;

/// The first sighting of a value pins its write. Any other that disagrees then fails in the replay.
pub(super) fn seen_writes(history: &HistoryIndex, watches: &[Coverage]) -> SeenWrites {
    let mut unknown = foldhash::HashMap::default();
    for (index, call) in history.unknown_calls() {
        for compares_held in [true, false] {
            for op in call.ops(compares_held) {
                if let Op::Put { value, .. } = op {
                    unknown.insert(Value::of(value), (index, compares_held));
                }
            }
        }
    }
    let mut seen_writes = SeenWrites::default();
    if unknown.is_empty() {
        return seen_writes;
    }
    let mut sight = |value, revision| {
        if let Some(&(index, compares_held)) = unknown.get(&value) {
            seen_writes.entry(index).or_insert((revision, compares_held));
        }
    };
    for call in &history.calls {
        match call.simple {
            Some(SimpleCall::Get { found: Some((value, revision)), .. }) => sight(value, revision),
            Some(_) => {}
            None => call.returned_kvs().for_each(|kv| sight(Value::of(&kv.value), kv.mod_revision)),
        }
    }
    for (_, event) in watches.iter().flat_map(|coverage| coverage.events(history)) {
        event.value.iter().for_each(|value| sight(Value::of(value), event.revision));
    }
    seen_writes
}

/// Calls overlap only a few others, so insertion is linear. Past a bound on its work, an ordinary sort takes over.
pub(crate) fn sort_nearly_sorted<T: Copy, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    let mut moves_left = 64 * items.len();
    for next in 1..items.len() {
        let (item, mut place) = (items[next], next);
        while place > 0 && key(&items[place - 1]) > key(&item) {
            items[place] = items[place - 1];
            place -= 1;
        }
        items[place] = item;
        match moves_left.checked_sub(next - place) {
            Some(left) => moves_left = left,
            None => return items.sort_by_key(key),
        }
    }
}

/// A call whose place is known. A read comes after the write that made its revision.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub revision: i64,
    pub call: u32,
    pub read: bool,
    /// Which branch ran.
    pub compares_held: bool,
}

/// The revisions of one epoch that are part of another's past: those after `after`, up to `until`.
#[derive(Clone, Copy)]
pub(super) struct InheritedRevisions {
    pub after: i64,
    pub until: i64,
}

pub(super) struct Order {
    pub epoch: usize,
    pub entries: Vec<Entry>,
    /// The runs of revisions that no known write took, each from its first to its last.
    pub gaps: Vec<(i64, i64)>,
    /// By epoch. A restored store continues its snapshot's past, so the calls that made that past are replayed too.
    pub inherited: Vec<Option<InheritedRevisions>>,
    frontiers: Vec<Frontier>,
}

impl Order {
    pub fn of(
        history: &HistoryIndex,
        epoch: usize,
        seen_writes: &SeenWrites,
        watches: &[Coverage],
    ) -> Result<Order, Violation> {
        let mut inherited = vec![None; history.epochs.len()];
        let mut next = Some((epoch, i64::MAX));
        while let Some((epoch, until)) = next {
            next = history.epochs[epoch].origin.map(|(parent, revision)| (parent, revision.min(until)));
            inherited[epoch] =
                Some(InheritedRevisions { after: next.map_or(FIRST_REVISION, |(_, revision)| revision), until });
        }
        let frontier =
            |epoch: usize| inherited[epoch].map_or_else(Frontier::default, |_| Frontier::of(history, epoch, watches));
        let frontiers = (0..history.epochs.len()).map(frontier).collect();
        let mut order =
            Order { epoch, entries: Vec::with_capacity(history.calls.len()), gaps: Vec::new(), inherited, frontiers };
        order.gather(history, seen_writes)?;
        sort_nearly_sorted(&mut order.entries, |entry| 2 * i128::from(entry.revision) + i128::from(entry.read));
        order.find_gaps(history)?;
        Ok(order)
    }

    /// The highest revision that is known to have existed before this moment of an epoch.
    pub fn known_revision(&self, epoch: usize, at: Micros) -> i64 {
        let seen = self.frontiers[epoch].before(at).unwrap_or(FIRST_REVISION);
        seen.max(self.inherited[epoch].map_or(FIRST_REVISION, |inherited| inherited.after))
    }

    fn gather(&mut self, history: &HistoryIndex, seen_writes: &SeenWrites) -> Result<(), Violation> {
        // Calls are in order of invocation, so each frontier is walked once.
        let mut passed = vec![0; self.frontiers.len()];
        for (index, call) in history.calls.iter().enumerate() {
            let Some(inherited) = self.inherited[call.epoch()] else { continue };
            let (revision, compares_held, read) = match call.effect {
                _ if call.shows_keys() => (call.revision, call.compares_held, call.effect != Effect::Wrote),
                Effect::Other => (call.revision, call.compares_held, true),
                Effect::Unknown if let Some(&(revision, compares_held)) = seen_writes.get(&index) => {
                    (revision, compares_held, false)
                }
                _ => continue,
            };
            if revision > inherited.until {
                continue;
            }
            let (sightings, passed) = (&self.frontiers[call.epoch()].0, &mut passed[call.epoch()]);
            while sightings.get(*passed).is_some_and(|sighting| sighting.at < call.invoked) {
                *passed += 1;
            }
            let too_early = |known_revision: i64| revision < known_revision || (revision == known_revision && !read);
            let may_be_stale = match call.effect {
                Effect::SerializableRead => !history.header.strict_reads,
                Effect::Other => !goes_through_raft(call.request()),
                _ => false,
            };
            if let Some(sighting) = sightings[..*passed].last()
                && too_early(sighting.revision)
                && !may_be_stale
            {
                return Err(out_of_time(history, call, revision, read, sighting));
            }
            if too_early(inherited.after) {
                let words =
                    format!("{call} has revision {revision}, but the store began at revision {}.", inherited.after);
                let at = if call.succeeded() { call.returned } else { call.invoked };
                return Err(Violation::new(at, FailureCode::RevisionTooOld, vec![words]));
            }
            if call.effect != Effect::Other {
                self.entries.push(Entry { revision, call: index as u32, read, compares_held });
            }
        }
        Ok(())
    }

    fn find_gaps(&mut self, history: &HistoryIndex) -> Result<(), Violation> {
        let mut previous: Option<&Entry> = None;
        for entry in self.entries.iter().filter(|entry| !entry.read) {
            if let Some(previous) = previous.filter(|previous| previous.revision == entry.revision) {
                let calls = [previous, entry].map(|entry| &history.calls[entry.call as usize]);
                let words = calls.map(|call| format!("{call} was written at revision {}.", entry.revision));
                let at = calls[0].invoked.max(calls[1].invoked);
                return Err(Violation::new(at, FailureCode::DuplicateRevision, words.into()));
            }
            let last = previous.map_or(FIRST_REVISION, |previous| previous.revision);
            if last + 1 < entry.revision {
                self.gaps.push((last + 1, entry.revision - 1));
            }
            previous = Some(entry);
        }
        let last = previous.map_or(FIRST_REVISION, |previous| previous.revision);
        self.gaps.push((last.saturating_add(1), i64::MAX - 1));
        Ok(())
    }
}

/// For a request that is not about keys. A member answers a keep-alive with its own revision, which may lag.
fn goes_through_raft(request: &Request) -> bool {
    matches!(request, Request::Compact { .. } | Request::Grant { .. } | Request::Revoke { .. })
}

fn out_of_time(history: &HistoryIndex, call: &Call, revision: i64, read: bool, sighting: &Sighting) -> Violation {
    let code = match sighting.source {
        _ if call.effect == Effect::SerializableRead => FailureCode::StaleSerializableRead,
        Source::Call(_) if call.effect == Effect::Other => FailureCode::StaleReply,
        Source::Call(_) if read => FailureCode::StaleRead,
        Source::Call(_) => FailureCode::WriteOutOfOrder,
        Source::Event(_) if read => FailureCode::ReadBehindWatch,
        Source::Event(_) => FailureCode::WriteBehindWatch,
        Source::Progress(_) => FailureCode::ProgressAhead,
        Source::Compaction(_) => FailureCode::WatchCompactionAhead,
    };
    let watch_did = |index: u32, did| {
        let Watch { id, keys, member, .. } = &history.watches[index as usize];
        format!("At {:.3} s, watch {id} (of {keys} through {member}) {did}", seconds(sighting.at))
    };
    let observer = match sighting.source {
        Source::Call(index) => format!("{} returned with", history.calls[index as usize]),
        Source::Event(index) => watch_did(index, "delivered an event at"),
        Source::Progress(index) => watch_did(index, "reported progress up to"),
        Source::Compaction(index) => watch_did(index, "reported a compaction to"),
    };
    let verb = if read { "saw" } else { "was written at" };
    let words = vec![
        format!("{observer} revision {}.", sighting.revision),
        format!("{call} began after that, yet {verb} revision {revision}."),
    ];
    Violation::new(if call.succeeded() { call.returned } else { call.invoked }, code, words)
}
