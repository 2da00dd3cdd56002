//! What a scenario may see and change in a cluster.

use crate::backend::JournalEntry;
use anyhow::Result;
use async_trait::async_trait;
use kube::Api;
use kube::api::DynamicObject;
use quorate_spec::NAMESPACE;
use serde_json::Value;

#[async_trait]
pub(crate) trait ChangePolicy: Send + Sync {
    /// Returns the scenario's namespace.
    fn namespace(&self) -> &'static str;

    /// Whether the scenario may list, evict and delete objects outside its namespace.
    fn may_use_all_namespaces(&self) -> bool;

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
pub(super) struct Unrestricted;

#[async_trait]
impl ChangePolicy for Unrestricted {
    fn namespace(&self) -> &'static str {
        NAMESPACE
    }

    fn may_use_all_namespaces(&self) -> bool {
        true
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
