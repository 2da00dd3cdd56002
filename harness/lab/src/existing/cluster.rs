//! A user's cluster, as the rest of Quorate sees it.

use super::details::{ClusterDetails, NodeSummary};
use super::journal::Journal;
use super::kind_cluster::UserKindCluster;
use super::locations::is_reserved;
use super::permissions::{Permissions, Review};
use super::session::{self, Session};
use crate::docker::Docker;
use crate::images::Images;
use crate::kubernetes::kubeconfig::usage_error;
use crate::kubernetes::{Cluster, Connection, api_error};
use anyhow::{Context, Result};
use ipnet::IpNet;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use kube::api::ListParams;
use quorate_spec::{ClusterFacts, Loader, Plan};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::Mutex;

/// The flags that name the cluster, and that say what a run may do in it.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub kind_cluster: Option<String>,
    pub allow_dns: bool,
    pub allow_drains: bool,
    pub allow_programs: bool,
    /// The existing namespaces that a target may use.
    pub allowed_namespaces: Vec<String>,
    /// Ranges of pod IPs, in addition to those that the cluster reports.
    pub pod_ranges: Vec<IpNet>,
}

pub struct Existing {
    pub connection: Connection,
    /// Set if the nodes are containers in this machine's Docker.
    pub(crate) docker: Option<Docker>,
    pub(super) access: Access,
    pub(super) details: ClusterDetails,
    /// Holds this run's files, which may include a kubeconfig.
    pub(super) folder: tempfile::TempDir,
    session: Mutex<Session>,
}

impl Existing {
    /// Connects to the cluster and reads its details. Changes nothing in it.
    pub async fn connect(access: Access) -> Result<Self> {
        if let Some(name) = access.allowed_namespaces.iter().find(|name| is_reserved(name)) {
            return Err(usage_error(format!(
                "`--allow-namespace` cannot name {name}, which is Kubernetes' or Quorate's"
            )));
        }
        let owner_only = PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("quorate-").permissions(owner_only).tempdir()?;
        let kind_cluster = match &access.kind_cluster {
            Some(name) => Some(UserKindCluster::find(name).await?),
            None => None,
        };
        let kubeconfig = match &kind_cluster {
            Some(kind_cluster) if access.kubeconfig.is_none() && access.context.is_none() => {
                Some(kind_cluster.write_kubeconfig(folder.path()).await?)
            }
            _ => access.kubeconfig.clone(),
        };
        let connection = Connection::open(kubeconfig.as_deref(), access.context.as_deref(), true).await?;
        let nodes = Api::<Node>::all(connection.client.clone()).list(&ListParams::default()).await;
        let nodes = nodes.map_err(api_error).context("cannot list the nodes")?.items;
        if let Some(kind_cluster) = &kind_cluster {
            kind_cluster.check_has_nodes(&nodes)?;
        }
        let details = ClusterDetails::read(&connection.client, nodes, &access.pod_ranges).await;
        let docker = kind_cluster.map(|kind_cluster| kind_cluster.docker);
        Ok(Self { connection, docker, access, details, folder, session: Mutex::default() })
    }

    /// Returns what the scenario loader needs to know about the cluster.
    pub fn facts(&self) -> ClusterFacts {
        ClusterFacts { kubernetes: self.connection.version.clone(), domain: self.details.domain().to_owned() }
    }

    /// Returns the context's name and the permission flags as one text. If the text changes, the same scenarios could
    /// get different verdicts.
    pub fn identity(&self) -> String {
        let Access { allow_dns, allow_drains, allow_programs, .. } = self.access;
        let switches = [allow_dns, allow_drains, allow_programs, self.docker.is_some()];
        let mut parts = vec![format!("{} {switches:?}", self.connection.context)];
        parts.extend(self.access.allowed_namespaces.iter().cloned());
        parts.join(" ")
    }

    pub(crate) fn describe_nodes(&self) -> NodeSummary {
        self.details.describe_nodes(&self.connection.context)
    }

    /// Returns what the scenario would change in the cluster, and what keeps it from running there.
    pub fn permissions(&self, plan: &Plan, loader: &Loader) -> Permissions {
        let Some(kind_config) = &plan.kind_config else { return Permissions::default() };
        let mut permissions = Review::of_plan(plan, loader, &self.access, &self.details);
        permissions.obstacles.extend(self.details.unmet_needs(plan, kind_config, &self.connection.version));
        permissions
    }

    /// Describes the entries in another run's journal. If that run has died, the next run starts by carrying out these
    /// undos.
    pub async fn pending_undos(&self) -> Result<Vec<String>> {
        Ok(Journal::stored_entries(&self.connection.client).await?.iter().map(ToString::to_string).collect())
    }

    /// Returns the cluster, ready for a scenario.
    pub(crate) async fn lease(&self, images: &Images) -> Result<Arc<Cluster>> {
        self.session.lock().await.lease(self, images).await
    }

    /// Undoes everything that this process has done in the cluster.
    pub(crate) async fn close(&self, images: &Images) -> Result<()> {
        let session = std::mem::take(&mut *self.session.lock().await);
        session.close(&self.connection.client, images).await
    }

    /// Undoes a dead run's changes to the cluster. Returns a description of each action taken.
    pub async fn clean(&self, images: &Images) -> Result<Vec<String>> {
        let done = session::clean_up_after_dead_run(&self.connection.client, images).await?;
        if let Some(docker) = &images.docker {
            docker.remove_orphans().await?;
        }
        Ok(done)
    }
}
