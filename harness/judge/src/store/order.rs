//! Orders the calls whose revision is known, and holds that order against real time.

use super::frontier::{Frontier, Sighting, Source};
use super::{Coverage, Violation};
use crate::history::{Micros, Op, Request};
use crate::judgement::FailureCode;
use crate::run::{Call, Effect, Plain, Run, Value, Watch, seconds};

/// The revision of a new, empty store.
const FIRST_REVISION: i64 = 1;

/// By index of call, the revision at which an unknown write was seen, and whether its comparisons had held.
pub(super) type Pins = foldhash::HashMap<usize, (i64, bool)>;

/// The first sighting of a value pins its write. Any other that disagrees then fails in the replay.
pub(super) fn pins(run: &Run, watches: &[Coverage]) -> Pins {
    let mut unknown = foldhash::HashMap::default();
    for (index, call) in run.unknown() {
        for held in [true, false] {
            for op in call.ops(held) {
                if let Op::Put { value, .. } = op {
                    unknown.insert(Value::of(value), (index, held));
                }
            }
        }
    }
    let mut pins = Pins::default();
    if unknown.is_empty() {
        return pins;
    }
    let mut sight = |value, revision| {
        if let Some(&(index, held)) = unknown.get(&value) {
            pins.entry(index).or_insert((revision, held));
        }
    };
    for call in &run.calls {
        match call.plain {
            Some(Plain::Get { found: Some((value, revision)), .. }) => sight(value, revision),
            Some(_) => {}
            None => call.seen().for_each(|kv| sight(Value::of(&kv.value), kv.mod_revision)),
        }
    }
    for (_, event) in watches.iter().flat_map(|coverage| coverage.events(run)) {
        event.value.iter().for_each(|value| sight(Value::of(value), event.revision));
    }
    pins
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
    pub held: bool,
}

/// The revisions of one epoch that are part of another's past: those after `after`, up to `until`.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub after: i64,
    pub until: i64,
}

pub(super) struct Order {
    pub epoch: usize,
    pub entries: Vec<Entry>,
    /// The runs of revisions that no known write took, each from its first to its last.
    pub gaps: Vec<(i64, i64)>,
    /// By epoch. A restored store continues its snapshot's past, so the calls that made that past are replayed too.
    pub shares: Vec<Option<Share>>,
    frontiers: Vec<Frontier>,
}

impl Order {
    pub fn of(run: &Run, epoch: usize, pins: &Pins, watches: &[Coverage]) -> Result<Order, Violation> {
        let mut shares = vec![None; run.epochs.len()];
        let mut next = Some((epoch, i64::MAX));
        while let Some((epoch, until)) = next {
            next = run.epochs[epoch].origin.map(|(parent, revision)| (parent, revision.min(until)));
            shares[epoch] = Some(Share { after: next.map_or(FIRST_REVISION, |(_, revision)| revision), until });
        }
        let frontier =
            |epoch: usize| shares[epoch].map_or_else(Frontier::default, |_| Frontier::of(run, epoch, watches));
        let frontiers = (0..run.epochs.len()).map(frontier).collect();
        let mut order =
            Order { epoch, entries: Vec::with_capacity(run.calls.len()), gaps: Vec::new(), shares, frontiers };
        order.gather(run, pins)?;
        sort_nearly_sorted(&mut order.entries, |entry| 2 * i128::from(entry.revision) + i128::from(entry.read));
        order.find_gaps(run)?;
        Ok(order)
    }

    /// The highest revision that is known to have existed before this moment of an epoch.
    pub fn floor(&self, epoch: usize, at: Micros) -> i64 {
        let seen = self.frontiers[epoch].before(at).unwrap_or(FIRST_REVISION);
        seen.max(self.shares[epoch].map_or(FIRST_REVISION, |share| share.after))
    }

    fn gather(&mut self, run: &Run, pins: &Pins) -> Result<(), Violation> {
        // Calls are in order of invocation, so each frontier is walked once.
        let mut passed = vec![0; self.frontiers.len()];
        for (index, call) in run.calls.iter().enumerate() {
            let Some(share) = self.shares[call.epoch()] else { continue };
            let (revision, held, read) = match call.effect {
                _ if call.saw_store() => (call.revision, call.held, call.effect != Effect::Wrote),
                Effect::Other => (call.revision, call.held, true),
                Effect::Unknown if let Some(&(revision, held)) = pins.get(&index) => (revision, held, false),
                _ => continue,
            };
            if revision > share.until {
                continue;
            }
            let (sightings, passed) = (&self.frontiers[call.epoch()].0, &mut passed[call.epoch()]);
            while sightings.get(*passed).is_some_and(|sighting| sighting.at < call.invoked) {
                *passed += 1;
            }
            let too_early = |floor: i64| revision < floor || (revision == floor && !read);
            let may_be_stale = match call.effect {
                Effect::SerializableRead => !run.header.strict_reads,
                Effect::Other => !goes_through_raft(call.request()),
                _ => false,
            };
            if let Some(sighting) = sightings[..*passed].last()
                && too_early(sighting.revision)
                && !may_be_stale
            {
                return Err(out_of_time(run, call, revision, read, sighting));
            }
            if too_early(share.after) {
                let words = format!("{call} has revision {revision}, but the store began at revision {}.", share.after);
                let at = if call.succeeded() { call.returned } else { call.invoked };
                return Err(Violation::new(at, FailureCode::RevisionTooOld, vec![words]));
            }
            if call.effect != Effect::Other {
                self.entries.push(Entry { revision, call: index as u32, read, held });
            }
        }
        Ok(())
    }

    fn find_gaps(&mut self, run: &Run) -> Result<(), Violation> {
        let mut previous: Option<&Entry> = None;
        for entry in self.entries.iter().filter(|entry| !entry.read) {
            if let Some(previous) = previous.filter(|previous| previous.revision == entry.revision) {
                let calls = [previous, entry].map(|entry| &run.calls[entry.call as usize]);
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

fn out_of_time(run: &Run, call: &Call, revision: i64, read: bool, sighting: &Sighting) -> Violation {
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
        let Watch { id, keys, member, .. } = &run.watches[index as usize];
        format!("At {:.3} s, watch {id} (of {keys} through {member}) {did}", seconds(sighting.at))
    };
    let witness = match sighting.source {
        Source::Call(index) => format!("{} returned with", run.calls[index as usize]),
        Source::Event(index) => watch_did(index, "delivered an event at"),
        Source::Progress(index) => watch_did(index, "reported progress up to"),
        Source::Compaction(index) => watch_did(index, "reported a compaction to"),
    };
    let verb = if read { "saw" } else { "was written at" };
    let words = vec![
        format!("{witness} revision {}.", sighting.revision),
        format!("{call} began after that, yet {verb} revision {revision}."),
    ];
    Violation::new(if call.succeeded() { call.returned } else { call.invoked }, code, words)
}
