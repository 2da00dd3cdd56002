//! The cluster that `quorate lab up` keeps between runs.

use super::health;
use crate::host::cache;
use crate::images::Images;
use crate::kubernetes::cluster::{Cluster, Record};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WarmLab {
    pub(crate) record: Record,
    /// Set while a scenario uses it, so that one that was killed leaves it marked for rebuilding.
    pub(crate) in_use: bool,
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

    pub(crate) fn save(record: &Record, in_use: bool) -> Result<Self> {
        let (lab, path) = (Self { record: record.clone(), in_use }, Self::path()?);
        fs::write(path.with_extension("new"), serde_json::to_vec(&lab)?)?;
        fs::rename(path.with_extension("new"), path)?;
        Ok(lab)
    }

    /// The cluster, if it is fit for a scenario.
    pub(crate) async fn open(&self, images: &Images) -> Result<Cluster> {
        ensure!(!self.in_use, "a scenario is using it, or left it changed");
        ensure!(
            images.docker()?.is_running(&self.record.nodes[0].name).await.unwrap_or(false),
            "its control plane is not running"
        );
        let cluster = Cluster::open(images, self.record.clone()).await?;
        tokio::time::timeout(crate::host::wait::scaled(Duration::from_secs(20)), health::healthy(&cluster))
            .await
            .context("its API server does not answer")??;
        Ok(cluster)
    }

    pub(crate) async fn remove(&self, images: &Images) -> Result<()> {
        self.record.remove(images.docker()?).await?;
        Ok(fs::remove_file(Self::path()?)?)
    }

    pub fn kubeconfig(&self) -> Result<PathBuf> {
        self.record.kubeconfig()
    }

    pub fn summary(&self) -> String {
        let Record { network, config, version, .. } = &self.record;
        format!("{} ({config}, Kubernetes {version})", network.name)
    }
}
