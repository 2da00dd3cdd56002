//! Keeps a running scenario from changing the user's objects, and records each permitted change in the journal.

use super::journal::Journal;
use super::locations::is_reserved;
use super::namespaces::{Ownership, ownership};
use super::{node_access, target_namespaces};
use crate::backend::{JournalEntry, Node, ObjectId};
use crate::kubernetes::CRD;
use crate::kubernetes::{ChangePolicy, KubeApi, api_error, is_in_every_namespace, may_be_aggregated, whole_group};
use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use kube::Api;
use kube::api::DynamicObject;
use quorate_spec::GUEST_NAMESPACE;
use serde_json::Value;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use tokio::sync::watch;

const BINDING: &str = "ClusterRoleBinding";
/// The cluster-scoped kinds that a run may create. A new object of these kinds does not affect other workloads.
pub(super) const ALLOWED_CLUSTER_KINDS: [&str; 3] = [CRD, "ClusterRole", BINDING];

#[derive(Default)]
pub(super) struct Limits {
    /// Whether the user gave `--allow-programs`.
    pub allow_programs: bool,
    /// The names of the control plane's nodes.
    pub control_plane: BTreeSet<String>,
}

/// Returns a client that can change only what a scenario may change in a user's cluster.
pub(super) fn guarded_api(journal: &Journal, limits: Limits) -> KubeApi {
    let guard =
        Guard { journal: journal.clone(), borrowed_crd: OnceLock::new(), foreign_kind: OnceLock::new(), limits };
    KubeApi::new(journal.client.clone(), Arc::new(guard))
}

/// Returns `Deployment` for `Deployment.apps`.
pub(super) fn without_group(kind: &str) -> &str {
    kind.split_once('.').map_or(kind, |(kind, _group)| kind)
}

/// Returns the API group in the path of a kind.
fn group_in(url: &str) -> &str {
    url.strip_prefix("/apis/").and_then(|rest| rest.split('/').next()).unwrap_or_default()
}

/// Fails if the object could be one that the borrowed namespace had before the scenario. `url` is the path of its kind.
fn check_is_new(namespace: &str, kept: &BTreeSet<ObjectId>, url: &str, kind: &str, name: &str) -> Result<()> {
    let group = group_in(url);
    let is_same = |(other_kind, _, other): &ObjectId| without_group(other_kind) == kind && other == name;
    ensure!(
        !is_in_every_namespace(group, kind, name) && !kept.iter().any(is_same),
        "{namespace} already has {kind} {name}, and Quorate changes only what it has created"
    );
    ensure!(
        !kept.contains(&whole_group(group)),
        "{group} did not answer when the scenario began, so Quorate cannot tell whether {kind} {name} in {namespace} \
         is yours"
    );
    Ok(())
}

struct Guard {
    journal: Journal,
    /// The name of a CRD that the run has used, and that the cluster already had.
    borrowed_crd: OnceLock<String>,
    /// The kind of a custom resource that the run has changed, and whose CRD it did not create.
    foreign_kind: OnceLock<String>,
    limits: Limits,
}

impl Guard {
    /// Claims a namespace of the target's own, or an object in one. Returns `None` for any other object.
    async fn claim_in_target_namespace(&self, url: &str, kind: &str, name: &str) -> Option<Result<bool>> {
        self.journal.entries().await.into_iter().find_map(|entry| {
            let JournalEntry::Namespace { name: namespace, kept } = entry else { return None };
            if kind == "Namespace" && name == namespace {
                return Some(Ok(kept.is_none()));
            }
            if !url.contains(&format!("/namespaces/{namespace}/")) {
                return None;
            }
            Some(kept.map_or(Ok(()), |kept| check_is_new(&namespace, &kept, url, kind, name)).map(|()| true))
        })
    }

    async fn note_if_foreign(&self, url: &str, kind: &str) {
        let group = group_in(url);
        let name = format!("{}.{group}", url.rsplit('/').next().unwrap_or_default());
        if may_be_aggregated(group)
            && !self.journal.contains(&JournalEntry::Delete { kind: CRD.to_owned(), name }).await
        {
            self.foreign_kind.get_or_init(|| kind.to_owned());
        }
    }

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

    fn target_namespaces(&self) -> Option<watch::Receiver<BTreeSet<String>>> {
        Some(self.journal.target_namespaces())
    }

    async fn borrowed_namespaces(&self) -> Vec<(String, BTreeSet<ObjectId>)> {
        let borrowed = |entry: JournalEntry| match entry {
            JournalEntry::Namespace { name, kept: Some(kept) } => Some((name, kept)),
            _ => None,
        };
        self.journal.entries().await.into_iter().filter_map(borrowed).collect()
    }

    async fn why_target_reaches_further(&self) -> Result<Option<String>> {
        let is_prepared = !self.borrowed_namespaces().await.is_empty()
            || ownership(&self.journal.client, GUEST_NAMESPACE).await? != Some(Ownership::Temporary);
        let reasons = [
            (self.has_created_binding().await, "the target has a ClusterRoleBinding"),
            (self.foreign_kind.get().is_some(), "an operator of yours may have acted on the target's custom resource"),
            (self.limits.allow_programs, "`--allow-programs` lets the target's programs use your credentials"),
            (is_prepared, "a service account in a prepared namespace may have permissions elsewhere"),
        ];
        Ok(reasons.into_iter().find(|(applies, _)| *applies).map(|(_, reason)| reason.to_owned()))
    }

    async fn prepare_namespace(&self, name: &str) -> Result<()> {
        if is_reserved(name) { Ok(()) } else { target_namespaces::create_if_missing(&self.journal, name).await }
    }

    /// A node that is no worker counts too, because it may be part of a control plane that has no label.
    fn runs_control_plane(&self, node: &Node) -> bool {
        !node.worker || self.limits.control_plane.contains(&node.name)
    }

    fn may_use_control_plane(&self) -> bool {
        false
    }

    /// True only if this run has cordoned the node, which the journal records.
    async fn may_uncordon(&self, node: &str) -> bool {
        self.journal.contains(&JournalEntry::Uncordon { node: node.to_owned() }).await
    }

    /// The scenario may change any object in its namespace, and the objects that it creates itself in the target's
    /// namespaces or cluster-wide. It uses the user's CRDs and a borrowed namespace as they are. Any other object is refused.
    async fn claim(&self, api: &Api<DynamicObject>, kind: &str, name: &str) -> Result<bool> {
        let kind = without_group(kind);
        self.note_if_foreign(api.resource_url(), kind).await;
        let undo = JournalEntry::Delete { kind: kind.to_owned(), name: name.to_owned() };
        let is_in_namespace = api.resource_url().contains(&format!("/namespaces/{GUEST_NAMESPACE}/"));
        if is_in_namespace || self.journal.contains(&undo).await {
            return Ok(true);
        }
        if let Some(claimed) = self.claim_in_target_namespace(api.resource_url(), kind, name).await {
            return claimed;
        }
        ensure!(
            kind != "Namespace" || is_reserved(name),
            "Quorate did not create the namespace {name}, so a target can use it only with `--allow-namespace {name}`"
        );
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
        if self.limits.allow_programs { Ok(()) } else { node_access::refuse_in_target(objects) }
    }

    async fn record_undo(&self, entry: JournalEntry) -> Result<()> {
        self.journal.add(entry).await
    }
}
