//! What a run records: its history, its logs, and the current state of its pods.

mod error_text;
mod logs;
mod member;
mod recorder;
mod redaction;
mod step_error;
mod summary;
mod view;

pub(crate) use error_text::credential_plugin_error;
pub use error_text::error_text;
pub use logs::Logs;
pub use member::{Endpoint, Member, Ports};
pub use recorder::Recorder;
pub use redaction::redact_strings;
pub use step_error::StepError;
pub use summary::RecordedFault;
pub use view::View;
