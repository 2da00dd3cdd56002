//! The scenarios, targets and kind configs that are built into the program. `embedded/` has symbolic links to
//! them, so that `cargo package` includes them.

use include_dir::{Dir, include_dir};
use quorate_spec::{Bundle, Loader, Names};

/// The measure of how long a majority of the members was down.
pub(crate) const MAJORITY_DOWN: &str = "majority-down";

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded");

fn collect(folder: &'static Dir, bundle: &mut Bundle) {
    for file in folder.files() {
        if let (Some(path), Some(text)) = (file.path().to_str(), file.contents_utf8()) {
            bundle.insert(path.to_owned(), text);
        }
    }
    folder.dirs().for_each(|inner| collect(inner, bundle));
}

/// Returns a loader that knows the built-in files, and the names of all checks, causes and measures.
pub(crate) fn loader() -> Loader {
    let mut bundle = Bundle::new();
    collect(&FILES, &mut bundle);
    let names = Names {
        checks: quorate_judge::CHECKS.to_vec(),
        causes: quorate_judge::cause_names(),
        measures: [quorate_judge::MEASURES, &["first-write", "set-up", MAJORITY_DOWN]].concat(),
        deferred: quorate_lab::deferred_values(),
        kubernetes: quorate_lab::images::Component::Node.versions(),
    };
    Loader { bundle, names, ..Loader::default() }
}
