//! The target: the operator, chart or manifests that run etcd on Kubernetes.

use super::ObjectStore;
use crate::etcd::LiveService;
use crate::record::StepError;
use anyhow::Result;
use async_trait::async_trait;
use futures::future::BoxFuture;
use quorate_spec::{InstallStep, Plan};
use serde_json::Value;
use std::collections::BTreeSet;
use std::time::Duration;

/// An image that one of the scenario's pods has used.
pub struct PodImage {
    pub name: String,
    /// The name and the ID, as reports show them.
    pub name_and_id: String,
}

#[async_trait(?Send)]
pub trait TargetControl {
    /// Runs steps from the target's file.
    async fn run_steps(&self, plan: &Plan, steps: &[InstallStep]) -> Result<(), StepError>;

    /// Loads this release of etcd, and makes `$(image.etcd)` and `$(etcd.version)` refer to it.
    async fn choose_etcd(&self, plan: &Plan, version: &str) -> Result<()>;

    /// Runs a program on this machine against the cluster. Fills in the `$(name)` values of `words`.
    async fn run_program(&self, plan: &Plan, words: &[String]) -> Result<()>;

    /// Returns `None` if the target names no client Service.
    fn client_service(&self) -> Option<&LiveService>;

    /// Returns the S3 store, and starts it if it has not been started.
    async fn object_store(&self) -> Result<&ObjectStore>;

    /// Adds one to `$(backup.number)`.
    async fn count_backup(&self);

    /// Returns the UIDs of the claims that the members mount. Fails if one of them is older than the scenario.
    async fn member_claims(&self, plan: &Plan) -> Result<BTreeSet<String>>;

    /// Returns a future for another task, which reads the UIDs of the members' claims only once it is awaited.
    fn member_claims_later(&self, plan: &Plan) -> Result<BoxFuture<'static, Result<BTreeSet<String>>>>;

    /// Returns the names of the members' PersistentVolumes. Fails if a member mounts a claim that is older than the
    /// scenario, or has storage that [`Self::delete_claims`] would not destroy.
    async fn volumes_to_destroy(&self, plan: &Plan) -> Result<Vec<String>>;

    /// Deletes the PersistentVolumeClaims in the scenario's namespace, and the pods that mount them. Spares the S3 store
    /// and whatever is older than the scenario. Waits until the claims and `volumes` are gone.
    async fn delete_claims(&self, volumes: &[String]) -> Result<()>;

    /// Returns the time since the target's `create` steps began, or zero if they have not begun.
    fn time_since_create(&self) -> Duration;

    /// Waits until the lab is unreachable, an image is missing, or the target's file does not match the pods, and
    /// returns that problem. If no such problem occurs, the call never returns.
    async fn wait_for_setup_error(&self, plan: &Plan) -> anyhow::Error;

    /// Describes the pods that exist. The text is for the error that says that no pod is a member.
    async fn describe_unmatched_pods(&self, plan: &Plan) -> Result<String>;

    /// Returns the objects that the target has left behind after its cluster was deleted.
    async fn leftovers(&self) -> Result<Vec<String>>;

    /// Returns why the target may have created objects where [`Self::leftovers`] does not look, or `None` if it cannot.
    async fn why_leftovers_may_be_unseen(&self) -> Result<Option<String>>;

    /// Returns the NetworkPolicies of every namespace that the scenario may use, each as `NetworkPolicy name` and its
    /// content.
    async fn network_policies(&self) -> Result<Vec<(String, Value)>>;

    /// Returns why the members are not reliably on different nodes, or `None` if they are.
    async fn placement_problem(&self) -> Result<Option<String>>;

    fn pod_images(&self) -> Vec<PodImage>;

    /// Fails if a pod's image could not be loaded, which would explain any failure of the target.
    fn check_pod_images(&self) -> Result<()>;
}
