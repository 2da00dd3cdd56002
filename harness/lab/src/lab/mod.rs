//! One scenario's lab, of any type.

mod diagnose;
pub mod doctor;
mod exec;
mod host;
pub(crate) mod values;

pub use host::{Host, LabLease};
pub use values::deferred_values;

use crate::containers;
use crate::containers::Containers;
use crate::docker::{Docker, Shell};
use crate::etcd::Etcd;
use crate::images::{Component, Image, Images};
use crate::kubernetes::{Kubernetes, Objects};
use crate::net::Dialer;
use crate::net::pki::Pki;
use crate::record::{Logs, Member, Recorder, StepError, View};
use anyhow::{Context, Result, bail};
use quorate_judge::history::Event;
use quorate_spec::{Plan, Source};
use std::sync::Arc;
use tokio::task::JoinSet;

pub struct Lab {
    pub view: View,
    pub logs: Logs,
    pub dialer: Dialer,
    pub etcd: Etcd,
    pub pki: Pki,
    pub(crate) images: Images,
    /// What the files that steps name are relative to.
    pub(crate) source: Source,
    pub(crate) recorder: Recorder,
    pub(crate) inner: Inner,
    _stalls: JoinSet<()>,
}

pub(crate) enum Inner {
    Containers(Box<Containers>),
    Kind(Box<Kubernetes>),
}

impl Lab {
    /// All but the members, which [`Self::install`] starts.
    pub async fn start(host: &Host, plan: &Plan, turn: &LabLease, recorder: &Recorder, logs: &Logs) -> Result<Self> {
        let (view, pki, images) = (View::new(recorder), Pki::default(), host.images.clone());
        let (etcd, inner) = match turn.cluster.clone() {
            None => {
                let docker = images.docker()?.new_run();
                match Containers::start(&docker, &images, plan, &pki, &view, logs).await {
                    Ok((lab, etcd)) => (etcd, Inner::Containers(Box::new(lab))),
                    Err(error) => return docker.remove_run().await.and(Err(error)),
                }
            }
            Some(cluster) => {
                let etcd = Etcd::new(cluster.dialer());
                match Kubernetes::begin(cluster.clone(), plan, &etcd, recorder, &view, logs).await {
                    Ok(lab) => (etcd, Inner::Kind(Box::new(lab))),
                    Err(error) => return host.release(cluster.check(&[]).await).await.and(Err(error)),
                }
            }
        };
        let (logs, source, recorder) = (logs.clone(), plan.source.clone(), recorder.clone());
        let _stalls = etcd
            .dialer
            .is_relayed()
            .then(|| crate::agents::relay::record_stalls(etcd.dialer.clone(), recorder.clone()))
            .into_iter()
            .collect();
        Ok(Self { view, logs, dialer: etcd.dialer.clone(), etcd, pki, images, source, recorder, inner, _stalls })
    }

    /// Starts the members, or installs the target and asks it for them.
    pub async fn install(&self, plan: &Plan) -> Result<(), StepError> {
        match &self.inner {
            Inner::Containers(lab) => Ok(lab.start_members().await?),
            Inner::Kind(_) => self.install_target(plan).await,
        }
    }

    /// The version that the scenario asks of every member, unless an image is named outright.
    pub fn etcd_version<'a>(&self, plan: &'a Plan) -> Option<&'a str> {
        let named = self.images.settings.fixed_etcd(plan).is_some();
        let version = plan.scenario.etcd.version.as_deref();
        // A qualification names the version, also where it is the default.
        (!named && (version.is_some() || plan.scenario.requirement.is_some())).then(|| Component::Etcd.version(version))
    }

    /// Loads this release of etcd, and makes the target's values stand for it.
    pub async fn choose_etcd(&self, plan: &Plan, version: &str) -> Result<()> {
        if let Some(name) = self.images.settings.fixed_etcd(plan) {
            bail!("the image {name} is one release of etcd; put `{{version}}` in its name to have others");
        }
        self.kubernetes()?.choose_etcd(plan, Some(version)).await
    }

    /// The images that pods have named.
    pub fn supplied(&self) -> Vec<Image> {
        self.kubernetes().map(Kubernetes::supplied).unwrap_or_default()
    }

    /// Fails if a pod lacks its image, which would explain a failure.
    pub fn check_supply(&self) -> Result<()> {
        self.kubernetes().map_or(Ok(()), Kubernetes::check_supply)
    }

    pub(crate) fn kubernetes(&self) -> Result<&Kubernetes> {
        match &self.inner {
            Inner::Kind(lab) => Ok(lab),
            Inner::Containers(_) => bail!("the containers lab has no Kubernetes"),
        }
    }

    pub(crate) fn containers(&self) -> Result<&Containers> {
        match &self.inner {
            Inner::Containers(lab) => Ok(lab),
            Inner::Kind(_) => bail!("only the containers lab can do this"),
        }
    }

    /// The cluster's API, or in `containers` that of the API server that a step started.
    pub fn objects(&self) -> Result<Objects> {
        match &self.inner {
            Inner::Containers(lab) => lab.api(),
            Inner::Kind(lab) => Ok(lab.cluster.objects.clone()),
        }
    }

    pub(crate) fn docker(&self) -> Result<&Docker> {
        match &self.inner {
            Inner::Containers(lab) => Ok(&lab.site.docker),
            Inner::Kind(lab) => lab.cluster.images.docker(),
        }
    }

    /// The fault tools, where they see the member's processes and packets.
    pub(crate) async fn shell(&self, member: &Member) -> Result<Arc<Shell>> {
        match &self.inner {
            Inner::Containers(lab) => Ok(lab.service(&member.name)?.shell.clone()),
            Inner::Kind(lab) => {
                lab.cluster.shell(member.node.as_ref().with_context(|| format!("{} is on no node", member.name))?).await
            }
        }
    }

    /// The Corefile as it is stored.
    pub(crate) async fn corefile(&self) -> Result<String> {
        match &self.inner {
            Inner::Containers(lab) => {
                lab.service(containers::DNS)?.shell.run(&format!("cat {}", containers::COREFILE)).await
            }
            Inner::Kind(lab) => lab.cluster.objects.corefile().await,
        }
    }

    pub async fn record_corefile(&self) -> Result<()> {
        match self.corefile().await {
            Ok(text) => _ = self.recorder.record(Event::Corefile { text, loaded: true }),
            // A user's cluster may have another DNS.
            Err(_) if self.kubernetes().is_ok_and(|lab| lab.cluster.is_users()) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Fails if the lab itself has stopped working, so that an outage seen through it says nothing about the system.
    /// `stopped` are the nodes that a fault has turned off.
    pub async fn check(&self, stopped: &[String]) -> Result<()> {
        if let Ok(docker) = self.docker() {
            docker.api.ping().await.context("Docker has stopped answering")?;
        }
        match &self.inner {
            Inner::Containers(lab) => lab.check().await?,
            Inner::Kind(lab) => lab.cluster.check(stopped).await?,
        }
        self.dialer.check().await
    }

    /// Removes the lab, or leaves its cluster as it was found. Faults must be healed by now.
    pub async fn finish(self, host: &Host, healed: Result<()>) -> Result<()> {
        match self.inner {
            Inner::Containers(lab) => {
                lab.release().await;
                lab.site.docker.remove_run().await.map(drop)
            }
            Inner::Kind(mut lab) => {
                lab.stop_watching();
                // A user's cluster cannot be thrown away, and its journal has what did not heal.
                if lab.cluster.is_users() {
                    return lab.restore().await;
                }
                let restored = if healed.is_ok() { lab.restore().await } else { healed };
                host.release(restored).await
            }
        }
    }

    /// Leaves everything as it is. Returns the lab's run, and how to look at it.
    pub async fn keep(self, host: &Host) -> Result<(String, String)> {
        let run = self.docker()?.run.clone();
        let how = match self.inner {
            Inner::Containers(lab) => {
                lab.release().await;
                format!("docker ps --all --filter label=quorate.run={run}")
            }
            Inner::Kind(lab) => {
                host.abandon_cluster().await;
                let kubeconfig = crate::host::command::quote(&lab.cluster.record()?.kubeconfig()?.to_string_lossy());
                format!("kubectl --kubeconfig {kubeconfig} get pods --namespace quorate")
            }
        };
        Ok((run, how))
    }
}
