//! The `kind` lab: a real cluster, shared by scenarios that each leave it as they found it.

pub mod agent;
mod api;
mod cluster;
mod coredns;
mod create;
mod inventory;
mod nodes;
mod pods;
mod session;
mod warm;
mod watch;

pub(crate) use cluster::{Cluster, Shape};
pub use session::{Kubernetes, deferred_values};
pub use warm::WarmLab;
