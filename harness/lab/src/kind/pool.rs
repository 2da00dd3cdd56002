//! Choosing the cluster for each kind scenario: the previous scenario's cluster, the warm lab, or a new cluster.

use super::create::create;
use super::provider::KindCluster;
use super::{ClusterSpec, WarmLab};
use crate::docker::Docker;
use crate::images::Images;
use crate::kubernetes::Cluster;
use anyhow::{Context, Result, anyhow};
use std::sync::Arc;
use tokio::sync::{Mutex, OwnedMutexGuard};

/// Holds at most one cluster. Callers must hold the machine-wide lock on labs while they use the pool.
pub(crate) struct ClusterPool {
    images: Images,
    /// The cluster of the latest scenario.
    held: Mutex<Option<Held>>,
    in_use: Arc<Mutex<()>>,
}

#[derive(Clone)]
enum Held {
    /// Only this process uses the cluster, and removes it at the end.
    Private(KindCluster),
    WarmLab(KindCluster),
}

impl ClusterPool {
    pub fn new(images: Images) -> Self {
        Self { images, held: Mutex::default(), in_use: Arc::default() }
    }

    /// Waits until no other scenario uses the pool.
    pub async fn reserve(&self) -> OwnedMutexGuard<()> {
        self.in_use.clone().lock_owned().await
    }

    /// Whether the latest scenario's cluster matches `spec`.
    pub async fn holds(&self, spec: &ClusterSpec) -> bool {
        let held = self.held.lock().await;
        matches!(&*held, Some(Held::Private(cluster) | Held::WarmLab(cluster)) if cluster.record.key == spec.key())
    }

    /// Returns a cluster that matches `spec`.
    pub async fn lease(&self, spec: &ClusterSpec, may_use_warm_lab: bool) -> Result<Arc<Cluster>> {
        let mut held = self.held.lock().await;
        // Only a private cluster is reused without a check. Another process may have used the warm lab in between.
        if let Some(Held::Private(private)) = held.take() {
            if private.record.key == spec.key() {
                *held = Some(Held::Private(private.clone()));
                return Ok(private.cluster);
            }
            private.record.remove_cluster(self.images.docker()?).await?;
        }
        if may_use_warm_lab && WarmLab::find()?.is_some_and(|warm| warm.record.key == spec.key()) {
            let warm = self.open_or_rebuild_warm_lab(spec).await?;
            WarmLab { record: warm.record.clone(), in_use: true }.save()?;
            *held = Some(Held::WarmLab(warm.clone()));
            return Ok(warm.cluster);
        }
        let private = self.create(self.images.docker()?.new_run(), spec).await?;
        *held = Some(Held::Private(private.clone()));
        Ok(private.cluster)
    }

    /// Ends a lease. If `restored` is an error, the scenario has left the cluster changed, so the cluster is never
    /// reused.
    pub async fn release(&self, restored: Result<()>) -> Result<()> {
        let mut held = self.held.lock().await;
        let Some(leased) = held.clone() else { return Ok(()) };
        if let Err(reason) = &restored {
            self.images.progress.say(format!("the next kind scenario gets a new cluster: {reason:#}"));
            *held = None;
        }
        match (leased, restored) {
            (Held::Private(_), Ok(())) => Ok(()),
            (Held::Private(private), Err(_)) => private.record.remove_cluster(self.images.docker()?).await,
            (Held::WarmLab(warm), Ok(())) => WarmLab { record: warm.record, in_use: false }.save(),
            // The warm lab stays marked as in use, so the next lease rebuilds it.
            (Held::WarmLab(_), Err(_)) => Ok(()),
        }
    }

    pub fn holds_warm_lab(&self) -> bool {
        self.held.try_lock().is_ok_and(|held| matches!(*held, Some(Held::WarmLab(_))))
    }

    /// Forgets the held cluster without removing it.
    pub async fn abandon(&self) {
        self.held.lock().await.take();
    }

    /// Makes sure that the warm lab matches `spec` and is ready, and returns it.
    pub async fn start_warm_lab(&self, spec: &ClusterSpec) -> Result<WarmLab> {
        let warm = self.open_or_rebuild_warm_lab(spec).await?;
        Ok(WarmLab { record: warm.record, in_use: false })
    }

    async fn open_or_rebuild_warm_lab(&self, spec: &ClusterSpec) -> Result<KindCluster> {
        if let Some(warm) = WarmLab::find()? {
            let opened = if warm.record.key == spec.key() {
                warm.open(&self.images).await
            } else {
                Err(anyhow!("it has a different kind config or different images"))
            };
            match opened {
                Ok(cluster) => return Ok(cluster),
                Err(reason) => self.images.progress.say(format!("rebuilding the warm lab: {reason:#}")),
            }
            warm.remove(&self.images).await?;
        }
        let docker = self.images.docker()?;
        docker.remove_warm().await?;
        let created = self.create(docker.new_warm_run()?, spec).await?;
        WarmLab { record: created.record.clone(), in_use: false }.save()?;
        Ok(created)
    }

    /// Creates a cluster whose Docker objects have the run ID of `docker`. If that fails, removes what was created.
    async fn create(&self, docker: Docker, spec: &ClusterSpec) -> Result<KindCluster> {
        let created = create(&self.images, &docker, spec).await;
        if created.is_err() {
            docker.remove_run().await?;
        }
        created.context("the kind cluster did not start")
    }
}
