//! The journal: a ConfigMap in which a run records how to undo each change, before it makes the change.
//!
//! The journal is also a lock. Only the process that has created it or taken it over may use Quorate's namespaces.

use super::LAB_NAMESPACE;
use crate::backend::JournalEntry;
use crate::kubernetes::{api_error, ignore_status, status_of};
use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;

const CONFIG_MAP: &str = "journal";
/// The key in the ConfigMap that holds the entries, as a JSON array.
const ENTRIES_KEY: &str = "undos";
const IN_USE: &str = "another run is using this cluster";
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// A run that misses this many heartbeats counts as dead. Unlike comparing timestamps, counting works even if the
/// machines' clocks disagree.
const MISSED_HEARTBEATS: u32 = 10;

/// Clones share their entries.
#[derive(Clone)]
pub(super) struct Journal {
    pub client: Client,
    /// The ConfigMap's UID. Every write includes the UID, so a write fails once another run has replaced the journal.
    uid: Option<String>,
    /// A copy of the stored entries, oldest first.
    entries: Arc<Mutex<Vec<JournalEntry>>>,
    /// The namespaces that `entries` has.
    target_namespaces: watch::Sender<BTreeSet<String>>,
}

impl Journal {
    fn new(client: &Client, stored: ConfigMap) -> Result<Self> {
        let entries = parse_entries(&stored)?;
        Ok(Self {
            client: client.clone(),
            uid: stored.metadata.uid,
            target_namespaces: watch::Sender::new(namespaces_in(&entries)),
            entries: Arc::new(Mutex::new(entries)),
        })
    }

    /// Fails if the cluster already has a journal.
    pub async fn create(client: &Client) -> Result<Self> {
        let empty = serde_json::from_value(json!({"metadata": {"name": CONFIG_MAP}, "data": {ENTRIES_KEY: "[]"}}))?;
        match config_maps(client).create(&PostParams::default(), &empty).await {
            Ok(created) => Self::new(client, created),
            Err(error) if status_of(&error) == Some(409) => bail!("another run has just started to use this cluster"),
            Err(error) => Err(api_error(error)),
        }
    }

    /// Returns the entries in the cluster's journal, whether or not its run is still alive.
    pub async fn stored_entries(client: &Client) -> Result<Vec<JournalEntry>> {
        read(client).await?.map_or(Ok(Vec::new()), |stored| parse_entries(&stored))
    }

    /// Takes over the journal of a run that has died. Returns `None` if the cluster has no journal. Fails if the
    /// journal's run is alive, or if another process takes it over first. Calls `on_wait` before it starts to watch the
    /// heartbeat.
    pub async fn of_dead_run(client: &Client, on_wait: impl FnOnce()) -> Result<Option<Self>> {
        let Some(first) = read(client).await? else { return Ok(None) };
        on_wait();
        for _ in 0..MISSED_HEARTBEATS {
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
            let Some(latest) = read(client).await? else { return Ok(None) };
            ensure!(latest.data == first.data && latest.metadata.uid == first.metadata.uid, IN_USE);
        }
        // Of several processes that have watched the same version, only one can write the next.
        let version = first.metadata.resource_version.clone();
        let journal = Self::new(client, first)?;
        let patch = Patch::Merge(json!({"metadata": {"resourceVersion": version}, "data": heartbeat()}));
        match config_maps(client).patch(CONFIG_MAP, &PatchParams::default(), &patch).await {
            Ok(_) => Ok(Some(journal)),
            Err(error) if matches!(status_of(&error), Some(404 | 409)) => bail!(IN_USE),
            Err(error) => Err(api_error(error)),
        }
    }

    /// Fails if a journal appears within the time that a live run gets for a heartbeat.
    pub async fn check_none_appears(client: &Client) -> Result<()> {
        for _ in 0..MISSED_HEARTBEATS {
            tokio::time::sleep(HEARTBEAT_INTERVAL).await;
            ensure!(read(client).await?.is_none(), IN_USE);
        }
        Ok(())
    }

    /// Sends heartbeats until the result is dropped.
    #[must_use]
    pub fn keep_alive(&self) -> JoinSet<()> {
        let journal = self.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            loop {
                let _ = tokio::time::timeout(3 * HEARTBEAT_INTERVAL, journal.write(heartbeat())).await;
                tokio::time::sleep(HEARTBEAT_INTERVAL).await;
            }
        });
        task
    }

    /// Follows the names of the namespaces that have an entry.
    pub fn target_namespaces(&self) -> watch::Receiver<BTreeSet<String>> {
        self.target_namespaces.subscribe()
    }

    /// Returns the entries, oldest first.
    pub async fn entries(&self) -> Vec<JournalEntry> {
        self.entries.lock().await.clone()
    }

    pub async fn contains(&self, entry: &JournalEntry) -> bool {
        self.entries.lock().await.contains(entry)
    }

    /// Stores an entry, unless the journal already has it. If this fails, the caller must not make the change.
    pub async fn add(&self, entry: JournalEntry) -> Result<()> {
        let mut entries = self.entries.lock().await;
        if entries.contains(&entry) {
            return Ok(());
        }
        let mut updated = entries.clone();
        let earlier_corefile = updated.iter_mut().find(|known| matches!(known, JournalEntry::Corefile { .. }));
        match (earlier_corefile, entry) {
            // Keep the first entry's `text`, which is the user's original. Every later Corefile was written by this
            // run.
            (Some(JournalEntry::Corefile { written, .. }), JournalEntry::Corefile { written: newly_written, .. }) => {
                written.extend(newly_written);
            }
            (_, entry) => updated.push(entry),
        }
        self.write_entries(&updated).await?;
        self.target_namespaces.send_replace(namespaces_in(&updated));
        *entries = updated;
        Ok(())
    }

    /// Removes an entry whose change has been undone.
    pub async fn remove(&self, entry: &JournalEntry) -> Result<()> {
        let mut entries = self.entries.lock().await;
        entries.retain(|other| other != entry);
        self.target_namespaces.send_replace(namespaces_in(&entries));
        self.write_entries(&entries).await
    }

    /// Deletes the ConfigMap, which lets another run use the cluster.
    pub async fn delete(&self) -> Result<()> {
        let same_journal = Preconditions { uid: self.uid.clone(), resource_version: None };
        let options = DeleteParams::default().preconditions(same_journal);
        ignore_status(404, config_maps(&self.client).delete(CONFIG_MAP, &options).await).map_err(api_error)
    }

    async fn write_entries(&self, entries: &[JournalEntry]) -> Result<()> {
        self.write(json!({ENTRIES_KEY: serde_json::to_string(entries)?})).await
    }

    async fn write(&self, data: Value) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"uid": self.uid}, "data": data}));
        let written = config_maps(&self.client).patch(CONFIG_MAP, &PatchParams::default(), &patch).await;
        written.map(drop).map_err(api_error).context("cannot write the journal")
    }
}

fn heartbeat() -> Value {
    json!({"heartbeat": jiff::Timestamp::now()})
}

fn namespaces_in(entries: &[JournalEntry]) -> BTreeSet<String> {
    let name_in = |entry: &JournalEntry| match entry {
        JournalEntry::Namespace { name, .. } => Some(name.clone()),
        _ => None,
    };
    entries.iter().filter_map(name_in).collect()
}

fn config_maps(client: &Client) -> Api<ConfigMap> {
    Api::namespaced(client.clone(), LAB_NAMESPACE)
}

async fn read(client: &Client) -> Result<Option<ConfigMap>> {
    config_maps(client).get_opt(CONFIG_MAP).await.map_err(api_error)
}

fn parse_entries(journal: &ConfigMap) -> Result<Vec<JournalEntry>> {
    let json = journal.data.as_ref().and_then(|data| data.get(ENTRIES_KEY)).map_or("[]", String::as_str);
    serde_json::from_str(json)
        .context("another release of Quorate wrote the journal; run that release's `quorate clean`")
}
