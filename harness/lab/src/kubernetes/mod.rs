//! A scenario on any Kubernetes cluster: the API client, pods, nodes, CoreDNS and the target.
//!
//! Whatever differs between Quorate's own clusters and a user's is behind the traits in `policy` and `provider`.

mod api;
mod api_proxy;
mod backend;
mod cert_manager;
mod claims;
mod client_service;
mod cluster;
pub(crate) mod coredns;
mod credentials;
mod deletion;
mod discovery;
mod error;
mod eviction;
mod exec;
mod inventory;
pub(crate) mod kind_nodes;
pub(crate) mod kubeconfig;
mod leftovers;
mod listing;
mod log_follower;
mod namespace_deletion;
mod namespace_watch;
mod node_files;
mod node_shells;
mod nodes;
mod object_store;
mod objects;
mod placement;
mod pod_control;
mod pod_images;
pub(crate) mod pods;
mod policy;
mod port_forward;
mod programs;
mod provider;
mod secret_redaction;
mod setup_error;
mod start_script;
mod storage;
mod target;
mod volumes;
mod watch;

pub(crate) use api::KubeApi;
pub(crate) use api_proxy::ApiProxy;
pub(crate) use backend::KubernetesBackend;
pub(crate) use cluster::Cluster;
pub(crate) use coredns::DNS_SELECTOR;
pub(crate) use deletion::{Deletion, PodDeletion, delete_all_except, delete_leader_locks};
pub(crate) use discovery::{Kind, may_be_aggregated};
pub use error::is_invalid_request;
pub(crate) use error::{api_error, ignore_status, status_of};
pub(crate) use inventory::{Inventory, leader_locks, nothing_kept, whole_group};
pub use kubeconfig::{Connection, UsageError};
pub(crate) use listing::is_in_every_namespace;
pub(crate) use namespace_deletion::finalize_if_held_by_discovery;
pub(crate) use node_shells::{NodeShells, open_node_shell};
pub(crate) use nodes::set_taint;
pub(crate) use pod_control::set_replicas;
pub(crate) use policy::ChangePolicy;
#[cfg(test)]
pub(crate) use policy::Unrestricted;
pub(crate) use port_forward::{PortForward, forward_port};
pub(crate) use provider::{ClusterProvider, ImageDelivery, ProgramEnvironment, ServiceRelays};
pub(crate) use secret_redaction::{remember_secret, remember_secrets};

pub(crate) const CRD: &str = "CustomResourceDefinition";

/// The namespace of Kubernetes' own pods, and of CoreDNS.
pub(crate) const SYSTEM_NAMESPACE: &str = "kube-system";
