//! The files under `fixtures/` that labs are made from, compiled into the program.
//!
//! This crate's `embedded/` folder holds symbolic links to them, so that `cargo package` includes them.

use include_dir::{Dir, include_dir};

pub(crate) static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded");

/// Returns the content of the file `fixtures/PATH`.
///
/// # Panics
/// If the file is not embedded, which is a bug in this crate.
pub(crate) fn text(path: &str) -> &'static str {
    FILES.get_file(path).and_then(|file| file.contents_utf8()).unwrap_or_else(|| panic!("{path} is not embedded"))
}
