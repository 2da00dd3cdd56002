//! Collects every problem of a file, and limits how much work a file can cause.

use super::Problem;
use std::cell::Cell;

const MAX_PROBLEMS: usize = 200;
/// The limit on expansion: the most bytes that one scenario and the files that it names may take, once its cases,
/// aliases and values are expanded.
const MAX_EXPANDED_BYTES: usize = 64 << 20;

/// Runs `read`. Returns its result if it reported no problem, and otherwise the problems, sorted.
pub(crate) fn collect_problems<T>(
    file: &str,
    read: impl FnOnce(&mut Problems) -> Option<T>,
) -> Result<T, Vec<Problem>> {
    let mut found = Vec::new();
    let result = read(&mut Problems { file, found: &mut found, expanded_bytes: &Cell::default() });
    found.sort();
    found.dedup();
    result.filter(|_| found.is_empty()).ok_or(found)
}

/// Where the code that reads a file reports problems.
pub(crate) struct Problems<'a> {
    /// The file that new problems are attributed to.
    pub file: &'a str,
    pub found: &'a mut Vec<Problem>,
    /// How much has been counted towards [`MAX_EXPANDED_BYTES`].
    pub expanded_bytes: &'a Cell<usize>,
}

impl Problems<'_> {
    pub fn add(&mut self, line: usize, message: impl Into<String>) {
        let number = self.found.len() + 1;
        if number < MAX_PROBLEMS {
            self.found.push(Problem::new(self.file, line, message));
        } else if number == MAX_PROBLEMS {
            self.found.push(Problem::new(self.file, line, "too many problems, so reading stops here"));
        }
    }

    /// Returns the value of `result`. If it is an error, reports the error at `line` and returns `None`.
    pub fn ok_or_report<T>(&mut self, line: usize, result: Result<T, String>) -> Option<T> {
        result.map_err(|message| self.add(line, message)).ok()
    }

    /// Counts `bytes` towards the limit on expansion. Returns `None` if reading must stop.
    pub fn count_expansion(&mut self, line: usize, bytes: usize) -> Option<()> {
        let before = self.expanded_bytes.get();
        let after = before.saturating_add(bytes);
        self.expanded_bytes.set(after);
        if before <= MAX_EXPANDED_BYTES && after > MAX_EXPANDED_BYTES {
            let limit = MAX_EXPANDED_BYTES >> 20;
            let message =
                format!("with its aliases, values, cases and the files that it names, this expands past {limit} MiB");
            self.add(line, message);
        }
        self.check_limits()
    }

    /// Whether there are so many problems, or so much has been expanded, that reading must stop.
    pub fn is_over_limit(&self) -> bool {
        self.found.len() >= MAX_PROBLEMS || self.expanded_bytes.get() > MAX_EXPANDED_BYTES
    }

    /// Returns `None` if reading must stop, for use with `?`.
    pub fn check_limits(&self) -> Option<()> {
        (!self.is_over_limit()).then_some(())
    }

    /// Returns a collector that shares this one's list and limits, but attributes problems to another file.
    pub fn for_file<'b>(&'b mut self, file: &'b str) -> Problems<'b> {
        Problems { file, found: self.found, expanded_bytes: self.expanded_bytes }
    }
}
