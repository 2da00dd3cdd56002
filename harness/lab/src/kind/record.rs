//! The description of a kind cluster that Quorate has created.

use crate::backend::Node;
use crate::docker::{Docker, Network};
use crate::host::cache;
use crate::kubernetes::kind_nodes::API_PORT;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use std::path::PathBuf;

/// All that another process needs in order to use the cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct ClusterRecord {
    /// The value of the label `quorate.run` on the cluster's Docker objects.
    pub run: String,
    /// The [key](super::ClusterSpec::key) of the spec that the cluster was created from.
    pub key: String,
    /// The name of the kind config.
    pub config: String,
    /// The version of Kubernetes.
    pub version: String,
    pub network: Network,
    pub nodes: Vec<Node>,
    /// Whether each node has a disk that can lose power. The warm lab has none, so this is not stored.
    #[serde(skip)]
    pub has_power_cuts: bool,
}

impl ClusterRecord {
    pub fn control_plane(&self) -> Result<&Node> {
        self.nodes.iter().find(|node| !node.worker).context("the kind cluster has no control plane")
    }

    pub fn api_server(&self) -> Result<SocketAddr> {
        Ok(SocketAddr::new(self.control_plane()?.address, API_PORT))
    }

    pub fn folder(&self) -> Result<PathBuf> {
        Ok(cache::folder("labs")?.join(&self.run))
    }

    pub fn kubeconfig(&self) -> Result<PathBuf> {
        Ok(self.folder()?.join("kubeconfig"))
    }

    /// Removes the cluster's Docker objects and its folder.
    pub async fn remove_cluster(&self, docker: &Docker) -> Result<()> {
        docker.join_run(&self.run).remove_run().await?;
        match std::fs::remove_dir_all(self.folder()?) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }
}
