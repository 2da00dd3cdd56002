//! Diagnosis of running etcd clusters. Nothing here changes etcd's data.
//!
//! The collectors do all the I/O, and return [`Observations`], which can be saved. The pure function [`evidence`] turns
//! observations into the input of the judge's rules.

mod capture;
mod collect;
mod evidence;
mod observations;
#[cfg(test)]
mod tests;

pub use capture::{Capture, CaptureOptions};
pub use collect::{AccessMode, ClusterCollector, Endpoints, KnownLogin};
pub use evidence::{ClusterReport, evidence};
pub use observations::Observations;
