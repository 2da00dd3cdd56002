//! The nodes of a Kubernetes cluster.

use crate::record::{Member, StepError};
use anyhow::Result;
use async_trait::async_trait;
use k8s_openapi::api::core::v1::Taint;
use quorate_spec::{Nodes, Plan, Shutdown};
use serde::{Deserialize, Serialize};
use std::net::IpAddr;
use std::time::Duration;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    /// Its name in Kubernetes, which is also the name of its container if it has one.
    pub name: String,
    pub address: IpAddr,
    /// Its address in the other IP family, if it is known to have one.
    pub second_address: Option<IpAddr>,
    pub worker: bool,
}

impl Node {
    /// Returns the node's address in each IP family, the primary address first.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> + use<> {
        std::iter::once(self.address).chain(self.second_address)
    }
}

/// A PersistentVolume that only one node can mount.
pub struct LocalVolume {
    pub name: String,
    /// The folder on the node that was made for this volume alone, if there is one.
    pub own_folder: Option<String>,
}

/// How long a drain waits for each pod.
#[derive(Clone, Copy)]
pub struct EvictionLimits {
    /// The check `drain` fails if the pod is still there after this time.
    pub fail_after: Duration,
    /// The drain leaves the pod alone if a PodDisruptionBudget still refuses its eviction after this time.
    pub give_up_after: Option<Duration>,
}

impl Default for EvictionLimits {
    fn default() -> Self {
        Self { fail_after: Duration::from_mins(3), give_up_after: None }
    }
}

impl EvictionLimits {
    /// A PodDisruptionBudget rightly refuses an eviction until the member before is back. So the drain waits for as long
    /// as the scenario lets a member take.
    pub fn for_plan(plan: &Plan, give_up_after: Option<Duration>) -> Self {
        let least = Self::default().fail_after + give_up_after.unwrap_or_default();
        Self { fail_after: least.max(plan.longest_deadline()), give_up_after }
    }
}

/// No method here writes to the clean-up journal. The fault driver writes the entry before it changes a node.
#[async_trait(?Send)]
pub trait NodeControl {
    /// Returns the chosen nodes. Fails if there are none.
    fn list(&self, which: Nodes) -> Result<Vec<Node>>;

    /// Whether nodes can be stopped and started.
    fn has_power_control(&self) -> bool;

    /// Fails if Quorate could not undo a fault that stops or isolates this node, as with a user's control plane.
    fn check_may_lose(&self, node: &str) -> Result<()>;

    /// Returns the exit status of a stopped node, or `None` while the node runs.
    async fn exit_status(&self, node: &str) -> Result<Option<i64>>;

    /// Stops a node, and waits until it has stopped.
    async fn stop(&self, node: &str, how: Shutdown) -> Result<()>;

    /// Starts a node, unless it is running. Does not wait for its kubelet.
    async fn start(&self, node: &str) -> Result<()>;

    /// Waits until the node is ready and its kubelet has sent a heartbeat after `started`.
    async fn await_kubelet(&self, node: &str, started: jiff::Timestamp) -> Result<()>;

    async fn local_volumes(&self, node: &str) -> Result<Vec<LocalVolume>>;

    /// Deletes a stopped node from Kubernetes, with its pods.
    async fn remove(&self, node: &str) -> Result<()>;

    /// Deletes the local volumes of a removed node and their claims, and waits until the volumes are gone.
    async fn delete_local_volumes(&self, node: &str) -> Result<()>;

    /// Fails if someone else has cordoned the node, since the undo would then uncordon it.
    async fn check_may_cordon(&self, node: &str) -> Result<()>;

    async fn is_cordoned(&self, node: &str) -> Result<bool>;

    async fn set_cordoned(&self, node: &str, cordoned: bool) -> Result<()>;

    /// Whether `roll-nodes` includes this worker. In a user's cluster, the step includes only the workers that run the
    /// scenario's pods.
    async fn is_rolled(&self, node: &str) -> Result<bool>;

    /// Evicts the node's pods, and returns the names of the evicted pods. If a PodDisruptionBudget still refuses an
    /// eviction after `give_up_after`, that pod is left running. An eviction that times out is a failure of the system
    /// under test.
    async fn evict_pods(&self, node: &str, limits: EvictionLimits) -> Result<Vec<String>, StepError>;

    /// Returns the names of the PodDisruptionBudgets that select any of these members.
    async fn disruption_budgets(&self, members: &[Member]) -> Result<Vec<String>>;

    /// Whether the node has a taint with the same key and effect.
    async fn has_taint(&self, node: &str, taint: &Taint) -> Result<bool>;

    async fn set_taint(&self, node: &str, taint: &Taint, present: bool) -> Result<()>;
}
