//! This machine: its Docker, its images, and the cluster that its scenarios share.

use crate::docker::{Docker, Network, RemovedCounts};
use crate::existing::Existing;
use crate::host::Progress;
use crate::host::cache::{self, Lock, LockMode};
use crate::images::{Component, Image, ImageSettings, Images, configured_image, exec_image};
use crate::kind::{ClusterPool, ClusterSpec, WarmLab};
use crate::kubernetes::Cluster;
use anyhow::{Context, Result, ensure};
use quorate_spec::{InstallStep, KindConfig, LabKind, Plan, StepImage};
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::OnceCell;

/// The name of the machine-wide lock on labs, and of the cache folder that holds their files.
const LABS: &str = "labs";

/// A scenario's permission to run a lab, with the cluster that the scenario needs, if any.
pub struct LabLease {
    _lock: Option<Lock>,
    pub(crate) cluster: Option<Arc<Cluster>>,
    is_from_pool: bool,
}

impl LabLease {
    /// Whether the scenario must end with [`Host::release`] or [`Host::abandon_cluster`].
    pub(crate) fn returns_cluster_to_host(&self) -> bool {
        self.is_from_pool
    }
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
    kind_clusters: ClusterPool,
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
        Self { kind_clusters: ClusterPool::new(images.clone()), images, existing, has_direct_route: OnceCell::new() }
    }

    /// Builds or pulls the images that a scenario needs, so that the scenario's time does not include that work.
    /// Returns a map whose values are each image's name and ID. The key is the name of the image's component, or the
    /// location of the step that needs the image.
    pub async fn prepare(&self, plan: &Plan) -> Result<BTreeMap<String, String>> {
        let lab = plan.scenario.lab;
        let mut prepared = BTreeMap::new();
        if !plan.has_bundled_etcd() {
            prepared.insert(Component::Etcd.name().to_owned(), self.images.etcd_of(plan).await?.to_string());
        }
        // Without Docker, the cluster pulls every image itself.
        if self.images.docker.is_none() && lab == LabKind::Existing {
            return Ok(prepared);
        }
        let has_kube_router = lab == LabKind::Kind && self.images.settings.named.contains_key(&Component::KubeRouter);
        for component in
            self.lab_components(lab).await?.into_iter().chain(has_kube_router.then_some(Component::KubeRouter))
        {
            let version = plan.scenario.kind.kubernetes.as_deref().filter(|_| component == Component::Node);
            prepared.insert(component.name().to_owned(), self.images.get(component, version).await?.to_string());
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

    /// Takes the lock that all Quorate processes on this machine share. A kind scenario runs alone, while any number of
    /// `containers` scenarios can run together.
    async fn lock(&self, lab: LabKind) -> Result<Lock> {
        let mode = if lab == LabKind::Kind { LockMode::Exclusive } else { LockMode::Shared };
        cache::lock(LABS, mode, || self.images.progress.say("waiting for another run's scenario to end")).await
    }

    /// Waits until the scenario may run, and gets a cluster if the scenario needs one. With `keep`, the warm lab is
    /// never used.
    pub async fn lease(&self, plan: &Plan, keep: bool) -> Result<LabLease> {
        if let Some(existing) = &self.existing {
            let cluster = existing.lease(&self.images).await?;
            return Ok(LabLease { _lock: None, cluster: Some(cluster), is_from_pool: false });
        }
        let lab = plan.scenario.lab;
        ensure!(lab != LabKind::Existing, "`lab: existing` needs `quorate run --context NAME`");
        let lock = self.lock(lab).await?;
        if lab != LabKind::Kind {
            return Ok(LabLease { _lock: Some(lock), cluster: None, is_from_pool: false });
        }
        let config = plan.kind_config.as_ref().context("the scenario has no kind config")?;
        let spec = ClusterSpec::new(&self.images, config, plan.scenario.kind.kubernetes.as_deref()).await?;
        let cluster = self.kind_clusters.lease(&spec, !keep).await?;
        Ok(LabLease { _lock: Some(lock), cluster: Some(cluster), is_from_pool: true })
    }

    /// Takes a kind cluster back after a scenario. If `restored` is an error, the cluster is never used again.
    pub(crate) async fn release(&self, restored: Result<()>) -> Result<()> {
        self.kind_clusters.release(restored).await
    }

    pub fn holds_warm_lab(&self) -> bool {
        self.kind_clusters.holds_warm_lab()
    }

    /// Forgets the latest scenario's kind cluster without removing it.
    pub(crate) async fn abandon_cluster(&self) {
        self.kind_clusters.abandon().await;
    }

    pub async fn lab_up(&self, config: &KindConfig, version: Option<&str>) -> Result<WarmLab> {
        let spec = ClusterSpec::new(&self.images, config, version).await?;
        let _lock = self.lock(LabKind::Kind).await?;
        self.kind_clusters.start_warm_lab(&spec).await
    }

    /// Returns the warm lab if there is one, with the reason if it is not ready for a scenario.
    pub async fn lab_status(&self) -> Result<Option<(WarmLab, Option<String>)>> {
        let Some(warm) = WarmLab::find()? else { return Ok(None) };
        let problem = warm.problem(&self.images).await;
        Ok(Some((warm, problem)))
    }

    /// Removes the warm lab, and returns whether there was one.
    pub async fn lab_down(&self) -> Result<bool> {
        let _lock = self.lock(LabKind::Kind).await?;
        let warm = WarmLab::find()?;
        if let Some(warm) = &warm {
            warm.remove(&self.images).await?;
        }
        let unrecorded = self.images.docker()?.remove_warm().await?;
        Ok(warm.is_some() || unrecorded != RemovedCounts::default())
    }

    /// Removes everything that this process has created, except for the warm lab and the labs of `kept_runs`.
    pub async fn close(&self, kept_runs: &[String]) -> Result<()> {
        self.abandon_cluster().await;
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
