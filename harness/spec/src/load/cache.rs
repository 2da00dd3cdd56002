//! Caches the result of reading a file, if the file had no problems. This saves time because many scenarios name the
//! same target.

use crate::problem::Problems;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;

/// Clones share their entries.
#[derive(Debug)]
pub(super) struct Cache<T> {
    entries: Arc<Mutex<HashMap<String, Arc<T>>>>,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { entries: Arc::default() }
    }
}

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self { entries: self.entries.clone() }
    }
}

impl<T> Cache<T> {
    /// Returns the cached value, or else the result of `read`. `key` must cover everything that the result depends on.
    ///
    /// A result with problems is not cached, so that each scenario that uses the file reports those problems.
    pub fn get_or_read(
        &self,
        key: String,
        problems: &mut Problems,
        read: impl FnOnce(&mut Problems) -> Option<T>,
    ) -> Option<Arc<T>> {
        if let Some(cached) = self.entries.lock().get(&key) {
            return Some(cached.clone());
        }
        let earlier_problems = problems.found.len();
        let value = Arc::new(read(problems)?);
        if problems.found.len() == earlier_problems && !problems.is_over_limit() {
            self.entries.lock().insert(key, value.clone());
        }
        Some(value)
    }
}
