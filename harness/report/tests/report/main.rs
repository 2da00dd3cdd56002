//! The crate as its callers and readers meet it. The tests in `browser` need Chromium, and run with `--ignored`.

mod baseline;
mod browser;
mod campaign;
mod chromium;
mod decision;
mod figures;
mod junit;
mod merge;
mod plan;
mod qualification_pages;
mod record;
mod sample;
mod terminal;
mod timeline;
mod work;
