//! This machine: its Docker, its images, and the clusters that its scenarios share.

use super::turns::{LABS, MachineLock};
use crate::docker::{Docker, Network, RemovedCounts};
use crate::existing::Existing;
use crate::host::Progress;
use crate::host::cache::{self, Lock, LockMode};
use crate::images::{Component, Image, ImageSettings, Images, configured_image, exec_image};
use crate::kind::{ClusterPool, ClusterSpec, WarmLab};
use crate::kubernetes::Cluster;
use anyhow::{Context, Result, ensure};
use futures::future::{Either, join_all};
use quorate_spec::{InstallStep, KindConfig, LabKind, Plan, StepImage};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::{OnceCell, OwnedMutexGuard, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

/// How a scenario shares the machine with the other scenarios of its run.
#[derive(Clone, Copy, Default)]
pub struct Turn {
    /// The job that runs it, counted from 0. Each job has a kind cluster of its own.
    pub job: usize,
    /// Whether no other scenario may run beside it.
    pub alone: bool,
}

/// A scenario's permission to run a lab, with the cluster that the scenario needs, if any.
#[derive(Default)]
pub struct LabLease {
    pub(crate) cluster: Option<Arc<Cluster>>,
    /// The pool that the cluster must go back to.
    pub(crate) pool: Option<Arc<ClusterPool>>,
    _cores: Option<Either<OwnedRwLockReadGuard<()>, OwnedRwLockWriteGuard<()>>>,
    _machine: Option<Arc<Lock>>,
    _job: Option<OwnedMutexGuard<()>>,
}

/// The machine that runs the members, as a qualification reports it.
pub struct MachineInfo {
    pub system: String,
    pub cores: u32,
    pub memory_gib: f64,
    /// Empty if the members do not run in this machine's Docker.
    pub docker_version: String,
}

pub struct Host {
    pub images: Images,
    /// By job.
    kind_clusters: parking_lot::Mutex<BTreeMap<usize, Arc<ClusterPool>>>,
    machine: MachineLock,
    /// The scenarios of this process share it. A scenario that runs alone has it to itself, as does the creation of a
    /// cluster.
    cores: Arc<RwLock<()>>,
    /// The user's cluster. If there is one, it takes the place of kind's clusters.
    existing: Option<Arc<Existing>>,
    /// Whether this machine has a route to Docker's networks, so that labs need no relay.
    has_direct_route: OnceCell<bool>,
}

impl Host {
    pub async fn connect(settings: ImageSettings, progress: Progress) -> Result<Self> {
        Ok(Self::new(Images { docker: Some(Docker::connect().await?), settings, progress }, None))
    }

    /// Returns a host for a user's cluster. It uses Docker only if the cluster's nodes are Docker containers.
    pub fn for_existing(existing: Arc<Existing>, settings: ImageSettings, progress: Progress) -> Self {
        Self::new(Images { docker: existing.docker.clone(), settings, progress }, Some(existing))
    }

    fn new(images: Images, existing: Option<Arc<Existing>>) -> Self {
        Self {
            images,
            kind_clusters: Default::default(),
            machine: MachineLock::default(),
            cores: Arc::default(),
            existing,
            has_direct_route: OnceCell::new(),
        }
    }

    fn pool_of(&self, job: usize) -> Arc<ClusterPool> {
        let new_pool = || Arc::new(ClusterPool::new(self.images.clone()));
        self.kind_clusters.lock().entry(job).or_insert_with(new_pool).clone()
    }

    /// Builds or pulls the images that a scenario needs, so that the scenario's time does not include that work.
    /// Returns a map whose values are each image's name and ID. The key is the name of the image's component, or the
    /// location of the step that needs the image.
    pub async fn prepare(&self, plan: &Plan) -> Result<BTreeMap<String, String>> {
        let lab = plan.scenario.lab;
        let mut prepared = BTreeMap::new();
        // Without Docker, the cluster pulls every image itself.
        let cluster_pulls = self.images.docker.is_none() && lab == LabKind::Existing;
        let mut components = if cluster_pulls { Vec::new() } else { self.lab_components(lab).await? };
        if lab == LabKind::Kind && self.images.settings.named.contains_key(&Component::KubeRouter) {
            components.push(Component::KubeRouter);
        }
        if lab.can(quorate_spec::Capability::PowerCuts) && plan.has_power_cuts() {
            components.push(Component::DiskTools);
        }
        if !plan.has_bundled_etcd() {
            components.insert(0, Component::Etcd);
        }
        let get = async |component: &Component| match component {
            Component::Etcd => self.images.etcd_of(plan).await,
            Component::Node => self.images.get(*component, plan.scenario.kind.kubernetes.as_deref()).await,
            _ => self.images.get(*component, None).await,
        };
        // A build mostly waits for a download or for one core, so they run together. Each is left to finish.
        for (component, image) in components.iter().zip(join_all(components.iter().map(get)).await) {
            prepared.insert(component.name().to_owned(), image?.to_string());
        }
        if cluster_pulls {
            return Ok(prepared);
        }
        if plan.target_definition().is_some_and(|target| target.object_store) {
            prepared.insert(Component::S3.name().to_owned(), self.images.get(Component::S3, None).await?.to_string());
        }
        let mut setup_steps =
            plan.target_definition().into_iter().flat_map(|target| target.install.iter().chain(&target.create));
        if setup_steps.any(|step| matches!(step, InstallStep::Helm(_))) {
            self.images.helm_program().await?;
        }
        for planned in plan.before.iter().chain(&plan.steps) {
            let Some(wanted) = planned.step.info(lab).image else { continue };
            let Some(image) = self.step_image(wanted, plan).await? else { continue };
            let name_and_id = image.to_string();
            if !prepared.values().any(|known| *known == name_and_id) {
                prepared.insert(planned.location.clone(), name_and_id);
            }
        }
        Ok(prepared)
    }

    /// Returns the components that every lab of this type needs, apart from etcd.
    async fn lab_components(&self, lab: LabKind) -> Result<Vec<Component>> {
        use Component::{CoreDns, Node, Operator, Tools};
        // The operator's image also holds the relay and the node agent.
        Ok(match lab {
            LabKind::Containers if self.has_direct_route().await? => vec![CoreDns, Tools],
            LabKind::Containers => vec![CoreDns, Operator, Tools],
            LabKind::Kind if self.images.settings.named.contains_key(&CoreDns) => vec![Node, Operator, Tools, CoreDns],
            LabKind::Kind => vec![Node, Operator, Tools],
            LabKind::Existing => vec![Operator, Tools],
        })
    }

    async fn step_image(&self, wanted: StepImage<'_>, plan: &Plan) -> Result<Option<Image>> {
        let images = &self.images;
        Ok(match wanted {
            StepImage::Configured(change) => configured_image(images, change, &plan.source).await?,
            StepImage::Etcd(_) if plan.has_bundled_etcd() => None,
            StepImage::Etcd(version) => Some(images.etcd_at(plan, Some(version)).await?),
            StepImage::Exec(exec) => Some(exec_image(images, exec, plan).await?),
            StepImage::ApiServer(server) => Some(images.get(Component::ApiServer, server.version.as_deref()).await?),
            StepImage::ObjectStore => Some(images.get(Component::S3, None).await?),
            StepImage::TrafficShaper => Some(images.get(Component::Operator, None).await?),
        })
    }

    async fn has_direct_route(&self) -> Result<bool> {
        self.has_direct_route
            .get_or_try_init(async || Network::is_directly_reachable(self.images.docker()?).await)
            .await
            .copied()
    }

    /// Describes Docker's machine. For a user's cluster that does not run in Docker, describes one of its nodes.
    pub async fn describe(&self) -> Result<MachineInfo> {
        let gib_to_one_decimal = |bytes: f64| (bytes / f64::from(1 << 30) * 10.0).round() / 10.0;
        if let Some(existing) = self.existing.as_ref().filter(|existing| existing.docker.is_none()) {
            let nodes = existing.describe_nodes();
            return Ok(MachineInfo {
                system: nodes.description,
                cores: nodes.cores,
                memory_gib: gib_to_one_decimal(nodes.memory_bytes as f64),
                docker_version: String::new(),
            });
        }
        let info = self.images.docker()?.api.info().await?;
        let system = [info.operating_system, info.kernel_version, info.architecture];
        Ok(MachineInfo {
            system: system.into_iter().flatten().collect::<Vec<_>>().join(", "),
            cores: info.ncpu.unwrap_or(0).try_into()?,
            memory_gib: gib_to_one_decimal(info.mem_total.unwrap_or(0) as f64),
            docker_version: info.server_version.unwrap_or_default(),
        })
    }

    /// Waits until the scenario may run, and gets a cluster if the scenario needs one. With `keep`, the warm lab is
    /// never used.
    pub async fn lease(&self, plan: &Plan, keep: bool, turn: Turn) -> Result<LabLease> {
        let mut lease = LabLease::default();
        if let Some(existing) = &self.existing {
            lease.cluster = Some(existing.lease(&self.images).await?);
            return Ok(lease);
        }
        let lab = plan.scenario.lab;
        ensure!(lab != LabKind::Existing, "`lab: existing` needs `quorate run --context NAME`");
        if lab == LabKind::Kind {
            let config = plan.kind_config.as_ref().context("the scenario has no kind config")?;
            let mut spec = ClusterSpec::new(&self.images, config, plan.scenario.kind.kubernetes.as_deref()).await?;
            spec.has_power_cuts = plan.has_power_cuts();
            let pool = self.pool_of(turn.job);
            lease._job = Some(pool.reserve().await);
            lease._machine = Some(self.lock_for_kind().await?);
            let _creating = if pool.holds(&spec).await { None } else { Some(self.cores.write().await) };
            lease.cluster = Some(pool.lease(&spec, !keep && turn.job == 0).await?);
            lease.pool = Some(pool);
        } else {
            lease._machine = Some(self.machine.take(LockMode::Shared, &self.images.progress).await?);
        }
        let cores = self.cores.clone();
        lease._cores = Some(if turn.alone {
            Either::Right(cores.write_owned().await)
        } else {
            Either::Left(cores.read_owned().await)
        });
        Ok(lease)
    }

    async fn lock_for_kind(&self) -> Result<Arc<Lock>> {
        self.machine.take(LockMode::Exclusive, &self.images.progress).await
    }

    pub async fn lab_up(&self, config: &KindConfig, version: Option<&str>) -> Result<WarmLab> {
        let spec = ClusterSpec::new(&self.images, config, version).await?;
        let _lock = self.lock_for_kind().await?;
        self.pool_of(0).start_warm_lab(&spec).await
    }

    /// Returns the warm lab if there is one, with the reason if it is not ready for a scenario.
    pub async fn lab_status(&self) -> Result<Option<(WarmLab, Option<String>)>> {
        let Some(warm) = WarmLab::find()? else { return Ok(None) };
        let problem = warm.problem(&self.images).await;
        Ok(Some((warm, problem)))
    }

    /// Removes the warm lab, and returns whether there was one.
    pub async fn lab_down(&self) -> Result<bool> {
        let _lock = self.lock_for_kind().await?;
        let warm = WarmLab::find()?;
        if let Some(warm) = &warm {
            warm.remove(&self.images).await?;
        }
        let unrecorded = self.images.docker()?.remove_warm().await?;
        Ok(warm.is_some() || unrecorded != RemovedCounts::default())
    }

    /// Removes everything that this process has created, except for the warm lab and the labs of `kept_runs`.
    pub async fn close(&self, kept_runs: &[String]) -> Result<()> {
        self.kind_clusters.lock().clear();
        if let Some(existing) = &self.existing {
            existing.close(&self.images).await?;
        }
        let Some(docker) = &self.images.docker else { return Ok(()) };
        docker.remove_own(kept_runs).await?;
        self.remove_unfinished().await
    }

    /// Removes what earlier runs have left behind.
    pub async fn clean(&self) -> Result<RemovedCounts> {
        let removed = self.images.docker()?.remove_orphans().await?;
        self.remove_unfinished().await?;
        Ok(removed)
    }

    async fn remove_unfinished(&self) -> Result<()> {
        self.images.remove_drafts().await?;
        self.remove_unfinished_warm_lab().await?;
        self.remove_stale_folders().await
    }

    /// If the warm lab has containers but no record, and no process is creating it, its creation was interrupted.
    async fn remove_unfinished_warm_lab(&self) -> Result<()> {
        if let Some(_lock) = cache::try_lock(LABS, LockMode::Shared)?
            && WarmLab::find()?.is_none()
        {
            self.images.docker()?.remove_warm().await?;
        }
        Ok(())
    }

    /// A lab's folder is created after its network, so a folder without a network belongs to a lab that is gone.
    async fn remove_stale_folders(&self) -> Result<()> {
        for entry in std::fs::read_dir(cache::folder(LABS)?)?.flatten().filter(|entry| entry.path().is_dir()) {
            if !self.images.docker()?.run_exists(&entry.file_name().to_string_lossy()).await? {
                // Another process may be removing the same folder.
                let _ = std::fs::remove_dir_all(entry.path());
            }
        }
        Ok(())
    }
}
