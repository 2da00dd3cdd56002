//! Keeps a running scenario from changing the user's objects, and records each permitted change in the journal.

use super::journal::Journal;
use super::node_access;
use crate::backend::JournalEntry;
use crate::kubernetes::{ChangePolicy, KubeApi, api_error};
use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use kube::Api;
use kube::api::DynamicObject;
use quorate_spec::GUEST_NAMESPACE;
use serde_json::Value;
use std::sync::{Arc, OnceLock};

pub(super) const CRD: &str = "CustomResourceDefinition";
const BINDING: &str = "ClusterRoleBinding";
/// The cluster-scoped kinds that a run may create. A new object of these kinds does not affect other workloads.
pub(super) const ALLOWED_CLUSTER_KINDS: [&str; 3] = [CRD, "ClusterRole", BINDING];

/// Returns a client that can change only what a scenario may change in a user's cluster.
pub(super) fn guarded_api(journal: &Journal, allow_programs: bool) -> KubeApi {
    let guard = Guard { journal: journal.clone(), borrowed_crd: OnceLock::new(), allow_programs };
    KubeApi::new(journal.client.clone(), Arc::new(guard))
}

/// Returns `Deployment` for `Deployment.apps`.
pub(super) fn without_group(kind: &str) -> &str {
    kind.split_once('.').map_or(kind, |(kind, _group)| kind)
}

struct Guard {
    journal: Journal,
    /// The name of a CRD that the run has used, and that the cluster already had.
    borrowed_crd: OnceLock<String>,
    /// Whether the user gave `--allow-programs`.
    allow_programs: bool,
}

impl Guard {
    async fn has_created_binding(&self) -> bool {
        let deletes_binding =
            |entry: &JournalEntry| matches!(entry, JournalEntry::Delete { kind, .. } if kind == BINDING);
        self.journal.entries().await.iter().any(deletes_binding)
    }
}

#[async_trait]
impl ChangePolicy for Guard {
    fn namespace(&self) -> &'static str {
        GUEST_NAMESPACE
    }

    fn may_use_all_namespaces(&self) -> bool {
        false
    }

    fn may_use_control_plane(&self) -> bool {
        false
    }

    /// True only if this run has cordoned the node, which the journal records.
    async fn may_uncordon(&self, node: &str) -> bool {
        self.journal.contains(&JournalEntry::Uncordon { node: node.to_owned() }).await
    }

    /// The scenario may change any object in its namespace, and the cluster-wide objects that it creates itself. It uses
    /// the user's CRDs as they are. Any other object is refused.
    async fn claim(&self, api: &Api<DynamicObject>, kind: &str, name: &str) -> Result<bool> {
        let kind = without_group(kind);
        let undo = JournalEntry::Delete { kind: kind.to_owned(), name: name.to_owned() };
        let is_in_namespace = api.resource_url().contains(&format!("/namespaces/{GUEST_NAMESPACE}/"));
        if is_in_namespace || self.journal.contains(&undo).await {
            return Ok(true);
        }
        ensure!(
            ALLOWED_CLUSTER_KINDS.contains(&kind),
            "{kind} {name} is outside the namespace {GUEST_NAMESPACE}, so Quorate does not change it"
        );
        let is_new = api.get_opt(name).await.map_err(api_error)?.is_none();
        if !is_new {
            ensure!(kind == CRD, "the cluster already has {kind} {name}, and Quorate changes only what it has created");
            self.borrowed_crd.get_or_init(|| name.to_owned());
        }
        if let Some(crd) = self.borrowed_crd.get()
            && (kind == BINDING || self.has_created_binding().await)
        {
            bail!(
                "the cluster already has the CRD {crd}, and the target's {BINDING} would let the target act on your \
                 own objects of that kind"
            );
        }
        if is_new {
            self.journal.add(undo).await?;
        }
        Ok(is_new)
    }

    fn check_generated_objects(&self, objects: &[Value]) -> Result<()> {
        if self.allow_programs { Ok(()) } else { node_access::refuse_in_target(objects) }
    }

    async fn record_undo(&self, entry: JournalEntry) -> Result<()> {
        self.journal.add(entry).await
    }
}
