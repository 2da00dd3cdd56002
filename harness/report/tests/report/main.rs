//! Tests of the crate's public API and of the files that it writes. The tests in `browser` need Chromium, and run with `--ignored`.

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
