//! Deleting pods, and scaling Deployments.

use super::{Cluster, KubeApi, KubernetesBackend, SYSTEM_NAMESPACE, api_error, start_script};
use crate::backend::{DNS_PROGRAM, Deployment, PodControl, PodTracker, Shell, StartScript};
use crate::host::wait;
use crate::record::Member;
use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::core::Selector;
use kube::{Api, ResourceExt};
use quorate_spec::suggest;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

const SCALE_LIMIT: Duration = Duration::from_mins(2);

#[async_trait(?Send)]
impl PodControl for KubernetesBackend {
    async fn delete(&self, pod: &Member, grace_seconds: Option<u32>) -> Result<()> {
        let options = DeleteParams { grace_period_seconds: grace_seconds, ..DeleteParams::default() };
        let deleted = self.cluster.api.in_namespace::<Pod>(&pod.namespace).delete(&pod.name, &options).await;
        deleted.map(drop).map_err(api_error).with_context(|| format!("cannot delete {}", pod.name))
    }

    async fn live_uid(&self, pod: &Member) -> Result<Option<String>> {
        let found = self.cluster.api.in_namespace::<Pod>(&pod.namespace).get_opt(&pod.name).await?;
        Ok(found.filter(|pod| pod.metadata.deletion_timestamp.is_none()).and_then(|pod| pod.uid()))
    }

    async fn start_script(&self, member: &Member) -> Result<StartScript> {
        start_script::of(self, member).await
    }

    async fn find_deployment(&self, name: &str) -> Result<Deployment> {
        let candidates = stoppable_deployments(&self.cluster.api, name).await?;
        let matching: Vec<_> = candidates.iter().filter(|deployment| deployment.name_any() == name).collect();
        match matching[..] {
            [only] => Ok(Deployment {
                namespace: only.namespace().unwrap_or_default(),
                name: name.to_owned(),
                replicas: only.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1),
            }),
            [] => bail!(
                "there is no Deployment `{name}`; {}",
                suggest(name, candidates.iter().map(ResourceExt::name_any))
            ),
            _ => bail!("{} namespaces have a Deployment `{name}`", matching.len()),
        }
    }

    async fn scale(&self, deployment: &Deployment, replicas: i32) -> Result<()> {
        set_replicas(&self.cluster.api.in_namespace(&deployment.namespace), &deployment.name, replicas).await
    }

    async fn await_replicas(&self, deployment: &Deployment, replicas: i32) -> Result<()> {
        let deployments = self.cluster.api.in_namespace::<apps::Deployment>(&deployment.namespace);
        let pods = self.cluster.api.in_namespace::<Pod>(&deployment.namespace);
        wait::until(&format!("{} to have {replicas} pods", deployment.name), SCALE_LIMIT, || async {
            let current = deployments.get(&deployment.name).await?;
            let selector = Selector::try_from(current.spec.context("it has no spec")?.selector)?;
            let existing = pods.list(&ListParams::default().labels_from(&selector)).await?.items.len();
            let ready = current.status.and_then(|status| status.ready_replicas).unwrap_or(0);
            ensure!(
                existing == replicas as usize && ready == replicas,
                "it has {existing}, of which {ready} are ready"
            );
            Ok(())
        })
        .await
    }

    fn tracker(&self) -> Arc<dyn PodTracker> {
        Arc::new(ClusterPodTracker { cluster: self.cluster.clone(), etcd_container: self.etcd_container.clone() })
    }
}

/// Returns the Deployments among which to look for `name`. A scenario that is confined to its namespace can still name
/// CoreDNS, because that step is allowed only with `--allow-dns`.
async fn stoppable_deployments(kube: &KubeApi, name: &str) -> Result<Vec<apps::Deployment>> {
    if name == DNS_PROGRAM && !kube.policy.may_use_all_namespaces() {
        return Ok(vec![kube.in_namespace(SYSTEM_NAMESPACE).get(name).await?]);
    }
    kube.list_allowed(&ListParams::default()).await
}

pub(crate) async fn set_replicas(deployments: &Api<apps::Deployment>, name: &str, replicas: i32) -> Result<()> {
    deployments.patch(name, &PatchParams::default(), &Patch::Merge(json!({"spec": {"replicas": replicas}}))).await?;
    Ok(())
}

struct ClusterPodTracker {
    cluster: Arc<Cluster>,
    etcd_container: String,
}

#[async_trait]
impl PodTracker for ClusterPodTracker {
    fn etcd_container(&self) -> &str {
        &self.etcd_container
    }

    async fn node_shell(&self, node: &str) -> Result<Option<Arc<dyn Shell>>> {
        let is_running = self.cluster.images.docker()?.is_running(node).await?;
        Ok(if is_running { Some(self.cluster.shell(node).await?) } else { None })
    }
}
