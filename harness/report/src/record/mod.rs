//! The data that `report.json` stores. Every conclusion and every rendering is derived from these types.

mod baseline;
mod coverage;
mod qualification;
mod report;
mod requirement;
mod row;
mod statistics;

pub use baseline::Comparison;
pub(crate) use baseline::{BaselineResult, BaselineSubject};
pub use coverage::{Coverage, Explored};
pub use qualification::{
    Configuration, KnownFailure, Machine, PlannedTrial, Qualification, Shard, Subject, SubjectKey, Terms, Trial,
};
pub use report::Report;
pub(crate) use report::{FORMAT, Tally};
pub(crate) use requirement::CORE;
pub use requirement::Requirement;
pub use row::{Row, Tries};
pub(crate) use statistics::Statistics;

/// Returns the items without duplicates, in the order of their first appearance.
pub(crate) fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}
