//! A model of etcd's keys that can be wound back.

use super::unseen::Writer;
use crate::index::{KeyId, KeyRange, Keys, Value};
use std::collections::BTreeMap;
use std::mem::discriminant;

pub(super) struct Version<'a> {
    pub key: KeyId,
    /// `None` for a deletion.
    pub value: Option<Value<'a>>,
    pub revision: i64,
    pub lease: i64,
    pub writer: Writer,
    /// The last revision at which a client is known to have seen this version.
    pub seen: i64,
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
    /// By key.
    slots: Vec<Slot>,
    /// For ranges. They change only when a key comes or goes.
    live: BTreeMap<&'a str, KeyId>,
    deleted: BTreeMap<&'a str, KeyId>,
    /// Every version that was put on a lease, current or not.
    leased: BTreeMap<i64, Vec<u32>>,
}

impl<'r, 'a> State<'r, 'a> {
    /// An empty store, with room for so many versions.
    pub fn new(keys: &'r Keys<'a>, versions: usize) -> Self {
        let (live, deleted, leased) = Default::default();
        let slots = vec![Slot::Unwritten; keys.names().len()];
        State { keys, versions: Vec::with_capacity(versions), slots, live, deleted, leased }
    }

    pub fn get(&self, key: &str) -> Option<&Version<'a>> {
        Some(&self.versions[self.slots[self.keys.find(key)?.index()].live()?])
    }

    pub fn range(&self, range: KeyRange<'a>) -> impl Iterator<Item = &Version<'a>> {
        indexes(self.keys, &self.live, &self.slots, range).map(|index| &self.versions[index])
    }

    /// As `confirm`, for a get that found this value and revision, or nothing. Gives whether the model agrees.
    pub fn confirm_get(&mut self, key: KeyId, found: Option<(Value<'a>, i64)>, revision: i64) -> bool {
        let Some(index) = self.slots[key.index()].live() else { return found.is_none() };
        let version = &mut self.versions[index];
        let same = found.is_some_and(|(value, written)| written == version.revision && Some(value) == version.value);
        if same {
            version.seen = version.seen.max(revision);
        }
        same
    }

    /// Visits the keys in order, for as long as `saw` confirms that a read at `revision` returned them. Gives how
    /// many it confirmed, and the key after those.
    pub fn confirm(
        &mut self,
        range: KeyRange<'a>,
        revision: i64,
        mut saw: impl FnMut(usize, &Version<'a>) -> bool,
    ) -> (usize, Option<&'a str>) {
        let mut confirmed = 0;
        for index in indexes(self.keys, &self.live, &self.slots, range) {
            let version = &mut self.versions[index];
            if !saw(confirmed, version) {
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
    pub fn past(&self, key: &str) -> impl Iterator<Item = &Version<'a>> {
        let version = |slot| match slot {
            Slot::Live(index) | Slot::Deleted(index) => Some(&self.versions[index as usize]),
            Slot::Unwritten => None,
        };
        let latest = self.keys.find(key).and_then(|key| version(self.slots[key.index()]));
        std::iter::successors(latest, move |later| version(later.previous))
    }

    /// What the latest revision changed, if it is this one.
    pub fn changes_at(&self, revision: i64) -> &[Version<'a>] {
        let changed = self.versions.iter().rev().take_while(|version| version.revision == revision).count();
        &self.versions[self.versions.len() - changed..]
    }

    pub fn write(&mut self, key: KeyId, value: Option<Value<'a>>, lease: i64, revision: i64, writer: Writer) {
        let index = self.versions.len() as u32;
        let previous = self.point(key, if value.is_some() { Slot::Live(index) } else { Slot::Deleted(index) });
        self.versions.push(Version { key, value, revision, lease, writer, seen: revision, previous });
        if lease != 0 {
            self.leased.entry(lease).or_default().push(index);
        }
    }

    /// Undoes `revision` and all after it.
    pub fn rewind(&mut self, revision: i64) {
        while let Some(undone) = self.versions.pop_if(|version| version.revision >= revision) {
            if let Some(leased) = self.leased.get_mut(&undone.lease) {
                leased.pop();
            }
            self.point(undone.key, undone.previous);
        }
    }

    /// Makes this the key's latest version, and gives the one that was.
    fn point(&mut self, key: KeyId, slot: Slot) -> Slot {
        let previous = std::mem::replace(&mut self.slots[key.index()], slot);
        if discriminant(&previous) != discriminant(&slot) {
            let name = self.keys.name(key);
            self.listing(previous).and_then(|keys| keys.remove(name));
            self.listing(slot).and_then(|keys| keys.insert(name, key));
        }
        previous
    }

    fn listing(&mut self, slot: Slot) -> Option<&mut BTreeMap<&'a str, KeyId>> {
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

/// Of the live versions in a span. Most spans are one key, and a look-up costs a fraction of a range.
fn indexes<'m>(
    keys: &Keys,
    live: &'m BTreeMap<&str, KeyId>,
    slots: &'m [Slot],
    range: KeyRange<'m>,
) -> impl Iterator<Item = usize> {
    let (one, many) = match range.end {
        None => (keys.find(range.key), None),
        Some(_) => (None, Some(live.range::<str, _>(range.bounds()))),
    };
    one.into_iter()
        .chain(many.into_iter().flatten().map(|(_, key)| *key))
        .filter_map(move |key| slots[key.index()].live())
}
