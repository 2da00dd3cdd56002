//! Opening a kind cluster for scenarios, and restoring it after each.

use super::health;
use super::mirror::Mirror;
use super::node_network::with_commas;
use super::record::ClusterRecord;
use crate::agents::{LoopDisk, relay};
use crate::backend::{Disk, KeptLab, NO_POWER_CUTS};
use crate::host::{command, wait};
use crate::images::{Component, Images};
use crate::kubernetes::{
    ApiProxy, Cluster, ClusterProvider, Deletion, Inventory, KubeApi, NodeShells, PodDeletion, ProgramEnvironment,
    ServiceRelays, delete_leader_locks, ignore_status,
};
use crate::net::Dialer;
use anyhow::{Result, ensure};
use async_trait::async_trait;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};
use quorate_spec::NAMESPACE;
use std::cell::RefCell;
use std::ffi::OsString;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

const RESTORE_LIMIT: Duration = Duration::from_mins(2);

/// A running cluster that Quorate has created.
#[derive(Clone)]
pub(super) struct KindCluster {
    pub record: ClusterRecord,
    pub cluster: Arc<Cluster>,
}

impl KindCluster {
    pub async fn open(images: &Images, record: ClusterRecord) -> Result<Self> {
        let images = Images { docker: Some(images.docker()?.join_run(&record.run)), ..images.clone() };
        let transport = relay::transport_to(&record.network, &images).await?;
        let kubeconfig = fs::read_to_string(record.kubeconfig()?)?;
        let cluster = Cluster {
            api: KubeApi::connect(&kubeconfig, Dialer::new(transport.clone())).await?,
            nodes: record.nodes.clone(),
            control_plane: record.control_plane()?.clone(),
            version: record.version.clone(),
            folder: record.folder()?,
            transport,
            image_delivery: Box::new(Mirror::new(&record, &images)?),
            images,
            provider: Box::new(KindProvider { record: record.clone() }),
            shells: NodeShells::new(&record.nodes),
        };
        Ok(Self { record, cluster: Arc::new(cluster) })
    }
}

struct KindProvider {
    record: ClusterRecord,
}

#[async_trait(?Send)]
impl ClusterProvider for KindProvider {
    fn can_access_nodes(&self) -> bool {
        true
    }

    fn disk_of(&self, node: &str) -> Result<Box<dyn Disk>> {
        ensure!(self.record.has_power_cuts, NO_POWER_CUTS);
        Ok(Box::new(LoopDisk::of(node)))
    }

    fn may_lack_corefile(&self) -> bool {
        false
    }

    async fn program_environment(&self, cluster: &Cluster) -> Result<ProgramEnvironment> {
        let dialer = cluster.dialer();
        let mut kubeconfig = self.record.kubeconfig()?;
        let mut api_proxy = None;
        if dialer.is_relayed() {
            let proxy = ApiProxy::open(self.record.api_server()?, dialer, &kubeconfig, &cluster.folder).await?;
            kubeconfig = proxy.kubeconfig.path().to_owned();
            api_proxy = Some(proxy);
        }
        // The user's HTTP proxy cannot reach the lab.
        let inherited = env::var("NO_PROXY").or_else(|_| env::var("no_proxy")).unwrap_or_default();
        let no_proxy = OsString::from(format!("{inherited},{}", with_commas(&self.record.network.subnets())));
        let variables = vec![("KUBECONFIG", kubeconfig.into()), ("NO_PROXY", no_proxy.clone()), ("no_proxy", no_proxy)];
        Ok(ProgramEnvironment { variables, _api_proxy: api_proxy })
    }

    /// The relays run on the control plane, which faults on workers leave alone.
    async fn service_relays(&self, cluster: &Cluster) -> Result<Arc<dyn ServiceRelays>> {
        let image = cluster.images.get(Component::Operator, None).await?.id;
        let docker = cluster.images.docker()?.clone();
        Ok(Arc::new(relay::NodeRelays { docker, image, node: cluster.control_plane.name.clone() }))
    }

    /// A cluster with a fault that did not heal is thrown away, so nothing is deleted from it.
    async fn restore(&self, cluster: &Cluster, initial: &Inventory, healed: Result<()>) -> Result<()> {
        healed?;
        let remaining = delete_new_objects(cluster, initial).await?;
        initial.check_unchanged_in(&remaining)?;
        delete_leases_of_add_ons(&cluster.api).await?;
        delete_leader_locks(&cluster.api, &initial.ids()).await
    }

    fn kept_lab(&self) -> Result<KeptLab> {
        let kubeconfig = command::quote(&self.record.kubeconfig()?.to_string_lossy());
        let inspect_command = format!("kubectl --kubeconfig {kubeconfig} get pods --namespace {NAMESPACE}");
        Ok(KeptLab { run: self.record.run.clone(), inspect_command })
    }
}

/// Deletes the Leases that a scenario's programs left in any namespace, as cert-manager does in `kube-system`. The next
/// scenario's programs would wait for them to expire.
async fn delete_leases_of_add_ons(kube: &KubeApi) -> Result<()> {
    let query =
        ListParams::default().fields("metadata.namespace!=kube-node-lease").labels("!apiserver.kubernetes.io/identity");
    for lease in Api::<Lease>::all(kube.client.clone()).list(&query).await? {
        if !matches!(lease.name_any().as_str(), "kube-controller-manager" | "kube-scheduler") {
            let leases = kube.in_namespace::<Lease>(&lease.namespace().unwrap_or_default());
            ignore_status(404, leases.delete(&lease.name_any(), &DeleteParams::default()).await)?;
        }
    }
    Ok(())
}

/// Deletes every object that is not in `initial`, and waits until the cluster is ready. Returns the objects that remain.
async fn delete_new_objects(cluster: &Cluster, initial: &Inventory) -> Result<Inventory> {
    let kube = &cluster.api;
    let kept = initial.ids();
    let all_kinds = kube.stable_kinds().await?.kinds;
    let deletion = Deletion::new(kube, &kept, PodDeletion::KillProcesses(cluster));
    // Listing every kind is slow. Each attempt therefore starts with the kinds that had new objects in the last full
    // listing, and lists all kinds only once those objects are gone.
    let kinds_to_recheck = RefCell::new(Vec::new());
    wait::until("the scenario's objects to be deleted", RESTORE_LIMIT, || async {
        let kinds = kinds_to_recheck.borrow().clone();
        if !kinds.is_empty() {
            let partial = Inventory::of_kinds(kube, &kinds).await?;
            deletion.advance(&partial).await?;
            health::check_ready(cluster).await?;
        }
        let complete = Inventory::of_kinds(kube, &all_kinds).await?;
        kinds_to_recheck.replace(complete.kinds_with_new_objects(&all_kinds, &kept));
        deletion.advance(&complete).await?;
        health::check_ready(cluster).await?;
        Ok(complete)
    })
    .await
}
