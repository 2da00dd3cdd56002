//! Paths within the output folder. A saved run may come from anywhere, so none is trusted to stay inside.

use crate::Row;
use quorate_judge::Verdict;
use quorate_judge::history::{self, Event};
use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

pub const TIMELINE: &str = "timeline.html";

/// Whether a `/`-separated path, as written, names something at or below the folder that it is relative to.
fn descends(path: &str) -> bool {
    !path.contains(['\\', '\0'])
        && Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

pub(crate) fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}

/// The row's folder, unless its path or a symbolic link along it leads out of `out`.
pub(crate) fn folder(out: &Path, row: &Row) -> io::Result<PathBuf> {
    let folder = parts(&row.evidence).fold(out.to_owned(), |folder, part| folder.join(part));
    let linked_out = || match (out.canonicalize(), folder.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()))
    {
        (Ok(out), Some(existing)) => !existing.starts_with(out),
        _ => false,
    };
    if !descends(&row.evidence) || linked_out() {
        let message =
            format!("the evidence of {:?} is at {:?}, which leaves the output folder", row.name, row.evidence);
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    Ok(folder)
}

/// Returns the log files in a folder of evidence that are Quorate's: each starts with the line that the folder's
/// history has for it, and all of its lines start with a time. Any other file there is the user's.
pub fn saved_logs(folder: &Path) -> Vec<PathBuf> {
    let mut first_lines = BTreeMap::new();
    for record in history::stream(&folder.join("history.jsonl")).into_iter().flat_map(|(_, records)| records.flatten())
    {
        if let Event::Log { file, line, .. } = record.event {
            let name = Path::new(&*file).file_name().unwrap_or_default();
            first_lines.entry(folder.join("logs").join(name)).or_insert(line);
        }
    }
    first_lines.retain(|path, first_line| {
        let text = std::fs::read_to_string(path).unwrap_or_default();
        let mut lines = text.lines().map(without_time);
        lines.next().flatten() == Some(first_line) && lines.all(|line| line.is_some())
    });
    first_lines.into_keys().collect()
}

/// Returns what follows the time, or `None` if the line does not start with one.
fn without_time(line: &str) -> Option<&str> {
    const FORM: &str = "0000-00-00T00:00:00.000000Z";
    let (time, rest) = line.split_once(' ')?;
    time.chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).eq(FORM.chars()).then_some(rest)
}

/// A relative URL for a path that stays below the page. Encoding `:` keeps a name from being read as a scheme.
pub(crate) fn link(path: &str) -> Option<String> {
    let encode = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    descends(path)
        .then(|| parts(path).map(|part| part.bytes().map(encode).collect::<String>()).collect::<Vec<_>>().join("/"))
}

pub(crate) fn is_web_address(text: &str) -> bool {
    (text.starts_with("https://") || text.starts_with("http://")) && !text.contains(' ')
}

impl Row {
    /// From `index.html` to this row's timeline.
    pub(crate) fn timeline_link(&self) -> Option<String> {
        link(&self.evidence)
            .map(|folder| if folder.is_empty() { TIMELINE.to_owned() } else { format!("{folder}/{TIMELINE}") })
    }

    /// A skipped scenario may have left no evidence to link to.
    pub(crate) fn written_timeline_link(&self, out: &Path) -> Option<String> {
        let written = || out.join(&self.evidence).join(TIMELINE).exists();
        self.timeline_link().filter(|_| self.judgement.verdict != Verdict::Skipped || written())
    }

    /// From this row's timeline to `index.html`.
    pub(crate) fn index_link(&self) -> String {
        format!("{}index.html", "../".repeat(parts(&self.evidence).count()))
    }

    /// The source, where it is a web address and so safe to follow.
    pub(crate) fn source_link(&self) -> Option<&str> {
        self.source.as_deref().filter(|source| is_web_address(source))
    }
}
