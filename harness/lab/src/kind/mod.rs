//! The `kind` lab: a real cluster, shared by scenarios that each leave it as they found it.

pub mod agent;
mod api;
mod cluster;
mod coredns;
mod create;
mod credentials;
mod exec;
mod find;
mod inventory;
mod mirror;
mod nodes;
mod placement;
mod pods;
mod programs;
mod session;
mod supply;
mod target;
mod warm;
mod watch;

pub use api::{Objects, is_mistake};
pub(crate) use cluster::{Cluster, Shape};
pub(crate) use session::Kubernetes;
pub use warm::WarmLab;
