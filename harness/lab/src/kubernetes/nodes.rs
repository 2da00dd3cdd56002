//! Stopping, starting, cordoning and tainting nodes.

use super::{Cluster, KubeApi, api_error, eviction, pods, volumes};
use crate::backend::{EvictionLimits, LocalVolume, Node, NodeControl};
use crate::host::wait;
use crate::record::{Member, StepError};
use anyhow::{Result, ensure};
use async_trait::async_trait;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Taint;
use kube::api::{Patch, PatchParams};
use quorate_spec::{Nodes, Shutdown};
use serde_json::json;
use std::time::Duration;
use testcontainers::bollard::query_parameters::StopContainerOptionsBuilder;

const BOOT_LIMIT: Duration = Duration::from_mins(3);
const TAINT_LIMIT: Duration = Duration::from_secs(10);
/// How long a node gets to shut down before Docker kills it.
const SHUTDOWN_SECONDS: i32 = 100;

#[async_trait(?Send)]
impl NodeControl for Cluster {
    fn list(&self, which: Nodes) -> Result<Vec<Node>> {
        let is_chosen = |node: &&Node| match which {
            Nodes::All => true,
            Nodes::Workers => node.worker,
            Nodes::ControlPlane => self.api.policy.runs_control_plane(node),
        };
        let nodes: Vec<Node> = self.nodes.iter().filter(is_chosen).cloned().collect();
        ensure!(!nodes.is_empty(), "the cluster has no such nodes");
        Ok(nodes)
    }

    fn has_power_control(&self) -> bool {
        self.provider.can_access_nodes()
    }

    fn check_may_lose(&self, node: &str) -> Result<()> {
        let is_worker = self.nodes.iter().any(|known| known.name == node && self.is_only_worker(known));
        ensure!(
            is_worker || self.api.policy.may_use_control_plane(),
            "{node} is not a worker outside the control plane, and Quorate needs the control plane to undo its faults"
        );
        Ok(())
    }

    async fn exit_status(&self, node: &str) -> Result<Option<i64>> {
        let docker = self.images.docker()?;
        Ok(if docker.is_running(node).await? { None } else { Some(docker.wait_for_exit(node).await?) })
    }

    async fn stop(&self, node: &str, how: Shutdown) -> Result<()> {
        let docker = self.images.docker()?;
        match how {
            Shutdown::PowerCut => docker.api.kill_container(node, None).await?,
            Shutdown::Graceful => {
                let options = StopContainerOptionsBuilder::new().t(SHUTDOWN_SECONDS).build();
                docker.api.stop_container(node, Some(options)).await?;
            }
        }
        docker.wait_for_exit(node).await.map(drop)
    }

    async fn start(&self, node: &str) -> Result<()> {
        self.images.docker()?.start_unless_running(node).await
    }

    async fn await_kubelet(&self, node: &str, started: jiff::Timestamp) -> Result<()> {
        let heartbeats = self.api.in_namespace::<Lease>("kube-node-lease");
        // The Ready condition stays true through a short restart, so only a new heartbeat shows that the kubelet is back.
        wait::until(&format!("{node} to come back"), BOOT_LIMIT, || async {
            let renewed = heartbeats.get(node).await?.spec.and_then(|spec| spec.renew_time);
            ensure!(renewed.is_some_and(|time| time.0 > started), "its kubelet has sent no heartbeat");
            ensure!(pods::node_is_ready(&self.api.nodes().get(node).await?), "it is not ready");
            Ok(())
        })
        .await
    }

    async fn local_volumes(&self, node: &str) -> Result<Vec<LocalVolume>> {
        volumes::on_node(&self.api, node).await
    }

    async fn remove(&self, node: &str) -> Result<()> {
        volumes::remove_node(&self.api, node).await
    }

    async fn delete_local_volumes(&self, node: &str) -> Result<()> {
        volumes::delete_on_node(&self.api, node).await
    }

    async fn check_may_cordon(&self, node: &str) -> Result<()> {
        if !self.api.policy.may_uncordon(node).await {
            ensure!(!self.is_cordoned(node).await?, "someone else has already cordoned {node}");
        }
        Ok(())
    }

    async fn is_cordoned(&self, node: &str) -> Result<bool> {
        Ok(pods::node_is_cordoned(&self.api.nodes().get(node).await.map_err(api_error)?))
    }

    async fn set_cordoned(&self, node: &str, cordoned: bool) -> Result<()> {
        if cordoned {
            self.api.nodes().cordon(node).await.map_err(api_error)?;
        } else if self.api.policy.may_uncordon(node).await {
            self.api.nodes().uncordon(node).await.map_err(api_error)?;
        }
        Ok(())
    }

    async fn is_rolled(&self, node: &str) -> Result<bool> {
        Ok(self.api.policy.may_use_all_namespaces() || !eviction::evictable_pods(&self.api, node).await?.is_empty())
    }

    async fn evict_pods(&self, node: &str, limits: EvictionLimits) -> Result<Vec<String>, StepError> {
        eviction::evict_pods(&self.api, node, limits).await
    }

    async fn disruption_budgets(&self, members: &[Member]) -> Result<Vec<String>> {
        eviction::disruption_budgets(&self.api, members).await
    }

    async fn has_taint(&self, node: &str, taint: &Taint) -> Result<bool> {
        let node = self.api.nodes().get(node).await?;
        Ok(pods::taints_of(&node).any(|other| is_same_taint(other, taint)))
    }

    async fn set_taint(&self, node: &str, taint: &Taint, present: bool) -> Result<()> {
        set_taint(&self.api, node, taint, present).await
    }
}

fn is_same_taint(left: &Taint, right: &Taint) -> bool {
    left.key == right.key && left.effect == right.effect
}

/// Adds a taint to a node, or removes it. Kubernetes also changes a node's taints, so the write is conditional on the
/// node's resource version, and is repeated after a conflict.
pub(crate) async fn set_taint(kube: &KubeApi, node: &str, taint: &Taint, present: bool) -> Result<()> {
    let nodes = kube.nodes();
    wait::until(&format!("the taints of {node} to change"), TAINT_LIMIT, || async {
        let current = nodes.get(node).await?;
        let mut taints: Vec<&Taint> = pods::taints_of(&current).filter(|other| !is_same_taint(other, taint)).collect();
        if present {
            taints.push(taint);
        }
        let version = &current.metadata.resource_version;
        let patch = json!({"metadata": {"resourceVersion": version}, "spec": {"taints": taints}});
        nodes.patch(node, &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    })
    .await
}
