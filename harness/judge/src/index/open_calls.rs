//! What later records refer back to.

use crate::history::Micros;
use std::collections::HashMap;

#[derive(Default)]
pub(super) struct Open<'a> {
    pub calls: OpenCalls,
    pub watches: HashMap<u64, usize>,
    pub snapshots: HashMap<&'a str, (usize, i64)>,
    pub started: Option<Micros>,
    pub stopped: Option<Micros>,
    pub invoked_out_of_order: bool,
}

const RING: usize = 512;

/// A map from a call's ID to its index. IDs count up and most calls return soon, so a ring holds nearly all of them.
pub(super) struct OpenCalls {
    ring: [Option<(u64, usize)>; RING],
    displaced: foldhash::HashMap<u64, usize>,
}

impl Default for OpenCalls {
    fn default() -> OpenCalls {
        OpenCalls { ring: [None; RING], displaced: Default::default() }
    }
}

impl OpenCalls {
    pub fn insert(&mut self, id: u64, index: usize) {
        if let Some((other, index)) = self.ring[id as usize % RING].replace((id, index)) {
            self.displaced.insert(other, index);
        }
    }

    pub fn remove(&mut self, id: u64) -> Option<usize> {
        match self.ring[id as usize % RING].take_if(|(open, _)| *open == id) {
            Some((_, index)) => Some(index),
            None if self.displaced.is_empty() => None,
            None => self.displaced.remove(&id),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_a_later_one_displaced_is_still_open_once() {
        let mut calls = OpenCalls::default();
        let later = 7 + RING as u64;
        calls.insert(7, 0);
        calls.insert(later, 1);
        assert_eq!([later, 7, 7, later].map(|id| calls.remove(id)), [Some(1), Some(0), None, None]);
    }
}
