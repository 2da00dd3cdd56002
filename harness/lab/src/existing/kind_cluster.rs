//! A kind cluster that the user has created, and has named with `--kind-cluster`.

use crate::docker::Docker;
use crate::kubernetes::kind_nodes::{API_PORT, copy_kubeconfig};
use crate::kubernetes::kubeconfig::usage_error;
use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use testcontainers::bollard::models::ContainerSummary;
use testcontainers::bollard::query_parameters::ListContainersOptionsBuilder;

const CLUSTER_LABEL: &str = "io.x-k8s.kind.cluster";
const ROLE_LABEL: &str = "io.x-k8s.kind.role";

pub(super) struct UserKindCluster {
    pub docker: Docker,
    containers: Vec<ContainerSummary>,
}

impl UserKindCluster {
    pub async fn find(name: &str) -> Result<Self> {
        let docker = Docker::connect().await?;
        let has_cluster_label = HashMap::from([("label", vec![CLUSTER_LABEL])]);
        let options = ListContainersOptionsBuilder::new().all(true).filters(&has_cluster_label).build();
        let mut containers = docker.api.list_containers(Some(options)).await?;
        let clusters: BTreeSet<&str> = containers.iter().filter_map(|node| label(node, CLUSTER_LABEL)).collect();
        if !clusters.contains(name) {
            return Err(usage_error(format!("Docker has no kind cluster `{name}`; it has {clusters:?}")));
        }
        containers.retain(|node| label(node, CLUSTER_LABEL) == Some(name));
        Ok(Self { docker, containers })
    }

    /// Writes the administrator's kubeconfig into `folder`, and returns its path.
    pub async fn write_kubeconfig(&self, folder: &Path) -> Result<PathBuf> {
        let node = self.containers.iter().find(|node| label(node, ROLE_LABEL) == Some("control-plane"));
        let node = node.context("the kind cluster has no control plane")?;
        let server = published_api_server(node).or_else(|| internal_api_server(node));
        let server = server.with_context(|| format!("{} is not running", name_of(node)))?;
        let path = folder.join("kubeconfig");
        copy_kubeconfig(name_of(node), &server, &path).await?;
        Ok(path)
    }

    /// Fails unless each node is one of this cluster's containers. Otherwise faults would hit one cluster while the
    /// verdicts described another.
    pub fn check_has_nodes(&self, nodes: &[Node]) -> Result<()> {
        for name in nodes.iter().map(ResourceExt::name_any) {
            if !self.containers.iter().any(|container| name_of(container) == name) {
                return Err(usage_error(format!(
                    "the kubeconfig and `--kind-cluster` name different clusters: only the first has the node {name}"
                )));
            }
        }
        Ok(())
    }
}

fn label<'a>(container: &'a ContainerSummary, key: &str) -> Option<&'a str> {
    container.labels.as_ref()?.get(key).map(String::as_str)
}

fn name_of(container: &ContainerSummary) -> &str {
    container.names.iter().flatten().next().map_or("", |name| name.trim_start_matches('/'))
}

/// Returns the IPv4 `HOST:PORT` at which Docker publishes the node's API server, if it does.
fn published_api_server(node: &ContainerSummary) -> Option<String> {
    node.ports.iter().flatten().filter(|port| port.private_port == API_PORT).find_map(|port| {
        let host = port.ip.as_deref().filter(|ip| !ip.contains(':'))?.replace("0.0.0.0", "127.0.0.1");
        Some(format!("{host}:{}", port.public_port?))
    })
}

/// Returns the API server's `HOST:PORT` in the node's Docker network. A stopped node has none.
fn internal_api_server(node: &ContainerSummary) -> Option<String> {
    let networks = node.network_settings.as_ref()?.networks.as_ref()?;
    let mut addresses = networks.values().filter_map(|network| network.ip_address.as_ref());
    Some(format!("{}:{API_PORT}", addresses.find(|address| !address.is_empty())?))
}
