//! The files of an output folder: their names, their paths, and how they are written.

pub(crate) mod evidence;

pub use evidence::saved_logs;

use crate::escape::one_line;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) const RECORD: &str = "report.json";
pub(crate) const JUNIT: &str = "junit.xml";
pub(crate) const INDEX: &str = "index.html";
pub(crate) const SUMMARY: &str = "summary.md";
/// The files at the top of an output folder.
pub const REPORT_FILES: [&str; 4] = [RECORD, JUNIT, INDEX, SUMMARY];

/// The history's file in each evidence folder.
pub const HISTORY: &str = "history.jsonl";
/// The timeline's file in each evidence folder.
pub const TIMELINE: &str = "timeline.html";

/// Returns the path in a form that is safe to print.
pub(crate) fn printable(path: &Path) -> String {
    one_line(&path.to_string_lossy())
}

/// Writes `folder/name` so that a reader sees either the old content or the new, never a partial file.
/// An error names the file.
pub fn write_atomically(folder: &Path, name: &str, content: &str) -> io::Result<()> {
    static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
    let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
    let temporary = folder.join(format!(".{name}.{}.{number}", std::process::id()));
    let path = folder.join(name);
    let write = || {
        fs::create_dir_all(folder)?;
        let mut file = File::create_new(&temporary)?;
        file.write_all(content.as_bytes())
            .and_then(|()| file.sync_data())
            .and_then(|()| fs::rename(&temporary, &path))
            .inspect_err(|_| drop(fs::remove_file(&temporary)))
    };
    write().map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", printable(&path))))
}
