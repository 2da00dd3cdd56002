//! The list of a run's evidence files.

use super::logs::Logs;
use crate::files::{HISTORY, TIMELINE};
use crate::html::links;
use crate::text::counted;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

pub(super) struct EvidenceFile {
    /// The path from the evidence folder, with `/` as the separator.
    pub name: String,
    /// `None` if the name leads out of the evidence folder.
    pub link: Option<String>,
    /// The number of lines of a log, or the size of any other file. Empty if it is not known.
    pub size: String,
}

/// Returns the history, the logs that the history names, and every other file in `folder`. The history is first, and
/// files in subfolders are last.
pub(super) fn list(folder: &Path, logs: &Logs) -> Vec<EvidenceFile> {
    let mut sizes = BTreeMap::from([(HISTORY.to_owned(), String::new())]);
    add_files(folder, "", &mut sizes);
    sizes.remove(TIMELINE);
    sizes.extend(logs.files.iter().map(|file| (file.name.to_owned(), counted(file.lines.len(), "line"))));
    let with_link = |(name, size): (String, String)| EvidenceFile {
        link: links::relative(&name).filter(|link| !link.is_empty()),
        name,
        size,
    };
    let mut files: Vec<EvidenceFile> = sizes.into_iter().map(with_link).collect();
    files.sort_by_key(|file| (file.name != HISTORY, file.name.contains('/')));
    files
}

/// Leaves out symbolic links, which `quorate merge` does not copy, and hidden files, such as a file that is still being
/// written. A subfolder that has a history is the evidence of another run.
fn add_files(folder: &Path, prefix: &str, sizes: &mut BTreeMap<String, String>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (Ok(name), Ok(metadata)) = (entry.file_name().into_string(), entry.metadata()) else { continue };
        if name.starts_with('.') {
            continue;
        }
        if metadata.is_file() {
            sizes.insert(format!("{prefix}{name}"), size(metadata.len()));
        } else if metadata.is_dir() && !entry.path().join(HISTORY).exists() {
            add_files(&entry.path(), &format!("{prefix}{name}/"), sizes);
        }
    }
}

fn size(bytes: u64) -> String {
    const KIB: u64 = 1 << 10;
    const MIB: u64 = 1 << 20;
    match bytes {
        0 => "empty".to_owned(),
        1..KIB => counted(bytes as usize, "byte"),
        KIB..MIB => format!("{} KiB", bytes / KIB),
        MIB.. => format!("{:.1} MiB", bytes as f64 / MIB as f64),
    }
}
