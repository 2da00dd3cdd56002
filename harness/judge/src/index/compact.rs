//! Compact forms of keys, values and calls, which can be read without going back to the records.
//!
//! A history's strings are scattered over the heap, so the cache misses of reading them would dominate the judge's
//! time.

use super::{Call, Effect};
use crate::history::{Micros, Op, OpResult, Reply, Request, Text};
use std::fmt;
use std::hash::{Hash, Hasher};

/// A key's number. The numbers count from 0, so a vector can serve as a map from keys.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct KeyId(u32);

impl KeyId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Default)]
pub(crate) struct Keys<'a> {
    ids: foldhash::HashMap<&'a str, KeyId>,
    names: Vec<&'a str>,
}

impl<'a> Keys<'a> {
    pub(super) fn add(&mut self, name: &'a str) -> KeyId {
        *self.ids.entry(name).or_insert_with(|| {
            self.names.push(name);
            KeyId(self.names.len() as u32 - 1)
        })
    }

    pub(super) fn add_puts(&mut self, ops: &'a [Op]) {
        for op in ops {
            if let Op::Put { key, .. } = op {
                self.add(key);
            }
        }
    }

    pub fn find(&self, name: &str) -> Option<KeyId> {
        self.ids.get(name).copied()
    }

    /// Returns the ID of a key that a put wrote, or that a call of unknown outcome may have put. Panics if the key has
    /// no ID.
    pub fn of_put(&self, name: &str) -> KeyId {
        self.ids[name]
    }

    pub fn name(&self, key: KeyId) -> &'a str {
        self.names[key.index()]
    }

    /// Returns the name of every key, indexed by `KeyId::index`.
    pub fn names(&self) -> &[&'a str] {
        &self.names
    }
}

/// The most bytes that fit inline while a `Value` stays the size of a `&str`. A workload's values are shorter.
const SHORT: usize = 14;

/// A key's value, stored inline if it is short. Two values are equal exactly if their texts are equal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Value<'a> {
    Short { length: u8, bytes: [u8; SHORT] },
    Long(&'a Text),
}

impl<'a> Value<'a> {
    pub fn of(text: &'a Text) -> Value<'a> {
        let mut bytes = [0; SHORT];
        let Some(used) = bytes.get_mut(..text.len()) else { return Value::Long(text) };
        used.copy_from_slice(text.as_bytes());
        Value::Short { length: text.len() as u8, bytes }
    }
}

/// Hashes a short value as one number. A derived `Hash` would take several steps for it.
impl Hash for Value<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self {
            Value::Short { bytes, .. } => {
                let mut number = [0; 16];
                number[..SHORT].copy_from_slice(bytes);
                hasher.write_u128(u128::from_le_bytes(number));
            }
            Value::Long(text) => text.hash(hasher),
        }
    }
}

/// Prints the value as a quoted string.
impl fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Short { length, bytes } => String::from_utf8_lossy(&bytes[..usize::from(*length)]).fmt(f),
            Value::Long(text) => text.fmt(f),
        }
    }
}

/// An acknowledged get or put of one key, in which no lease appears. Most calls are one of these.
#[derive(Clone, Copy)]
pub(crate) enum SimpleCall<'a> {
    Put {
        key: KeyId,
        value: Value<'a>,
    },
    Get {
        key: KeyId,
        /// The value, and the revision that wrote it.
        found: Option<(Value<'a>, i64)>,
    },
}

impl<'a> SimpleCall<'a> {
    /// Returns `None` for any other call, and for a reply that does not fit its request.
    pub(super) fn of(request: &'a Request, reply: &'a Reply, keys: &mut Keys<'a>) -> Option<SimpleCall<'a>> {
        let Request::Op(op) = request else { return None };
        let [result] = &reply.results[..] else { return None };
        if !reply.succeeded {
            return None;
        }
        match (op, result) {
            (Op::Put { key, value, lease: 0 }, OpResult::Put) => {
                Some(SimpleCall::Put { value: Value::of(value), key: keys.add(key) })
            }
            (Op::Range { key, end: None, .. }, OpResult::Range { kvs, more: false }) => {
                let found = match &kvs[..] {
                    [] => None,
                    [kv] if kv.key == *key && kv.lease.is_none_or(|lease| i64::from(lease) == 0) => {
                        Some((Value::of(&kv.value), kv.mod_revision))
                    }
                    _ => return None,
                };
                Some(SimpleCall::Get { key: keys.add(key), found })
            }
            _ => None,
        }
    }
}

/// The reply to a call that read or wrote keys. This struct is small, so that scanning the replies in order of arrival
/// is fast.
#[derive(Clone, Copy)]
pub(crate) struct Answer {
    pub at: Micros,
    pub revision: i64,
    /// An index into `HistoryIndex::calls`.
    pub call: u32,
    pub wrote: bool,
    /// Whether the call is a delete that found no key. It made no revision, but it was committed through Raft.
    pub deleted_nothing: bool,
    /// The same as `Call::quorum_read`.
    pub quorum_read: bool,
    /// The same as `Call::through_service`.
    pub through_service: bool,
}

impl Answer {
    pub(super) fn of(index: usize, call: &Call) -> Option<Answer> {
        call.shows_keys().then_some(Answer {
            at: call.returned,
            revision: call.revision,
            call: index as u32,
            wrote: call.effect == Effect::Wrote,
            deleted_nothing: call.effect == Effect::Read
                && !call.quorum_read
                && matches!(call.request(), Request::Op(Op::Delete { .. })),
            quorum_read: call.quorum_read,
            through_service: call.through_service,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_compare_and_print_as_their_text_at_any_length() {
        let texts: Vec<_> =
            (0..2 * SHORT).flat_map(|n| ["", "\0", "é"].map(|end| Text::from("v".repeat(n) + end))).collect();
        for text in &texts {
            assert_eq!(format!("{:?}", Value::of(text)), format!("{text:?}"));
            for other in &texts.clone() {
                assert_eq!(Value::of(text) == Value::of(other), text == other);
            }
        }
    }
}
