//! The warm lab: the cluster that `quorate lab up` keeps running between runs.

use super::health;
use super::provider::KindCluster;
use super::record::ClusterRecord;
use crate::host::{cache, wait};
use crate::images::Images;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

const HEALTH_CHECK_LIMIT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WarmLab {
    pub(super) record: ClusterRecord,
    /// True while a scenario uses the lab. If that run is killed, this stays true, and the next run rebuilds the lab.
    pub(super) in_use: bool,
}

impl WarmLab {
    fn path() -> Result<PathBuf> {
        Ok(cache::folder("labs")?.join("warm.json"))
    }

    pub(crate) fn find() -> Result<Option<Self>> {
        let path = Self::path()?;
        match fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            bytes => {
                serde_json::from_slice(&bytes?).with_context(|| format!("{} is damaged; delete it", path.display()))
            }
        }
    }

    pub(super) fn save(&self) -> Result<()> {
        let path = Self::path()?;
        let temporary = path.with_extension("new");
        fs::write(&temporary, serde_json::to_vec(self)?)?;
        Ok(fs::rename(temporary, path)?)
    }

    /// Opens the cluster. Fails if it is not ready for a scenario.
    pub(super) async fn open(&self, images: &Images) -> Result<KindCluster> {
        ensure!(!self.in_use, "a scenario is using it, or left it changed");
        let is_running = images.docker()?.is_running(&self.record.control_plane()?.name).await.unwrap_or(false);
        ensure!(is_running, "its control plane is not running");
        let opened = KindCluster::open(images, self.record.clone()).await?;
        let checked =
            tokio::time::timeout(wait::scaled(HEALTH_CHECK_LIMIT), health::check_ready(&opened.cluster)).await;
        checked.context("its API server does not answer")??;
        Ok(opened)
    }

    /// Returns why the lab is not ready for a scenario, or `None` if it is ready.
    pub(crate) async fn problem(&self, images: &Images) -> Option<String> {
        self.open(images).await.err().map(|error| format!("{error:#}"))
    }

    pub(crate) async fn remove(&self, images: &Images) -> Result<()> {
        self.record.remove_cluster(images.docker()?).await?;
        Ok(fs::remove_file(Self::path()?)?)
    }

    pub fn kubeconfig(&self) -> Result<PathBuf> {
        self.record.kubeconfig()
    }

    pub fn summary(&self) -> String {
        let ClusterRecord { network, config, version, .. } = &self.record;
        format!("{} ({config}, Kubernetes {version})", network.name)
    }
}
