//! Mistakes in the user's input: how they are collected, shown, and given a suggestion.

mod collector;
mod suggest;

pub(crate) use collector::{Problems, collect_problems};
pub use suggest::suggest;

use std::fmt::{self, Write};

/// One mistake in the user's input.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub file: String,
    /// Counted from 1. It is 0 if the mistake has no line, as in a `--set`.
    pub line: usize,
    pub message: String,
}

impl Problem {
    pub fn new(file: &str, line: usize, message: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line, message: message.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self.line {
            0 => format!("{}: {}", self.file, self.message),
            line => format!("{}:{line}: {}", self.file, self.message),
        };
        // The message quotes the user's text, so control characters are escaped before they reach a terminal.
        for character in text.chars() {
            if character.is_control() {
                write!(f, "{}", character.escape_default())?;
            } else {
                f.write_char(character)?;
            }
        }
        Ok(())
    }
}
