//! Writing a report to its folder, and reading it back.

use crate::campaign::Campaign;
use crate::qualification::decision::Assessment;
use crate::qualification::derived::Derived;
use crate::qualification::{markdown, page};
use crate::record::FORMAT;
use crate::repeats::{self, Repeats};
use crate::text::line;
use crate::{Report, evidence, junit, summary};
use serde::Serialize;
use serde_json::Value;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

const RECORD: &str = "report.json";
const JUNIT: &str = "junit.xml";
const INDEX: &str = "index.html";
const SUMMARY: &str = "summary.md";
pub(crate) const FILES: [&str; 4] = [RECORD, JUNIT, INDEX, SUMMARY];

/// Why a folder's `report.json` cannot be used. Each message is complete, and safe to print.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("there is no {}; give the folder that `quorate run --out` wrote", shown(.path))]
    Missing { path: PathBuf },
    #[error("cannot read {}: {error}", shown(.path))]
    Unreadable { path: PathBuf, error: io::Error },
    #[error("{} is truncated: it ends after {bytes} bytes, before the report does; copy it again, or repeat the run", shown(.path))]
    Truncated { path: PathBuf, bytes: usize },
    #[error("{} is not a Quorate report: {}", shown(.path), line(.why))]
    Foreign { path: PathBuf, why: String },
    #[error("{} has format {format}, and this Quorate reads up to format {FORMAT}; open it with a newer Quorate", shown(.path))]
    Newer { path: PathBuf, format: u64 },
    #[error("refusing {}: {why}", shown(.path))]
    EvidenceOutside { path: PathBuf, why: String },
}

fn shown(path: &Path) -> String {
    line(&path.to_string_lossy())
}

/// All but `report` is derived from it, so a reader ignores that.
#[derive(Serialize)]
struct Stored<'a> {
    #[serde(flatten)]
    report: &'a Report,
    repeats: Vec<Repeats<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    campaign: Option<Campaign<'a>>,
    #[serde(flatten)]
    conclusions: Option<Derived<'a>>,
}

impl Report {
    /// Writes `report.json`, `junit.xml`, `index.html` and a qualification's `summary.md`, creating `out` if need be.
    /// Each is replaced atomically, so it is safe to call after every scenario. Nothing else is touched, except that a
    /// plain run removes the summary of a qualification that it replaces.
    pub fn write(&self, out: &Path) -> io::Result<()> {
        for row in &self.scenarios {
            evidence::folder(out, row)?;
        }
        let assessment = Assessment::of(self);
        for name in FILES.into_iter().filter(|name| *name != SUMMARY || assessment.is_some()) {
            if is_foreign(out, name) {
                return Err(io::Error::other(format!(
                    "{} is not Quorate's, so it is not replaced",
                    shown(&out.join(name))
                )));
            }
        }
        let conclusions = assessment.as_ref().map(Assessment::derived);
        let record = serde_json::to_string_pretty(&Stored {
            report: self,
            repeats: repeats::of(self),
            campaign: Campaign::of(self),
            conclusions,
        })? + "\n";
        write_atomically(out, RECORD, &record)?;
        write_atomically(out, JUNIT, &junit::render(self, out).map_err(io::Error::other)?)?;
        let index = assessment.as_ref().map_or_else(|| summary::render(self, out), |found| page::render(found, out));
        write_atomically(out, INDEX, &index.map_err(io::Error::other)?)?;
        let is_stale = || fs::read(out.join(SUMMARY)).is_ok_and(|text| text.starts_with(markdown::MARK.as_bytes()));
        match &assessment {
            Some(found) => write_atomically(out, SUMMARY, &markdown::render(found)),
            None if is_stale() => fs::remove_file(out.join(SUMMARY)),
            None => Ok(()),
        }
    }

    /// Reads `report.json`. In the result, every row's `evidence` lies within `out`.
    pub fn read(out: &Path) -> Result<Report, ReadError> {
        Self::load(out.join(RECORD), out)
    }

    /// Reads a `report.json` under any name, or the one in a folder.
    pub fn read_file(path: &Path) -> Result<Report, ReadError> {
        if path.is_dir() { Self::read(path) } else { Self::load(path.to_owned(), path.parent().unwrap_or(path)) }
    }

    fn load(path: PathBuf, out: &Path) -> Result<Report, ReadError> {
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Err(ReadError::Missing { path });
            }
            Err(error) => return Err(ReadError::Unreadable { path, error }),
        };
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let foreign = |why: String| ReadError::Foreign { path: path.clone(), why };
        let document: Value = match serde_json::from_slice(json) {
            Ok(document) => document,
            Err(error) if error.is_eof() => return Err(ReadError::Truncated { path, bytes: bytes.len() }),
            Err(error) => return Err(foreign(format!("it is not JSON ({error})"))),
        };
        // The format comes first, as a newer one may have any shape.
        match document.get("format").and_then(Value::as_u64) {
            None | Some(0) => return Err(foreign("it has no `format` number".to_owned())),
            Some(format) if format > u64::from(FORMAT) => return Err(ReadError::Newer { path, format }),
            Some(_) => {}
        }
        let report: Report = serde_json::from_slice(json).map_err(|error| foreign(error.to_string()))?;
        match report.scenarios.iter().find_map(|row| evidence::folder(out, row).err()) {
            Some(error) => Err(ReadError::EvidenceOutside { path, why: error.to_string() }),
            None => Ok(report),
        }
    }
}

/// Whether there is such a file, and it cannot be read or has content that no report has.
fn is_foreign(out: &Path, name: &str) -> bool {
    let marks: &[&str] = match name {
        RECORD => &["{\n  \"format\": ", ",\n  \"version\": \"", ",\n  \"started\": \""],
        JUNIT => &["<testsuites name=\"quorate\""],
        INDEX | evidence::TIMELINE => &["· Quorate</title>"],
        _ => &[markdown::MARK],
    };
    let lacks_marks = match fs::read(out.join(name)) {
        Ok(bytes) => !bytes.is_empty() && !marks.iter().all(|mark| String::from_utf8_lossy(&bytes).contains(mark)),
        Err(error) => error.kind() == io::ErrorKind::PermissionDenied,
    };
    lacks_marks && (name != RECORD || Report::read(out).is_err())
}

/// Whether a folder of evidence has a `timeline.html` that Quorate did not write.
pub fn has_foreign_timeline(folder: &Path) -> bool {
    is_foreign(folder, evidence::TIMELINE)
}

/// A reader sees the old content or the new, never a part of either. An error names the file.
pub fn write_atomically(folder: &Path, name: &str, content: &str) -> io::Result<()> {
    static DRAFTS: AtomicU64 = AtomicU64::new(0);
    let path = folder.join(name);
    let draft = folder.join(format!(".{name}.{}.{}", std::process::id(), DRAFTS.fetch_add(1, Ordering::Relaxed)));
    let attempt = || {
        fs::create_dir_all(folder)?;
        let mut file = File::create_new(&draft)?;
        let written =
            file.write_all(content.as_bytes()).and_then(|()| file.sync_data()).and_then(|()| fs::rename(&draft, &path));
        written.inspect_err(|_| drop(fs::remove_file(&draft)))
    };
    attempt().map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", shown(&path))))
}
