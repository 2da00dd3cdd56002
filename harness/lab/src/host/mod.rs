//! The machine that Quorate runs on: its cache folder, locks, programs and waits.
//!
//! Code that depends on the operating system is in [`network`], [`platform`] and [`process`], and nowhere else.

pub mod cache;
pub(crate) mod command;
pub(crate) mod embedded;
pub(crate) mod network;
pub(crate) mod platform;
pub(crate) mod process;
mod progress;
pub mod wait;

pub use progress::Progress;
