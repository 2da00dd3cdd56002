//! A list that nearly always has one item, such as a reply's results or a branch of a transaction.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::ops::{Deref, DerefMut};

/// A slice that stores a single item inline. A heap allocation for each such slice would take a sixth of a long
/// history's memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Few<T>(Items<T>);

/// `Other` never has exactly one item, so the derived `PartialEq` is correct.
#[derive(Clone, Debug, PartialEq)]
enum Items<T> {
    One(T),
    Other(Box<[T]>),
}

impl<T> From<Vec<T>> for Few<T> {
    fn from(items: Vec<T>) -> Self {
        Self(match <[T; 1]>::try_from(items) {
            Ok([one]) => Items::One(one),
            Err(items) => Items::Other(items.into()),
        })
    }
}

impl<T> FromIterator<T> for Few<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T> Default for Few<T> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<T> Deref for Few<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match &self.0 {
            Items::One(one) => std::slice::from_ref(one),
            Items::Other(items) => items,
        }
    }
}

impl<T> DerefMut for Few<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        match &mut self.0 {
            Items::One(one) => std::slice::from_mut(one),
            Items::Other(items) => items,
        }
    }
}

impl<T: Serialize> Serialize for Few<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Few<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_any_length_is_read_and_written_as_a_json_array() {
        for (items, json) in [(&[][..], "[]"), (&[7], "[7]"), (&[7, 8], "[7,8]")] {
            let few: Few<u8> = serde_json::from_str(json).unwrap();
            assert_eq!((&*few, &*serde_json::to_string(&few).unwrap()), (items, json));
            assert_eq!(few, items.iter().copied().collect());
        }
    }
}
