//! The links between a report's pages and files.

use crate::escape::{is_web_address, percent_encoded};
use crate::files::evidence::{path_parts, stays_inside};
use crate::files::{INDEX, TIMELINE};
use crate::record::Row;
use quorate_judge::Verdict;
use std::path::Path;

/// Returns a relative URL, or `None` if the path leads outside the page's folder. A `:` is encoded, so that a name
/// cannot be read as a scheme.
pub(super) fn relative(path: &str) -> Option<String> {
    let encoded: Vec<String> = path_parts(path).map(|part| percent_encoded(part, "-._~")).collect();
    stays_inside(path).then(|| encoded.join("/"))
}

/// Returns the link from `index.html` to the row's timeline. A skipped scenario may have no timeline.
pub(super) fn to_timeline(out: &Path, row: &Row) -> Option<String> {
    let folder = relative(&row.evidence)?;
    if row.judgement.verdict == Verdict::Skipped && !out.join(&row.evidence).join(TIMELINE).exists() {
        return None;
    }
    Some(if folder.is_empty() { TIMELINE.to_owned() } else { format!("{folder}/{TIMELINE}") })
}

/// Returns the link from the row's timeline to `index.html`.
pub(super) fn to_index(row: &Row) -> String {
    format!("{}{INDEX}", "../".repeat(path_parts(&row.evidence).count()))
}

/// Returns the row's `source` if it is a web address.
pub(super) fn to_source(row: &Row) -> Option<&str> {
    row.source.as_deref().filter(|source| is_web_address(source))
}
