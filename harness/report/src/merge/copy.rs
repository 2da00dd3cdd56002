//! Copies each row's evidence into the merged folder. No symbolic link is followed, in the source or the destination.

use super::Input;
use crate::files::evidence::path_parts;
use crate::files::{HISTORY, REPORT_FILES, TIMELINE, saved_logs};
use crate::record::Row;
use crate::store::read_report;
use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Readers open these files by name, so a copy left by an earlier merge must be removed, or it would be mistaken for
/// new evidence.
const ENTRY_POINTS: [&str; 2] = [TIMELINE, HISTORY];

/// The folder that the merge writes to. The absolute paths in this struct are canonical.
struct Destination {
    out: PathBuf,
    inputs: Vec<PathBuf>,
    /// The evidence folders of the report that this merge replaces. No other existing folder is written to.
    replaceable: Vec<PathBuf>,
    copied: Vec<CopiedFolder>,
}

struct CopiedFolder {
    /// Relative to `out`, and in lower case, because some file systems ignore case.
    path: PathBuf,
    origin: Origin,
}

/// Where an evidence folder came from. One copied folder may be inside another only if both have the same origin.
#[derive(PartialEq)]
struct Origin {
    /// An index into the inputs.
    input: usize,
    /// The first part of the folder's path in that input.
    top_folder: String,
}

/// Copies the evidence, and returns the rows of all inputs with their new `evidence` paths.
pub(super) fn copy_evidence(inputs: &[Input], out: &Path) -> Result<Vec<Row>, String> {
    let mut destination = Destination::prepare(inputs, out)?;
    let mut rows = Vec::new();
    for (index, input) in inputs.iter().enumerate() {
        for row in &input.report.scenarios {
            let evidence = destination.copy_from(index, &row.evidence).map_err(|error| {
                format!("cannot copy {} to {}: {error}", input.folder.join(&row.evidence).display(), out.display())
            })?;
            rows.push(Row { evidence, ..row.clone() });
        }
    }
    Ok(rows)
}

impl Destination {
    fn prepare(inputs: &[Input], out: &Path) -> Result<Self, String> {
        let cannot_use = |path: &Path, error: io::Error| format!("cannot use {}: {error}", path.display());
        let canonical_out =
            fs::create_dir_all(out).and_then(|()| out.canonicalize()).map_err(|error| cannot_use(out, error))?;
        let mut input_folders = Vec::new();
        for input in inputs {
            let folder = input.folder.canonicalize().map_err(|error| cannot_use(input.folder, error))?;
            if canonical_out == folder {
                return Err(format!("{} is one of the inputs; give `--out` another folder", out.display()));
            }
            if evidence_folders(&folder, &input.report.scenarios).any(|path| canonical_out.starts_with(path)) {
                let problem = format!("{} lies within the evidence of {}", out.display(), input.name());
                return Err(format!("{problem}; give `--out` another folder"));
            }
            input_folders.push(folder);
        }
        let earlier_rows = read_report(&canonical_out).map(|report| report.scenarios).unwrap_or_default();
        let replaceable = evidence_folders(&canonical_out, &earlier_rows).collect();
        Ok(Self { out: canonical_out, inputs: input_folders, replaceable, copied: Vec::new() })
    }

    /// Copies one evidence folder, and returns its new path. If `a/b` is taken, the copy goes to `a-2/b`. The depth
    /// must stay the same, because the timeline links to `index.html` by a relative path.
    fn copy_from(&mut self, input: usize, evidence: &str) -> io::Result<String> {
        let parts: Vec<_> = path_parts(evidence).collect();
        let Some((first, rest)) = parts.split_first() else { return Ok(String::new()) };
        let origin = Origin { input, top_folder: (*first).to_owned() };
        let from = self.inputs[input].join(evidence);
        let mut path = parts.join("/");
        let mut number = 1;
        while !self.is_free(&path, &origin, &from) {
            number += 1;
            path = [&[format!("{first}-{number}").as_str()], rest].concat().join("/");
        }
        let to = self.out.join(&path);
        if self.replaceable.contains(&to) {
            ENTRY_POINTS.iter().try_for_each(|name| remove_if_present(&to.join(name)))?;
        }
        if from.is_dir() && has_only_folders(&self.inputs[input], &from) {
            copy_folder(&from, &to)?;
        }
        self.copied.push(CopiedFolder { path: path.to_lowercase().into(), origin });
        Ok(path)
    }

    /// True if `from` can be copied to `path` without overwriting another input's evidence or a file of the user's.
    fn is_free(&self, path: &str, origin: &Origin, from: &Path) -> bool {
        let to = self.out.join(path);
        let lower_case = PathBuf::from(path.to_lowercase());
        let overlapping: Vec<_> = self.copied.iter().filter(|copied| overlap(&copied.path, &lower_case)).collect();
        let is_inside_copied = overlapping.iter().any(|copied| lower_case.starts_with(&copied.path));
        let may_exist = !overlapping.is_empty() || self.replaceable.contains(&to);
        let overlaps_report_file = REPORT_FILES.iter().any(|name| overlap(&self.out.join(name), &to));
        let overlaps_input = self.inputs.iter().any(|input| input.starts_with(&self.out) && overlap(input, &to));

        overlapping.iter().all(|copied| copied.origin == *origin)
            && (is_inside_copied || !would_replace_foreign_log(from, &to))
            && (may_exist || !to.exists())
            && has_only_folders(&self.out, &to)
            && !overlaps_report_file
            && !overlaps_input
    }
}

/// Returns the rows' evidence folders, except any that is `out` itself.
fn evidence_folders(out: &Path, rows: &[Row]) -> impl Iterator<Item = PathBuf> {
    rows.iter().map(|row| out.join(&row.evidence)).filter(move |path| path != out)
}

/// True if the paths are equal, or one is inside the other.
fn overlap(a: &Path, b: &Path) -> bool {
    a.starts_with(b) || b.starts_with(a)
}

/// True if copying the logs in `from` would change a file in `to` that Quorate did not write.
fn would_replace_foreign_log(from: &Path, to: &Path) -> bool {
    let Ok(logs) = fs::read_dir(from.join("logs")) else { return false };
    let our_logs = LazyCell::new(|| saved_logs(to));
    logs.flatten().any(|log| {
        let existing = to.join("logs").join(log.file_name());
        existing.exists() && fs::read(&existing).ok() != fs::read(log.path()).ok() && !our_logs.contains(&existing)
    })
}

/// True if no part of `path` below `root` is a file or a symbolic link. Parts that do not exist are allowed.
fn has_only_folders(root: &Path, path: &Path) -> bool {
    let mut ancestors = path.ancestors().take_while(|ancestor| *ancestor != root);
    ancestors.all(|ancestor| ancestor.symlink_metadata().map_or(true, |metadata| metadata.is_dir()))
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    if to.is_symlink() {
        return Err(io::Error::other(format!("{} is a symbolic link", to.display())));
    }
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let file_type = entry.file_type()?;
        let copy = to.join(entry.file_name());
        if file_type.is_dir() {
            copy_folder(&entry.path(), &copy)?;
        } else if file_type.is_file() {
            // If `copy` is a symbolic link, copying onto it would overwrite the link's target.
            remove_if_present(&copy)?;
            fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
