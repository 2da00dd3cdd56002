//! Paths of evidence folders. A saved report may come from anywhere, so each path in it is checked before it is used.

use super::HISTORY;
use crate::record::Row;
use quorate_judge::history::{self, Event};
use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};

/// True if a `/`-separated path is relative and has no `..`. Symbolic links are not considered.
pub(crate) fn stays_inside(path: &str) -> bool {
    !path.contains(['\\', '\0'])
        && Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

pub(crate) fn path_parts(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !matches!(*part, "" | "."))
}

/// Returns the row's evidence folder. Fails if the path, or a symbolic link in the path, leads outside `out`.
pub(crate) fn folder(out: &Path, row: &Row) -> io::Result<PathBuf> {
    let folder = path_parts(&row.evidence).fold(out.to_owned(), |folder, part| folder.join(part));
    if !stays_inside(&row.evidence) || links_outside(out, &folder) {
        let message =
            format!("the evidence of {:?} is at {:?}, which leaves the output folder", row.name, row.evidence);
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    Ok(folder)
}

fn links_outside(out: &Path, folder: &Path) -> bool {
    let deepest_existing = folder.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
    match (out.canonicalize(), deepest_existing) {
        (Ok(out), Some(existing)) => !existing.starts_with(out),
        _ => false,
    }
}

/// Returns the log files that Quorate wrote in an evidence folder. Any other log file there belongs to the user.
///
/// A file counts as Quorate's if every line starts with a timestamp, and the first line matches the folder's history.
pub fn saved_logs(folder: &Path) -> Vec<PathBuf> {
    let Ok((_, records)) = history::stream(&folder.join(HISTORY)) else { return Vec::new() };
    let mut first_lines = BTreeMap::new();
    for record in records.flatten() {
        if let Event::Log { file, line, .. } = record.event {
            let name = Path::new(&*file).file_name().unwrap_or_default();
            first_lines.entry(folder.join("logs").join(name)).or_insert(line);
        }
    }
    first_lines.retain(|path, first_line| {
        let text = std::fs::read_to_string(path).unwrap_or_default();
        let mut lines = text.lines().map(strip_timestamp);
        lines.next().flatten() == Some(first_line) && lines.all(|line| line.is_some())
    });
    first_lines.into_keys().collect()
}

/// Returns the text after the timestamp, or `None` if the line does not start with a timestamp.
fn strip_timestamp(line: &str) -> Option<&str> {
    const PATTERN: &str = "0000-00-00T00:00:00.000000Z";
    let (first_word, rest) = line.split_once(' ')?;
    let with_digits_zeroed = first_word.chars().map(|c| if c.is_ascii_digit() { '0' } else { c });
    with_digits_zeroed.eq(PATTERN.chars()).then_some(rest)
}
