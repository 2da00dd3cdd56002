//! Copying each row's evidence into the merged folder. No symbolic link is followed, on either side.

use super::Input;
use crate::evidence::{TIMELINE, parts};
use crate::store::FILES;
use crate::{Report, Row};
use std::cell::LazyCell;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

/// What is read from a folder of evidence without being named by anything else, and so must not be stale.
const ENTRY_POINTS: [&str; 2] = [TIMELINE, "history.jsonl"];

struct Destination {
    out: PathBuf,
    inputs: Vec<PathBuf>,
    /// The evidence of the report that is being replaced. No other folder that exists is written to.
    ours: Vec<PathBuf>,
    /// In lower case, as some file systems ignore case.
    taken: Vec<(PathBuf, Origin)>,
}

/// Folders of one origin may lie within each other, as they did in their input.
#[derive(Clone, PartialEq)]
struct Origin {
    /// The position of the input.
    input: usize,
    /// The first part of the path there.
    top_folder: String,
}

/// The rows of all inputs, each with its new `evidence`.
pub(super) fn evidence(inputs: &[Input], out: &Path) -> Result<Vec<Row>, String> {
    let mut destination = Destination::prepare(inputs, out)?;
    let mut rows = Vec::new();
    for (position, input) in inputs.iter().enumerate() {
        for row in &input.report.scenarios {
            let evidence = destination.receive(position, &row.evidence).map_err(|error| {
                format!("cannot copy {} to {}: {error}", input.folder.join(&row.evidence).display(), out.display())
            })?;
            rows.push(Row { evidence, ..row.clone() });
        }
    }
    Ok(rows)
}

impl Destination {
    fn prepare(inputs: &[Input], out: &Path) -> Result<Self, String> {
        let failed = |path: &Path, error: io::Error| format!("cannot use {}: {error}", path.display());
        let real = fs::create_dir_all(out).and_then(|()| out.canonicalize()).map_err(|error| failed(out, error))?;
        let mut folders = Vec::new();
        for input in inputs {
            let folder = input.folder.canonicalize().map_err(|error| failed(input.folder, error))?;
            if real == folder {
                return Err(format!("{} is one of the inputs; give `--out` another folder", out.display()));
            }
            let evidence = input.report.scenarios.iter().map(|row| folder.join(&row.evidence));
            if evidence.filter(|path| *path != folder).any(|path| real.starts_with(path)) {
                let (out, input) = (out.display(), input.name());
                return Err(format!("{out} lies within the evidence of {input}; give `--out` another folder"));
            }
            folders.push(folder);
        }
        let earlier = Report::read(&real).map(|report| report.scenarios).unwrap_or_default();
        let ours = earlier.iter().map(|row| real.join(&row.evidence)).filter(|path| *path != real).collect();
        Ok(Self { out: real, inputs: folders, ours, taken: Vec::new() })
    }

    /// A path that is taken gets a number after its first part. That keeps its depth, on which the timeline's link to
    /// the summary relies.
    fn receive(&mut self, input: usize, evidence: &str) -> io::Result<String> {
        let original: Vec<_> = parts(evidence).collect();
        let Some((first, rest)) = original.split_first() else { return Ok(String::new()) };
        let mut path = original.join("/");
        let origin = Origin { input, top_folder: (*first).to_owned() };
        let from = self.inputs[input].join(evidence);
        let mut number = 1;
        while !self.is_free(&path, &origin, &from) {
            number += 1;
            path = [&[format!("{first}-{number}").as_str()], rest].concat().join("/");
        }
        let to = self.out.join(&path);
        if self.ours.contains(&to) {
            ENTRY_POINTS.iter().try_for_each(|name| remove_file(&to.join(name)))?;
        }
        if from.is_dir() && is_direct(&self.inputs[input], &from) {
            copy_folder(&from, &to)?;
        }
        self.taken.push((path.to_lowercase().into(), origin));
        Ok(path)
    }

    fn is_free(&self, path: &str, origin: &Origin, from: &Path) -> bool {
        let to = self.out.join(path);
        let overlaps = |other: &Path| other.starts_with(&to) || to.starts_with(other);
        let lower_case = PathBuf::from(path.to_lowercase());
        let takers =
            self.taken.iter().filter(|(other, _)| other.starts_with(&lower_case) || lower_case.starts_with(other));
        let mut takers = takers.peekable();
        let was_copied = self.taken.iter().any(|(other, _)| lower_case.starts_with(other));
        let is_ours = takers.peek().is_some() || self.ours.contains(&to);
        takers.all(|(_, taker)| taker == origin)
            && (was_copied || !would_replace_foreign_log(from, &to))
            && (is_ours || !to.exists())
            && is_direct(&self.out, &to)
            && !FILES.iter().any(|name| overlaps(&self.out.join(name)))
            && !self.inputs.iter().any(|folder| folder.starts_with(&self.out) && overlaps(folder))
    }
}

/// Whether a log in `from` has the name of a different file in `to` that is not Quorate's.
fn would_replace_foreign_log(from: &Path, to: &Path) -> bool {
    let ours = LazyCell::new(|| crate::saved_logs(to));
    fs::read_dir(from.join("logs")).into_iter().flatten().flatten().any(|log| {
        let there = to.join("logs").join(log.file_name());
        there.exists() && fs::read(&there).ok() != fs::read(log.path()).ok() && !ours.contains(&there)
    })
}

/// Whether whatever exists of the way from `root` to `path` is plain folders.
fn is_direct(root: &Path, path: &Path) -> bool {
    let mut way = path.ancestors().take_while(|step| *step != root);
    way.all(|step| step.symlink_metadata().map_or(true, |found| found.is_dir()))
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    if to.is_symlink() {
        return Err(io::Error::other(format!("{} is a symbolic link", to.display())));
    }
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, copy) = (entry.file_type()?, to.join(entry.file_name()));
        if kind.is_dir() {
            copy_folder(&entry.path(), &copy)?;
        } else if kind.is_file() {
            // Copying onto a link would write to wherever it leads.
            remove_file(&copy)?;
            fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}

fn remove_file(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
