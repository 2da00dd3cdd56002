//! The scenarios, targets and kind configs that are built in. `embedded/` links to them, so that `cargo package` has them.

use include_dir::{Dir, include_dir};
use quorate_spec::{Bundle, Loader, Names};

/// The measure of how long a majority of the members was down.
pub(crate) const MAJORITY_DOWN: &str = "majority-down";

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/embedded");

fn collect(folder: &'static Dir, bundle: &mut Bundle) {
    bundle.extend(folder.files().filter_map(|file| Some((file.path().to_str()?.to_owned(), file.contents_utf8()?))));
    folder.dirs().for_each(|inner| collect(inner, bundle));
}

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
