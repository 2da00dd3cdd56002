//! What users rely on, and so must not change by accident: the schemas, the command line, and files that they have saved.
//!
//! To change a schema or a flag on purpose, run this and commit the new snapshots:
//!
//!     QUORATE_UPDATE_SNAPSHOTS=1 cargo test --test offline contracts::

mod command_line;
mod saved_files;
mod schema;

use crate::test_dir::repository_path;
use std::collections::BTreeSet;
use std::path::PathBuf;

fn contract_path(name: &str) -> PathBuf {
    repository_path("harness/quorate/tests/offline/contracts").join(name)
}

/// Asserts that the snapshot file `name` has the text `actual`. A failure lists the lines that differ.
#[track_caller]
fn assert_matches_snapshot(name: &str, actual: &str) {
    let path = contract_path("snapshots").join(name);
    if std::env::var_os("QUORATE_UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(&path, actual).unwrap();
    }
    let expected = std::fs::read_to_string(&path).unwrap();
    let expected_lines = BTreeSet::from_iter(expected.lines());
    let actual_lines = BTreeSet::from_iter(actual.lines());
    let removed: String = expected_lines.difference(&actual_lines).map(|line| format!("- {line}\n")).collect();
    let added: String = actual_lines.difference(&expected_lines).map(|line| format!("+ {line}\n")).collect();
    assert!(
        actual == expected,
        "the program no longer matches {name}:\n{removed}{added}\
         If you meant to change this, run the test again with QUORATE_UPDATE_SNAPSHOTS=1."
    );
}
