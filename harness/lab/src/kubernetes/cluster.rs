//! A running cluster, which scenarios use one after another.

use super::{ClusterProvider, ImageDelivery, KubeApi, NodeShells, api_error, storage};
use crate::backend::{JournalEntry, Node, Shell};
use crate::host::wait;
use crate::images::Images;
use crate::net::{Dialer, Transport};
use anyhow::{Result, bail, ensure};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

const API_ANSWER_LIMIT: Duration = Duration::from_secs(10);

pub(crate) struct Cluster {
    pub api: KubeApi,
    pub nodes: Vec<Node>,
    /// The node that runs the API server. If the control plane is not among the nodes, this is a worker.
    pub control_plane: Node,
    /// The version of Kubernetes.
    pub version: String,
    /// Holds files for as long as Quorate uses the cluster.
    pub folder: PathBuf,
    pub transport: Arc<dyn Transport>,
    pub images: Images,
    pub image_delivery: Box<dyn ImageDelivery>,
    pub provider: Box<dyn ClusterProvider>,
    pub shells: NodeShells,
}

impl Cluster {
    pub fn dialer(&self) -> Dialer {
        Dialer::new(self.transport.clone())
    }

    /// Whether the node is a worker and is not part of the control plane.
    pub(super) fn is_only_worker(&self, node: &Node) -> bool {
        node.worker && !self.api.policy.runs_control_plane(node)
    }

    /// Returns a shell with the fault tools on a node. It is the same shell until the node restarts.
    pub async fn shell(&self, node: &str) -> Result<Arc<dyn Shell>> {
        // Any script in this shell may add packet filters, so record their removal in the journal first.
        self.api.policy.record_undo(JournalEntry::Unfilter { node: node.to_owned() }).await?;
        self.shells.get_or_open(&self.images, node).await
    }

    /// Fails if a node has stopped or the API server does not answer, unless a fault is the cause. `stopped_nodes` are
    /// the nodes that faults have turned off on purpose. Also fails if a pod waits for a missing StorageClass.
    pub async fn check_health(&self, stopped_nodes: &[String]) -> Result<()> {
        if self.provider.can_access_nodes() {
            for node in self.nodes.iter().filter(|node| !stopped_nodes.contains(&node.name)) {
                ensure!(
                    self.images.docker()?.is_running(&node.name).await?,
                    "the node {} has stopped, but no step stopped it; Docker may have restarted",
                    node.name
                );
            }
        }
        if !stopped_nodes.contains(&self.control_plane.name) {
            let get_node = || async { self.api.nodes().get(&self.control_plane.name).await.map_err(api_error) };
            wait::until("the API server to answer", API_ANSWER_LIMIT, get_node).await?;
        }
        if let Some(problem) = storage::missing_class(&self.api).await? {
            bail!(problem);
        }
        Ok(())
    }

    /// Kills every process of a pod that was force-deleted, so that none of them runs during a later scenario.
    pub(super) async fn kill_pod_processes(&self, node: &str, pod_uid: &str) -> Result<()> {
        // A cgroup's name has the UID with either dashes or underscores.
        let uid_pattern = pod_uid.replace('-', ".");
        let list_processes = format!("grep -ls 'pod{uid_pattern}' /proc/[0-9]*/cgroup | cut -d/ -f3");
        self.shell(node).await?.run(&format!("kill -KILL $({list_processes}) 2>/dev/null || true")).await.map(drop)
    }
}
