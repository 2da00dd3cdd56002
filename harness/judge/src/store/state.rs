//! A model of etcd's keys that can be rolled back to an earlier revision.

use super::unseen::Writer;
use crate::index::{KeyId, KeyRange, Keys, Value};
use std::collections::BTreeMap;
use std::mem::discriminant;

/// One write to one key.
pub(super) struct Version<'a> {
    pub key: KeyId,
    /// `None` for a deletion.
    pub value: Option<Value<'a>>,
    pub revision: i64,
    pub lease: i64,
    pub writer: Writer,
    /// The last revision at which a client is known to have seen this version.
    pub seen: i64,
    /// The key's slot before this write.
    previous: Slot,
}

/// A key's latest version, as an index into `State::versions`.
#[derive(Clone, Copy)]
enum Slot {
    Unwritten,
    Live(u32),
    Deleted(u32),
}

pub(super) struct State<'r, 'a> {
    keys: &'r Keys<'a>,
    /// In order of revision.
    versions: Vec<Version<'a>>,
    /// Indexed by `KeyId`.
    slots: Vec<Slot>,
    /// The live keys and the deleted keys, sorted for range reads. These maps change only when a key is created or
    /// deleted.
    live: BTreeMap<&'a str, KeyId>,
    deleted: BTreeMap<&'a str, KeyId>,
    /// For each lease, the index of every version that was put on it, current or not.
    leased: BTreeMap<i64, Vec<u32>>,
}

impl<'r, 'a> State<'r, 'a> {
    /// Returns an empty store with capacity for this many versions.
    pub fn new(keys: &'r Keys<'a>, versions: usize) -> Self {
        let slots = vec![Slot::Unwritten; keys.names().len()];
        State {
            keys,
            versions: Vec::with_capacity(versions),
            slots,
            live: BTreeMap::new(),
            deleted: BTreeMap::new(),
            leased: BTreeMap::new(),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Version<'a>> {
        let slot = self.slots[self.keys.find(key)?.index()];
        Some(&self.versions[slot.live()?])
    }

    pub fn range(&self, range: KeyRange<'a>) -> impl Iterator<Item = &Version<'a>> {
        live_version_indexes(self.keys, &self.live, &self.slots, range).map(|index| &self.versions[index])
    }

    /// Returns whether the model agrees with a get. `found` is the value and mod revision that the get returned, or
    /// `None` if it found no key. If the model agrees, marks the version as seen at `revision`.
    pub fn confirm_get(&mut self, key: KeyId, found: Option<(Value<'a>, i64)>, revision: i64) -> bool {
        let Some(index) = self.slots[key.index()].live() else { return found.is_none() };
        let version = &mut self.versions[index];
        let same = found.is_some_and(|(value, written)| written == version.revision && Some(value) == version.value);
        if same {
            version.seen = version.seen.max(revision);
        }
        same
    }

    /// Compares a read with the live keys of its range, in order, until `was_returned` is false. Marks each matching
    /// version as seen at `revision`. Returns how many keys matched, and the first key of the model that did not.
    pub fn confirm(
        &mut self,
        range: KeyRange<'a>,
        revision: i64,
        mut was_returned: impl FnMut(usize, &Version<'a>) -> bool,
    ) -> (usize, Option<&'a str>) {
        let mut confirmed = 0;
        for index in live_version_indexes(self.keys, &self.live, &self.slots, range) {
            let version = &mut self.versions[index];
            if !was_returned(confirmed, version) {
                return (confirmed, Some(self.keys.name(version.key)));
            }
            version.seen = version.seen.max(revision);
            confirmed += 1;
        }
        (confirmed, None)
    }

    pub fn deleted_keys(&self, range: KeyRange<'a>) -> impl Iterator<Item = &'a str> {
        self.deleted.range::<str, _>(range.bounds()).map(|(key, _)| *key)
    }

    pub fn keys_on(&self, lease: i64) -> Vec<KeyId> {
        let current = |&index: &u32| {
            let key = self.versions[index as usize].key;
            (self.slots[key.index()].live() == Some(index as usize)).then_some(key)
        };
        self.leased.get(&lease).into_iter().flatten().filter_map(current).collect()
    }

    /// The key's versions, deletions included, the latest first.
    pub fn versions_of(&self, key: &str) -> impl Iterator<Item = &Version<'a>> {
        let version = |slot| match slot {
            Slot::Live(index) | Slot::Deleted(index) => Some(&self.versions[index as usize]),
            Slot::Unwritten => None,
        };
        let latest = self.keys.find(key).and_then(|key| version(self.slots[key.index()]));
        std::iter::successors(latest, move |later| version(later.previous))
    }

    /// Returns the versions that `revision` wrote. There are none unless it is the latest revision.
    pub fn changes_at(&self, revision: i64) -> &[Version<'a>] {
        let changed = self.versions.iter().rev().take_while(|version| version.revision == revision).count();
        &self.versions[self.versions.len() - changed..]
    }

    pub fn write(&mut self, key: KeyId, value: Option<Value<'a>>, lease: i64, revision: i64, writer: Writer) {
        let index = self.versions.len() as u32;
        let previous = self.set_slot(key, if value.is_some() { Slot::Live(index) } else { Slot::Deleted(index) });
        self.versions.push(Version { key, value, revision, lease, writer, seen: revision, previous });
        if lease != 0 {
            self.leased.entry(lease).or_default().push(index);
        }
    }

    /// Undoes the writes of `revision` and of every later revision.
    pub fn rewind(&mut self, revision: i64) {
        while let Some(undone) = self.versions.pop_if(|version| version.revision >= revision) {
            if let Some(leased) = self.leased.get_mut(&undone.lease) {
                leased.pop();
            }
            self.set_slot(undone.key, undone.previous);
        }
    }

    /// Sets the key's slot, and returns the previous slot.
    fn set_slot(&mut self, key: KeyId, slot: Slot) -> Slot {
        let previous = std::mem::replace(&mut self.slots[key.index()], slot);
        if discriminant(&previous) != discriminant(&slot) {
            let name = self.keys.name(key);
            self.map_for(previous).and_then(|keys| keys.remove(name));
            self.map_for(slot).and_then(|keys| keys.insert(name, key));
        }
        previous
    }

    fn map_for(&mut self, slot: Slot) -> Option<&mut BTreeMap<&'a str, KeyId>> {
        match slot {
            Slot::Unwritten => None,
            Slot::Live(_) => Some(&mut self.live),
            Slot::Deleted(_) => Some(&mut self.deleted),
        }
    }
}

impl Slot {
    fn live(self) -> Option<usize> {
        if let Slot::Live(index) = self { Some(index as usize) } else { None }
    }
}

/// Returns the indexes of the live versions in a range. Most ranges are one key, and a hash look-up is much cheaper
/// than a tree's range.
fn live_version_indexes<'m>(
    keys: &Keys,
    live: &'m BTreeMap<&str, KeyId>,
    slots: &'m [Slot],
    range: KeyRange<'m>,
) -> impl Iterator<Item = usize> {
    let single_key = if range.end.is_none() { keys.find(range.key) } else { None };
    let keys_in_range = range.end.map(|_| live.range::<str, _>(range.bounds()).map(|(_, key)| *key));
    let all_keys = single_key.into_iter().chain(keys_in_range.into_iter().flatten());
    all_keys.filter_map(move |key| slots[key.index()].live())
}
