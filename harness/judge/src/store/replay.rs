//! Runs the calls in order of revision, and compares each reply with the model's.

use super::mismatch::{Mismatch, Observer, Problem};
use super::order::Order;
use super::state::{State, Version};
use super::unseen::{UnseenWrites, Writer};
use super::watched::Watched;
use crate::history::{KeyValue, Op, OpResult};
use crate::index::{HistoryIndex, KeyId, KeyRange, SimpleCall, Value};
use std::collections::{BTreeMap, HashMap};

/// A hidden write that is assumed to have happened.
#[derive(Clone, Copy)]
pub(super) struct Guess {
    /// An index into `UnseenWrites::writes`.
    pub write: usize,
    /// How many guesses were made before it.
    pub depth: usize,
}

pub(super) struct Replay<'r, 'a> {
    pub history: &'r HistoryIndex<'a>,
    pub order: &'r Order,
    pub unseen: &'r UnseenWrites<'a>,
    pub state: State<'r, 'a>,
    /// By revision.
    pub guesses: BTreeMap<i64, Guess>,
    /// The revision of each guess.
    pub guessed: HashMap<Writer, i64>,
    /// How much has been replayed, repeats included.
    pub work: usize,
    watched: Watched<'a>,
    next_entry: usize,
    next_revision: i64,
}

impl<'r, 'a> Replay<'r, 'a> {
    pub fn new(
        history: &'r HistoryIndex<'a>,
        order: &'r Order,
        unseen: &'r UnseenWrites<'a>,
        watched: Watched<'a>,
    ) -> Self {
        // Room that is never used costs nothing, while outgrowing it would hold the versions twice.
        let state = State::new(&history.keys, 2 * order.entries.iter().filter(|entry| !entry.read).count());
        let (guesses, guessed) = Default::default();
        Replay {
            history,
            order,
            unseen,
            state,
            guesses,
            guessed,
            work: 0,
            watched,
            next_entry: 0,
            next_revision: i64::MIN,
        }
    }

    pub fn guess(&mut self, revision: i64, guess: Guess) {
        self.rewind(revision);
        self.guesses.insert(revision, guess);
        self.guessed.insert(self.unseen.writes[guess.write].writer, revision);
    }

    pub fn retract(&mut self, revision: i64) {
        self.rewind(revision);
        if let Some(guess) = self.guesses.remove(&revision) {
            self.guessed.remove(&self.unseen.writes[guess.write].writer);
        }
    }

    /// Goes back to just before `revision`, unless the replay has yet to reach it.
    pub fn rewind(&mut self, revision: i64) {
        if revision < self.next_revision {
            self.next_revision = revision;
            self.next_entry = self.order.entries.partition_point(|entry| entry.revision < revision);
            self.state.rewind(revision);
            self.watched.rewind(revision);
        }
    }

    /// Runs to the end or to the first mismatch. After a mismatch, rewind to its revision or earlier.
    pub fn advance(&mut self) -> Result<(), Mismatch<'a>> {
        loop {
            let known = self.order.entries.get(self.next_entry).map(|entry| entry.revision);
            let guessed = self.guesses.range(self.next_revision..).next().map(|(revision, guess)| (*revision, *guess));
            let next = [known, guessed.map(|(revision, _)| revision), self.watched.next_revision()];
            let Some(revision) = next.into_iter().flatten().min() else { return Ok(()) };
            self.next_revision = revision.saturating_add(1);
            self.work += 1;

            if let Some((_, guess)) = guessed.filter(|(at, _)| *at == revision) {
                let write = self.unseen.writes[guess.write];
                match write.writer {
                    Writer::Call(call) => self.call(call, write.compares_held, revision)?,
                    Writer::LeaseEnd(lease) => self.delete(self.state.keys_on(lease), revision, write.writer),
                }
            }
            self.entries(revision, false)?;
            if let Err((watch, problem)) = self.watched.compare(self.history, revision, self.state.changes_at(revision))
            {
                // What could mend a watch's view of a revision depends on the state before it.
                self.rewind(revision);
                return Err(Mismatch { revision, observer: Observer::Watch(watch), problem });
            }
            self.entries(revision, true)?;
        }
    }

    fn entries(&mut self, revision: i64, read: bool) -> Result<(), Mismatch<'a>> {
        while let Some(entry) = self.order.entries.get(self.next_entry)
            && (entry.revision, entry.read) == (revision, read)
        {
            self.next_entry += 1;
            self.work += 1;
            self.call(entry.call, entry.compares_held, revision)?;
        }
        Ok(())
    }

    fn call(&mut self, index: u32, compares_held: bool, revision: i64) -> Result<(), Mismatch<'a>> {
        let mismatch = |problem| Mismatch { revision, observer: Observer::Call(index as usize), problem };
        let call = &self.history.calls[index as usize];
        match call.simple {
            Some(SimpleCall::Put { key, value }) => {
                self.state.write(key, Some(value), 0, revision, Writer::Call(index));
                return Ok(());
            }
            Some(SimpleCall::Get { key, found }) if self.state.confirm_get(key, found, revision.saturating_sub(1)) => {
                return Ok(());
            }
            // A get that disagrees goes the long way, which finds out how.
            _ => {}
        }
        let current = |key: &str| self.state.get(key).map_or(0, |version| version.revision);
        match call.compares().iter().find(|compare| current(&compare.key) != compare.mod_revision) {
            Some(compare) if compares_held => return Err(mismatch(Problem::Held(compare))),
            None if !compares_held => return Err(mismatch(Problem::Failed(call.compares()))),
            _ => {}
        }
        let results = call.reply().map_or(&[][..], |reply| &reply.results[..]);
        for (place, op) in call.ops(compares_held).iter().enumerate() {
            self.op(op, results.get(place), revision, Writer::Call(index)).map_err(mismatch)?;
        }
        Ok(())
    }

    fn op(
        &mut self,
        op: &'a Op,
        result: Option<&'a OpResult>,
        revision: i64,
        writer: Writer,
    ) -> Result<(), Problem<'a>> {
        let range = KeyRange::of(op);
        match (op, result) {
            (Op::Put { key, value, lease }, _) => {
                if *lease != 0
                    && let Some(&ended) = self.guessed.get(&Writer::LeaseEnd(*lease))
                    && ended < revision
                {
                    return Err(Problem::LeaseOver { lease: *lease, ended });
                }
                self.state.write(self.history.keys.of_put(key), Some(Value::of(value)), *lease, revision, writer);
            }
            (Op::Delete { .. }, _) => {
                let keys: Vec<_> = self.state.range(range).map(|version| version.key).collect();
                if let Some(&OpResult::Delete { deleted }) = result
                    && deleted != keys.len() as i64
                {
                    return Err(Problem::Deleted { range, reported: deleted, present: keys.len() });
                }
                self.delete(keys, revision, writer);
            }
            (Op::Range { limit, .. }, Some(OpResult::Range { kvs, more })) => {
                self.read(range, *limit, kvs, *more, revision)?;
            }
            (Op::Range { .. }, _) => {}
        }
        Ok(())
    }

    fn delete(&mut self, keys: Vec<KeyId>, revision: i64, writer: Writer) {
        for key in keys {
            self.state.write(key, None, 0, revision, writer);
        }
    }

    fn read(
        &mut self,
        range: KeyRange<'a>,
        limit: i64,
        kvs: &'a [KeyValue],
        more: bool,
        at: i64,
    ) -> Result<(), Problem<'a>> {
        let full = limit > 0 && kvs.len() as i64 == limit;
        let ordered = kvs.is_sorted_by(|a, b| a.key < b.key) && kvs.iter().all(|kv| range.contains(&kv.key));
        if !ordered || (limit > 0 && kvs.len() as i64 > limit) || (more && !full) {
            return Err(Problem::Malformed);
        }
        let keys = &self.history.keys;
        let same = |place: usize, version: &Version<'a>| {
            kvs.get(place).is_some_and(|kv| {
                kv.mod_revision == version.revision
                    && kv.key == keys.name(version.key)
                    && Some(Value::of(&kv.value)) == version.value
            })
        };
        // A transaction that reads a key and then writes it has seen it only up to the revision before.
        let (confirmed, next) = self.state.confirm(range, at.saturating_sub(1), same);
        match (kvs.get(confirmed), next) {
            (Some(kv), Some(key)) if key < kv.key.as_str() => Err(Problem::Missing(key)),
            (Some(kv), _) => Err(Problem::Returned(kv)),
            (None, Some(key)) if !more => Err(Problem::Missing(key)),
            (None, None) if more => Err(Problem::NoMore(range)),
            (None, _) => Ok(()),
        }
    }
}
