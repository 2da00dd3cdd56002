//! The machine that Quorate runs on: its cache folder, locks, programs and waits.
//!
//! Code that depends on the operating system is in [`network`], [`platform`], [`process`] and [`socket_options`]. The
//! programs that run inside a lab assume Linux.

pub mod cache;
pub(crate) mod command;
pub(crate) mod embedded;
pub(crate) mod network;
pub(crate) mod platform;
pub(crate) mod process;
mod progress;
pub(crate) mod socket_options;
pub mod wait;

pub use progress::Progress;
