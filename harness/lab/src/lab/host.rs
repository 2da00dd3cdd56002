//! This machine: its Docker, its images, and the kind cluster that scenarios share.

use crate::docker::{Docker, Network, Swept};
use crate::existing::Existing;
use crate::host::Progress;
use crate::host::cache;
use crate::host::cache::{Hold, Lock};
use crate::images::{Component, Image, ImageSettings, Images};
use crate::kind::WarmLab;
use crate::kubernetes::{Cluster, ClusterSpec};
use anyhow::{Context, Result};
use quorate_spec::{InstallStep, KindConfig, LabKind, Plan, Step};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::{Mutex, OnceCell};

pub struct LabLease {
    _lock: Option<Lock>,
    pub(crate) cluster: Option<Arc<Cluster>>,
}

pub struct Host {
    pub images: Images,
    /// The cluster of the latest kind scenario, and whether it is the warm lab.
    cluster: Mutex<Option<(Arc<Cluster>, bool)>>,
    /// The user's cluster, where that takes the place of kind's.
    existing: Option<Arc<Existing>>,
    /// Whether labs are reached without a relay.
    is_near: OnceCell<bool>,
}

impl Host {
    pub async fn connect(settings: ImageSettings, progress: Progress) -> Result<Self> {
        let images = Images { docker: Some(Docker::connect().await?), settings, progress };
        Ok(Self { images, cluster: Mutex::default(), existing: None, is_near: OnceCell::new() })
    }

    /// A host that uses Docker only if the cluster's nodes are in it.
    pub fn beside(existing: Arc<Existing>, settings: ImageSettings, progress: Progress) -> Self {
        let images = Images { docker: existing.docker.clone(), settings, progress };
        Self { images, cluster: Mutex::default(), existing: Some(existing), is_near: OnceCell::new() }
    }

    /// Gets the images that a scenario needs, so that no build falls into its time. Returns their names and IDs.
    pub async fn prepare(&self, plan: &Plan) -> Result<BTreeMap<String, String>> {
        let show = |component: Component, image: Image| (component.name().to_owned(), image.to_string());
        let mut all = BTreeMap::from([show(Component::Etcd, self.images.etcd_of(plan).await?)]);
        let others = match plan.scenario.lab {
            LabKind::Containers if self.is_near().await? => vec![(Component::CoreDns, None)],
            LabKind::Containers => vec![(Component::CoreDns, None), (Component::Operator, None)],
            LabKind::Kind => {
                vec![(Component::Node, plan.scenario.kind.kubernetes.as_deref()), (Component::Operator, None)]
            }
            LabKind::Existing if self.images.docker.is_none() => return Ok(all),
            LabKind::Existing => vec![(Component::Operator, None)],
        };
        for (component, version) in others.into_iter().chain([(Component::Tools, None)]) {
            all.extend([show(component, self.images.get(component, version).await?)]);
        }
        if plan.scenario.lab == LabKind::Kind && self.images.settings.named.contains_key(&Component::CoreDns) {
            all.extend([show(Component::CoreDns, self.images.get(Component::CoreDns, None).await?)]);
        }
        let installs = plan.target.iter().flat_map(|(target, _)| target.install.iter().chain(&target.create));
        if installs.into_iter().any(|step| matches!(step, InstallStep::Helm(_))) {
            self.images.helm_program().await?;
        }
        for step in plan.before.iter().chain(&plan.steps) {
            let image = match &step.step {
                Step::Configure(change) => self.images.of_configuration(change, &plan.source).await?,
                Step::Upgrade(version) => Some(self.images.etcd_at(plan, Some(version)).await?),
                Step::Exec(exec) => Some(self.images.of_exec(exec, plan).await?),
                Step::Apiserver(server) => {
                    Some(self.images.get(Component::ApiServer, server.version.as_deref()).await?)
                }
                Step::Delay(_) | Step::Bandwidth(_) => Some(self.images.get(Component::Operator, None).await?),
                _ => None,
            };
            let new = image.map(|image| image.to_string()).filter(|image| !all.values().any(|known| known == image));
            all.extend(new.map(|image| (step.location.clone(), image)));
        }
        Ok(all)
    }

    async fn is_near(&self) -> Result<bool> {
        self.is_near.get_or_try_init(async || Network::is_near(self.images.docker()?).await).await.copied()
    }

    /// The operating system, its cores, its memory in GiB, and Docker's version.
    pub async fn describe(&self) -> Result<(String, u32, f64, String)> {
        if let Some(existing) = self.existing.as_ref().filter(|existing| existing.docker.is_none()) {
            return Ok(existing.describe());
        }
        let info = self.images.docker()?.api.info().await?;
        let system = [info.operating_system, info.kernel_version, info.architecture];
        let memory = (info.mem_total.unwrap_or(0) as f64 / f64::from(1 << 30) * 10.0).round() / 10.0;
        let system = system.into_iter().flatten().collect::<Vec<_>>().join(", ");
        Ok((system, info.ncpu.unwrap_or(0).try_into()?, memory, info.server_version.unwrap_or_default()))
    }

    /// A kind scenario has the machine to itself, whichever process runs it. `containers` scenarios share it.
    async fn lock(&self, lab: LabKind) -> Result<Lock> {
        let hold = if lab == LabKind::Kind { Hold::Exclusive } else { Hold::Shared };
        cache::lock("labs", hold, || self.images.progress.say("waiting for another run's scenario to end")).await
    }

    /// Waits for a scenario's turn, and gets its cluster if it needs one. One that is to be kept is never the warm lab.
    pub async fn turn(&self, plan: &Plan, keep: bool) -> Result<LabLease> {
        if let Some(existing) = &self.existing {
            return Ok(LabLease { _lock: None, cluster: Some(existing.lease(&self.images).await?) });
        }
        anyhow::ensure!(plan.scenario.lab != LabKind::Existing, "`lab: existing` needs `quorate run --context NAME`");
        let _lock = Some(self.lock(plan.scenario.lab).await?);
        let cluster = if plan.scenario.lab == LabKind::Kind { Some(self.lease(plan, !keep).await?) } else { None };
        Ok(LabLease { _lock, cluster })
    }

    /// A cluster for `plan`: the one in hand, the warm lab, or a new one. The caller holds its turn.
    async fn lease(&self, plan: &Plan, may_be_warm: bool) -> Result<Arc<Cluster>> {
        let config = plan.kind_config.as_ref().context("the scenario has no kind config")?;
        let shape = ClusterSpec::new(&self.images, config, plan.scenario.kind.kubernetes.as_deref()).await?;
        let mut held = self.cluster.lock().await;
        // Another process may have used the warm lab since, so only our own cluster is taken on trust.
        match held.take() {
            Some((cluster, false)) if cluster.record()?.key == shape.key() => {
                return Ok(held.insert((cluster, false)).0.clone());
            }
            Some((cluster, false)) => cluster.record()?.remove(self.images.docker()?).await?,
            _ => {}
        }
        let warm = may_be_warm && WarmLab::find()?.is_some_and(|warm| warm.record.key == shape.key());
        let cluster = if warm {
            self.warm_cluster(&shape).await?
        } else {
            self.create(self.images.docker()?.new_run(), &shape).await?
        };
        if warm {
            WarmLab::save(cluster.record()?, true)?;
        }
        Ok(held.insert((Arc::new(cluster), warm)).0.clone())
    }

    /// Ends a lease. A cluster that is not as it was found is never used again.
    pub(crate) async fn release(&self, restored: Result<()>) -> Result<()> {
        let mut held = self.cluster.lock().await;
        match (held.clone(), restored) {
            (Some((cluster, true)), Ok(())) => WarmLab::save(cluster.record()?, false).map(drop),
            (Some((cluster, warm)), Err(why)) => {
                self.images.progress.say(format!("the next kind scenario gets a new cluster: {why:#}"));
                *held = None;
                if warm { Ok(()) } else { cluster.record()?.remove(self.images.docker()?).await }
            }
            _ => Ok(()),
        }
    }

    pub fn holds_warm_lab(&self) -> bool {
        self.cluster.try_lock().is_ok_and(|held| matches!(*held, Some((_, true))))
    }

    /// Lets go of the cluster in hand without removing it.
    pub(crate) async fn abandon_cluster(&self) {
        self.cluster.lock().await.take();
    }

    async fn create(&self, docker: Docker, shape: &ClusterSpec) -> Result<Cluster> {
        let created = Cluster::create(&self.images, &docker, shape).await;
        if created.is_err() {
            docker.remove_run().await?;
        }
        created.context("the kind cluster did not start")
    }

    async fn warm_cluster(&self, shape: &ClusterSpec) -> Result<Cluster> {
        if let Some(warm) = WarmLab::find()? {
            let fits = if warm.record.key == shape.key() {
                warm.open(&self.images).await
            } else {
                Err(anyhow::anyhow!("it has another shape"))
            };
            match fits {
                Ok(cluster) => return Ok(cluster),
                Err(why) => self.images.progress.say(format!("rebuilding the warm lab: {why:#}")),
            }
            warm.remove(&self.images).await?;
        }
        self.images.docker()?.remove_warm().await?;
        let cluster = self.create(self.images.docker()?.new_warm_run()?, shape).await?;
        WarmLab::save(cluster.record()?, false)?;
        Ok(cluster)
    }

    pub async fn lab_up(&self, config: &KindConfig, version: Option<&str>) -> Result<WarmLab> {
        let shape = ClusterSpec::new(&self.images, config, version).await?;
        let _turn = self.lock(LabKind::Kind).await?;
        self.warm_cluster(&shape).await?;
        WarmLab::find()?.context("the warm lab was not saved")
    }

    /// The warm lab, and what is wrong with it if anything is.
    pub async fn lab_status(&self) -> Result<Option<(WarmLab, Option<String>)>> {
        let Some(warm) = WarmLab::find()? else { return Ok(None) };
        let trouble = warm.open(&self.images).await.err().map(|why| format!("{why:#}"));
        Ok(Some((warm, trouble)))
    }

    /// Returns whether there was one.
    pub async fn lab_down(&self) -> Result<bool> {
        let _turn = self.lock(LabKind::Kind).await?;
        let warm = WarmLab::find()?;
        if let Some(warm) = &warm {
            warm.remove(&self.images).await?;
        }
        Ok(self.images.docker()?.remove_warm().await? != Swept::default() || warm.is_some())
    }

    /// Removes all that this process made, but for the warm lab and what was kept on purpose.
    pub async fn close(&self, kept: &[String]) -> Result<()> {
        self.abandon_cluster().await;
        if let Some(existing) = &self.existing {
            existing.leave(&self.images).await?;
        }
        let Some(docker) = &self.images.docker else { return Ok(()) };
        docker.remove_own(kept).await?;
        self.remove_unfinished().await
    }

    /// Removes what runs that have ended left behind.
    pub async fn clean(&self) -> Result<Swept> {
        let swept = self.images.docker()?.remove_orphans().await?;
        self.remove_unfinished().await?;
        Ok(swept)
    }

    async fn remove_unfinished(&self) -> Result<()> {
        self.images.remove_drafts().await?;
        self.remove_unfinished_warm_lab().await?;
        self.remove_stale_folders().await
    }

    /// A warm lab without a record is being made, if someone holds the turn, or else was cut short.
    async fn remove_unfinished_warm_lab(&self) -> Result<()> {
        if let Some(_turn) = cache::try_lock("labs", Hold::Shared)?
            && WarmLab::find()?.is_none()
        {
            self.images.docker()?.remove_warm().await?;
        }
        Ok(())
    }

    /// A lab's folder is made after its network, so one without a network is of no further use.
    async fn remove_stale_folders(&self) -> Result<()> {
        for entry in std::fs::read_dir(cache::folder("labs")?)?.flatten().filter(|entry| entry.path().is_dir()) {
            if !self.images.docker()?.run_exists(&entry.file_name().to_string_lossy()).await? {
                // Another process may be removing it too.
                let _ = std::fs::remove_dir_all(entry.path());
            }
        }
        Ok(())
    }
}
