//! Shells with the fault tools, on nodes that are Docker containers.

use crate::backend::{Node, Shell};
use crate::docker;
use crate::images::{Component, Images};
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::sync::Arc;
use testcontainers::bollard::models::{ContainerCreateBody, HostConfig};
use tokio::sync::Mutex;

/// At most one open shell for each node.
pub(crate) struct NodeShells {
    by_node: HashMap<String, Mutex<Option<Arc<dyn Shell>>>>,
}

impl NodeShells {
    pub fn new(nodes: &[Node]) -> Self {
        Self { by_node: nodes.iter().map(|node| (node.name.clone(), Mutex::default())).collect() }
    }

    /// Returns the node's shell. Opens a new one if the node has none, or if its shell has ended.
    pub(super) async fn get_or_open(&self, images: &Images, node: &str) -> Result<Arc<dyn Shell>> {
        let slot = self.by_node.get(node).with_context(|| format!("the cluster has no node {node}"))?;
        let mut slot = slot.lock().await;
        if let Some(shell) = &*slot
            && shell.run("true").await.is_ok()
        {
            return Ok(shell.clone());
        }
        let shell = open_node_shell(images, node).await?;
        *slot = Some(shell.clone());
        Ok(shell)
    }
}

/// Starts a shell in a node's process and network namespaces. The shell ends when the node stops.
pub(crate) async fn open_node_shell(images: &Images, node: &str) -> Result<Arc<dyn Shell>> {
    let tools = images.get(Component::Tools, None).await?;
    let body = ContainerCreateBody { image: Some(tools.id), ..Default::default() };
    let node_namespace = Some(format!("container:{node}"));
    let host = HostConfig {
        network_mode: node_namespace.clone(),
        pid_mode: node_namespace,
        auto_remove: Some(true),
        ..Default::default()
    };
    let shell = docker::Shell::start(images.docker()?, None, body, host).await;
    Ok(Arc::new(shell.with_context(|| format!("cannot open a shell on the node {node}"))?))
}
