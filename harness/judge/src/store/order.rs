//! Sorts the calls whose revision is known, and checks that order against real time.

use super::frontier::{Frontier, Sighting, Source};
use super::{Coverage, Violation};
use crate::history::{Micros, Op, Request};
use crate::index::{Call, Effect, FIRST_REVISION, HistoryIndex, SimpleCall, Value, seconds, sort_nearly_sorted};
use crate::judgement::FailureCode;

/// A write of unknown outcome whose value a client saw.
#[derive(Clone, Copy)]
pub(super) struct SeenWrite {
    pub revision: i64,
    /// True if the put of that value is in the call's `then` branch, and false if it is in `otherwise`.
    pub compares_held: bool,
}

/// Keyed by the index of the call.
pub(super) type SeenWrites = foldhash::HashMap<usize, SeenWrite>;

/// Returns the writes of unknown outcome whose value a read or a watch showed. The first sighting of a value decides
/// the write's revision. If another sighting disagrees, the replay fails.
pub(super) fn seen_writes(history: &HistoryIndex, watches: &[Coverage]) -> SeenWrites {
    let mut unknown_puts = foldhash::HashMap::default();
    for (index, call) in history.unknown_calls() {
        for compares_held in [true, false] {
            for op in call.ops(compares_held) {
                if let Op::Put { value, .. } = op {
                    unknown_puts.insert(Value::of(value), (index, compares_held));
                }
            }
        }
    }
    let mut seen_writes = SeenWrites::default();
    if unknown_puts.is_empty() {
        return seen_writes;
    }
    let mut add_sighting = |value, revision| {
        if let Some(&(index, compares_held)) = unknown_puts.get(&value) {
            seen_writes.entry(index).or_insert(SeenWrite { revision, compares_held });
        }
    };
    for call in &history.calls {
        match call.simple {
            Some(SimpleCall::Get { found: Some((value, revision)), .. }) => add_sighting(value, revision),
            Some(_) => {}
            None => call.returned_kvs().for_each(|kv| add_sighting(Value::of(&kv.value), kv.mod_revision)),
        }
    }
    for (_, event) in watches.iter().flat_map(|coverage| coverage.events(history)) {
        if let Some(value) = &event.value {
            add_sighting(Value::of(value), event.revision);
        }
    }
    seen_writes
}

/// A call whose revision is known.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub revision: i64,
    /// An index into `HistoryIndex::calls`.
    pub call: u32,
    pub read: bool,
    /// True if the call's `then` branch ran, and false if `otherwise` ran.
    pub compares_held: bool,
}

/// The revisions of one epoch that a later epoch inherits through restores.
#[derive(Clone, Copy)]
pub(super) struct InheritedRevisions {
    /// Exclusive.
    pub after: i64,
    /// Inclusive.
    pub until: i64,
}

/// Consecutive revisions that no known write took. Both ends are included.
pub(super) struct Gap {
    pub first: i64,
    pub last: i64,
}

/// The calls that led to the store of one epoch.
pub(super) struct Order {
    pub epoch: usize,
    /// In order of revision. A read comes after the write that made its revision.
    pub entries: Vec<Entry>,
    pub gaps: Vec<Gap>,
    /// Indexed by epoch. A restored store continues from its snapshot, so the calls before the snapshot are replayed
    /// too. `None` means that nothing from that epoch survives in `self.epoch`.
    pub inherited: Vec<Option<InheritedRevisions>>,
    /// Indexed by epoch.
    frontiers: Vec<Frontier>,
}

fn inherited_revisions(history: &HistoryIndex, mut epoch: usize) -> Vec<Option<InheritedRevisions>> {
    let mut inherited = vec![None; history.epochs.len()];
    let mut until = i64::MAX;
    while let Some(snapshot) = history.epochs[epoch].origin {
        let after = snapshot.revision.min(until);
        inherited[epoch] = Some(InheritedRevisions { after, until });
        epoch = snapshot.epoch;
        until = after;
    }
    inherited[epoch] = Some(InheritedRevisions { after: FIRST_REVISION, until });
    inherited
}

impl Order {
    pub fn of(
        history: &HistoryIndex,
        epoch: usize,
        seen_writes: &SeenWrites,
        watches: &[Coverage],
    ) -> Result<Order, Violation> {
        let inherited = inherited_revisions(history, epoch);
        let frontier = |epoch: usize| match inherited[epoch] {
            Some(_) => Frontier::of(history, epoch, watches),
            None => Frontier::default(),
        };
        let frontiers = (0..history.epochs.len()).map(frontier).collect();
        let entries = Vec::with_capacity(history.calls.len());
        let mut order = Order { epoch, entries, gaps: Vec::new(), inherited, frontiers };
        order.add_entries(history, seen_writes)?;
        // This sort key gives the same order as `(revision, read)`, and is faster to compare.
        sort_nearly_sorted(&mut order.entries, |entry| 2 * i128::from(entry.revision) + i128::from(entry.read));
        order.find_gaps(history)?;
        Ok(order)
    }

    /// Returns the highest revision that is known to have existed before this time, in this epoch.
    pub fn known_revision(&self, epoch: usize, at: Micros) -> i64 {
        let seen = self.frontiers[epoch].before(at).unwrap_or(FIRST_REVISION);
        seen.max(self.inherited[epoch].map_or(FIRST_REVISION, |inherited| inherited.after))
    }

    /// Fails if a call's revision is older than a revision that a client had seen before the call began.
    fn add_entries(&mut self, history: &HistoryIndex, seen_writes: &SeenWrites) -> Result<(), Violation> {
        // For each epoch, how many sightings came before the current call. The calls are in order of invocation, so
        // these counts only grow.
        let mut earlier_sightings = vec![0; self.frontiers.len()];
        for (index, call) in history.calls.iter().enumerate() {
            let Some(inherited) = self.inherited[call.epoch()] else { continue };
            let Some(entry) = entry_of(index, call, seen_writes) else { continue };
            let Entry { revision, read, .. } = entry;
            if revision > inherited.until {
                continue;
            }
            let sightings = &self.frontiers[call.epoch()].sightings;
            let earlier = &mut earlier_sightings[call.epoch()];
            while sightings.get(*earlier).is_some_and(|sighting| sighting.at < call.invoked) {
                *earlier += 1;
            }
            // A read may return a revision that already existed. A write must make a new one.
            let is_too_old = |existing: i64| revision < existing || (revision == existing && !read);
            let may_be_stale = match call.effect {
                Effect::SerializableRead => !history.header.strict_reads,
                Effect::Other => !goes_through_raft(call.request()),
                _ => false,
            };
            if let Some(sighting) = sightings[..*earlier].last()
                && is_too_old(sighting.revision)
                && !may_be_stale
            {
                return Err(real_time_violation(history, call, revision, read, sighting));
            }
            if is_too_old(inherited.after) {
                let words =
                    format!("{call} has revision {revision}, but the store began at revision {}.", inherited.after);
                return Err(Violation::new(call.reported_at(), FailureCode::RevisionTooOld, vec![words]));
            }
            if call.effect != Effect::Other {
                self.entries.push(entry);
            }
        }
        Ok(())
    }

    /// Fails if two writes have the same revision.
    fn find_gaps(&mut self, history: &HistoryIndex) -> Result<(), Violation> {
        let mut previous: Option<&Entry> = None;
        for entry in self.entries.iter().filter(|entry| !entry.read) {
            if let Some(previous) = previous.filter(|previous| previous.revision == entry.revision) {
                let [first, second] = [previous, entry].map(|entry| &history.calls[entry.call as usize]);
                let words = [first, second].map(|call| format!("{call} was written at revision {}.", entry.revision));
                let at = first.invoked.max(second.invoked);
                return Err(Violation::new(at, FailureCode::DuplicateRevision, words.into()));
            }
            let last_taken = previous.map_or(FIRST_REVISION, |previous| previous.revision);
            if last_taken + 1 < entry.revision {
                self.gaps.push(Gap { first: last_taken + 1, last: entry.revision - 1 });
            }
            previous = Some(entry);
        }
        let last_taken = previous.map_or(FIRST_REVISION, |previous| previous.revision);
        self.gaps.push(Gap { first: last_taken.saturating_add(1), last: i64::MAX - 1 });
        Ok(())
    }
}

/// Returns `None` if the call's revision is not known.
fn entry_of(index: usize, call: &Call, seen_writes: &SeenWrites) -> Option<Entry> {
    if call.succeeded() {
        let read = call.effect != Effect::Wrote;
        return Some(Entry { revision: call.revision, call: index as u32, read, compares_held: call.compares_held });
    }
    let SeenWrite { revision, compares_held } = *seen_writes.get(&index)?;
    Some(Entry { revision, call: index as u32, read: false, compares_held })
}

/// Whether a request that has no keys goes through Raft. A keep-alive does not, so the revision in a keep-alive's reply
/// may be stale.
fn goes_through_raft(request: &Request) -> bool {
    matches!(request, Request::Compact { .. } | Request::Grant { .. } | Request::Revoke { .. })
}

fn real_time_violation(
    history: &HistoryIndex,
    call: &Call,
    revision: i64,
    read: bool,
    sighting: &Sighting,
) -> Violation {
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
        let watch = &history.watches[index as usize];
        format!("At {:.3} s, {watch} {did}", seconds(sighting.at))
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
    Violation::new(call.reported_at(), code, words)
}
