//! What a scenario needs from the lab that provides its cluster.

use super::{ApiProxy, Cluster, Inventory};
use crate::backend::{Disk, KeptLab};
use crate::images::Image;
use crate::net::Transport;
use anyhow::Result;
use async_trait::async_trait;
use std::ffi::OsString;
use std::net::IpAddr;
use std::sync::Arc;

#[async_trait(?Send)]
pub(crate) trait ClusterProvider: Send + Sync {
    /// Whether the nodes are containers in this machine's Docker, so that faults can enter them and turn them off.
    fn can_access_nodes(&self) -> bool;

    /// See [`crate::backend::Backend::disk_of`].
    fn disk_of(&self, node: &str) -> Result<Box<dyn Disk>>;

    /// Whether the cluster may have a DNS server other than CoreDNS.
    fn may_lack_corefile(&self) -> bool;

    /// Returns the environment in which a program on this machine, such as `kubectl`, uses the cluster.
    async fn program_environment(&self, cluster: &Cluster) -> Result<ProgramEnvironment>;

    /// Returns the means to connect to a Service's cluster IP from inside the cluster.
    async fn service_relays(&self, cluster: &Cluster) -> Result<Arc<dyn ServiceRelays>>;

    /// Returns the cluster to its `initial` state after a scenario. `healed` is the outcome of healing the scenario's
    /// faults. An error means that the cluster is still changed.
    async fn restore(&self, cluster: &Cluster, initial: &Inventory, healed: Result<()>) -> Result<()>;

    /// Describes the cluster for a user who has asked to keep it.
    fn kept_lab(&self) -> Result<KeptLab>;
}

#[async_trait]
pub(crate) trait ServiceRelays: Send + Sync {
    /// Returns a transport through a relay that may connect to `address`.
    async fn open(&self, address: IpAddr) -> Result<Arc<dyn Transport>>;
}

pub(crate) struct ProgramEnvironment {
    pub variables: Vec<(&'static str, OsString)>,
    /// The proxy that `KUBECONFIG` points at, if any. It closes when it is dropped.
    pub _api_proxy: Option<ApiProxy>,
}

/// How images reach a cluster's nodes.
#[async_trait]
pub(crate) trait ImageDelivery: Send + Sync {
    /// Whether [`Self::load`] can put an image on the nodes. If not, pods must use the names that registries know.
    fn can_load_images(&self) -> bool;

    /// Whether the nodes can pull images from registries.
    fn nodes_can_pull(&self) -> bool;

    /// Makes `name` refer to `image` on every node. Does nothing if that is already so, or if images cannot be loaded.
    async fn load(&self, image: &Image, name: &str) -> Result<()>;

    /// Loads the image that a pod names, and returns it. Returns `None` if the nodes get that image by themselves.
    async fn load_for_pod(&self, name: &str) -> Result<Option<Image>>;
}
