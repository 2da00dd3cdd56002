//! What an administrator does to nodes and pods.

use super::api::{brief, status_of};
use super::cluster::Cluster;
use super::pods;
use crate::{Stop, wait};
use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, EvictParams, ListParams};
use kube::{Api, ResourceExt};
use quorate_spec::{NAMESPACE, Shutdown};
use std::time::Duration;
use testcontainers::bollard::query_parameters::StopContainerOptionsBuilder;

const DRAIN_LIMIT: Duration = Duration::from_mins(3);
const BOOT_LIMIT: Duration = Duration::from_mins(3);
const API_LIMIT: Duration = Duration::from_secs(10);
const SHUTDOWN_SECONDS: i32 = 100;

impl Cluster {
    fn nodes(&self) -> Api<Node> {
        Api::all(self.objects.client.clone())
    }

    /// Every node runs and the API server answers, but for what is on the nodes in `stopped`.
    pub async fn check(&self, stopped: &[String]) -> Result<()> {
        for node in self.record.nodes.iter().filter(|node| !stopped.contains(&node.name)) {
            ensure!(
                self.docker.is_running(&node.name).await?,
                "the node {} has stopped, and no step stopped it",
                node.name
            );
        }
        if !stopped.contains(&self.record.nodes[0].name) {
            wait::until("the API server to answer", API_LIMIT, || async {
                Ok(self.nodes().get(&self.record.nodes[0].name).await?)
            })
            .await?;
        }
        Ok(())
    }

    /// Deletes a pod whose processes are already dead.
    pub async fn delete_pod(&self, name: &str) -> Result<()> {
        let pods: Api<Pod> = Api::namespaced(self.objects.client.clone(), NAMESPACE);
        pods.delete(name, &DeleteParams::default().grace_period(0))
            .await
            .map_err(brief)
            .with_context(|| format!("cannot delete {name}"))?;
        Ok(())
    }

    /// Returns the node's exit status.
    pub async fn stop_node(&self, node: &str, how: Shutdown) -> Result<i64> {
        ensure!(self.docker.is_running(node).await?, "{node} is already stopped");
        match how {
            Shutdown::PowerCut => self.docker.api.kill_container(node, None).await?,
            Shutdown::Graceful => {
                self.docker
                    .api
                    .stop_container(node, Some(StopContainerOptionsBuilder::new().t(SHUTDOWN_SECONDS).build()))
                    .await?
            }
        }
        self.docker.exit_of(node).await
    }

    /// Starts a node unless it runs.
    pub async fn start_node(&self, node: &str) -> Result<()> {
        if self.docker.is_running(node).await? { Ok(()) } else { self.docker.start(node).await }
    }

    /// Waits for the kubelet of a node that was `started` then.
    pub async fn await_node(&self, node: &str, started: jiff::Timestamp) -> Result<()> {
        let leases: Api<Lease> = Api::namespaced(self.objects.client.clone(), "kube-node-lease");
        // The Ready condition outlives a short restart, so only a new heartbeat shows that the kubelet is back.
        wait::until(&format!("{node} to come back"), BOOT_LIMIT, || async {
            let renewed = leases.get(node).await?.spec.and_then(|spec| spec.renew_time);
            ensure!(renewed.is_some_and(|time| time.0 > started), "its kubelet has sent no heartbeat");
            ensure!(pods::node_is_ready(&self.nodes().get(node).await?), "it is not ready");
            Ok(())
        })
        .await
    }

    pub async fn cordon(&self, node: &str, cordoned: bool) -> Result<()> {
        if cordoned { self.nodes().cordon(node).await } else { self.nodes().uncordon(node).await }.map_err(brief)?;
        Ok(())
    }

    /// Evicts as `kubectl drain --ignore-daemonsets --force` does, and returns the pods' names. A disruption budget
    /// that never allows an eviction is the system's failure.
    pub async fn evict_all(&self, node: &str) -> Result<Vec<String>, Stop> {
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        let mut all = Api::<Pod>::all(self.objects.client.clone()).list(&on_node).await?.items;
        all.retain(|pod| !pods::is_owned_by(pod, "DaemonSet") && !pods::is_owned_by(pod, "Node"));
        try_join_all(all.iter().map(|pod| self.evict(pod))).await?;
        Ok(all.iter().map(ResourceExt::name_any).collect())
    }

    async fn evict(&self, pod: &Pod) -> Result<(), Stop> {
        let (api, name): (Api<Pod>, _) =
            (Api::namespaced(self.objects.client.clone(), &pod.namespace().unwrap_or_default()), pod.name_any());
        let gone = wait::until(&name, DRAIN_LIMIT, || async {
            let now = match api.get_opt(&name).await {
                Ok(now) => now.filter(|now| now.uid() == pod.uid()),
                Err(error) => return Ok(Err(error)),
            };
            let Some(now) = now else { return Ok(Ok(())) };
            if now.metadata.deletion_timestamp.is_none() {
                match api.evict(&name, &EvictParams::default()).await {
                    Err(error) if status_of(&error) == Some(429) => return Err(brief(error)),
                    Err(error) if !matches!(status_of(&error), Some(404 | 409)) => return Ok(Err(error)),
                    _ => {}
                }
            }
            anyhow::bail!("it is still terminating")
        });
        Ok(gone
            .await
            .map_err(|last| Stop::late("drain", format!("{name} to be evicted within {DRAIN_LIMIT:?}"), &last))?
            .map_err(brief)?)
    }
}
