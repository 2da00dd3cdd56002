//! One run's use of a user's cluster: its namespaces, its journal and its relay, from set-up to clean-up.

use super::guard::{Limits, guarded_api};
use super::journal::Journal;
use super::namespaces::Ownership;
use super::undo::undo_all;
use super::{Existing, LAB_NAMESPACE, namespaces, provider, target_namespaces};
use crate::images::Images;
use crate::kubernetes::{Cluster, KubeApi, api_error};
use anyhow::{Context, Result, bail};
use k8s_openapi::api::batch::v1::Job;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client};
use quorate_spec::GUEST_NAMESPACE;
use std::sync::Arc;
use tokio::task::JoinSet;

const CHECKING: &str = "checking whether another run is still using the cluster";

#[derive(Default)]
pub(super) struct Session {
    /// Set once this run has created its journal, and so has the cluster to itself.
    journal: Option<Journal>,
    heartbeat: JoinSet<()>,
    cluster: Option<Arc<Cluster>>,
    /// The error of the first failed call to `lease`. Every later call returns this error, without a new attempt.
    failure: Option<String>,
}

impl Session {
    /// Returns the cluster, ready for a scenario.
    pub async fn lease(&mut self, existing: &Existing, images: &Images) -> Result<Arc<Cluster>> {
        if let Some(failure) = &self.failure {
            bail!("{failure}");
        }
        self.prepare(existing, images).await.inspect_err(|error| self.failure = Some(format!("{error:#}")))
    }

    async fn prepare(&mut self, existing: &Existing, images: &Images) -> Result<Arc<Cluster>> {
        let journal = self.lock_cluster(&existing.connection.client, images).await?;
        undo_all(&journal, images).await.context("cannot undo the previous scenario's changes")?;
        for name in &existing.access.allowed_namespaces {
            let borrowed = target_namespaces::borrow(&journal, name).await;
            borrowed.with_context(|| format!("cannot use `--allow-namespace {name}`"))?;
        }
        let api: KubeApi = match &self.cluster {
            Some(cluster) if cluster.dialer().check().await.is_ok() => return Ok(cluster.clone()),
            // The relay was lost. Start a new relay but keep the API client, whose guard knows what the run has done so
            // far.
            Some(cluster) => cluster.api.clone(),
            None => {
                let control_plane = existing.details.control_plane_names();
                guarded_api(&journal, Limits { allow_programs: existing.access.allow_programs, control_plane })
            }
        };
        let cluster = Arc::new(provider::open_cluster(existing, images, api, journal).await?);
        self.cluster = Some(cluster.clone());
        Ok(cluster)
    }

    /// Returns this run's journal. The first call cleans up after any dead run, and creates the journal and the
    /// namespaces. It fails if another run is alive.
    pub async fn lock_cluster(&mut self, client: &Client, images: &Images) -> Result<Journal> {
        if let Some(journal) = &self.journal {
            return Ok(journal.clone());
        }
        namespaces::claim(client, LAB_NAMESPACE, &images.progress).await?;
        if let Some(abandoned) = journal_of_dead_run(client, images).await? {
            let _heartbeat = abandoned.keep_alive();
            undo_all(&abandoned, images).await?;
            abandoned.delete().await?;
        }
        let journal = Journal::create(client).await?;
        self.journal = Some(journal.clone());
        self.heartbeat = journal.keep_alive();
        namespaces::claim(client, GUEST_NAMESPACE, &images.progress).await?;
        Ok(journal)
    }

    /// Undoes everything that this run has done. Does nothing if the run never had the cluster to itself.
    pub async fn close(self, client: &Client, images: &Images) -> Result<()> {
        if let Some(journal) = &self.journal {
            clean_up(client, journal, images).await?;
        }
        Ok(())
    }
}

/// Undoes what a dead run has left, and returns a description of each action taken. Fails if a run is alive.
pub(super) async fn clean_up_after_dead_run(client: &Client, images: &Images) -> Result<Vec<String>> {
    let journal = match journal_of_dead_run(client, images).await? {
        Some(journal) => journal,
        None if !has_temporary_namespace(client, images).await? => return Ok(Vec::new()),
        // A run creates a namespace before its journal, so that run may be alive. If it is merely slow, only one of the
        // two processes can create the journal.
        None => {
            images.progress.say(CHECKING);
            Journal::check_none_appears(client).await?;
            namespaces::claim(client, LAB_NAMESPACE, &images.progress).await?;
            Journal::create(client).await?
        }
    };
    let _heartbeat = journal.keep_alive();
    clean_up(client, &journal, images).await
}

/// First waits for any of the two namespaces that is already being deleted.
async fn has_temporary_namespace(client: &Client, images: &Images) -> Result<bool> {
    let mut found = false;
    for name in [GUEST_NAMESPACE, LAB_NAMESPACE] {
        namespaces::await_deleted(client, name, &images.progress).await?;
        found |= namespaces::ownership(client, name).await? == Some(Ownership::Temporary);
    }
    Ok(found)
}

async fn journal_of_dead_run(client: &Client, images: &Images) -> Result<Option<Journal>> {
    Journal::of_dead_run(client, || images.progress.say(CHECKING)).await
}

/// Runs the journal's entries, and removes the relays and the temporary namespaces. The journal is deleted last, so that
/// a clean-up that fails can be repeated.
async fn clean_up(client: &Client, journal: &Journal, images: &Images) -> Result<Vec<String>> {
    let mut done = undo_all(journal, images).await?;
    let relays: Api<Job> = Api::namespaced(client.clone(), LAB_NAMESPACE);
    relays.delete_collection(&DeleteParams::background(), &ListParams::default()).await.map_err(api_error)?;
    let mut terminating = Vec::new();
    for name in [GUEST_NAMESPACE, LAB_NAMESPACE] {
        if namespaces::delete_if_temporary(client, name).await? {
            terminating.push(name);
        }
    }
    journal.delete().await?;
    for name in terminating {
        namespaces::await_deleted(client, name, &images.progress).await?;
        done.push(format!("delete the namespace {name}"));
    }
    Ok(done)
}
