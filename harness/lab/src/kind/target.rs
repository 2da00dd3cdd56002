//! Installing a target and asking it for things, and noticing when its file does not describe what it did.

use super::api::Stuck;
use super::{Kubernetes, credentials, inventory, pods};
use crate::{CLIENT_PORT, Lab, Stop};
use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use quorate_spec::{InstallStep, Kustomization, Members, Plan, Rotation, Step, Tls, suggest};
use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;
use std::time::{Duration, Instant};

/// How many looks, a second apart, must find an etcd and no member.
const STRAY_LOOKS: u32 = 10;
/// Keeping data after a deletion is a choice, and no mistake.
const KEPT: &str = "PersistentVolumeClaim";

impl Lab {
    /// Carries out steps of the scenario's target.
    pub async fn carry_out(&self, plan: &Plan, steps: &[InstallStep]) -> Result<(), Stop> {
        let (kubernetes, (_, source)) = (self.kubernetes()?, plan.target.as_ref().context("there is no target")?);
        let objects = &kubernetes.cluster.objects;
        for step in steps {
            match step {
                InstallStep::Apply(manifest) => self.apply(manifest).await?,
                InstallStep::Patch(patch) => self.patch(patch).await?,
                InstallStep::Delete(manifest) => self.delete(manifest).await.map_err(|stop| match stop {
                    Stop::Broke(error) if error.is::<Stuck>() => {
                        Stop::late("target", "the target's object to go once it is deleted", &error)
                    }
                    other => other,
                })?,
                InstallStep::Kustomize(Kustomization::Loaded { resources, rest }) => {
                    objects.apply(&kubernetes.kustomize(resources, self.fill(rest.clone(), None).await?).await?).await?
                }
                InstallStep::Kustomize(_) => unreachable!("loading leaves no other form"),
                InstallStep::Helm(chart) => {
                    kubernetes.helm_install(chart, self.fill(chart.values.clone(), None).await?).await?
                }
                InstallStep::HelmUninstall(release) => kubernetes.helm_uninstall(release).await?,
                InstallStep::Wait(condition) => objects.wait_for(condition).await?,
                InstallStep::Run(words) => kubernetes.run(&self.fill(words.clone(), None).await?, source).await?,
            }
        }
        Ok(())
    }

    /// Installs the target, and asks it for a cluster.
    pub(crate) async fn install_target(&self, plan: &Plan) -> Result<(), Stop> {
        let (kubernetes, (target, _)) = (self.kubernetes()?, plan.target.as_ref().context("there is no target")?);
        let certificates = target.certificates.as_ref().filter(|_| plan.scenario.etcd.tls != Tls::None);
        if let Some(certificates) = certificates.filter(|all| !all.generated && !self.pki.has_filled_a_secret()) {
            self.issue_secrets(&certificates.secrets, &Rotation::default()).await?;
        }
        self.carry_out(plan, &target.install).await?;
        // Steps in Rust are not known yet.
        if plan.steps.is_empty() || plan.steps.iter().any(|step| matches!(step.step, Step::Cluster(_))) {
            let installed = kubernetes.namespaced().await?.iter().flat_map(|(_, object)| object.uid()).collect();
            kubernetes.installed.get_or_init(|| installed);
        }
        kubernetes.asked.get_or_init(Instant::now);
        self.carry_out(plan, &target.create).await?;
        match credentials::Source::of(plan, &kubernetes.cluster.objects) {
            Some(source) => source.check().await,
            None => Ok(()),
        }
    }

    /// The time since the target was asked for a cluster.
    pub fn since_asked(&self) -> Duration {
        self.kubernetes().ok().and_then(|kubernetes| kubernetes.asked.get()).map_or(Duration::ZERO, Instant::elapsed)
    }

    /// Ends only if the set-up cannot succeed, for a reason that is not the system's.
    pub async fn misfit(&self, plan: &Plan) -> anyhow::Error {
        let (Ok(kubernetes), Some((target, _))) = (self.kubernetes(), &plan.target) else {
            return std::future::pending().await;
        };
        let earlier: HashSet<String> = self.view.pods().into_iter().map(|pod| pod.name).collect();
        let (mut strays, namespace) = (0, kubernetes.cluster.objects.namespace);
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if let Some(obstacle) = self.dialer.obstacle() {
                return anyhow::anyhow!(obstacle.clone());
            }
            let Ok(mut pods) = kubernetes.pods().await else { continue };
            pods.retain(|pod| !earlier.contains(&pod.name_any()));
            if let Err(error) =
                kubernetes.supply.check().and_then(|()| has_container(&pods, &target.members, namespace))
            {
                return error;
            }
            strays = if self.view.members().is_empty() && self.any_listens(&pods).await { strays + 1 } else { 0 };
            if strays == STRAY_LOOKS {
                return anyhow::anyhow!("etcd runs, but {}", unmatched(&pods, &target.members, namespace));
            }
        }
    }

    async fn any_listens(&self, pods: &[Pod]) -> bool {
        // At a node's address, it may be the control plane's etcd that listens.
        let pods = pods.iter().filter(|pod| pod.spec.iter().all(|spec| spec.host_network != Some(true)));
        let addresses = pods.filter_map(|pod| pod.status.as_ref()?.pod_ip.as_ref()?.parse::<IpAddr>().ok());
        let knocks = addresses.map(|address| self.dialer.connect((address, CLIENT_PORT).into()));
        futures::future::join_all(knocks).await.iter().any(Result::is_ok)
    }

    /// What there is in place of members.
    pub async fn without_members(&self, plan: &Plan) -> Result<String> {
        let (target, _) = plan.target.as_ref().context("there is no member")?;
        Ok(unmatched(&self.kubernetes()?.pods().await?, &target.members, self.objects()?.namespace))
    }

    /// What was made since the target was installed, and not by the lab or for something that was there by then.
    pub async fn leftovers(&self) -> Result<Vec<String>> {
        let kubernetes = self.kubernetes()?;
        let mut excused = kubernetes.installed.get().context("the cluster was not deleted")?.clone();
        let mut left = kubernetes.namespaced().await?;
        let written = kubernetes.cluster.objects.written.lock().expect("no client panics");
        // Before 1.24, Kubernetes gives each service account a token, which names it in an annotation.
        let is_token = |object: &DynamicObject| object.annotations().contains_key("kubernetes.io/service-account.uid");
        while let Some(index) = left.iter().position(|(_, object)| {
            let owners = object.owner_references().iter().map(|owner| &owner.uid);
            owners.chain(&object.metadata.uid).any(|uid| excused.contains(uid))
        }) {
            excused.extend(left.swap_remove(index).1.uid());
        }
        left.retain(|(kind, object)| {
            kind != KEPT && !is_token(object) && !written.contains(&object.uid().unwrap_or_default())
        });
        let names: BTreeSet<String> =
            left.iter().map(|(kind, object)| format!("{kind} {}", object.name_any())).collect();
        Ok(names.into_iter().collect())
    }
}

impl Kubernetes {
    /// Those that are the lab's, and not the system's.
    async fn pods(&self) -> Result<Vec<Pod>> {
        let others = ListParams::default().fields("metadata.namespace!=kube-system");
        Ok(self.cluster.objects.ours::<Pod>().list(&others).await?.items)
    }

    /// Every object in the scenario's namespace, with its kind.
    async fn namespaced(&self) -> Result<Vec<(String, DynamicObject)>> {
        let kinds = self.cluster.objects.lasting_kinds().await?;
        let all = inventory::list(&self.cluster.objects, &kinds).await?.into_iter();
        let namespaced =
            all.filter(|(_, object)| object.namespace().as_deref() == Some(self.cluster.objects.namespace));
        Ok(namespaced.map(|(index, object)| (kinds[index].0.kind.clone(), object)).collect())
    }
}

fn has_container(all: &[Pod], members: &Members, namespace: &str) -> Result<()> {
    let wanted = members.container();
    let matched: Vec<&Pod> = all.iter().filter(|pod| pods::is_member(pod, members, namespace)).collect();
    let names =
        |pod: &Pod| pod.spec.iter().flat_map(|spec| &spec.containers).map(|one| one.name.clone()).collect::<Vec<_>>();
    let Some(pod) = matched.iter().find(|pod| !names(pod).iter().any(|name| name == wanted)) else { return Ok(()) };
    ensure!(
        !matched.iter().any(|pod| names(pod).iter().any(|name| name == wanted)),
        "`members.labels` also matches {}, which has no container `{wanted}`",
        pod.name_any()
    );
    bail!(
        "`members.container` is `{wanted}`, and {} has no such container; {}",
        pod.name_any(),
        suggest(wanted, names(pod))
    )
}

fn unmatched(pods: &[Pod], members: &Members, namespace: &str) -> String {
    let pairs = |labels: &std::collections::BTreeMap<String, String>| {
        labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>()
    };
    let (here, elsewhere): (Vec<&Pod>, Vec<&Pod>) =
        pods.iter().partition(|pod| pod.namespace().as_deref() == Some(namespace));
    let labels: BTreeSet<String> = here.iter().flat_map(|pod| pairs(pod.labels())).collect();
    let names: Vec<String> =
        elsewhere.iter().map(|pod| format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any())).collect();
    let others = if names.is_empty() { String::new() } else { format!("; other namespaces have {}", names.join(", ")) };
    format!(
        "the selector in `members.labels` ({}) matched 0 pods in the namespace {namespace}; these labels exist: [{}]{others}",
        pairs(&members.labels).join(", "),
        Vec::from_iter(labels).join(", ")
    )
}
