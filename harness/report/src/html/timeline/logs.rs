//! The log files of a run, and the lines around a failure.

use super::log_entry::LogEntry;
use super::seconds;
use crate::escape::truncated_line;
use crate::html::links;
use crate::text::timestamp;
use quorate_judge::history::{Event, History, Micros};
use std::collections::BTreeMap;

/// These numbers of lines are taken from each file separately, so that a verbose program cannot hide another program's
/// fatal error.
const LINES_BEFORE: usize = 8;
const LINES_AFTER: usize = 3;
const FILES_IN_EXCERPT: usize = 8;
const MAX_NAME: usize = 100;

pub(super) struct Logs<'a> {
    pub files: Vec<File<'a>>,
}

pub(super) struct File<'a> {
    pub name: &'a str,
    /// `None` if the name leads out of the evidence folder.
    link: Option<String>,
    /// In order of time. Never empty.
    pub lines: Vec<LogLine<'a>>,
}

pub(super) struct LogLine<'a> {
    at: Micros,
    source: &'a str,
    text: &'a str,
}

/// The lines up to a point in time, and the lines after it. Both lists are in order of time.
pub(super) struct Excerpt {
    pub time: String,
    pub before: Vec<ExcerptLine>,
    pub after: Vec<ExcerptLine>,
}

pub(super) struct ExcerptLine {
    at: Micros,
    pub source: String,
    pub link: Option<String>,
    pub entry: LogEntry,
}

impl ExcerptLine {
    pub fn time(&self) -> String {
        timestamp(seconds(self.at))
    }
}

impl<'a> Logs<'a> {
    pub fn of(history: &'a History) -> Self {
        let mut by_file: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for record in &history.records {
            if let Event::Log { source, file, line, .. } = &record.event {
                by_file.entry(file).or_default().push(LogLine { at: record.at, source, text: line });
            }
        }
        let files = by_file.into_iter().map(|(name, mut lines)| {
            lines.sort_by_key(|line| line.at);
            File { name, link: links::relative(name).filter(|link| !link.is_empty()), lines }
        });
        Self { files: files.collect() }
    }

    /// Returns the lines around `at`, from the files that have a line closest to it. `None` if there are no logs.
    pub fn around(&self, at: Micros) -> Option<Excerpt> {
        let mut nearest: Vec<&File> = self.files.iter().collect();
        nearest.sort_by_cached_key(|file| file.lines.iter().map(|line| line.at.abs_diff(at)).min());
        let mut before = Vec::new();
        let mut after = Vec::new();
        for file in nearest.into_iter().take(FILES_IN_EXCERPT) {
            let escape = |&LogLine { at, source, text }: &LogLine| ExcerptLine {
                at,
                source: truncated_line(source, MAX_NAME),
                link: file.link.clone(),
                entry: LogEntry::of(text),
            };
            let (earlier, later) = file.lines.split_at(file.lines.partition_point(|line| line.at <= at));
            before.extend(earlier[earlier.len().saturating_sub(LINES_BEFORE)..].iter().map(escape));
            after.extend(later.iter().take(LINES_AFTER).map(escape));
        }
        before.sort_by_key(|line| line.at);
        after.sort_by_key(|line| line.at);
        (!self.files.is_empty()).then(|| Excerpt { time: timestamp(seconds(at)), before, after })
    }
}
