//! Summaries that are computed from a report's rows, and that several renderings show.

mod campaign;
pub(crate) mod measures;
pub(crate) mod repeats;
pub(crate) mod slow_host;
mod symptom;

pub(crate) use campaign::{Campaign, CoverageCounts};
pub use symptom::Symptom;
pub(crate) use symptom::budget_measure;
