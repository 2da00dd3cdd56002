//! The versioned record of a run, and its renderings: terminal, JUnit, HTML and Markdown. Nothing here needs Docker.
//!
//! Names, keys and logs come from users and from the system under test, so every rendering escapes them.

mod analysis;
mod diagnosis;
pub mod escape;
mod files;
mod html;
mod junit;
mod markdown;
mod merge;
mod qualification;
mod record;
mod store;
pub mod terminal;
mod text;

pub use analysis::Symptom;
pub use diagnosis::{ClusterDiagnosis, Diagnosis};
pub use files::{HISTORY, REPORT_FILES, TIMELINE, saved_logs, write_atomically};
pub use html::write_timeline;
pub use merge::merge_reports;
pub use qualification::{compare_with_baseline, resume_qualification, verdict_of};
pub use record::{
    Comparison, Configuration, Coverage, Explored, KnownFailure, Machine, PlannedTrial, Qualification, Report,
    Requirement, Row, Shard, Subject, SubjectKey, Terms, Trial, Tries,
};
pub use store::{ReadError, has_foreign_timeline, read_report, read_report_file, write_report};
pub use text::counted;
