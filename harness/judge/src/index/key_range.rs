//! One key, or a range of keys.

use crate::history::{Op, Text};
use std::fmt;
use std::ops::Bound;

/// As in etcd, a range whose `end` is a single zero byte has no upper limit.
pub(crate) const NO_END: &str = "\0";

/// The keys that an operation or a watch covers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct KeyRange<'a> {
    pub key: &'a str,
    /// Exclusive. `None` means `key` alone.
    pub end: Option<&'a str>,
}

impl<'a> KeyRange<'a> {
    pub fn new(key: &'a str, end: &'a Option<Text>) -> KeyRange<'a> {
        KeyRange { key, end: end.as_deref() }
    }

    pub fn of(op: &'a Op) -> KeyRange<'a> {
        match op {
            Op::Put { key, .. } => KeyRange { key, end: None },
            Op::Range { key, end, .. } | Op::Delete { key, end } => KeyRange::new(key, end),
        }
    }

    /// Returns the bounds for `BTreeMap::range`. The end is never below the start, because that method would then
    /// panic.
    pub fn bounds(self) -> (Bound<&'a str>, Bound<&'a str>) {
        let end = match self.end {
            None => Bound::Included(self.key),
            Some(NO_END) => Bound::Unbounded,
            Some(end) => Bound::Excluded(end.max(self.key)),
        };
        (Bound::Included(self.key), end)
    }

    pub fn contains(self, key: &str) -> bool {
        match self.end {
            None => key == self.key,
            Some(end) => self.key <= key && (key < end || end == NO_END),
        }
    }
}

impl fmt::Display for KeyRange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.end {
            None => write!(f, "{}", self.key.escape_debug()),
            Some(end) => write!(f, "[{}, {})", self.key.escape_debug(), end.escape_debug()),
        }
    }
}
