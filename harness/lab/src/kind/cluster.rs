//! A kind cluster that is up.

use super::api::Objects;
use crate::docker::{Docker, Network, Shell};
use crate::images::{self, Component, Image, Images};
use crate::{cache, command};
use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use quorate_spec::{KindConfig, Nodes};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use testcontainers::bollard::models::{ContainerCreateBody, HostConfig};
use tokio::{process::Command, sync::Mutex};

/// What makes one cluster differ from another.
pub(crate) struct Shape {
    pub config: KindConfig,
    pub version: String,
    pub image: Image,
}

impl Shape {
    pub async fn new(images: &Images, config: &KindConfig, version: Option<&str>) -> Result<Self> {
        let image = images.get(Component::Node, version).await?;
        Ok(Self { config: config.clone(), version: Component::Node.version(version).to_owned(), image })
    }

    pub fn key(&self) -> String {
        cache::key(&format!("{}{}", self.config.document, self.image.id))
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

    /// Never empty.
    pub fn nodes_of(&self, which: Nodes) -> Result<Vec<Node>> {
        let fits = |node: &&Node| which == Nodes::All || node.worker == (which == Nodes::Workers);
        let nodes: Vec<Node> = self.nodes.iter().filter(fits).cloned().collect();
        ensure!(!nodes.is_empty(), "the cluster has no workers");
        Ok(nodes)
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

    /// Puts `image` into every node's store, under its own name and under `alias`.
    pub(super) async fn load(&self, image: &Image, alias: Option<&str>) -> Result<()> {
        let archive = images::archive(image).await?;
        let on_node = async |node: &Node| {
            let ctr = |arguments: &[&str]| {
                let mut command = Command::new("docker");
                command
                    .args(["exec", "--interactive", &node.name, "ctr", "--namespace=k8s.io", "images"])
                    .args(arguments);
                command
            };
            let input = Stdio::from(std::fs::File::open(&archive)?);
            let import = ["import", "--no-unpack", "--all-platforms", "-"];
            command::run(&mut ctr(&import), input, Duration::from_mins(10), |_| ()).await?;
            if let Some(alias) = alias {
                command::output(&mut ctr(&["tag", "--force", &qualified(&image.name), alias]), Duration::from_mins(1))
                    .await?;
            }
            anyhow::Ok(())
        };
        try_join_all(self.nodes.iter().map(on_node))
            .await
            .with_context(|| format!("cannot load {} into the nodes", image.name))?;
        Ok(())
    }
}

/// A name as containerd spells it.
fn qualified(name: &str) -> String {
    match name.split_once('/') {
        Some((registry, _)) if registry == "localhost" || registry.contains(['.', ':']) => name.to_owned(),
        Some(_) => format!("docker.io/{name}"),
        None => format!("docker.io/library/{name}"),
    }
}

pub(crate) struct Cluster {
    pub record: Record,
    pub objects: Objects,
    pub docker: Docker,
    images: Images,
    shells: Mutex<HashMap<String, Arc<Shell>>>,
}

impl Cluster {
    pub async fn open(images: &Images, record: Record) -> Result<Self> {
        let objects =
            Objects::connect(&std::fs::read_to_string(record.kubeconfig()?)?, record.network.dialer()).await?;
        Ok(Self {
            docker: images.docker.guest_of(&record.run),
            images: images.clone(),
            objects,
            record,
            shells: Mutex::default(),
        })
    }

    /// Loads an image unless the nodes have it. A note in the lab's folder says that they do.
    pub async fn provide(&self, image: &Image, alias: Option<&str>) -> Result<()> {
        let names: BTreeSet<&str> = alias.into_iter().chain([image.name.as_str()]).collect();
        let note = self.record.folder()?.join(format!("image-{}", cache::key(&format!("{names:?}"))));
        if std::fs::read_to_string(&note).ok().as_ref() != Some(&image.id) {
            self.images.progress.say(format!("loading {} into the nodes", image.name));
            self.record.load(image, alias.filter(|_| names.len() > 1)).await?;
            std::fs::write(note, &image.id)?;
        }
        Ok(())
    }

    /// The fault tools, in a node's process and network namespaces. They end when the node stops.
    pub async fn shell(&self, node: &str) -> Result<Arc<Shell>> {
        let known = self.shells.lock().await.get(node).cloned();
        if let Some(shell) = known
            && shell.run("true").await.is_ok()
        {
            return Ok(shell);
        }
        let body = ContainerCreateBody {
            image: Some(self.images.get(Component::Tools, None).await?.id),
            ..Default::default()
        };
        let inside = Some(format!("container:{node}"));
        let host = HostConfig {
            network_mode: inside.clone(),
            pid_mode: inside,
            auto_remove: Some(true),
            ..Default::default()
        };
        let shell = Arc::new(
            Shell::start(&self.docker, None, body, host).await.with_context(|| format!("cannot reach into {node}"))?,
        );
        self.shells.lock().await.insert(node.to_owned(), shell.clone());
        Ok(shell)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn short_names_get_dockers_default_registry() {
        let names =
            ["etcd:1", "bitnami/etcd:1", "localhost/quorate/etcd:1", "127.0.0.1:5000/etcd:1"].map(super::qualified);
        assert_eq!(
            names,
            [
                "docker.io/library/etcd:1",
                "docker.io/bitnami/etcd:1",
                "localhost/quorate/etcd:1",
                "127.0.0.1:5000/etcd:1"
            ]
        );
    }
}
