//! A scenario on any Kubernetes cluster: the API client, pods, nodes, CoreDNS and the target.

pub(crate) mod api;
mod api_proxy;
pub(crate) mod cluster;
pub(crate) mod coredns;
mod credentials;
mod exec;
mod find;
mod image_loader;
mod inventory;
pub(crate) mod kubeconfig;
mod leftovers;
mod nodes;
mod placement;
pub(crate) mod pods;
mod port_forward;
mod programs;
mod secret_redaction;
mod session;
mod setup_error;
mod target;
mod watch;

pub use api::{Objects, is_mistake};
pub(crate) use api::{api_error, ignore_status, status_of};
pub(crate) use api_proxy::API_PORT;
pub(crate) use cluster::{Cluster, ClusterSpec, Node, Owner, shell_in};
pub(crate) use coredns::DNS_SELECTOR;
pub(crate) use inventory::Id;
pub use kubeconfig::{Connection, Misnamed};
pub(crate) use port_forward::{PortForward, forward_port};
pub(crate) use secret_redaction::{remember_secret, remember_secrets};
pub(crate) use session::Kubernetes;
