//! One scenario's lab, of either type.

use crate::containers::{self, Containers};
use crate::docker::{Docker, Shell};
use crate::images::Component;
use crate::{Dialer, Etcd, Host, Kubernetes, Logs, Member, Recorder, Stop, Turn, View};
use anyhow::{Context, Result};
use quorate_spec::Plan;
use std::sync::Arc;

pub struct Lab {
    pub view: View,
    pub logs: Logs,
    pub dialer: Dialer,
    /// The version that members must report: the scenario's, unless an image is named outright.
    pub etcd_version: Option<String>,
    pub(crate) recorder: Recorder,
    pub(crate) inner: Inner,
}

pub(crate) enum Inner {
    Containers(Containers, Docker),
    Kind(Kubernetes),
}

impl Lab {
    /// In `containers` this starts the members too. On Kubernetes, [`Self::install`] does.
    pub async fn start(host: &Host, plan: &Plan, turn: &Turn, recorder: &Recorder, logs: &Logs) -> Result<Self> {
        let view = View::new(recorder);
        let (dialer, inner) = match turn.cluster.clone() {
            None => {
                let docker = host.images.docker.new_run();
                match Containers::start(&docker, &host.images, plan, &view, logs).await {
                    Ok(lab) => (lab.network.dialer(), Inner::Containers(lab, docker)),
                    Err(error) => return docker.remove_run().await.and(Err(error)),
                }
            }
            Some(cluster) => {
                match Kubernetes::begin(cluster.clone(), &host.images, plan, recorder, &view, logs).await {
                    Ok(lab) => (cluster.record.network.dialer(), Inner::Kind(lab)),
                    Err(error) => return host.give_back(cluster.check(&[]).await).await.and(Err(error)),
                }
            }
        };
        let named = plan.scenario.etcd.image.is_some() || host.images.settings.named.contains_key(&Component::Etcd);
        let etcd_version = plan
            .scenario
            .etcd
            .version
            .as_deref()
            .filter(|_| !named)
            .map(|version| Component::Etcd.version(Some(version)).to_owned());
        Ok(Self { view, logs: logs.clone(), dialer, etcd_version, recorder: recorder.clone(), inner })
    }

    /// Installs the target where there is one, and returns the way to the members.
    pub async fn install(&self, plan: &Plan) -> Result<Etcd, Stop> {
        let trust = match &self.inner {
            Inner::Containers(lab, _) => lab.trust.clone(),
            Inner::Kind(lab) => {
                let (target, source) = plan.target.as_ref().context("the scenario has no target")?;
                lab.install(target, source, plan.scenario.etcd.tls).await?
            }
        };
        Ok(Etcd::new(self.dialer.clone(), trust)?)
    }

    pub fn kubernetes(&self) -> Result<&Kubernetes> {
        match &self.inner {
            Inner::Kind(lab) => Ok(lab),
            Inner::Containers(..) => anyhow::bail!("the containers lab has no Kubernetes"),
        }
    }

    /// The fault tools, where they see the member's processes and packets.
    pub(crate) async fn shell(&self, member: &Member) -> Result<Arc<Shell>> {
        match &self.inner {
            Inner::Containers(lab, _) => Ok(lab.service(&member.name)?.shell.clone()),
            Inner::Kind(lab) => {
                lab.cluster.shell(member.node.as_ref().with_context(|| format!("{} is on no node", member.name))?).await
            }
        }
    }

    /// The Corefile as it is stored.
    pub async fn corefile(&self) -> Result<String> {
        match &self.inner {
            Inner::Containers(lab, _) => {
                lab.service(containers::DNS)?.shell.run(&format!("cat {}", containers::COREFILE)).await
            }
            Inner::Kind(lab) => lab.cluster.objects.corefile().await,
        }
    }

    /// Fails if the lab itself has stopped working, so that an outage seen through it says nothing about the system.
    /// `stopped` are the nodes that a fault has turned off.
    pub async fn check(&self, stopped: &[String]) -> Result<()> {
        self.dialer.check()?;
        match &self.inner {
            Inner::Containers(lab, _) => lab.check().await,
            Inner::Kind(lab) => lab.cluster.check(stopped).await,
        }
    }

    /// Removes the lab, or leaves its cluster as it was found. Faults must be healed by now.
    pub async fn finish(self, host: &Host, healed: Result<()>) -> Result<()> {
        match self.inner {
            Inner::Containers(lab, docker) => {
                lab.release();
                docker.remove_run().await.map(drop)
            }
            Inner::Kind(mut lab) => {
                lab.stop_watching();
                let restored = if healed.is_ok() { lab.restore().await } else { healed };
                host.give_back(restored).await
            }
        }
    }

    /// Leaves everything as it is. Returns the lab's run, and how to look at it.
    pub async fn keep(self, host: &Host) -> Result<(String, String)> {
        match self.inner {
            Inner::Containers(lab, docker) => {
                lab.release();
                Ok((docker.run.clone(), format!("docker ps --all --filter label=quorate.run={}", docker.run)))
            }
            Inner::Kind(lab) => {
                host.abandon_cluster().await;
                let kubeconfig = crate::quote(&lab.cluster.record.kubeconfig()?.to_string_lossy());
                Ok((
                    lab.cluster.record.run.clone(),
                    format!("kubectl --kubeconfig {kubeconfig} get pods --namespace quorate"),
                ))
            }
        }
    }
}
