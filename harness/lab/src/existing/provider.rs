//! Opening a user's cluster for scenarios, and restoring it after each.

use super::journal::Journal;
use super::undo::undo_all;
use super::{Existing, LAB_NAMESPACE};
use crate::agents::relay::{Relay, RelayJob};
use crate::backend::{KeptLab, Node};
use crate::images::{self, Component, Image, Images};
use crate::kubernetes::kind_nodes::{LoadedImages, Unpack, import_image};
use crate::kubernetes::{
    Cluster, ClusterProvider, ImageDelivery, Inventory, KubeApi, NodeShells, ProgramEnvironment, ServiceRelays,
};
use crate::net::Transport;
use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use quorate_spec::GUEST_NAMESPACE;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

const RELAY_START_LIMIT: Duration = Duration::from_mins(2);
/// Kubernetes removes the relay after this long, in case neither the run nor `quorate clean` has removed it.
const RELAY_LIFETIME: Duration = Duration::from_hours(48);

/// Starts a relay, and returns the cluster that is reached through it.
pub(super) async fn open_cluster(
    existing: &Existing,
    images: &Images,
    api: KubeApi,
    journal: Journal,
) -> Result<Cluster> {
    let nodes = existing.details.usable_nodes()?;
    let relay = start_relay(existing, images, &nodes).await?;
    let folder = existing.folder.path().to_owned();
    let kubeconfig_variable = existing.connection.kubeconfig_variable(&folder, GUEST_NAMESPACE)?;
    let provider = UserCluster {
        journal,
        kubeconfig_variable,
        can_access_nodes: images.docker.is_some(),
        service_relays: Arc::new(relay.clone()),
    };
    Ok(provider.into_cluster(api, nodes, existing.connection.version.clone(), folder, Arc::new(relay), images))
}

async fn start_relay(existing: &Existing, images: &Images, nodes: &[Node]) -> Result<Relay> {
    let image = images.get(Component::Operator, None).await?;
    if images.docker.is_some() {
        import_image(nodes, &image, &image.name, Unpack::OnFirstUse).await?;
    }
    images.progress.say(format!("starting the relay in {}", existing.connection.context));
    let job = RelayJob {
        namespace: LAB_NAMESPACE,
        image: &image.name,
        ranges: &existing.details.ranges,
        start_within: RELAY_START_LIMIT,
        lifetime: RELAY_LIFETIME,
    };
    let (relay, _job_name) = job.start(&existing.connection.client).await.context("the relay did not start")?;
    Ok(relay)
}

pub(super) struct UserCluster {
    pub journal: Journal,
    /// The value of `KUBECONFIG` for the programs that steps run.
    pub kubeconfig_variable: OsString,
    pub can_access_nodes: bool,
    pub service_relays: Arc<dyn ServiceRelays>,
}

impl UserCluster {
    /// `nodes` must not be empty.
    pub fn into_cluster(
        self,
        api: KubeApi,
        nodes: Vec<Node>,
        version: String,
        folder: PathBuf,
        transport: Arc<dyn Transport>,
        images: &Images,
    ) -> Cluster {
        let loaded =
            self.can_access_nodes.then(|| LoadedImages::new(nodes.clone(), folder.clone(), images.progress.clone()));
        // A managed cluster lists only its workers as nodes, so fall back to the first node.
        let control_plane = nodes.iter().find(|node| api.policy.runs_control_plane(node)).unwrap_or(&nodes[0]).clone();
        Cluster {
            api,
            control_plane,
            shells: NodeShells::new(&nodes),
            nodes,
            version,
            folder,
            transport,
            images: images.clone(),
            image_delivery: Box::new(UserClusterImages { images: images.clone(), loaded }),
            provider: Box::new(self),
        }
    }
}

#[async_trait(?Send)]
impl ClusterProvider for UserCluster {
    fn can_access_nodes(&self) -> bool {
        self.can_access_nodes
    }

    fn disk_of(&self, _node: &str) -> Result<Box<dyn crate::backend::Disk>> {
        anyhow::bail!(
            "the nodes of your own cluster would keep their unsynced writes, so only a kind lab can have a power cut; to \
             kill a node, use `stop-node` and `heal`"
        )
    }

    fn may_lack_corefile(&self) -> bool {
        true
    }

    async fn program_environment(&self, _cluster: &Cluster) -> Result<ProgramEnvironment> {
        Ok(ProgramEnvironment { variables: vec![("KUBECONFIG", self.kubeconfig_variable.clone())], _api_proxy: None })
    }

    async fn service_relays(&self, _cluster: &Cluster) -> Result<Arc<dyn ServiceRelays>> {
        Ok(self.service_relays.clone())
    }

    /// `_healed` is ignored, because the journal can also undo the faults that did not heal.
    async fn restore(&self, cluster: &Cluster, _initial: &Inventory, _healed: Result<()>) -> Result<()> {
        undo_all(&self.journal, &cluster.images).await.map(drop)
    }

    fn kept_lab(&self) -> Result<KeptLab> {
        bail!("Quorate did not create this cluster, so it cannot keep a lab there")
    }
}

/// The nodes pull their own images. With `--kind-cluster`, Docker's local images are also loaded into the nodes.
struct UserClusterImages {
    images: Images,
    /// `None` without `--kind-cluster`.
    loaded: Option<LoadedImages>,
}

#[async_trait]
impl ImageDelivery for UserClusterImages {
    fn can_load_images(&self) -> bool {
        self.loaded.is_some()
    }

    fn nodes_can_pull(&self) -> bool {
        true
    }

    async fn load(&self, image: &Image, name: &str) -> Result<()> {
        match &self.loaded {
            Some(loaded) => loaded.load(image, name, async { Ok(()) }).await,
            None => Ok(()),
        }
    }

    async fn load_for_pod(&self, name: &str) -> Result<Option<Image>> {
        let Ok(Some(image)) = self.images.local(&images::tagged(name)).await else { return Ok(None) };
        self.load(&image, &image.name).await?;
        Ok(Some(image))
    }
}
