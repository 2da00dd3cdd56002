//! Reads a scenario file, and every file that it names, into one plan for each of its cases.

mod cache;
mod configuration;
mod decode;
mod loader;
mod manifest;
mod plan;
mod requirement;
mod step_text;
mod steps;
mod target;
mod target_defaults;
mod variants;

pub use loader::{ClusterFacts, Loader};
