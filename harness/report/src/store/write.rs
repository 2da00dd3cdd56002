//! Writes the files at the top of an output folder, without overwriting any file of the user's.

use super::conclusions::Conclusions;
use super::read_report;
use crate::analysis::Campaign;
use crate::analysis::repeats::{self, Repeats};
use crate::files::{INDEX, JUNIT, RECORD, REPORT_FILES, SUMMARY, TIMELINE, evidence, printable, write_atomically};
use crate::qualification::Assessment;
use crate::record::Report;
use crate::{html, junit, markdown};
use serde::Serialize;
use std::path::Path;
use std::{fs, io};

/// The content of `report.json`. The fields after `report` are derived from it, and are ignored when the file is read.
#[derive(Serialize)]
struct Stored<'a> {
    #[serde(flatten)]
    report: &'a Report,
    repeats: Vec<Repeats<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    campaign: Option<Campaign<'a>>,
    #[serde(flatten)]
    conclusions: Option<Conclusions<'a>>,
}

/// Writes `report.json`, `junit.xml`, `index.html` and, for a qualification, `summary.md`. Creates `out` if necessary.
///
/// Each file is replaced atomically, so this can be called after every scenario. A plain run removes the `summary.md`
/// of an earlier qualification. No other file is touched.
pub fn write_report(report: &Report, out: &Path) -> io::Result<()> {
    for row in &report.scenarios {
        evidence::folder(out, row)?;
    }
    let assessment = Assessment::of(report);
    let mut files_to_write = REPORT_FILES.into_iter().filter(|name| *name != SUMMARY || assessment.is_some());
    if let Some(name) = files_to_write.find(|name| is_foreign(out, name)) {
        let path = printable(&out.join(name));
        return Err(io::Error::other(format!("{path} is not Quorate's, so it is not replaced")));
    }

    let stored = Stored {
        report,
        repeats: repeats::of(report),
        campaign: Campaign::of(report),
        conclusions: assessment.as_ref().map(Conclusions::of),
    };
    write_atomically(out, RECORD, &(serde_json::to_string_pretty(&stored)? + "\n"))?;
    write_atomically(out, JUNIT, &junit::render(report, out).map_err(io::Error::other)?)?;
    let index = match &assessment {
        Some(assessment) => html::qualification::render(assessment, out),
        None => html::index::render(report, out),
    };
    write_atomically(out, INDEX, &index.map_err(io::Error::other)?)?;
    match &assessment {
        Some(assessment) => write_atomically(out, SUMMARY, &markdown::render(assessment)),
        None => remove_stale_summary(out),
    }
}

fn remove_stale_summary(out: &Path) -> io::Result<()> {
    let path = out.join(SUMMARY);
    let is_ours = fs::read(&path).is_ok_and(|text| text.starts_with(markdown::MARKER.as_bytes()));
    if is_ours { fs::remove_file(path) } else { Ok(()) }
}

/// True if the file exists and Quorate did not write it, or if permission to read it is denied.
fn is_foreign(folder: &Path, name: &str) -> bool {
    let markers: &[&str] = match name {
        RECORD => &["{\n  \"format\": ", ",\n  \"version\": \"", ",\n  \"started\": \""],
        JUNIT => &["<testsuites name=\"quorate\""],
        INDEX | TIMELINE => &["· Quorate</title>"],
        _ => &[markdown::MARKER],
    };
    let lacks_markers = match fs::read(folder.join(name)) {
        Ok(bytes) => {
            let text = String::from_utf8_lossy(&bytes);
            !text.is_empty() && !markers.iter().all(|marker| text.contains(marker))
        }
        Err(error) => error.kind() == io::ErrorKind::PermissionDenied,
    };
    // A `report.json` that was reformatted is still Quorate's.
    lacks_markers && (name != RECORD || read_report(folder).is_err())
}

/// True if the evidence folder has a `timeline.html` that Quorate did not write.
pub fn has_foreign_timeline(folder: &Path) -> bool {
    is_foreign(folder, TIMELINE)
}
