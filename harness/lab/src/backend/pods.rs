//! Pods and Deployments, in a lab where a kubelet runs the members.

use super::{Shell, StartScript};
use crate::record::Member;
use anyhow::Result;
use async_trait::async_trait;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub struct Deployment {
    pub namespace: String,
    pub name: String,
    /// The replicas in its spec when it was found.
    pub replicas: i32,
}

#[async_trait(?Send)]
pub trait PodControl {
    /// Deletes a pod. If `grace_seconds` is `None`, the pod's own grace period applies.
    async fn delete(&self, pod: &Member, grace_seconds: Option<u32>) -> Result<()>;

    /// Returns the UID of the pod with this name. Returns `None` if there is no such pod, or if it is being deleted.
    async fn live_uid(&self, pod: &Member) -> Result<Option<String>>;

    async fn start_script(&self, member: &Member) -> Result<StartScript>;

    /// Returns the Deployment with this name. Fails unless exactly one of the Deployments that the scenario may stop
    /// has the name.
    async fn find_deployment(&self, name: &str) -> Result<Deployment>;

    /// Sets a Deployment's replicas, and does not wait. The fault driver has written the journal entry.
    async fn scale(&self, deployment: &Deployment, replicas: i32) -> Result<()>;

    /// Waits until a Deployment has exactly this many pods, all of them ready.
    async fn await_replicas(&self, deployment: &Deployment, replicas: i32) -> Result<()>;

    fn tracker(&self) -> Arc<dyn PodTracker>;
}

/// What a background task needs in order to find a pod's current container and address on its node.
#[async_trait]
pub trait PodTracker: Send + Sync {
    /// Returns the name of etcd's container in a member's pod.
    fn etcd_container(&self) -> &str;

    /// Returns a shell on the node, or `None` while the node is off. Every call returns the same `Arc` until the node
    /// restarts.
    async fn node_shell(&self, node: &str) -> Result<Option<Arc<dyn Shell>>>;
}
