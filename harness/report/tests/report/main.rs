//! The crate as its callers and readers meet it. The tests in `browser` need Chromium, and run with `--ignored`.

mod browser;
mod chromium;
mod junit;
mod record;
mod sample;
mod terminal;
mod timeline;
