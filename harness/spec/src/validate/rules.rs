//! A short way to state the rules of a step.

use super::formats::{check_flags, check_release, is_file_name};
use crate::problem::Problems;

/// Reports broken rules, all at the line number `line`.
pub(super) struct Rules<'p, 'q> {
    pub line: usize,
    pub problems: &'p mut Problems<'q>,
}

impl Rules<'_, '_> {
    /// Reports `message` unless `holds` is true.
    pub fn require(&mut self, holds: bool, message: &str) {
        if !holds {
            self.problems.add(self.line, message);
        }
    }

    /// Reports `message` if `is_broken` is true.
    pub fn forbid(&mut self, is_broken: bool, message: &str) {
        self.require(!is_broken, message);
    }

    /// Requires that each of `names` can be part of a file's name.
    pub fn require_file_names<'a>(&mut self, names: impl IntoIterator<Item = &'a String>) {
        for name in names {
            let message = format!("`{name}` cannot name a file; use letters, digits, `-`, `_` and `.`");
            self.require(is_file_name(name), &message);
        }
    }

    pub fn require_flags<'a>(&mut self, flags: impl IntoIterator<Item = &'a String>) {
        check_flags(flags, self.line, self.problems);
    }

    pub fn require_release(&mut self, version: Option<&String>) {
        check_release(version, self.line, self.problems);
    }
}
