//! One versioned record of a run, and its renderings: terminal, JUnit, HTML and Markdown. Nothing here needs Docker.
//!
//! Names, keys and logs come from users and from the system under test. Every rendering shows them as text.

mod assets;
mod campaign;
mod diagnosis;
mod evidence;
mod figure;
mod junit;
mod merge;
mod qualification;
mod record;
mod repeats;
mod slow_host;
mod store;
mod summary;
pub mod terminal;
mod text;
mod timeline;

pub use campaign::{Coverage, Explored, Symptom};
pub use diagnosis::{ClusterDiagnosis, Diagnosis};
pub use evidence::{TIMELINE, saved_logs};
pub use qualification::{
    Comparison, KnownFailure, Machine, Qualification, Requirement, Shard, Subject, SubjectKey, Terms, Trial, Work,
};
pub use record::{Report, Row, Tries};
pub use store::{ReadError, has_foreign_timeline, write_atomically};
pub use text::is_active;
pub use timeline::write_timeline;
