//! One mistake in the user's input.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub file: String,
    /// Counted from 1. It is 0 where the mistake has no line, as in a `--set`.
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
        // The message quotes the user's text, which must not steer a terminal.
        text.chars()
            .try_for_each(|c| if c.is_control() { write!(f, "{}", c.escape_default()) } else { write!(f, "{c}") })
    }
}

/// Names the nearest of `known`, or lists them if none is near.
pub fn suggest<S: AsRef<str>>(found: &str, known: impl IntoIterator<Item = S>) -> String {
    const MOST_LISTED: usize = 24;
    let known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
    let found: String = found.chars().take(100).collect::<String>().to_lowercase();
    let likeness = |name: &String| strsim::normalized_damerau_levenshtein(&found, &name.to_lowercase());
    match known.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        None => "there are none to choose from".to_owned(),
        Some(nearest) if likeness(nearest) >= 0.6 => format!("did you mean `{nearest}`?"),
        Some(_) if known.len() > MOST_LISTED => format!("choose from {}, ...", known[..MOST_LISTED].join(", ")),
        Some(_) => format!("choose from {}", known.join(", ")),
    }
}

/// The problems of one file.
pub(crate) struct Problems<'a> {
    pub file: &'a str,
    pub found: &'a mut Vec<Problem>,
}

impl Problems<'_> {
    pub fn add(&mut self, line: usize, message: impl Into<String>) {
        self.found.push(Problem::new(self.file, line, message));
    }

    /// The same list, for the problems of another file.
    pub fn within<'b>(&'b mut self, file: &'b str) -> Problems<'b> {
        Problems { file, found: self.found }
    }
}
