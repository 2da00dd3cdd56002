//! A cluster that is up.

use super::api::Objects;
use crate::docker::{Docker, Network, Shell};
use crate::existing::Undo;
use crate::host::cache;
use crate::images::{Component, Image, Images};
use crate::net::{Dialer, Transport};
use anyhow::{Context, Result, ensure};
use quorate_spec::{KindConfig, Nodes};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use testcontainers::bollard::models::{ContainerCreateBody, HostConfig};
use tokio::sync::Mutex;

/// What makes one cluster differ from another.
pub(crate) struct ClusterSpec {
    pub config: KindConfig,
    pub version: String,
    pub image: Image,
    /// In place of the node image's own CoreDNS.
    pub dns: Option<Image>,
}

impl ClusterSpec {
    pub async fn new(images: &Images, config: &KindConfig, version: Option<&str>) -> Result<Self> {
        let image = images.get(Component::Node, version).await?;
        let named = images.settings.named.contains_key(&Component::CoreDns);
        let dns = if named { Some(images.get(Component::CoreDns, None).await?) } else { None };
        Ok(Self { config: config.clone(), version: Component::Node.version(version).to_owned(), image, dns })
    }

    pub fn key(&self) -> String {
        let furniture = ["lab/mirror.sh", "lab/agent.yaml", "lab/node-start.sh"].map(crate::host::embedded::text);
        cache::key(&format!("{}{}{:?}{furniture:?}", self.config.document, self.image.id, self.dns))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Node {
    /// In Docker and in Kubernetes.
    pub name: String,
    pub address: Ipv4Addr,
    pub worker: bool,
}

/// What another process needs to use the cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    pub run: String,
    pub key: String,
    pub config: String,
    pub version: String,
    pub network: Network,
    pub nodes: Vec<Node>,
}

impl Record {
    pub fn folder(&self) -> Result<PathBuf> {
        Ok(cache::folder("labs")?.join(&self.run))
    }

    pub fn kubeconfig(&self) -> Result<PathBuf> {
        Ok(self.folder()?.join("kubeconfig"))
    }

    pub async fn remove(&self, docker: &Docker) -> Result<()> {
        docker.guest_of(&self.run).remove_run().await?;
        match std::fs::remove_dir_all(self.folder()?) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }
}

pub(crate) enum Owner {
    Lab(Record),
    /// Other programs reach it with this `KUBECONFIG`.
    User(OsString),
}

pub(crate) struct Cluster {
    pub owner: Owner,
    transport: Arc<dyn Transport>,
    /// The control plane first, where it is a node.
    pub nodes: Vec<Node>,
    pub version: String,
    /// For files that last as long as the lab has the cluster.
    pub folder: PathBuf,
    pub objects: Objects,
    /// Its Docker is there if the nodes are containers of it.
    pub images: Images,
    /// Held while an image is loaded.
    pub(crate) loading: Mutex<()>,
    shells: HashMap<String, Mutex<Option<Arc<Shell>>>>,
}

/// The fault tools, in a node's process and network namespaces. They end when the node stops.
pub(crate) async fn shell_in(images: &Images, node: &str) -> Result<Shell> {
    let body = ContainerCreateBody { image: Some(images.get(Component::Tools, None).await?.id), ..Default::default() };
    let inside = Some(format!("container:{node}"));
    let host =
        HostConfig { network_mode: inside.clone(), pid_mode: inside, auto_remove: Some(true), ..Default::default() };
    Shell::start(images.docker()?, None, body, host).await.with_context(|| format!("cannot reach into {node}"))
}

impl Cluster {
    pub fn new(
        owner: Owner,
        transport: Arc<dyn Transport>,
        nodes: Vec<Node>,
        version: String,
        folder: PathBuf,
        objects: Objects,
        images: Images,
    ) -> Self {
        let shells = nodes.iter().map(|node| (node.name.clone(), Mutex::default())).collect();
        Self { owner, transport, nodes, version, folder, objects, images, loading: Mutex::default(), shells }
    }

    pub async fn open(images: &Images, record: Record) -> Result<Self> {
        let images = Images { docker: Some(images.docker()?.guest_of(&record.run)), ..images.clone() };
        let transport = crate::agents::relay::transport_to(&record.network, &images).await?;
        let objects =
            Objects::connect(&std::fs::read_to_string(record.kubeconfig()?)?, Dialer::new(transport.clone())).await?;
        let (nodes, version, folder) = (record.nodes.clone(), record.version.clone(), record.folder()?);
        Ok(Self::new(Owner::Lab(record), transport, nodes, version, folder, objects, images))
    }

    pub fn record(&self) -> Result<&Record> {
        match &self.owner {
            Owner::Lab(record) => Ok(record),
            Owner::User(..) => anyhow::bail!("Quorate did not make this cluster"),
        }
    }

    pub fn is_users(&self) -> bool {
        matches!(self.owner, Owner::User(..))
    }

    pub fn dialer(&self) -> Dialer {
        Dialer::new(self.transport.clone())
    }

    /// Never empty.
    pub fn nodes_of(&self, which: Nodes) -> Result<Vec<Node>> {
        let fits = |node: &&Node| which == Nodes::All || node.worker == (which == Nodes::Workers);
        let nodes: Vec<Node> = self.nodes.iter().filter(fits).cloned().collect();
        ensure!(!nodes.is_empty(), "the cluster has no such nodes");
        Ok(nodes)
    }

    pub async fn shell(&self, node: &str) -> Result<Arc<Shell>> {
        self.objects.record_undo(Undo::Unfilter { node: node.to_owned() }).await?;
        let mut known = self.shells.get(node).with_context(|| format!("the cluster had no node {node}"))?.lock().await;
        if let Some(shell) = &*known
            && shell.run("true").await.is_ok()
        {
            return Ok(shell.clone());
        }
        Ok(known.insert(Arc::new(shell_in(&self.images, node).await?)).clone())
    }
}
