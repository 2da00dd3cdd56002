//! This machine: its cache folder, locks, programs and waits.

pub mod cache;
pub(crate) mod command;
pub(crate) mod embedded;
mod progress;
pub mod wait;

pub use progress::Progress;
