//! What a run records: its history, its logs, and the current state of its pods.

mod logs;
mod recorder;
pub(crate) mod redaction;
mod replacements;
mod so_far;
mod step_error;
mod view;

pub use logs::Logs;
pub use recorder::Recorder;
pub use redaction::error_text;
pub use so_far::RecordedFault;
pub use step_error::StepError;
pub use view::{Member, View};
