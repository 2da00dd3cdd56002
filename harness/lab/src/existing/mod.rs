//! The `existing` lab: a cluster that the user names, reached through its API and a relay.

mod cluster;
mod details;
mod guard;
mod journal;
mod kind_cluster;
mod locations;
mod namespaces;
mod node_access;
mod permissions;
mod provider;
mod session;
mod target_namespaces;
#[cfg(test)]
mod tests;
mod undo;

pub use cluster::{Access, Existing};
pub use ipnet::IpNet;
pub use namespaces::LAB_NAMESPACE;
pub use permissions::Permissions;
