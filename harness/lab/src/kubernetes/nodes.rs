//! What an administrator does to nodes and pods.

use super::api::{api_error, status_of};
use super::cluster::Cluster;
use super::pods;
use crate::existing::Undo;
use crate::host::wait;
use crate::record::{Member, StepError};
use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{DeleteParams, EvictParams, ListParams};
use kube::core::{Selector, SelectorExt};
use kube::{Api, ResourceExt};
use quorate_spec::Shutdown;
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
        for node in self.nodes.iter().filter(|node| !stopped.contains(&node.name)) {
            let Some(docker) = &self.images.docker else { break };
            ensure!(
                docker.is_running(&node.name).await?,
                "the node {} has stopped, as when Docker restarts; no step stopped it",
                node.name
            );
        }
        if !stopped.contains(&self.nodes[0].name) {
            let ask = || async { self.nodes().get(&self.nodes[0].name).await.map_err(api_error) };
            wait::until("the API server to answer", API_LIMIT, ask).await?;
        }
        Ok(())
    }

    /// Deletes a pod, with these seconds of grace or else its own.
    pub async fn delete_pod(&self, Member { name, namespace, .. }: &Member, grace: Option<u32>) -> Result<()> {
        let pods: Api<Pod> = Api::namespaced(self.objects.client.clone(), namespace);
        pods.delete(name, &DeleteParams { grace_period_seconds: grace, ..DeleteParams::default() })
            .await
            .map_err(api_error)
            .with_context(|| format!("cannot delete {name}"))?;
        Ok(())
    }

    /// Kills every process of a pod that was deleted by force, so that none of them can meet a later scenario.
    pub(crate) async fn end_pod(&self, node: &str, uid: &str) -> Result<()> {
        let find = format!("grep -ls 'pod{}' /proc/[0-9]*/cgroup | cut -d/ -f3", uid.replace('-', "."));
        self.shell(node).await?.run(&format!("kill -KILL $({find}) 2>/dev/null || true")).await.map(drop)
    }

    /// Fails for a user's control plane, without which nothing could be undone.
    pub fn may_lose(&self, node: &str) -> Result<()> {
        let is_worker = self.nodes.iter().any(|known| known.name == node && known.worker);
        ensure!(is_worker || !self.is_users(), "{node} is no worker, and without it nothing could be undone");
        Ok(())
    }

    /// Returns the node's exit status.
    pub async fn stop_node(&self, node: &str, how: Shutdown) -> Result<i64> {
        ensure!(self.images.docker()?.is_running(node).await?, "{node} is already stopped");
        self.may_lose(node)?;
        self.objects.record_undo(Undo::Start { node: node.to_owned() }).await?;
        match how {
            Shutdown::PowerCut => self.images.docker()?.api.kill_container(node, None).await?,
            Shutdown::Graceful => {
                self.images
                    .docker()?
                    .api
                    .stop_container(node, Some(StopContainerOptionsBuilder::new().t(SHUTDOWN_SECONDS).build()))
                    .await?
            }
        }
        self.images.docker()?.exit_of(node).await
    }

    /// Starts a node unless it runs.
    pub async fn start_node(&self, node: &str) -> Result<()> {
        self.images.docker()?.start_unless_running(node).await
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

    /// A user's node that someone else has cordoned is never uncordoned.
    pub async fn cordon(&self, node: &str, cordoned: bool) -> Result<()> {
        let undo = Undo::Uncordon { node: node.to_owned() };
        if let Some(journal) = &self.objects.journal
            && !journal.has(&undo).await
        {
            if !cordoned {
                return Ok(());
            }
            let spec = self.nodes().get(node).await.map_err(api_error)?.spec;
            ensure!(spec.is_none_or(|spec| spec.unschedulable != Some(true)), "{node} is cordoned already");
            journal.add(undo).await?;
        }
        if cordoned { self.nodes().cordon(node).await } else { self.nodes().uncordon(node).await }
            .map_err(api_error)?;
        Ok(())
    }

    /// Those that `kubectl drain --ignore-daemonsets --force` would evict, as far as they are the lab's.
    pub async fn evictable(&self, node: &str) -> Result<Vec<Pod>> {
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        let mut all = self.objects.ours::<Pod>().list(&on_node).await?.items;
        all.retain(|pod| !pods::is_owned_by(pod, "DaemonSet") && !pods::is_owned_by(pod, "Node"));
        Ok(all)
    }

    /// Returns the names of the PodDisruptionBudgets that select any of these members.
    pub async fn disruption_budgets(&self, members: &[Member]) -> Result<Vec<String>> {
        let is_member = |pod: &Pod| {
            members
                .iter()
                .any(|member| member.name == pod.name_any() && pod.namespace().as_ref() == Some(&member.namespace))
        };
        let mut pods = self.objects.ours::<Pod>().list(&ListParams::default()).await?.items;
        pods.retain(is_member);
        let mut names = Vec::new();
        for budget in self.objects.ours::<PodDisruptionBudget>().list(&ListParams::default()).await? {
            let Some(selector) = budget.spec.as_ref().and_then(|spec| spec.selector.clone()) else { continue };
            let selector = Selector::try_from(selector)?;
            if pods.iter().any(|pod| pod.namespace() == budget.namespace() && selector.matches(pod.labels())) {
                names.push(budget.name_any());
            }
        }
        Ok(names)
    }

    /// Returns the names of the pods that went. A disruption budget that never allows an eviction is the system's
    /// failure, unless there is `patience` to run out first.
    pub async fn evict_all(&self, node: &str, patience: Option<Duration>) -> Result<Vec<String>, StepError> {
        let all = self.evictable(node).await?;
        let evicted = try_join_all(all.iter().map(|pod| self.evict(pod, patience))).await?;
        Ok(all.iter().zip(evicted).filter(|(_, evicted)| *evicted).map(|(pod, _)| pod.name_any()).collect())
    }

    /// Returns whether it is gone.
    async fn evict(&self, pod: &Pod, patience: Option<Duration>) -> Result<bool, StepError> {
        let began = std::time::Instant::now();
        let gave_up = || patience.is_some_and(|patience| began.elapsed() >= patience);
        let (api, name): (Api<Pod>, _) =
            (Api::namespaced(self.objects.client.clone(), &pod.namespace().unwrap_or_default()), pod.name_any());
        let gone = wait::within(&name, DRAIN_LIMIT, || async {
            let now = match api.get_opt(&name).await {
                Ok(now) => now.filter(|now| now.uid() == pod.uid()),
                Err(error) => return Ok(Err(error)),
            };
            let Some(now) = now else { return Ok(Ok(true)) };
            if now.metadata.deletion_timestamp.is_none() {
                match api.evict(&name, &EvictParams::default()).await {
                    Err(error) if status_of(&error) == Some(429) && gave_up() => return Ok(Ok(false)),
                    Err(error) if status_of(&error) == Some(429) => return Err(api_error(error)),
                    Err(error) if !matches!(status_of(&error), Some(404 | 409)) => return Ok(Err(error)),
                    _ => {}
                }
            }
            anyhow::bail!("it is still terminating")
        });
        Ok(gone
            .await
            .map_err(|last| StepError::late("drain", format!("{name} to be evicted within {DRAIN_LIMIT:?}"), &last))?
            .map_err(api_error)?)
    }
}
