//! Colours, line wrapping and labelled fields.

use crate::escape::one_line;
use quorate_judge::Verdict;

pub(super) const WIDTH: usize = 100;
/// The column at which the text after a label starts.
const TEXT_COLUMN: usize = 9;

#[derive(Clone, Copy)]
pub(crate) struct Colours {
    pub enabled: bool,
}

impl Colours {
    pub fn verdict(self, verdict: Verdict, text: &str) -> String {
        let code = match verdict {
            Verdict::Pass => "1;32",
            Verdict::Fail => "1;31",
            Verdict::Inconclusive => "1;33",
            Verdict::Skipped => "2",
        };
        self.apply(code, text)
    }

    pub fn dim(self, text: &str) -> String {
        self.apply("2", text)
    }

    fn apply(self, code: &str, text: &str) -> String {
        if self.enabled && !text.is_empty() { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
    }
}

/// Escapes the text and wraps it to fit after a label. Lines break only at spaces, so a long key or address stays
/// whole.
pub(crate) fn wrapped(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for paragraph in text.lines().map(one_line) {
        for (index, word) in paragraph.split(' ').enumerate() {
            match lines.last_mut() {
                Some(line) if index > 0 && line.chars().count() + word.chars().count() < WIDTH - TEXT_COLUMN => {
                    line.push(' ');
                    line.push_str(word);
                }
                _ => lines.push(word.to_owned()),
            }
        }
    }
    lines
}

/// Indents the lines to one column, and puts the label before the first. `colour` styles the label.
pub(crate) fn labelled(label: &str, colour: impl Fn(&str) -> String, lines: &[String]) -> Vec<String> {
    let indent = |(index, line): (usize, &String)| {
        let label = if index == 0 { label } else { "" };
        let padding = " ".repeat((TEXT_COLUMN - 2).saturating_sub(label.len()));
        format!("  {}{padding}{line}", colour(label)).trim_end().to_owned()
    };
    lines.iter().enumerate().map(indent).collect()
}
