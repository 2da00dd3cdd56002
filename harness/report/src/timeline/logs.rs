//! The log files of a run, and the lines around a failure.

use super::seconds;
use crate::evidence;
use crate::text::{clipped, moment};
use quorate_judge::history::{Event, History, Micros};
use std::collections::BTreeMap;

/// Lines are taken from each file, so that a talkative program cannot crowd out the one that said why it died.
const LINES_BEFORE: usize = 8;
const LINES_AFTER: usize = 3;
const FILES_IN_EXCERPT: usize = 8;
const MAX_LINE: usize = 600;
const MAX_NAME: usize = 100;

pub(super) struct Logs<'a> {
    pub files: Vec<File<'a>>,
}

pub(super) struct File<'a> {
    pub name: &'a str,
    /// `None` where the name leads out of the evidence folder.
    pub link: Option<String>,
    /// Time, source and text, in order of time. Never empty.
    pub lines: Vec<(Micros, &'a str, &'a str)>,
}

/// The lines up to a moment and those after it, each in order of time.
pub(super) struct Excerpt {
    pub moment: String,
    pub before: Vec<Line>,
    pub after: Vec<Line>,
}

pub(super) struct Line {
    at: Micros,
    pub source: String,
    pub link: Option<String>,
    pub text: String,
}

impl Line {
    pub fn moment(&self) -> String {
        moment(seconds(self.at))
    }
}

impl<'a> Logs<'a> {
    pub fn of(history: &'a History) -> Self {
        let mut by_file: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for record in &history.records {
            if let Event::Log { source, file, line, .. } = &record.event {
                by_file.entry(file).or_default().push((record.at, source.as_str(), line.as_str()));
            }
        }
        let files = by_file.into_iter().map(|(name, mut lines)| {
            lines.sort_by_key(|(at, ..)| *at);
            File { name, link: evidence::link(name).filter(|link| !link.is_empty()), lines }
        });
        Self { files: files.collect() }
    }

    /// From the files that were written to nearest that moment. `None` where there are no logs.
    pub fn around(&self, at: Micros) -> Option<Excerpt> {
        let mut nearest: Vec<&File> = self.files.iter().collect();
        nearest.sort_by_cached_key(|file| file.lines.iter().map(|(written, ..)| written.abs_diff(at)).min());
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for file in nearest.into_iter().take(FILES_IN_EXCERPT) {
            let line = |&(at, source, text): &(Micros, &str, &str)| Line {
                at,
                source: clipped(source, MAX_NAME),
                link: file.link.clone(),
                text: clipped(&text.replace('\t', " "), MAX_LINE),
            };
            let (earlier, later) = file.lines.split_at(file.lines.partition_point(|(written, ..)| *written <= at));
            before.extend(earlier[earlier.len().saturating_sub(LINES_BEFORE)..].iter().map(line));
            after.extend(later.iter().take(LINES_AFTER).map(line));
        }
        before.sort_by_key(|line| line.at);
        after.sort_by_key(|line| line.at);
        (!self.files.is_empty()).then(|| Excerpt { moment: moment(seconds(at)), before, after })
    }
}
