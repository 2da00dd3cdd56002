//! Checks each key's `version` and `create_revision` as replies arrive. To stay small, the history omits those fields.

use super::grpc::to_text;
use parking_lot::Mutex;
use quorate_judge::history::Text;
use std::collections::HashMap;
use std::fmt;

/// At least this many of the latest puts are remembered.
const REMEMBERED_PUTS: usize = 10_000;

/// A key and its value. This identifies a put, because no two puts have the same value.
type Put = (Text, Text);

/// What etcd says about the put that a key holds.
#[derive(Clone, Copy, PartialEq)]
struct Version {
    number: i64,
    created: i64,
    modified: i64,
}

impl Version {
    /// A new key has version 1, and each later put raises the version by one and takes a revision of its own.
    fn is_possible(self) -> bool {
        let later_revisions = self.modified.saturating_sub(self.created);
        let number_fits = match self.number {
            ..=0 => false,
            1 => later_revisions == 0,
            2.. => self.number - 1 <= later_revisions,
        };
        self.created > 0 && number_fits
    }

    fn follows(self, previous: Version) -> bool {
        self.number.checked_sub(1) == Some(previous.number)
            && self.created == previous.created
            && self.modified > previous.modified
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "version {}, created at revision {} and changed at {}", self.number, self.created, self.modified)
    }
}

/// A key as one reply reported it.
pub(super) struct ReportedKey {
    put: Put,
    version: Version,
}

impl From<&etcd_client::KeyValue> for ReportedKey {
    fn from(kv: &etcd_client::KeyValue) -> Self {
        let version = Version { number: kv.version(), created: kv.create_revision(), modified: kv.mod_revision() };
        Self { put: (to_text(kv.key()), to_text(kv.value())), version }
    }
}

impl fmt::Display for ReportedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {}", self.put.0, self.version)
    }
}

/// The first version that any client saw for each recent put.
#[derive(Default)]
pub(super) struct KeyVersions(Mutex<RecentPuts>);

#[derive(Default)]
struct RecentPuts {
    newer: HashMap<Put, Version>,
    older: HashMap<Put, Version>,
}

impl KeyVersions {
    /// Returns a description of a key in a read, if no correct etcd could have returned it.
    pub fn contradiction_in_read(&self, key: &ReportedKey) -> Option<String> {
        // The history has a read's `mod_revision`, and the judge explains a wrong one better.
        let first = self.first_seen(key);
        contradiction(key, if first.modified == key.version.modified { first } else { key.version })
    }

    /// Returns a description of a watch event, if no correct etcd could have sent it. `put` is `None` for a deletion.
    pub fn contradiction_in_event(&self, put: Option<&ReportedKey>, previous: Option<&ReportedKey>) -> Option<String> {
        let check = |key: &ReportedKey| contradiction(key, self.first_seen(key));
        put.and_then(check).or_else(|| Some(format!("the previous key {}", previous.and_then(check)?))).or_else(|| {
            let (put, previous) = put.zip(previous)?;
            (!put.version.follows(previous.version)).then(|| format!("{put}, right after {}", previous.version))
        })
    }

    fn first_seen(&self, key: &ReportedKey) -> Version {
        let mut puts = self.0.lock();
        if puts.newer.len() >= REMEMBERED_PUTS {
            puts.older = std::mem::take(&mut puts.newer);
        }
        let first = puts.older.get(&key.put).copied().unwrap_or(key.version);
        *puts.newer.entry(key.put.clone()).or_insert(first)
    }
}

fn contradiction(key: &ReportedKey, first_seen: Version) -> Option<String> {
    if !key.version.is_possible() {
        return Some(key.to_string());
    }
    (key.version != first_seen).then(|| format!("{key}, although an earlier reply gave that value {first_seen}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(value: &str, (number, created, modified): (i64, i64, i64)) -> ReportedKey {
        ReportedKey { put: ("/quorate/k".into(), value.into()), version: Version { number, created, modified } }
    }

    #[test]
    fn version_must_fit_between_the_create_and_mod_revisions() {
        let is_possible = |version| KeyVersions::default().contradiction_in_read(&key("a", version)).is_none();
        assert_eq!([(1, 5, 5), (2, 5, 6), (2, 5, 9)].map(is_possible), [true; 3]);
        assert_eq!([(0, 5, 5), (1, 5, 6), (2, 5, 5), (3, 5, 6), (2, 6, 5), (1, 0, 0)].map(is_possible), [false; 6]);
    }

    #[test]
    fn a_put_raises_the_version_by_one_and_keeps_the_create_revision() {
        let previous = key("a", (4, 5, 20));
        let is_possible = |version| {
            KeyVersions::default().contradiction_in_event(Some(&key("b", version)), Some(&previous)).is_none()
        };
        assert!(is_possible((5, 5, 21)));
        assert_eq!([(2, 5, 21), (4, 5, 21), (6, 5, 21), (5, 6, 21), (5, 5, 20)].map(is_possible), [false; 5]);
    }

    #[test]
    fn every_reply_must_give_a_put_the_same_version() {
        let versions = KeyVersions::default();
        assert_eq!(versions.contradiction_in_event(Some(&key("a", (4, 5, 20))), None), None);
        let read = |version| versions.contradiction_in_read(&key("a", version)).is_none();
        assert_eq!([(4, 5, 20), (2, 5, 20), (4, 6, 20)].map(read), [true, false, false]);
        let deletion = |version| versions.contradiction_in_event(None, Some(&key("a", version))).is_none();
        assert_eq!([(4, 5, 20), (2, 5, 20), (4, 5, 19)].map(deletion), [true, false, false]);
    }

    #[test]
    fn only_recent_puts_are_remembered() {
        for (later_puts, is_remembered) in [(REMEMBERED_PUTS, true), (2 * REMEMBERED_PUTS, false)] {
            let versions = KeyVersions::default();
            for value in 0..=later_puts {
                assert_eq!(versions.contradiction_in_read(&key(&value.to_string(), (4, 5, 20))), None);
            }
            assert_eq!(versions.contradiction_in_read(&key("0", (2, 5, 20))).is_some(), is_remembered);
        }
    }
}
