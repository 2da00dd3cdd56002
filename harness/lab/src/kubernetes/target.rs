//! Installing a target, and running the steps in its file.

use super::claims::{self, MemberStorage};
use super::credentials::CredentialSource;
use super::error::StuckDeleting;
use super::objects::await_object;
use super::{KubernetesBackend, cert_manager, leftovers, object_store, placement, remember_secrets, setup_error};
use crate::backend::values::fill;
use crate::backend::{ObjectControl, ObjectStore, PodImage, TargetControl};
use crate::etcd::LiveService;
use crate::faults::issue_secrets;
use crate::images::Image;
use crate::record::StepError;
use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::future::BoxFuture;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::ResourceExt;
use kube::api::ListParams;
use quorate_spec::{
    ClusterAction, InstallStep, Kustomization, ObjectWait, Plan, Rotation, Source, Step, StepImage, Tls,
};
use serde_json::Value;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// Installs the target, and asks it for an etcd cluster.
pub(super) async fn install(lab: &KubernetesBackend, plan: &Plan) -> Result<(), StepError> {
    let cluster = &lab.cluster;
    let target = plan.target_definition().context("there is no target")?;
    if let Some(certificates) = &target.certificates
        && plan.scenario.etcd.tls != Tls::None
        && !certificates.generated
        && !lab.context.pki.has_installed_a_secret()
    {
        issue_secrets(lab, &certificates.secrets, &Rotation::default()).await?;
    }
    let mut step_images = plan.steps.iter().filter_map(|planned| planned.step.info(plan.scenario.lab).image);
    if target.object_store || step_images.any(|image| matches!(image, StepImage::ObjectStore)) {
        lab.object_store().await?;
    }
    if !target.cert_manager.is_empty() {
        cert_manager::install(&cluster.api, &target.cert_manager).await.context("cannot install cert-manager")?;
    }
    lab.run_steps(plan, &target.install).await?;

    // A scenario that is written in Rust has no steps in its plan, so assume that it may delete the etcd cluster.
    let may_delete_cluster = plan.steps.is_empty()
        || plan.steps.iter().any(|step| matches!(step.step, Step::Cluster(ClusterAction::Delete)));
    if may_delete_cluster {
        let uids = leftovers::current_uids(&cluster.api).await?;
        lab.uids_before_create.get_or_init(|| uids);
    }
    let runs_program =
        |step: &InstallStep| matches!(step, InstallStep::Helm(_) | InstallStep::Kustomize(_) | InstallStep::Run(_));
    if target.create.iter().any(runs_program) {
        // Download `kubectl` now, so that the download does not count towards the target's start-up time.
        cluster.images.kubectl_folder(&cluster.version).await?;
    }
    lab.create_started.get_or_init(Instant::now);
    lab.run_steps(plan, &target.create).await?;
    match CredentialSource::for_plan(plan, &cluster.api) {
        Some(credentials) => credentials.await_usable(&lab.context.etcd).await,
        None => Ok(()),
    }
}

/// Runs one step of the target's file, which is `source`.
async fn run_step(lab: &KubernetesBackend, step: &InstallStep, source: &Source) -> Result<(), StepError> {
    let kube = &lab.cluster.api;
    let programs = &lab.host_programs;
    match step {
        InstallStep::Apply(manifest) => kube.apply(&fill(lab, manifest.objects().to_vec(), None).await?).await?,
        InstallStep::Patch(patch) => kube.patch(patch, fill(lab, patch.merge.clone(), None).await?.into()).await?,
        InstallStep::Delete(manifest) => {
            match kube.delete(&fill(lab, manifest.objects().to_vec(), None).await?).await {
                Err(error) if error.is::<StuckDeleting>() => {
                    return Err(StepError::late("target", "the target's object to go once it is deleted", &error));
                }
                outcome => outcome?,
            }
        }
        InstallStep::Kustomize(Kustomization::Loaded { resources, rest }) => {
            let objects = programs.kustomize(resources, fill(lab, rest.clone(), None).await?).await?;
            kube.policy.check_generated_objects(&objects)?;
            kube.apply(&objects).await?;
        }
        InstallStep::Kustomize(_) => unreachable!("the loader converts every kustomization to `Loaded`"),
        InstallStep::Helm(chart) => {
            kube.policy.prepare_namespace(chart.namespace.as_deref().unwrap_or(kube.namespace())).await?;
            programs.helm_install(chart, fill(lab, chart.values.clone(), None).await?).await?;
        }
        InstallStep::HelmUninstall(release) => programs.helm_uninstall(release).await?,
        InstallStep::Wait(wanted) => {
            await_object(kube, &ObjectWait { name: fill(lab, wanted.name.clone(), None).await?, ..wanted.clone() })
                .await?;
        }
        InstallStep::Run(words) => programs.run(&fill(lab, words.clone(), None).await?, source).await?,
    }
    Ok(())
}

/// Returns the members' storage. Fails if a member mounts a claim that is older than the scenario.
async fn new_member_storage(lab: &KubernetesBackend, plan: &Plan) -> Result<MemberStorage> {
    let target = plan.target_definition().context("there is no target")?;
    let storage = MemberStorage::read(&lab.cluster.api, &target.members).await?;
    storage.check_is_new(&lab.initial_objects.ids())?;
    Ok(storage)
}

#[async_trait(?Send)]
impl TargetControl for KubernetesBackend {
    async fn run_steps(&self, plan: &Plan, steps: &[InstallStep]) -> Result<(), StepError> {
        let source = &plan.target.as_ref().context("there is no target")?.source;
        for step in steps {
            run_step(self, step, source).await?;
        }
        Ok(())
    }

    async fn choose_etcd(&self, plan: &Plan, version: &str) -> Result<()> {
        self.use_etcd_release(plan, Some(version)).await
    }

    async fn run_program(&self, plan: &Plan, words: &[String]) -> Result<()> {
        remember_secrets(&self.cluster.api).await;
        self.host_programs.run(&fill(self, words.to_vec(), None).await?, &plan.source).await
    }

    fn client_service(&self) -> Option<&LiveService> {
        self.client_service.as_ref()
    }

    async fn object_store(&self) -> Result<&ObjectStore> {
        self.object_store.get_or_try_init(|| object_store::start(self)).await.context("cannot start the S3 store")
    }

    async fn count_backup(&self) {
        let mut values = self.values.lock().await;
        let number = values.entry("backup.number".to_owned()).or_default();
        *number = (number.parse().unwrap_or(0_u32) + 1).to_string();
    }

    async fn member_claims(&self, plan: &Plan) -> Result<BTreeSet<String>> {
        Ok(new_member_storage(self, plan).await?.claim_uids())
    }

    fn member_claims_later(&self, plan: &Plan) -> Result<BoxFuture<'static, Result<BTreeSet<String>>>> {
        let target = plan.target_definition().context("there is no target")?;
        Ok(Box::pin(claims::mounted_uids(self.cluster.api.clone(), target.members.clone())))
    }

    async fn volumes_to_destroy(&self, plan: &Plan) -> Result<Vec<String>> {
        let storage = new_member_storage(self, plan).await?;
        storage.volumes_to_destroy(&self.cluster.api).await
    }

    async fn delete_claims(&self, volumes: &[String]) -> Result<()> {
        let initial = self.initial_objects.ids();
        claims::delete_all(&self.cluster.api, &initial, volumes).await
    }

    fn time_since_create(&self) -> Duration {
        self.create_started.get().map_or(Duration::ZERO, Instant::elapsed)
    }

    async fn wait_for_setup_error(&self, plan: &Plan) -> anyhow::Error {
        match plan.target_definition() {
            Some(target) => setup_error::wait_for_setup_error(self, &target.members).await,
            None => std::future::pending().await,
        }
    }

    async fn describe_unmatched_pods(&self, plan: &Plan) -> Result<String> {
        let target = plan.target_definition().context("there is no member")?;
        let pods = setup_error::scenario_pods(&self.cluster.api).await?;
        Ok(setup_error::describe_unmatched(&pods, &target.members, self.cluster.api.namespace()))
    }

    async fn leftovers(&self) -> Result<Vec<String>> {
        let uids_before_create = self.uids_before_create.get().context("the cluster was not deleted")?;
        leftovers::find(&self.cluster.api, uids_before_create).await
    }

    async fn why_leftovers_may_be_unseen(&self) -> Result<Option<String>> {
        self.cluster.api.policy.why_target_reaches_further().await
    }

    async fn network_policies(&self) -> Result<Vec<(String, Value)>> {
        let kube = &self.cluster.api;
        let describe = |policy: NetworkPolicy| {
            let other_namespace = policy.namespace().filter(|namespace| namespace != kube.namespace());
            let prefix = other_namespace.map(|namespace| namespace + "/").unwrap_or_default();
            Ok((format!("NetworkPolicy {prefix}{}", policy.name_any()), serde_json::to_value(policy)?))
        };
        kube.list_allowed(&ListParams::default()).await?.into_iter().map(describe).collect()
    }

    async fn placement_problem(&self) -> Result<Option<String>> {
        placement::problem(&self.cluster.api, &self.context.view.members()).await
    }

    fn pod_images(&self) -> Vec<PodImage> {
        let describe = |image: Image| PodImage { name_and_id: image.to_string(), name: image.name };
        self.pod_images.available().into_iter().map(describe).collect()
    }

    fn check_pod_images(&self) -> Result<()> {
        self.pod_images.check()
    }
}
