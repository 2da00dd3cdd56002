//! The calls that have been invoked and have not yet returned.

const RING: usize = 512;

#[derive(Clone, Copy)]
struct OpenCall {
    id: u64,
    index: usize,
}

/// Maps a call's ID to its index in `HistoryIndex::calls`. IDs count up and most calls return soon, so a ring buffer
/// holds nearly all the open calls.
pub(super) struct OpenCalls {
    ring: [Option<OpenCall>; RING],
    /// The calls that were still open when a later call took their place in the ring.
    displaced: foldhash::HashMap<u64, usize>,
}

impl Default for OpenCalls {
    fn default() -> OpenCalls {
        OpenCalls { ring: [None; RING], displaced: Default::default() }
    }
}

impl OpenCalls {
    pub fn insert(&mut self, id: u64, index: usize) {
        if let Some(earlier) = self.ring[id as usize % RING].replace(OpenCall { id, index }) {
            self.displaced.insert(earlier.id, earlier.index);
        }
    }

    pub fn remove(&mut self, id: u64) -> Option<usize> {
        match self.ring[id as usize % RING].take_if(|call| call.id == id) {
            Some(call) => Some(call.index),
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
