//! The `kind` lab: a real cluster that Quorate creates. Scenarios share the cluster, and each must leave it unchanged.

mod cluster_spec;
mod create;
mod health;
mod mirror;
mod network_policy;
mod node_network;
mod pool;
mod provider;
mod record;
mod shim;
mod warm;

pub(crate) use cluster_spec::ClusterSpec;
pub(crate) use pool::ClusterPool;
pub use warm::WarmLab;
