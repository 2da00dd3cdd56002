//! What has been read without a problem, kept because many scenarios name the same target.

use crate::problem::Problems;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

/// Its clones share what it holds.
#[derive(Debug)]
pub(crate) struct Memo<T>(Arc<Mutex<HashMap<String, Arc<T>>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Memo<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Memo<T> {
    /// `key` has all that the result of `read` depends on.
    pub fn get(
        &self,
        key: String,
        problems: &mut Problems,
        read: impl FnOnce(&mut Problems) -> Option<T>,
    ) -> Option<Arc<T>> {
        let all = || self.0.lock().expect("no reader panics");
        if let Some(known) = all().get(&key) {
            return Some(known.clone());
        }
        let before = problems.found.len();
        let value = Arc::new(read(problems)?);
        if problems.found.len() == before && problems.go_on().is_some() {
            all().insert(key, value.clone());
        }
        Some(value)
    }
}
