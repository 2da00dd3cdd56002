//! The files under `fixtures/` that labs are made from. `embedded/` links to them, so that `cargo package` has them.

use include_dir::{Dir, include_dir};

pub(crate) static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded");

/// # Panics
/// If there is no such file, which is a mistake in this crate.
pub(crate) fn text(path: &str) -> &'static str {
    FILES.get_file(path).and_then(|file| file.contents_utf8()).unwrap_or_else(|| panic!("{path} is not embedded"))
}
