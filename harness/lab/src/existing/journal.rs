//! The ConfigMap in which a run records each undo before its fault. Whoever made it has the lab's namespaces.

use super::{LAB_NAMESPACE, Undo, node_access};
use crate::images::Images;
use crate::kubernetes::{Objects, api_error, ignore_status, status_of};
use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client};
use quorate_spec::GUEST_NAMESPACE;
use serde_json::{Value, json};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::Mutex;

const NAME: &str = "journal";
const BEAT_EVERY: Duration = Duration::from_secs(1);
/// A run that misses this many is dead. Counting them needs no agreement between clocks.
const MISSED_BEATS: u32 = 10;
/// The kinds without a namespace that a run may create. By themselves they change nothing for others.
pub(super) const HARMLESS: [&str; 3] = [DEFINITION, "ClusterRole", BINDING];
const BINDING: &str = "ClusterRoleBinding";
pub(super) const DEFINITION: &str = "CustomResourceDefinition";

#[derive(Clone)]
pub(crate) struct Journal {
    client: Client,
    uid: Option<String>,
    undos: Arc<Mutex<Vec<Undo>>>,
    /// A definition of the user's that the run has used.
    borrowed: Arc<OnceLock<String>>,
    /// Whether the user gave `--allow-programs`.
    allow_programs: bool,
}

fn api(client: &Client) -> Api<ConfigMap> {
    Api::namespaced(client.clone(), LAB_NAMESPACE)
}

fn undos_in(journal: &ConfigMap) -> Result<Vec<Undo>> {
    let undos = journal.data.as_ref().and_then(|data| data.get("undos")).map_or("[]", String::as_str);
    serde_json::from_str(undos).context("another release of Quorate wrote the journal; clean up with that")
}

impl Journal {
    pub(super) async fn create(client: &Client, allow_programs: bool) -> Result<Self> {
        let empty = serde_json::from_value(json!({"metadata": {"name": NAME}, "data": {"undos": "[]"}}))?;
        match api(client).create(&PostParams::default(), &empty).await {
            Err(taken) if status_of(&taken) == Some(409) => bail!("another run has just taken this cluster"),
            made => Ok(Self {
                client: client.clone(),
                uid: made.map_err(api_error)?.metadata.uid,
                undos: Arc::default(),
                borrowed: Arc::default(),
                allow_programs,
            }),
        }
    }

    /// The undos that another run has left, or still has.
    pub(super) async fn pending(client: &Client) -> Result<Vec<Undo>> {
        api(client).get_opt(NAME).await.map_err(api_error)?.map_or(Ok(Vec::new()), |found| undos_in(&found))
    }

    /// That of a run that has died, if there is one. It is an error if its run lives.
    pub(super) async fn abandoned(client: &Client, waiting: impl FnOnce()) -> Result<Option<Self>> {
        let Some(first) = api(client).get_opt(NAME).await.map_err(api_error)? else { return Ok(None) };
        waiting();
        for _ in 0..MISSED_BEATS {
            tokio::time::sleep(BEAT_EVERY).await;
            let Some(now) = api(client).get_opt(NAME).await.map_err(api_error)? else { return Ok(None) };
            ensure!(now.data == first.data, "another run is using this cluster");
        }
        let undos = undos_in(&first)?;
        Ok(Some(Self {
            client: client.clone(),
            uid: first.metadata.uid,
            undos: Arc::new(Mutex::new(undos)),
            borrowed: Arc::default(),
            allow_programs: false,
        }))
    }

    /// It fails once another has taken the journal for abandoned.
    async fn write(&self, data: Value) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"uid": self.uid}, "data": data}));
        let written = api(&self.client).patch(NAME, &PatchParams::default(), &patch).await;
        written.map(drop).map_err(api_error).context("cannot write the journal")
    }

    pub(super) async fn beat(self) {
        loop {
            let _ =
                tokio::time::timeout(3 * BEAT_EVERY, self.write(json!({"heartbeat": jiff::Timestamp::now()}))).await;
            tokio::time::sleep(BEAT_EVERY).await;
        }
    }

    pub async fn has(&self, undo: &Undo) -> bool {
        self.undos.lock().await.contains(undo)
    }

    pub async fn add(&self, undo: Undo) -> Result<()> {
        let mut undos = self.undos.lock().await;
        if !undos.contains(&undo) {
            let mut all = undos.clone();
            // Only the first Corefile is the user's.
            match (all.iter_mut().find(|known| matches!(known, Undo::Corefile { .. })), undo) {
                (Some(Undo::Corefile { written, .. }), Undo::Corefile { written: more, .. }) => written.extend(more),
                (_, undo) => all.push(undo),
            }
            self.write(json!({"undos": serde_json::to_string(&all)?})).await?;
            *undos = all;
        }
        Ok(())
    }

    /// Whether an object is the run's to change, which one that is new then is. A definition that the cluster has is
    /// used as it is, and any other object of the user's is an error.
    pub async fn claim(&self, api: &Api<DynamicObject>, kind: &str, name: &str) -> Result<bool> {
        let kind = kind.split('.').next().unwrap_or(kind);
        let undo = Undo::Delete { kind: kind.to_owned(), name: name.to_owned() };
        if api.resource_url().contains(&format!("/namespaces/{GUEST_NAMESPACE}/")) || self.has(&undo).await {
            return Ok(true);
        }
        ensure!(
            HARMLESS.contains(&kind),
            "{kind} {name} is outside the namespace {GUEST_NAMESPACE}, and so not Quorate's"
        );
        let is_new = api.get_opt(name).await.map_err(api_error)?.is_none();
        ensure!(
            is_new || kind == DEFINITION,
            "the cluster has {kind} {name} already, and Quorate changes nothing of yours"
        );
        if !is_new {
            self.borrowed.get_or_init(|| name.to_owned());
        }
        let is_binding = |undo: &Undo| matches!(undo, Undo::Delete { kind, .. } if kind == BINDING);
        if let Some(borrowed) = self.borrowed.get()
            && (kind == BINDING || self.undos.lock().await.iter().any(is_binding))
        {
            bail!("the cluster has {borrowed}, and with its {BINDING} the target could act on yours of that kind");
        }
        if is_new {
            self.add(undo).await?;
        }
        Ok(is_new)
    }

    /// Holds the objects of a kustomization against the flags. They are not known before the run.
    pub fn admit(&self, objects: &[Value]) -> Result<()> {
        if self.allow_programs { Ok(()) } else { node_access::refuse_in_target(objects) }
    }

    /// Runs every undo, the latest first. Those that fail stay in the journal. Returns those that were run.
    pub async fn undo_all(&self, images: &Images) -> Result<Vec<String>> {
        let (mut undos, objects) = (self.undos.lock().await, Objects::new(self.client.clone(), Some(self.clone())));
        let mut order: Vec<Undo> = undos.iter().rev().cloned().collect();
        order.sort_by_key(Undo::phase);
        let (mut done, mut first_error) = (Vec::new(), Ok(()));
        for undo in order {
            if first_error.is_err() && matches!(undo, Undo::Delete { .. }) {
                break;
            }
            match undo.run(&objects, images).await {
                Ok(()) => {
                    undos.retain(|other| *other != undo);
                    done.push(undo.to_string());
                    self.write(json!({"undos": serde_json::to_string(&*undos)?})).await?;
                }
                Err(error) => first_error = first_error.and(Err(error.context(format!("cannot {undo}")))),
            }
        }
        first_error.map(|()| done)
    }

    pub(super) async fn remove(&self) -> Result<()> {
        let ours =
            DeleteParams::default().preconditions(Preconditions { uid: self.uid.clone(), resource_version: None });
        ignore_status(404, api(&self.client).delete(NAME, &ours).await).map_err(api_error)
    }
}
