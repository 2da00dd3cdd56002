//! Reads a scenario file, and every file that it names, into one plan for each of its cases.

mod cache;
mod decode;
mod loader;
mod manifest;
mod step_text;
mod target;
mod variants;

pub use loader::{ClusterFacts, Loader};
