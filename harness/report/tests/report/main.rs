//! Tests of the crate's public API and of the files that it writes. The tests in `browser` and `browser_reading` need Chromium, and run with `--ignored`.

mod baseline;
mod browser;
mod browser_reading;
mod campaign;
mod chromium;
mod configurations;
mod decision;
mod evidence;
mod figures;
mod junit;
mod known_bugs;
mod merge;
mod plan;
mod qualification_pages;
mod record;
mod required;
mod sample;
mod terminal;
mod timeline;
mod work;
