//! One mistake in the user's input.

use std::cell::Cell;
use std::fmt;

const MOST_PROBLEMS: usize = 200;
/// For a file with all its cases, aliases and values, and the files that they name. See [`crate::yaml::Node::weight`].
const MOST_EXPANDED_BYTES: usize = 64 << 20;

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
    const MOST_COMPARED_BYTES: usize = 5000;
    let mut bytes = 0;
    let known = known.into_iter().map(|name| format!("{:.100}", name.as_ref())).take_while(|name| {
        bytes += name.len() + 1;
        bytes <= MOST_COMPARED_BYTES
    });
    let (known, found): (Vec<String>, _) = (known.collect(), format!("{found:.60}").to_lowercase());
    let likeness = |name: &String| strsim::normalized_damerau_levenshtein(&found, &name.to_lowercase());
    match known.iter().rev().map(|name| (likeness(name), name)).max_by(|a, b| a.0.total_cmp(&b.0)) {
        None => "there are none to choose from".to_owned(),
        Some((0.6.., nearest)) => format!("did you mean `{nearest}`?"),
        Some(_) if known.len() > MOST_LISTED => format!("choose from {}, ...", known[..MOST_LISTED].join(", ")),
        Some(_) => format!("choose from {}", known.join(", ")),
    }
}

/// Runs `read`, and gives its result only if it reported nothing.
pub(crate) fn strictly<T>(file: &str, read: impl FnOnce(&mut Problems) -> Option<T>) -> Result<T, Vec<Problem>> {
    let mut found = Vec::new();
    let result = read(&mut Problems { file, found: &mut found, spent: &Cell::default() });
    found.sort();
    found.dedup();
    result.filter(|_| found.is_empty()).ok_or(found)
}

/// The problems of one file, and what reading it has cost.
pub(crate) struct Problems<'a> {
    pub file: &'a str,
    pub found: &'a mut Vec<Problem>,
    pub spent: &'a Cell<usize>,
}

impl Problems<'_> {
    pub fn add(&mut self, line: usize, message: impl Into<String>) {
        match self.found.len() + 1 {
            ..MOST_PROBLEMS => self.found.push(Problem::new(self.file, line, message)),
            MOST_PROBLEMS => {
                self.found.push(Problem::new(self.file, line, "with this many problems, reading stops here"))
            }
            _ => {}
        }
    }

    /// Counts towards the limit of expansion. `None` once reading is to stop.
    pub fn spend(&mut self, line: usize, bytes: usize) -> Option<()> {
        let before = self.spent.replace(self.spent.get().saturating_add(bytes));
        if before <= MOST_EXPANDED_BYTES && self.spent.get() > MOST_EXPANDED_BYTES {
            let limit = MOST_EXPANDED_BYTES >> 20;
            self.add(
                line,
                format!("with its aliases, values, cases and the files that it names, this expands past {limit} MiB"),
            );
        }
        self.go_on()
    }

    /// `None` once the file is sure to be refused, and more reading could take long.
    pub fn go_on(&self) -> Option<()> {
        (self.found.len() < MOST_PROBLEMS && self.spent.get() <= MOST_EXPANDED_BYTES).then_some(())
    }

    /// The same list, for the problems of another file.
    pub fn within<'b>(&'b mut self, file: &'b str) -> Problems<'b> {
        Problems { file, found: self.found, spent: self.spent }
    }
}
