//! Orders the calls whose revision is known, and holds that order against real time.

use super::{Coverage, STALE_SERIALIZABLE_READ, Violation};
use crate::history::{Micros, Op};
use crate::run::{Call, Effect, Plain, Run, Value};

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

/// The highest revision that had been seen by each moment, and the index of what saw it.
pub(super) struct Frontier(Vec<(Micros, i64, usize)>);

impl Frontier {
    /// The sightings are in order of time.
    pub fn new(sightings: impl Iterator<Item = (Micros, i64, usize)>) -> Frontier {
        let mut highest = i64::MIN;
        let advances = sightings.filter(|&(_, revision, _)| {
            let higher = revision > highest;
            highest = highest.max(revision);
            higher
        });
        Frontier(advances.collect())
    }

    pub fn before(&self, at: Micros) -> Option<(i64, usize)> {
        self.0[..self.0.partition_point(|sighting| sighting.0 < at)].last().map(|&(_, revision, by)| (revision, by))
    }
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
    pub fn of(run: &Run, epoch: usize, pins: &Pins) -> Result<Order, Violation> {
        let mut shares = vec![None; run.epochs.len()];
        let mut next = Some((epoch, i64::MAX));
        while let Some((epoch, until)) = next {
            next = run.epochs[epoch].origin.map(|(parent, revision)| (parent, revision.min(until)));
            shares[epoch] = Some(Share { after: next.map_or(FIRST_REVISION, |(_, revision)| revision), until });
        }
        let frontier = |epoch: usize| {
            if shares[epoch].is_none() {
                return Frontier(Vec::new());
            }
            let own = run
                .answers
                .iter()
                .filter(|answer| run.epochs.len() == 1 || run.calls[answer.call as usize].epoch == epoch);
            Frontier::new(own.map(|answer| (answer.at, answer.revision, answer.call as usize)))
        };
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
        let seen = self.frontiers[epoch].before(at).map_or(FIRST_REVISION, |(revision, _)| revision);
        seen.max(self.shares[epoch].map_or(FIRST_REVISION, |share| share.after))
    }

    fn gather(&mut self, run: &Run, pins: &Pins) -> Result<(), Violation> {
        // Calls are in order of invocation, so each frontier is walked once.
        let mut passed = vec![0; self.frontiers.len()];
        for (index, call) in run.calls.iter().enumerate() {
            let Some(share) = self.shares[call.epoch] else { continue };
            let (revision, held, read) = match call.effect {
                _ if call.saw_store() => (call.revision, call.held, call.effect != Effect::Wrote),
                Effect::Unknown if let Some(&(revision, held)) = pins.get(&index) => (revision, held, false),
                _ => continue,
            };
            if revision > share.until {
                continue;
            }
            let (sightings, passed) = (&self.frontiers[call.epoch].0, &mut passed[call.epoch]);
            while sightings.get(*passed).is_some_and(|sighting| sighting.0 < call.invoked) {
                *passed += 1;
            }
            let too_early = |floor: i64| revision < floor || (revision == floor && !read);
            let may_be_stale = call.effect == Effect::SerializableRead && !run.header.strict_reads;
            if let Some(&(_, floor, witness)) = sightings[..*passed].last()
                && too_early(floor)
                && !may_be_stale
            {
                return Err(out_of_time(call, revision, read, &run.calls[witness]));
            }
            if too_early(share.after) {
                let words = format!("{call} has revision {revision}, but the store began at revision {}.", share.after);
                let at = if call.succeeded() { call.returned } else { call.invoked };
                return Err(Violation::new(at, "a revision is older than the store", vec![words]));
            }
            self.entries.push(Entry { revision, call: index as u32, read, held });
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
                return Err(Violation::new(at, "two writes have the same revision", words.into()));
            }
            let last = previous.map_or(FIRST_REVISION, |previous| previous.revision);
            if last + 1 < entry.revision {
                self.gaps.push((last + 1, entry.revision - 1));
            }
            previous = Some(entry);
        }
        let last = previous.map_or(FIRST_REVISION, |previous| previous.revision);
        self.gaps.push((last.saturating_add(1), i64::MAX));
        Ok(())
    }
}

fn out_of_time(call: &Call, revision: i64, read: bool, witness: &Call) -> Violation {
    let (summary, verb) = match call.effect {
        Effect::SerializableRead => (STALE_SERIALIZABLE_READ, "saw"),
        _ if read => ("a linearizable read returned stale data", "saw"),
        _ => ("a write is ordered before a call that had already returned", "was written at"),
    };
    let words = vec![
        format!("{witness} returned with revision {}.", witness.revision),
        format!("{call} began after that, yet {verb} revision {revision}."),
    ];
    Violation::new(if call.succeeded() { call.returned } else { call.invoked }, summary, words)
}
