//! The namespaces in which a target runs its operator: those that a scenario creates, and those that the user lends
//! with `--allow-namespace`. Each has an entry in the journal for as long as the scenario may use it.

use super::guard::{Limits, guarded_api};
use super::journal::Journal;
use super::namespaces::{self, Ownership};
use crate::backend::{JournalEntry, ObjectId};
use crate::host::Progress;
use crate::kubernetes::{Inventory, KubeApi, delete_all_except, leader_locks, nothing_kept};
use anyhow::{Context, Result, bail};
use std::collections::BTreeSet;

/// Creates the namespace for this scenario, unless it exists.
pub(super) async fn create_if_missing(journal: &Journal, name: &str) -> Result<()> {
    let advice = || {
        format!(
            "cannot create the namespace {name}; an administrator can prepare it with rbac/allow-namespace.yaml, for \
             `--allow-namespace {name}`"
        )
    };
    if namespaces::ownership(&journal.client, name).await.with_context(advice)?.is_none() {
        journal.add(JournalEntry::Namespace { name: name.to_owned(), kept: None }).await?;
        namespaces::create(&journal.client, name).await.with_context(advice)?;
    }
    Ok(())
}

/// Lets the next scenario use a namespace that `--allow-namespace` names, and records which objects it already has.
pub(super) async fn borrow(journal: &Journal, name: &str) -> Result<()> {
    match namespaces::ownership(&journal.client, name).await? {
        None => create_if_missing(journal, name).await,
        Some(Ownership::Foreign) => bail!(
            "the namespace {name} lacks the label {}=standing; add it only if nobody else creates objects there, \
             because Quorate deletes whatever is new in the namespace",
            namespaces::LABEL
        ),
        Some(Ownership::Standing | Ownership::Temporary) => {
            let kube = guarded_api(journal, Limits::default()).confined_to(name);
            let mut kept = Inventory::take(&kube).await?.ids();
            kept.extend(leader_locks(&kube).await?);
            journal.add(JournalEntry::Namespace { name: name.to_owned(), kept: Some(kept) }).await
        }
    }
}

/// Runs a [`JournalEntry::Namespace`]. A namespace without the expected label is left alone, because someone else may
/// have taken its name since the entry was written.
pub(super) async fn clean_up(
    kube: &KubeApi,
    name: &str,
    kept: Option<&BTreeSet<ObjectId>>,
    progress: &Progress,
) -> Result<()> {
    match (namespaces::ownership(&kube.client, name).await?, kept) {
        (Some(Ownership::Standing | Ownership::Temporary), Some(kept)) => empty(kube, name, kept, progress).await,
        (Some(Ownership::Temporary), None) => {
            // Kubernetes would delete the operator together with the objects whose finalizers need the operator.
            empty(kube, name, &nothing_kept(), progress).await?;
            namespaces::delete_if_temporary(&kube.client, name).await?;
            namespaces::await_deleted(&kube.client, name, progress).await
        }
        (None | Some(Ownership::Foreign), _) | (Some(Ownership::Standing), None) => Ok(()),
    }
}

/// Deletes the namespace's objects, except for `kept`.
pub(super) async fn empty(kube: &KubeApi, name: &str, kept: &BTreeSet<ObjectId>, progress: &Progress) -> Result<()> {
    if let Err(unlisted) = delete_all_except(&kube.confined_to(name), kept, progress).await?.check_none() {
        progress.say(format!("warning: objects may remain in the namespace {name}: {unlisted}"));
    }
    Ok(())
}
