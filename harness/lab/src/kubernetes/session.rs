//! One scenario's use of a cluster: its images, its values, and what watches it.

use super::api_proxy::ApiProxy;
use super::cluster::Cluster;
use super::credentials;
use super::image_loader::ImageLoader;
use super::inventory::Inventory;
use super::watch::Watcher;
use crate::etcd::Etcd;
use crate::existing::Undo;
use crate::images::{Component, Image, REPOSITORY};
use crate::lab::values::Known;
use crate::record::{Logs, Recorder, View};
use anyhow::{Context, Result};
use quorate_spec::{Plan, Tls};
use serde::Serialize;
use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use tokio::task::JoinSet;

pub(crate) struct Kubernetes {
    pub(crate) cluster: Arc<Cluster>,
    /// The name of etcd's container in a member's pod.
    pub(crate) etcd_container: String,
    pub(crate) logs: Logs,
    pub(crate) supply: ImageLoader,
    /// The UIDs of the objects that there were when the target was installed, and had no cluster yet.
    pub(crate) installed: OnceLock<HashSet<String>>,
    /// When it was asked for one.
    pub(crate) asked: OnceLock<std::time::Instant>,
    pub(crate) door: tokio::sync::OnceCell<ApiProxy>,
    found: Inventory,
    /// The deferred values that are known so far.
    values: tokio::sync::Mutex<Known>,
    watchers: JoinSet<()>,
}

impl Kubernetes {
    pub(crate) async fn begin(
        cluster: Arc<Cluster>,
        plan: &Plan,
        etcd: &Etcd,
        recorder: &Recorder,
        view: &View,
        logs: &Logs,
    ) -> Result<Self> {
        let (target, target_source) = plan.target.as_ref().context("the scenario has no target")?;
        let found = Inventory::take(&cluster.objects).await?;
        cluster.objects.record_undo(Undo::Empty { kept: found.ids() }).await?;
        let named = target
            .images
            .iter()
            .map(|name| (name, target_source))
            .chain(plan.scenario.images.iter().map(|name| (name, &plan.source)));
        for (name, source) in named.filter(|(name, _)| !name.starts_with("$(")) {
            let image = cluster.images.named(name, source).await?;
            cluster.provide(&image, &image.name).await?;
        }

        let (supply, (wanted, requests)) = (ImageLoader::default(), tokio::sync::mpsc::unbounded_channel());
        let mut watchers = Watcher {
            objects: cluster.objects.clone(),
            supply: supply.clone(),
            members: target.members.clone(),
            tls: plan.scenario.etcd.tls != Tls::None,
            domain: plan.scenario.dns.domain.clone(),
            recorder: recorder.clone(),
            view: view.clone(),
            logs: logs.clone(),
            images: wanted,
        }
        .start();
        watchers.spawn(supply.clone().serve(cluster.clone(), requests));
        if let Some(source) = credentials::Source::of(plan, &cluster.objects) {
            watchers.spawn(source.follow(etcd.clone()));
        }
        let values = Known::from([("control-plane".to_owned(), cluster.nodes[0].address.to_string())]).into();
        let this = Self {
            cluster,
            etcd_container: target.members.container().to_owned(),
            logs: logs.clone(),
            supply,
            installed: OnceLock::new(),
            asked: OnceLock::new(),
            door: Default::default(),
            found,
            values,
            watchers,
        };
        this.choose_etcd(plan, plan.scenario.etcd.version.as_deref()).await.map(|()| this)
    }

    /// Makes the values stand for this release of etcd. Operators put an image's name together from a repository and a
    /// version, so each release gets such a name, in the repository of the first.
    pub(crate) async fn choose_etcd(&self, plan: &Plan, version: Option<&str>) -> Result<()> {
        let (image, version) = (self.cluster.images.etcd_at(plan, version).await?, Component::Etcd.version(version));
        let mut values = self.values.lock().await;
        if self.cluster.images.docker.is_none() {
            values.extend([
                ("image.etcd".to_owned(), image.name.clone()),
                ("etcd.version".to_owned(), version.to_owned()),
            ]);
            let repository = image.name.strip_suffix(&format!(":v{version}"));
            values.extend(repository.map(|repository| ("etcd.repository".to_owned(), repository.to_owned())));
            return Ok(());
        }
        let repository = values.entry("etcd.repository".to_owned()).or_insert_with(|| {
            let own = image.name.strip_suffix(&format!(":v{version}")).map(str::to_owned);
            own.unwrap_or_else(|| format!("{REPOSITORY}/etcd-{:.12}", image.id.trim_start_matches("sha256:")))
        });
        let name = format!("{repository}:v{version}");
        self.cluster.provide(&image, &name).await?;
        values.extend([("image.etcd".to_owned(), name), ("etcd.version".to_owned(), version.to_owned())]);
        Ok(())
    }

    /// The deferred values that the cluster knows, after loading each image that `value` names for the first time.
    pub(crate) async fn values_for(&self, value: &impl Serialize) -> Result<Known> {
        let text = serde_json::to_string(value)?;
        let mut values = self.values.lock().await;
        for component in crate::lab::values::IMAGES {
            let name = format!("image.{}", component.name());
            if text.contains(&format!("$({name})")) && !values.contains_key(&name) {
                let image: Image = self.cluster.images.get(component, None).await?;
                self.cluster.provide(&image, &image.name).await?;
                values.insert(name, image.name);
            }
        }
        Ok(values.clone())
    }

    /// The images that pods have named.
    pub(crate) fn supplied(&self) -> Vec<Image> {
        self.supply.images()
    }

    pub(crate) fn check_supply(&self) -> Result<()> {
        self.supply.check()
    }

    pub(crate) fn stop_watching(&mut self) {
        self.watchers.abort_all();
    }

    /// An error means that the cluster is not as the scenario found it.
    pub(crate) async fn restore(&self) -> Result<()> {
        match &self.cluster.objects.journal {
            Some(journal) => journal.undo_all(&self.cluster.images).await.map(drop),
            None => self.found.restore(&self.cluster).await,
        }
    }
}
