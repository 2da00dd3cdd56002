//! A kind cluster that the user made.

use crate::docker::Docker;
use crate::kind;
use crate::kubernetes::API_PORT;
use crate::kubernetes::kubeconfig::misnamed;
use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use testcontainers::bollard::models::ContainerSummary;
use testcontainers::bollard::query_parameters::ListContainersOptionsBuilder;

const CLUSTER: &str = "io.x-k8s.kind.cluster";

pub(super) struct Adopted {
    pub docker: Docker,
    containers: Vec<ContainerSummary>,
}

fn label<'a>(container: &'a ContainerSummary, key: &str) -> Option<&'a str> {
    container.labels.as_ref()?.get(key).map(String::as_str)
}

fn name_of(container: &ContainerSummary) -> &str {
    container.names.iter().flatten().next().map_or("", |name| name.trim_start_matches('/'))
}

impl Adopted {
    pub async fn find(name: &str) -> Result<Self> {
        let docker = Docker::connect().await?;
        let options = ListContainersOptionsBuilder::new().all(true).filters(&HashMap::from([("label", vec![CLUSTER])]));
        let all = docker.api.list_containers(Some(options.build())).await?;
        let known: BTreeSet<&str> = all.iter().filter_map(|container| label(container, CLUSTER)).collect();
        if !known.contains(name) {
            return Err(misnamed(format!("Docker has no kind cluster `{name}`; it has {known:?}")));
        }
        let containers = all.iter().filter(|container| label(container, CLUSTER) == Some(name)).cloned().collect();
        Ok(Self { docker, containers })
    }

    /// The administrator's, for the port that Docker publishes, or else for the node's own address.
    pub async fn write_kubeconfig(&self, folder: &Path) -> Result<PathBuf> {
        let node = self.containers.iter().find(|one| label(one, "io.x-k8s.kind.role") == Some("control-plane"));
        let node = node.context("the kind cluster has no control plane")?;
        let published = node.ports.iter().flatten().filter(|port| port.private_port == API_PORT).find_map(|port| {
            let host = port.ip.as_deref().filter(|ip| !ip.contains(':'))?.replace("0.0.0.0", "127.0.0.1");
            Some(format!("{host}:{}", port.public_port?))
        });
        let networks = node.network_settings.iter().flat_map(|settings| settings.networks.iter().flatten());
        let own = networks.filter_map(|(_, network)| network.ip_address.clone()).find(|address| !address.is_empty());
        let server = published.or(own.map(|address| format!("{address}:{API_PORT}")));
        let server = server.with_context(|| format!("{} is not running", name_of(node)))?;

        let path = folder.join("kubeconfig");
        kind::write_kubeconfig(name_of(node), &server, &path).await.map(|()| path)
    }

    /// Fails unless these are its nodes, so that faults and verdicts are about one cluster.
    pub fn is_behind(&self, nodes: &[Node]) -> Result<()> {
        let stranger = nodes.iter().find(|node| !self.containers.iter().any(|one| name_of(one) == node.name_any()));
        stranger.map_or(Ok(()), |node| {
            Err(misnamed(format!(
                "the kubeconfig is of another cluster than `--kind-cluster`: it has {}",
                node.name_any()
            )))
        })
    }
}
