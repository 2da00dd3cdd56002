//! Reads `report.json`.

use crate::escape::one_line;
use crate::files::{RECORD, evidence, printable};
use crate::record::{FORMAT, Report};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Why a folder's `report.json` cannot be used. Each message is complete and safe to print.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("there is no {}; give the folder that `quorate run --out` wrote", printable(.path))]
    Missing { path: PathBuf },
    #[error("cannot read {}: {error}", printable(.path))]
    Unreadable { path: PathBuf, error: io::Error },
    #[error("{} is truncated: it ends after {bytes} bytes, before the report does; copy it again, or repeat the run", printable(.path))]
    Truncated { path: PathBuf, bytes: usize },
    #[error("{} is not a Quorate report: {}", printable(.path), one_line(.why))]
    NotAReport { path: PathBuf, why: String },
    #[error("{} has format {format}, and this Quorate reads up to format {FORMAT}; open it with a newer Quorate", printable(.path))]
    Newer { path: PathBuf, format: u64 },
    #[error("refusing {}: {why}", printable(.path))]
    EvidenceOutside { path: PathBuf, why: String },
}

/// Reads `report.json` in the output folder `out`. Fails if any row's evidence folder is outside `out`.
pub fn read_report(out: &Path) -> Result<Report, ReadError> {
    load(out.join(RECORD), out)
}

/// Reads a report from a file with any name. If `path` is a folder, reads its `report.json`.
pub fn read_report_file(path: &Path) -> Result<Report, ReadError> {
    if path.is_dir() { read_report(path) } else { load(path.to_owned(), path.parent().unwrap_or(path)) }
}

fn load(path: PathBuf, out: &Path) -> Result<Report, ReadError> {
    let bytes = match fs::read(&path) {
        Ok(bytes) => bytes,
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Err(ReadError::Missing { path });
        }
        Err(error) => return Err(ReadError::Unreadable { path, error }),
    };
    let byte_order_mark = "\u{feff}".as_bytes();
    let json = bytes.strip_prefix(byte_order_mark).unwrap_or(&bytes);
    let not_a_report = |why: String| ReadError::NotAReport { path: path.clone(), why };
    let document: Value = match serde_json::from_slice(json) {
        Ok(document) => document,
        Err(error) if error.is_eof() => return Err(ReadError::Truncated { path, bytes: bytes.len() }),
        Err(error) => return Err(not_a_report(format!("it is not JSON ({error})"))),
    };
    // The format is checked first, because a newer format may have a different structure.
    match document.get("format").and_then(Value::as_u64) {
        None | Some(0) => return Err(not_a_report("it has no `format` number".to_owned())),
        Some(format) if format > u64::from(FORMAT) => return Err(ReadError::Newer { path, format }),
        Some(_) => {}
    }
    let report: Report = serde_json::from_slice(json).map_err(|error| not_a_report(error.to_string()))?;
    match report.scenarios.iter().find_map(|row| evidence::folder(out, row).err()) {
        Some(error) => Err(ReadError::EvidenceOutside { path, why: error.to_string() }),
        None => Ok(report),
    }
}
