//! Scenarios on Kubernetes, and the `kind` lab: a real cluster, shared by scenarios that each leave it as they found it.

pub mod agent;
mod api;
mod cluster;
mod coredns;
mod create;
mod credentials;
mod door;
mod exec;
mod find;
mod health;
mod inventory;
mod leftovers;
mod mirror;
mod misfit;
mod nodes;
mod placement;
pub(crate) mod pods;
mod programs;
mod session;
mod shim;
mod supply;
mod target;
mod warm;
mod watch;

pub use api::{Objects, is_mistake};
pub(crate) use api::{brief, status_of, unless};
pub(crate) use cluster::{Cluster, Node, Owner, Shape, shell_in};
pub(crate) use coredns::DNS_SELECTOR;
pub(crate) use create::write_kubeconfig;
pub(crate) use door::API_PORT;
pub(crate) use inventory::Id;
pub(crate) use mirror::load;
pub(crate) use session::Kubernetes;
pub use warm::WarmLab;
