//! Runs the calls in order of revision, and compares each reply with the reply that the model of the store would give.

use super::mismatch::{Mismatch, Observer, Problem};
use super::order::Order;
use super::state::{State, Version};
use super::unseen::{UnseenWrites, Writer};
use super::watched::Watched;
use crate::history::{KeyValue, Op, OpResult};
use crate::index::{HistoryIndex, KeyId, KeyRange, SimpleCall, Value};
use std::collections::{BTreeMap, HashMap};

/// An unseen write that is assumed to have happened.
#[derive(Clone, Copy)]
pub(super) struct Guess {
    /// An index into `UnseenWrites::writes`.
    pub write: usize,
    /// How many guesses were made before this guess.
    pub depth: usize,
}

pub(super) struct Replay<'r, 'a> {
    pub history: &'r HistoryIndex<'a>,
    pub order: &'r Order,
    pub unseen: &'r UnseenWrites<'a>,
    pub state: State<'r, 'a>,
    /// Keyed by the revision at which the write is assumed to have happened.
    pub guesses: BTreeMap<i64, Guess>,
    /// The revision of each guess.
    pub guessed: HashMap<Writer, i64>,
    /// The number of steps taken so far, including repeats. The search gives up when this gets too high.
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
        // `State` keeps every version of every key in one vector. Give it plenty of capacity: the unused part costs no
        // physical memory, whereas growing the vector would briefly need memory for a second copy.
        let writes = order.entries.iter().filter(|entry| !entry.read).count();
        let state = State::new(&history.keys, 2 * writes);

        Replay {
            history,
            order,
            unseen,
            state,
            guesses: BTreeMap::new(),
            guessed: HashMap::new(),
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

    /// Replays to the end, or returns the first mismatch. After a mismatch, the caller must rewind to the mismatch's
    /// revision or earlier.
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
                    Writer::Call(call) => self.apply_call(call, write.compares_held, revision)?,
                    Writer::LeaseEnd(lease) => self.delete(self.state.keys_on(lease), revision, write.writer),
                }
            }
            self.apply_entries(revision, false)?;
            if let Err((watch, problem)) = self.watched.compare(self.history, revision, self.state.changes_at(revision))
            {
                // The search will look for an unseen write that explains what the watch delivered. To find one, it
                // needs the state as it was just before this revision.
                self.rewind(revision);
                return Err(Mismatch { revision, observer: Observer::Watch(watch), problem });
            }
            self.apply_entries(revision, true)?;
        }
    }

    /// Applies the entries that have this revision: the reads if `read` is true, and the writes if it is false.
    fn apply_entries(&mut self, revision: i64, read: bool) -> Result<(), Mismatch<'a>> {
        while let Some(entry) = self.order.entries.get(self.next_entry)
            && entry.revision == revision
            && entry.read == read
        {
            self.next_entry += 1;
            self.work += 1;
            self.apply_call(entry.call, entry.compares_held, revision)?;
        }
        Ok(())
    }

    fn apply_call(&mut self, index: u32, compares_held: bool, revision: i64) -> Result<(), Mismatch<'a>> {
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
            // A get that disagrees with the model takes the general path, which finds out what is wrong.
            _ => {}
        }
        let current = |key: &str| self.state.get(key).map_or(0, |version| version.revision);
        match call.compares().iter().find(|compare| current(&compare.key) != compare.mod_revision) {
            Some(compare) if compares_held => return Err(mismatch(Problem::ComparisonFalse(compare))),
            None if !compares_held => return Err(mismatch(Problem::ComparisonsTrue(call.compares()))),
            _ => {}
        }
        let results = call.reply().map_or(&[][..], |reply| &reply.results[..]);
        for (position, op) in call.ops(compares_held).iter().enumerate() {
            self.apply_op(op, results.get(position), revision, Writer::Call(index)).map_err(mismatch)?;
        }
        Ok(())
    }

    fn apply_op(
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
                self.check_read(range, *limit, kvs, *more, revision)?;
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

    fn check_read(
        &mut self,
        range: KeyRange<'a>,
        limit: i64,
        kvs: &'a [KeyValue],
        more: bool,
        at: i64,
    ) -> Result<(), Problem<'a>> {
        let is_at_limit = limit > 0 && kvs.len() as i64 == limit;
        let ordered = kvs.is_sorted_by(|a, b| a.key < b.key) && kvs.iter().all(|kv| range.contains(&kv.key));
        if !ordered || (limit > 0 && kvs.len() as i64 > limit) || (more && !is_at_limit) {
            return Err(Problem::Malformed);
        }
        let keys = &self.history.keys;
        let matches_model = |position: usize, version: &Version<'a>| {
            kvs.get(position).is_some_and(|kv| {
                kv.mod_revision == version.revision
                    && kv.key == keys.name(version.key)
                    && Some(Value::of(&kv.value)) == version.value
            })
        };
        // Mark the versions as seen at `at - 1`. The read may be part of a transaction that goes on to overwrite them
        // at revision `at`.
        let (confirmed, next_key) = self.state.confirm(range, at.saturating_sub(1), matches_model);
        match (kvs.get(confirmed), next_key) {
            (Some(kv), Some(key)) if key < kv.key.as_str() => Err(Problem::Missing(key)),
            (Some(kv), _) => Err(Problem::Returned(kv)),
            (None, Some(key)) if !more => Err(Problem::Missing(key)),
            (None, None) if more => Err(Problem::NoMore(range)),
            (None, _) => Ok(()),
        }
    }
}
