//! Moving into a user's cluster, and out of it again.

use super::{Existing, Journal};
use crate::agents::relay::{Posting, Relay};
use crate::host::wait;
use crate::images::{Component, Images};
use crate::kubernetes::{Cluster, Objects, Owner, api_error, ignore_status};
use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, ResourceExt};
use quorate_spec::GUEST_NAMESPACE;
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;

/// For the relay and the journal, which no scenario's faults and clean-up touch.
pub const LAB_NAMESPACE: &str = "quorate-lab";
/// A namespace without this label is not Quorate's.
const LABEL: &str = "quorate.test/lab";
/// Its value where a run made the namespace, and so deletes it.
const TEMPORARY: &str = "temporary";
const LIMIT: Duration = Duration::from_mins(2);

#[derive(Default)]
pub(super) struct Stay {
    journal: Option<Journal>,
    heartbeat: JoinSet<()>,
    cluster: Option<Arc<Cluster>>,
    /// Why it could not move in, which it does not try again.
    refusal: Option<String>,
}

impl Existing {
    fn namespaces(&self) -> Api<Namespace> {
        Api::all(self.connection.client.clone())
    }

    async fn take_namespace(&self, name: &str) -> Result<()> {
        let what = format!("the last run's namespace {name} to go");
        let found = wait::until(&what, LIMIT, || async {
            let found = self.namespaces().get_opt(name).await;
            ensure!(!matches!(&found, Ok(Some(old)) if old.metadata.deletion_timestamp.is_some()), "it is terminating");
            Ok(found)
        });
        if let Some(found) = found.await?.map_err(api_error)? {
            ensure!(
                found.labels().contains_key(LABEL),
                "the namespace {name} is not Quorate's, as it lacks the label {LABEL}"
            );
            return Ok(());
        }
        let mut new = json!({"metadata": {"name": name, "labels": {LABEL: TEMPORARY}}});
        if name == LAB_NAMESPACE {
            new["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = json!("restricted");
        }
        self.namespaces().create(&PostParams::default(), &serde_json::from_value(new)?).await.map_err(api_error)?;
        // No pod can be made before it is there.
        let accounts: Api<ServiceAccount> = Api::namespaced(self.connection.client.clone(), name);
        wait::until("the default service account", LIMIT, || async {
            accounts.get("default").await.map(drop).map_err(api_error)
        })
        .await
    }

    async fn start_relay(&self, images: &Images) -> Result<Relay> {
        let image = images.get(Component::Operator, None).await?;
        if images.docker.is_some() {
            crate::kind::load(&self.lab_nodes()?, &image, &image.name).await?;
        }
        images.progress.say(format!("starting the relay in {}", self.connection.context));
        let lifetime = Duration::from_hours(48);
        let posting = Posting {
            namespace: LAB_NAMESPACE,
            image: &image.name,
            ranges: &self.ranges,
            start_within: LIMIT,
            lifetime,
        };
        Ok(posting.start(&self.connection.client).await.context("the relay did not start")?.0)
    }

    /// A relay that was lost is replaced.
    async fn move_in(&self, stay: &mut Stay, images: &Images) -> Result<Arc<Cluster>> {
        let client = &self.connection.client;
        let journal = match &stay.journal {
            Some(journal) => journal.clone(),
            None => {
                self.take_namespace(LAB_NAMESPACE).await?;
                if let Some(dead) = self.abandoned(images).await? {
                    dead.undo_all(images).await?;
                    dead.remove().await?;
                }
                let journal = stay.journal.insert(Journal::create(client, self.access.allow_programs).await?).clone();
                stay.heartbeat.spawn(journal.clone().beat());
                self.take_namespace(GUEST_NAMESPACE).await.map(|()| journal)?
            }
        };
        journal.undo_all(images).await.context("the cluster is not as the last scenario found it")?;
        if let Some(cluster) = &stay.cluster
            && cluster.dialer().check().await.is_ok()
        {
            return Ok(cluster.clone());
        }
        let relay = Arc::new(self.start_relay(images).await?);
        let owner = Owner::User(self.connection.for_programs(self.folder.path(), GUEST_NAMESPACE)?);
        let (version, folder) = (self.connection.version.clone(), self.folder.path().to_owned());
        let cluster = Cluster::new(
            owner,
            relay,
            self.lab_nodes()?,
            version,
            folder,
            Objects::new(client.clone(), Some(journal)),
            images.clone(),
        );
        Ok(stay.cluster.insert(Arc::new(cluster)).clone())
    }

    async fn abandoned(&self, images: &Images) -> Result<Option<Journal>> {
        Journal::abandoned(&self.connection.client, || {
            images.progress.say("seeing whether the run that has the cluster lives")
        })
        .await
    }

    /// The cluster, ready for a scenario.
    pub(crate) async fn lease(&self, images: &Images) -> Result<Arc<Cluster>> {
        let mut stay = self.stay.lock().await;
        if let Some(refusal) = &stay.refusal {
            return Err(anyhow!(refusal.clone()));
        }
        self.move_in(&mut stay, images).await.inspect_err(|error| stay.refusal = Some(format!("{error:#}")))
    }

    /// Returns what it did. The journal goes only once all else has.
    async fn move_out(&self, journal: Option<&Journal>, images: &Images) -> Result<Vec<String>> {
        let mut done = Vec::new();
        if let Some(journal) = journal {
            done = journal.undo_all(images).await?;
            let relays: Api<Job> = Api::namespaced(self.connection.client.clone(), LAB_NAMESPACE);
            relays.delete_collection(&DeleteParams::background(), &ListParams::default()).await.map_err(api_error)?;
        }
        let mut going = Vec::new();
        for name in [GUEST_NAMESPACE, LAB_NAMESPACE] {
            let found = self.namespaces().get_opt(name).await.map_err(api_error)?;
            if found.is_some_and(|found| found.labels().get(LABEL).is_some_and(|value| value == TEMPORARY)) {
                ignore_status(404, self.namespaces().delete(name, &DeleteParams::background()).await)
                    .map_err(api_error)?;
                going.push(name);
            }
        }
        if let Some(journal) = journal {
            journal.remove().await?;
        }
        for name in going {
            let gone = || async {
                self.namespaces().get_opt(name).await?.map_or(Ok(()), |_| Err(anyhow!("it is terminating")))
            };
            wait::until(&format!("the namespace {name} to go"), LIMIT, gone).await?;
            done.push(format!("delete the namespace {name}"));
        }
        Ok(done)
    }

    /// What a run would first do for an earlier one, if that has died.
    pub async fn pending(&self) -> Result<Vec<String>> {
        Ok(Journal::pending(&self.connection.client).await?.iter().map(ToString::to_string).collect())
    }

    /// Takes back all that this process did.
    pub(crate) async fn leave(&self, images: &Images) -> Result<()> {
        let stay = std::mem::take(&mut *self.stay.lock().await);
        if stay.journal.is_some() { self.move_out(stay.journal.as_ref(), images).await.map(drop) } else { Ok(()) }
    }

    /// Takes back what a run that has died did, and returns what that took.
    pub async fn clean(&self, images: &Images) -> Result<Vec<String>> {
        let done = self.move_out(self.abandoned(images).await?.as_ref(), images).await?;
        if let Some(docker) = &images.docker {
            docker.remove_orphans().await?;
        }
        Ok(done)
    }
}
