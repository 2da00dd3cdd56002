//! A model of etcd's keys that can be wound back.

use super::hidden::Author;
use crate::run::Span;
use std::collections::BTreeMap;

pub(super) struct Version<'a> {
    pub key: &'a str,
    /// `None` for a deletion.
    pub value: Option<&'a str>,
    pub revision: i64,
    pub lease: i64,
    pub author: Author,
    /// The last revision at which a client is known to have seen this version.
    pub seen: i64,
    previous: Option<u32>,
}

/// The maps hold indexes into `versions`, which is in order of revision.
#[derive(Default)]
pub(super) struct State<'a> {
    versions: Vec<Version<'a>>,
    live: BTreeMap<&'a str, u32>,
    deleted: BTreeMap<&'a str, u32>,
    /// Every version that was put on a lease, current or not.
    leased: BTreeMap<i64, Vec<u32>>,
}

impl<'a> State<'a> {
    pub fn get(&self, key: &str) -> Option<&Version<'a>> {
        self.live.get(key).map(|&index| &self.versions[index as usize])
    }

    pub fn range(&self, span: Span<'a>) -> impl Iterator<Item = &Version<'a>> {
        indexes(&self.live, span).map(|index| &self.versions[index as usize])
    }

    /// Visits the keys in order, for as long as `saw` confirms that a read at `revision` returned them. Gives how
    /// many it confirmed, and the key after those.
    pub fn confirm(
        &mut self,
        span: Span<'a>,
        revision: i64,
        mut saw: impl FnMut(usize, &Version) -> bool,
    ) -> (usize, Option<&'a str>) {
        let mut confirmed = 0;
        for index in indexes(&self.live, span) {
            let version = &mut self.versions[index as usize];
            if !saw(confirmed, version) {
                return (confirmed, Some(version.key));
            }
            version.seen = version.seen.max(revision);
            confirmed += 1;
        }
        (confirmed, None)
    }

    pub fn deleted_keys(&self, span: Span<'a>) -> impl Iterator<Item = &'a str> {
        self.deleted.range::<str, _>(span.bounds()).map(|(key, _)| *key)
    }

    pub fn keys_on(&self, lease: i64) -> Vec<&'a str> {
        let current = |index: &&u32| self.live.get(self.versions[**index as usize].key) == Some(*index);
        self.leased.get(&lease).into_iter().flatten().filter(current).map(|&i| self.versions[i as usize].key).collect()
    }

    /// The key's versions, deletions included, the latest first.
    pub fn past(&self, key: &str) -> impl Iterator<Item = &Version<'a>> {
        let version = |index: u32| &self.versions[index as usize];
        let latest = self.live.get(key).or_else(|| self.deleted.get(key)).copied().map(version);
        std::iter::successors(latest, move |later| later.previous.map(version))
    }

    /// What the latest revision changed, if it is this one.
    pub fn changes_at(&self, revision: i64) -> &[Version<'a>] {
        let changed = self.versions.iter().rev().take_while(|version| version.revision == revision).count();
        &self.versions[self.versions.len() - changed..]
    }

    pub fn write(&mut self, key: &'a str, value: Option<&'a str>, lease: i64, revision: i64, author: Author) {
        let index = self.versions.len() as u32;
        let previous = self.point(key, index, value.is_some());
        self.versions.push(Version { key, value, revision, lease, author, seen: revision, previous });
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
            match undone.previous {
                Some(index) => self.point(undone.key, index, self.versions[index as usize].value.is_some()),
                None => self.live.remove(undone.key),
            };
        }
    }

    /// Makes this version the key's latest, and gives the one that was.
    fn point(&mut self, key: &'a str, index: u32, live: bool) -> Option<u32> {
        let (to, from) = if live { (&mut self.live, &mut self.deleted) } else { (&mut self.deleted, &mut self.live) };
        to.insert(key, index).or_else(|| from.remove(key))
    }
}

/// Most spans are one key, and a look-up costs a fraction of a range.
fn indexes<'m>(keys: &'m BTreeMap<&str, u32>, span: Span<'m>) -> impl Iterator<Item = u32> {
    let (one, many) = match span.end {
        None => (keys.get(span.key), None),
        Some(_) => (None, Some(keys.range::<str, _>(span.bounds()))),
    };
    one.into_iter().chain(many.into_iter().flatten().map(|(_, index)| index)).copied()
}
