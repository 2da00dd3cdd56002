//! What a scenario may see and change in a cluster.

use crate::backend::{JournalEntry, Node, ObjectId};
use anyhow::Result;
use async_trait::async_trait;
use kube::Api;
use kube::api::DynamicObject;
use quorate_spec::NAMESPACE;
use serde_json::Value;
use std::collections::BTreeSet;
use tokio::sync::watch;

#[async_trait]
pub(crate) trait ChangePolicy: Send + Sync {
    /// Returns the scenario's namespace.
    fn namespace(&self) -> &'static str;

    /// Returns the namespaces that the scenario may use beside its own, which change as the target creates them.
    /// Returns `None` if the scenario may use every namespace.
    fn target_namespaces(&self) -> Option<watch::Receiver<BTreeSet<String>>>;

    /// Whether the scenario may list, evict and delete objects in any namespace.
    fn may_use_all_namespaces(&self) -> bool {
        self.target_namespaces().is_none()
    }

    /// Returns each namespace that the user has lent to the scenario, with the objects that it had before.
    async fn borrowed_namespaces(&self) -> Vec<(String, BTreeSet<ObjectId>)>;

    /// Returns why the target may be able to create objects outside the namespaces that the scenario may use, or `None`
    /// if it cannot.
    async fn why_target_reaches_further(&self) -> Result<Option<String>>;

    /// Call this before a step creates a namespace. If that namespace must be tracked for the clean-up and does not
    /// exist yet, this creates it.
    async fn prepare_namespace(&self, name: &str) -> Result<()>;

    /// Whether the node is part of the control plane. In a user's cluster, such a node may also be a worker.
    fn runs_control_plane(&self, node: &Node) -> bool;

    /// Whether the scenario may stop or isolate a control-plane node, and whether an `exec` step that names no node may
    /// run on the control plane.
    fn may_use_control_plane(&self) -> bool;

    /// Whether the scenario may uncordon this node, whatever its current state.
    async fn may_uncordon(&self, node: &str) -> bool;

    /// Call this before changing an object. Returns true if the scenario may change the object, and false if the
    /// scenario may only use it unchanged. Fails if the scenario may do neither.
    async fn claim(&self, api: &Api<DynamicObject>, kind: &str, name: &str) -> Result<bool>;

    /// Fails if the scenario may not apply these objects, which kustomize has generated during the run.
    fn check_generated_objects(&self, objects: &[Value]) -> Result<()>;

    /// Records how to undo a change that is about to be made. Does nothing if the cluster can be thrown away after a
    /// crash.
    async fn record_undo(&self, entry: JournalEntry) -> Result<()>;
}

/// The policy in a cluster that Quorate has created, and can throw away.
pub(crate) struct Unrestricted;

#[async_trait]
impl ChangePolicy for Unrestricted {
    fn namespace(&self) -> &'static str {
        NAMESPACE
    }

    fn target_namespaces(&self) -> Option<watch::Receiver<BTreeSet<String>>> {
        None
    }

    async fn borrowed_namespaces(&self) -> Vec<(String, BTreeSet<ObjectId>)> {
        Vec::new()
    }

    async fn why_target_reaches_further(&self) -> Result<Option<String>> {
        Ok(None)
    }

    async fn prepare_namespace(&self, _name: &str) -> Result<()> {
        Ok(())
    }

    fn runs_control_plane(&self, node: &Node) -> bool {
        !node.worker
    }

    fn may_use_control_plane(&self) -> bool {
        true
    }

    async fn may_uncordon(&self, _node: &str) -> bool {
        true
    }

    async fn claim(&self, _api: &Api<DynamicObject>, _kind: &str, _name: &str) -> Result<bool> {
        Ok(true)
    }

    fn check_generated_objects(&self, _objects: &[Value]) -> Result<()> {
        Ok(())
    }

    async fn record_undo(&self, _entry: JournalEntry) -> Result<()> {
        Ok(())
    }
}
