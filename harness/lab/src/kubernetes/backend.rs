//! One scenario's use of a cluster.

use super::client_service::ServiceWatcher;
use super::coredns::ClusterDns;
use super::credentials::CredentialSource;
use super::node_files::NodeFiles;
use super::pod_images::PodImages;
use super::programs::HostPrograms;
use super::watch::Watcher;
use super::{Cluster, Inventory, SYSTEM_NAMESPACE, exec, remember_secrets, target};
use crate::backend::values::Values;
use crate::backend::{
    Backend, CommandOutcome, DnsControl, JournalEntry, KeptLab, LabContext, NodeControl, ObjectControl, ObjectStore,
    PodControl, ProgramControl, Shell, TargetControl,
};
use crate::etcd::LiveService;
use crate::images::{Component, REPOSITORY, exec_image};
use crate::record::{Member, StepError};
use anyhow::{Context, Result};
use async_trait::async_trait;
use quorate_spec::{Exec, Plan, Port, Tls};
use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tokio::sync::{Mutex, OnceCell, mpsc};
use tokio::task::JoinSet;

/// Each of these images is loaded into the nodes when a file first uses its `$(image.NAME)`.
const IMAGES_LOADED_ON_USE: [Component; 5] =
    [Component::Operator, Component::Tools, Component::CoreDns, Component::ApiServer, Component::S3];

pub(crate) struct KubernetesBackend {
    pub(super) cluster: Arc<Cluster>,
    pub(super) context: LabContext,
    /// The name of etcd's container in a member's pod.
    pub(super) etcd_container: String,
    pub(super) pod_images: PodImages,
    pub(super) client_service: Option<LiveService>,
    pub(super) host_programs: HostPrograms,
    /// The UIDs of the objects that existed after the target's `install` steps and before its `create` steps.
    pub(super) uids_before_create: OnceLock<HashSet<String>>,
    /// When the target's `create` steps first began.
    pub(super) create_started: OnceLock<Instant>,
    /// The cluster's objects before the scenario.
    pub(super) initial_objects: Inventory,
    /// The `$(name)` values that are known so far.
    pub(super) values: Mutex<Values>,
    /// Set once the S3 store has started.
    pub(super) object_store: OnceCell<ObjectStore>,
    node_files: NodeFiles,
    background_tasks: JoinSet<()>,
}

impl KubernetesBackend {
    /// Loads the scenario's images and starts to watch the cluster. Does not install the target.
    pub async fn start(cluster: Arc<Cluster>, plan: &Plan, context: LabContext) -> Result<Self> {
        let planned_target = plan.target.as_ref().context("the scenario has no target")?;
        let target = &planned_target.definition;
        let initial_objects = Inventory::take(&cluster.api).await?;
        let mut kept = initial_objects.ids();
        kept.extend(super::inventory::leader_locks(&cluster.api).await?);
        cluster.api.policy.record_undo(JournalEntry::Empty { kept }).await?;

        let target_images = target.images.iter().map(|name| (name, &planned_target.source));
        let scenario_images = plan.scenario.images.iter().map(|name| (name, &plan.source));
        for (name, source) in target_images.chain(scenario_images).filter(|(name, _)| !name.starts_with("$(")) {
            let image = cluster.images.named(name, source).await?;
            cluster.image_delivery.load(&image, &image.name).await?;
        }

        let pod_images = PodImages::default();
        let node_files = NodeFiles::default();
        let (image_names, names_to_load) = mpsc::unbounded_channel();
        let watcher = Watcher {
            cluster: cluster.clone(),
            pod_images: pod_images.clone(),
            node_files: node_files.clone(),
            system_daemon_sets: initial_objects.names("DaemonSet.apps", SYSTEM_NAMESPACE),
            members: target.members.clone(),
            uses_tls: plan.scenario.etcd.tls != Tls::None,
            domain: plan.scenario.dns.domain.clone(),
            recorder: context.recorder.clone(),
            view: context.view.clone(),
            logs: context.logs.clone(),
            image_names,
        };
        let mut background_tasks = watcher.start();
        background_tasks.spawn(pod_images.clone().load_as_named(cluster.clone(), names_to_load));
        if cluster.api.policy.may_use_all_namespaces() {
            background_tasks.spawn(node_files.clone().follow_volumes(cluster.api.clone()));
        }
        if let Some(credentials) = CredentialSource::for_plan(plan, &cluster.api) {
            background_tasks.spawn(credentials.follow(context.etcd.clone()));
        }

        let mut client_service = None;
        if let Some(named) = &target.client_service {
            let host = named.host.clone().unwrap_or_else(|| format!("{}.{}.svc", named.name, cluster.api.namespace()));
            let uses_tls = plan.scenario.etcd.tls != Tls::None && target.members.tls_ports.contains(&Port::Client);
            let watcher = ServiceWatcher {
                service: client_service.insert(LiveService::new(named.name.clone(), host, uses_tls)).clone(),
                port: named.port.unwrap_or(target.members.ports.client),
                relays: cluster.provider.service_relays(&cluster).await?,
                context: context.clone(),
            };
            background_tasks.spawn(watcher.run(&cluster.api));
        }

        let values = Values::from([("control-plane".to_owned(), cluster.control_plane.address.to_string())]);
        let backend = Self {
            host_programs: HostPrograms::new(cluster.clone(), context.logs.clone()),
            cluster,
            context,
            etcd_container: target.members.container().to_owned(),
            pod_images,
            client_service,
            uids_before_create: OnceLock::new(),
            create_started: OnceLock::new(),
            initial_objects,
            values: Mutex::new(values),
            object_store: OnceCell::new(),
            node_files,
            background_tasks,
        };
        backend.use_etcd_release(plan, plan.scenario.etcd.version.as_deref()).await?;
        Ok(backend)
    }

    /// Loads a release of etcd, and makes `$(image.etcd)`, `$(etcd.repository)` and `$(etcd.version)` refer to it.
    ///
    /// Operators build an image's name from a repository and a version. Each release is therefore loaded as
    /// `REPOSITORY:vVERSION`, and every release uses the repository of the first release that was loaded.
    pub(super) async fn use_etcd_release(&self, plan: &Plan, version: Option<&str>) -> Result<()> {
        if plan.has_bundled_etcd() {
            self.values.lock().await.insert("etcd.version".to_owned(), Component::Etcd.version(version).to_owned());
            return Ok(());
        }
        let image = self.cluster.images.etcd_at(plan, version).await?;
        let version = Component::Etcd.version(version);
        let own_repository = image.name.strip_suffix(&format!(":v{version}")).map(str::to_owned);
        let mut values = self.values.lock().await;
        let name = if self.cluster.image_delivery.can_load_images() {
            let repository = values.entry("etcd.repository".to_owned()).or_insert_with(|| {
                let digest = image.id.trim_start_matches("sha256:");
                own_repository.unwrap_or_else(|| format!("{REPOSITORY}/etcd-{digest:.12}"))
            });
            let name = format!("{repository}:v{version}");
            self.cluster.image_delivery.load(&image, &name).await?;
            name
        } else {
            if let Some(repository) = own_repository {
                values.insert("etcd.repository".to_owned(), repository);
            }
            image.name
        };
        values.insert("image.etcd".to_owned(), name);
        values.insert("etcd.version".to_owned(), version.to_owned());
        Ok(())
    }
}

#[async_trait(?Send)]
impl Backend for KubernetesBackend {
    fn context(&self) -> &LabContext {
        &self.context
    }

    fn dns(&self) -> Arc<dyn DnsControl> {
        Arc::new(ClusterDns { cluster: self.cluster.clone(), view: self.context.view.clone() })
    }

    fn programs(&self) -> Option<&dyn ProgramControl> {
        None
    }

    fn pods(&self) -> Option<&dyn PodControl> {
        Some(self)
    }

    fn nodes(&self) -> Option<&dyn NodeControl> {
        Some(&*self.cluster)
    }

    fn disk_of(&self, node: &str) -> Result<Box<dyn crate::backend::Disk>> {
        self.cluster.provider.disk_of(node)
    }

    fn target(&self) -> Option<&dyn TargetControl> {
        Some(self)
    }

    fn api(&self) -> Result<Arc<dyn ObjectControl>> {
        Ok(Arc::new(self.cluster.api.clone()))
    }

    fn is_api_under_test(&self) -> bool {
        false
    }

    fn has_shells(&self) -> bool {
        self.cluster.provider.can_access_nodes()
    }

    async fn shell(&self, member: &Member) -> Result<Arc<dyn Shell>> {
        let node = member.node.as_ref().with_context(|| format!("{} is on no node", member.name))?;
        self.cluster.shell(node).await
    }

    async fn values_for(&self, text: &str) -> Result<Values> {
        let mut values = self.values.lock().await;
        for component in IMAGES_LOADED_ON_USE {
            let name = format!("image.{}", component.name());
            if text.contains(&format!("$({name})")) && !values.contains_key(&name) {
                let image = self.cluster.images.get(component, None).await?;
                self.cluster.image_delivery.load(&image, &image.name).await?;
                values.insert(name, image.name);
            }
        }
        Ok(values.clone())
    }

    async fn install(&self, plan: &Plan) -> Result<(), StepError> {
        target::install(self, plan).await
    }

    async fn exec(
        &self,
        exec: &Exec,
        plan: &Plan,
        _member: Option<&Member>,
        limit: Duration,
    ) -> Result<CommandOutcome> {
        let image = exec_image(&self.cluster.images, exec, plan).await?;
        remember_secrets(&self.cluster.api).await;
        exec::run_in_pod(&self.cluster, exec, &image, limit).await
    }

    async fn journal(&self, entry: JournalEntry) -> Result<()> {
        self.cluster.api.policy.record_undo(entry).await
    }

    async fn check_health(&self, stopped_nodes: &[String]) -> Result<()> {
        if self.cluster.provider.can_access_nodes() {
            self.cluster.images.docker()?.api.ping().await.context("Docker has stopped answering")?;
        }
        self.cluster.check_health(stopped_nodes).await
    }

    fn is_reused(&self) -> bool {
        true
    }

    async fn finish(mut self: Box<Self>, healed: Result<()>) -> Result<()> {
        self.background_tasks.abort_all();
        // An error here makes Quorate replace the cluster, which it cannot do with a user's own.
        let is_replaceable = self.cluster.api.policy.may_use_all_namespaces();
        let healed = healed.and_then(|()| if is_replaceable { self.node_files.check_none_left() } else { Ok(()) });
        self.cluster.provider.restore(&self.cluster, &self.initial_objects, healed).await
    }

    async fn keep(self: Box<Self>) -> Result<KeptLab> {
        self.cluster.provider.kept_lab()
    }
}
