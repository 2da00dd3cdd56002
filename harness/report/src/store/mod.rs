//! Writes a report to its output folder, and reads it back.

mod conclusions;
mod read;
mod write;

pub use read::{ReadError, read_report, read_report_file};
pub use write::{has_foreign_timeline, write_report};
