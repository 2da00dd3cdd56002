//! One scenario's lab, and the choice of its backend.

pub mod doctor;
mod exec;
mod host;
mod turns;

pub use host::{Host, LabLease, MachineInfo, Turn};

use crate::agents::member_waits::{Sampling, sees_processes_of};
use crate::agents::{relay, shaper_control};
use crate::backend::{Backend, KeptLab, LabContext, ObjectControl, PodImage, values};
use crate::containers::ContainersBackend;
use crate::diagnose::{ClusterCollector, ClusterReport};
use crate::etcd::Etcd;
use crate::images::{Component, ImageSettings, Images};
use crate::kind::ClusterPool;
use crate::kubernetes::{Cluster, KubernetesBackend, is_invalid_request};
use crate::net::Dialer;
use crate::net::pki::{CertificateLocation, Pki};
use crate::record::{Logs, Member, Recorder, StepError, View};
use anyhow::{Context, Result, bail};
use quorate_judge::history::Event;
use quorate_spec::{Exec, Manifest, Patch, Plan, Target};
use std::sync::Arc;
use tokio::task::JoinSet;

pub struct Lab {
    pub view: View,
    pub logs: Logs,
    pub dialer: Dialer,
    pub etcd: Etcd,
    pub pki: Arc<Pki>,
    backend: Box<dyn Backend>,
    image_settings: ImageSettings,
    /// Its `docker` puts the label of the lab's run on what it creates.
    run_images: Images,
    /// The pool of the lab's kind cluster, which must be told whether the cluster was restored.
    pool: Option<Arc<ClusterPool>>,
    /// Runs until the lab is dropped.
    _relay_monitor: JoinSet<()>,
}

impl Lab {
    /// Starts everything except the members, which [`Backend::install`] starts.
    pub async fn start(host: &Host, plan: &Plan, lease: &LabLease, recorder: &Recorder, logs: &Logs) -> Result<Self> {
        let pool = lease.pool.clone();
        let (backend, run_images): (Box<dyn Backend>, Images) = match &lease.cluster {
            None => {
                let docker = host.images.docker()?.new_run();
                let images = Images { docker: Some(docker.clone()), ..host.images.clone() };
                match ContainersBackend::start(images.clone(), plan, recorder, logs).await {
                    Ok(backend) => (Box::new(backend), images),
                    Err(error) => return docker.remove_run().await.and(Err(error)),
                }
            }
            Some(cluster) => {
                match KubernetesBackend::start(cluster.clone(), plan, context_on(cluster, recorder, logs)).await {
                    Ok(backend) => (Box::new(backend), cluster.images.clone()),
                    Err(error) => {
                        if let Some(pool) = pool {
                            pool.release(cluster.check_health(&[]).await).await?;
                        }
                        return Err(error);
                    }
                }
            }
        };
        let LabContext { view, logs, dialer, etcd, pki, .. } = backend.context().clone();
        let mut _relay_monitor = JoinSet::new();
        if dialer.is_relayed() {
            _relay_monitor.spawn(relay::record_stalls(dialer.clone(), recorder.clone()));
        }
        let image_settings = host.images.settings.clone();
        Ok(Self { view, logs, dialer, etcd, pki, backend, image_settings, run_images, pool, _relay_monitor })
    }

    /// Records how long the members wait for a CPU and for the disk, until the result is dropped.
    pub async fn sample_member_waits(&self) -> Result<Sampling> {
        let recorder = self.backend.recorder();
        if self.backend.has_shells() && !sees_processes_of(&self.run_images).await? {
            Sampling::on_docker_host(&self.run_images, &self.view, recorder).await
        } else {
            Ok(Sampling::on_this_machine(&self.view, recorder))
        }
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// Returns the cluster's Kubernetes API. In the `containers` lab, that is the API server that an `apiserver` step
    /// has started.
    pub fn objects(&self) -> Result<Arc<dyn ObjectControl>> {
        self.backend.api()
    }

    /// Returns the version that every member must run, if the scenario fixes one and names no image of its own.
    pub fn etcd_version<'a>(&self, plan: &'a Plan) -> Option<&'a str> {
        let names_image = self.image_settings.fixed_etcd(plan).is_some();
        let version = plan.scenario.etcd.version.as_deref();
        // A qualification's report names the version, so a requirement fixes the version even if it uses the default.
        let fixes_version = version.is_some() || plan.scenario.requirement.is_some();
        (fixes_version && !names_image).then(|| Component::Etcd.version(version))
    }

    /// Whether the lab's cluster has kube-router, and has shown that it enforces NetworkPolicies.
    pub fn enforces_network_policies(&self) -> bool {
        self.pool.is_some() && self.image_settings.named.contains_key(&Component::KubeRouter)
    }

    /// Loads this release of etcd, and makes the target's `$(name)` values refer to it.
    pub async fn choose_etcd(&self, plan: &Plan, version: &str) -> Result<()> {
        if let Some(name) = self.image_settings.fixed_etcd(plan) {
            bail!("the image {name} is one release of etcd; put `{{version}}` in its name to have others");
        }
        self.backend.require_target()?.choose_etcd(plan, version).await
    }

    /// Returns a client that presents a certificate from an earlier step. `certificate` is the name that the step gave
    /// it.
    pub fn etcd_as(&self, certificate: &str) -> Result<Etcd> {
        let credentials = self.pki.installed_at(&CertificateLocation::Client(certificate.to_owned()));
        self.etcd.with_client_certificate(
            credentials.with_context(|| format!("no step has issued the certificate {certificate}"))?,
        )
    }

    /// Returns the images that the scenario's pods have used.
    pub fn pod_images(&self) -> Vec<PodImage> {
        self.backend.target().map(|target| target.pod_images()).unwrap_or_default()
    }

    /// Fails if a pod's image could not be loaded, which would explain any failure of the target.
    pub fn check_pod_images(&self) -> Result<()> {
        self.backend.target().map_or(Ok(()), |target| target.check_pod_images())
    }

    /// Waits until the set-up cannot succeed for a reason that is not the target's fault, and returns that reason. If
    /// no such problem occurs, the call never returns.
    pub async fn wait_for_setup_error(&self, plan: &Plan) -> anyhow::Error {
        match self.backend.target() {
            Some(target) => target.wait_for_setup_error(plan).await,
            None => std::future::pending().await,
        }
    }

    pub async fn record_corefile(&self) -> Result<()> {
        let dns = self.backend.dns();
        match dns.corefile().await {
            Ok(text) => _ = self.backend.recorder().record(Event::Corefile { text, loaded: true }),
            Err(_) if dns.may_lack_corefile() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub async fn apply(&self, manifest: &Manifest) -> Result<(), StepError> {
        let api = self.objects()?;
        let objects = values::fill(self.backend(), manifest.objects().to_vec(), None).await?;
        api.apply(&objects).await.map_err(|error| self.attribute_api_error(error))
    }

    pub async fn patch(&self, patch: &Patch) -> Result<(), StepError> {
        let api = self.objects()?;
        let merge = values::fill(self.backend(), patch.merge.clone(), None).await?;
        api.patch(patch, merge.into()).await.map_err(|error| self.attribute_api_error(error))
    }

    pub async fn delete(&self, manifest: &Manifest) -> Result<(), StepError> {
        let api = self.objects()?;
        let objects = values::fill(self.backend(), manifest.objects().to_vec(), None).await?;
        api.delete(&objects).await.map_err(|error| self.attribute_api_error(error))
    }

    /// Decides who is to blame for a failed API request. The system under test is to blame if the request was valid and
    /// the API server is under test. Otherwise the error means that the lab broke.
    fn attribute_api_error(&self, error: anyhow::Error) -> StepError {
        if !self.backend.is_api_under_test() || is_invalid_request(&error) {
            return error.into();
        }
        let expected = "the API server to carry the request out".to_owned();
        StepError::Failed { check: "apiserver", expected, saw: format!("{error:#}"), timed: true }
    }

    /// Runs the command of an `exec` step, beside `member` if one is given. An outcome that the step does not expect is
    /// a failure of the system under test.
    pub async fn exec(&self, exec: &Exec, plan: &Plan, member: Option<&Member>) -> Result<(), StepError> {
        exec::run(self.backend(), exec, plan, member).await
    }

    /// Examines the scenario's namespace as `quorate diagnose` would.
    pub async fn diagnose(&self, target: Option<&Target>) -> Result<Vec<ClusterReport>> {
        let api = self.objects()?;
        let collector = ClusterCollector::with_dialer(api.client(), api.namespace(), target, self.dialer.clone());
        Ok(collector.collect().await?.iter().map(ClusterReport::new).collect())
    }

    /// Fails if the lab itself has stopped working. An outage then says nothing about the system under test.
    /// `stopped_nodes` are the nodes that faults have turned off on purpose.
    pub async fn check(&self, stopped_nodes: &[String]) -> Result<()> {
        self.backend.check_health(stopped_nodes).await?;
        self.dialer.check().await
    }

    /// Removes the lab, or leaves its cluster as it was found. `healed` is the outcome of healing its faults.
    pub async fn finish(self, healed: Result<()>) -> Result<()> {
        let finished = self.backend.finish(healed).await;
        match self.pool {
            Some(pool) => pool.release(finished).await,
            None => finished,
        }
    }

    pub fn is_warm(&self) -> bool {
        self.pool.as_ref().is_some_and(|pool| pool.holds_warm_lab())
    }

    /// Leaves the lab running, for the user to inspect.
    pub async fn keep(self) -> Result<KeptLab> {
        if let Some(pool) = self.pool {
            pool.abandon().await;
        }
        self.backend.keep().await
    }
}

fn context_on(cluster: &Cluster, recorder: &Recorder, logs: &Logs) -> LabContext {
    let dialer = cluster.dialer();
    LabContext {
        view: View::new(recorder),
        logs: logs.clone(),
        recorder: recorder.clone(),
        etcd: Etcd::new(dialer.clone()),
        dialer,
        pki: Arc::default(),
        shapers: shaper_control(&cluster.images),
    }
}
