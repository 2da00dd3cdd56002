//! Installing a target, and asking it for things.

use super::api::Stuck;
use super::credentials;
use crate::lab::Lab;
use crate::record::StepError;
use anyhow::{Context, Result};
use kube::ResourceExt;
use quorate_spec::{InstallStep, Kustomization, Plan, Rotation, Step, Tls};
use std::time::{Duration, Instant};

impl Lab {
    /// Carries out steps of the scenario's target.
    pub async fn carry_out(&self, plan: &Plan, steps: &[InstallStep]) -> Result<(), StepError> {
        let (kubernetes, (_, source)) = (self.kubernetes()?, plan.target.as_ref().context("there is no target")?);
        let objects = &kubernetes.cluster.objects;
        for step in steps {
            match step {
                InstallStep::Apply(manifest) => self.apply(manifest).await?,
                InstallStep::Patch(patch) => self.patch(patch).await?,
                InstallStep::Delete(manifest) => self.delete(manifest).await.map_err(|stop| match stop {
                    StepError::Broke(error) if error.is::<Stuck>() => {
                        StepError::late("target", "the target's object to go once it is deleted", &error)
                    }
                    other => other,
                })?,
                InstallStep::Kustomize(Kustomization::Loaded { resources, rest }) => {
                    let made = kubernetes.kustomize(resources, self.fill(rest.clone(), None).await?).await?;
                    objects.journal.iter().try_for_each(|journal| journal.admit(&made))?;
                    objects.apply(&made).await?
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
    pub(crate) async fn install_target(&self, plan: &Plan) -> Result<(), StepError> {
        let (kubernetes, (target, _)) = (self.kubernetes()?, plan.target.as_ref().context("there is no target")?);
        let certificates = target.certificates.as_ref().filter(|_| plan.scenario.etcd.tls != Tls::None);
        if let Some(certificates) = certificates.filter(|all| !all.generated && !self.pki.has_filled_a_secret()) {
            self.issue_secrets(&certificates.secrets, &Rotation::default()).await?;
        }
        self.carry_out(plan, &target.install).await?;
        // Steps in Rust are not known yet.
        if plan.steps.is_empty() || plan.steps.iter().any(|step| matches!(step.step, Step::Cluster(_))) {
            let installed =
                kubernetes.objects_with_kinds().await?.iter().flat_map(|(_, object)| object.uid()).collect();
            kubernetes.installed.get_or_init(|| installed);
        }
        if target
            .create
            .iter()
            .any(|step| matches!(step, InstallStep::Helm(_) | InstallStep::Kustomize(_) | InstallStep::Run(_)))
        {
            // A first download is not the target's time.
            kubernetes.cluster.images.kubectl_folder(&kubernetes.cluster.version).await?;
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
}
