//! Writing a report to its folder, and reading it back.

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

/// `repeats` is derived from the rows, so a reader ignores it.
#[derive(Serialize)]
struct Stored<'a> {
    #[serde(flatten)]
    report: &'a Report,
    repeats: Vec<Repeats<'a>>,
}

impl Report {
    /// Writes `report.json`, `junit.xml` and `index.html`, creating `out` if need be. Each is replaced atomically, and
    /// nothing else is touched, so it is safe to call after every scenario.
    pub fn write(&self, out: &Path) -> io::Result<()> {
        for row in &self.scenarios {
            evidence::folder(out, row)?;
        }
        let record = serde_json::to_string_pretty(&Stored { report: self, repeats: repeats::of(self) })? + "\n";
        replace(out, RECORD, &record)?;
        replace(out, "junit.xml", &junit::render(self, out).map_err(io::Error::other)?)?;
        replace(out, "index.html", &summary::render(self, out).map_err(io::Error::other)?)
    }

    /// Reads `report.json`. In the result, every row's `evidence` lies within `out`.
    pub fn read(out: &Path) -> Result<Report, ReadError> {
        let path = out.join(RECORD);
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Err(ReadError::Missing { path });
            }
            Err(error) => return Err(ReadError::Unreadable { path, error }),
        };
        let foreign = |why: String| ReadError::Foreign { path: path.clone(), why };
        let document: Value = match serde_json::from_slice(&bytes) {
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
        let report: Report = serde_json::from_slice(&bytes).map_err(|error| foreign(error.to_string()))?;
        match report.scenarios.iter().find_map(|row| evidence::folder(out, row).err()) {
            Some(error) => Err(ReadError::EvidenceOutside { path, why: error.to_string() }),
            None => Ok(report),
        }
    }
}

/// A reader sees the old content or the new, never a part of either. An error names the file.
pub(crate) fn replace(folder: &Path, name: &str, content: &str) -> io::Result<()> {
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
