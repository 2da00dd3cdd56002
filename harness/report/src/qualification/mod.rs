//! Derives the go or no-go decision from a qualification's plan and rows. No conclusion is ever read from a file.

mod assessment;
mod baseline;
mod change;
mod coverage;
mod differences;
mod failure;
mod headline;
mod required;
mod results;
mod resume;
pub(crate) mod wording;

pub use assessment::verdict_of;
pub(crate) use assessment::{Assessment, Decision};
pub(crate) use baseline::changes_since;
pub use baseline::compare_with_baseline;
pub(crate) use change::{Change, ChangeKind};
pub(crate) use coverage::covered_profiles;
pub(crate) use differences::{plan_differences, value_difference};
pub(crate) use required::Unmet;
pub(crate) use results::{RequirementResult, SubjectResults};
pub use resume::resume_qualification;
