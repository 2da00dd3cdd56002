//! One scenario's use of a cluster: its images, its target, and the steps that speak to Kubernetes.

use super::cluster::Cluster;
use super::credentials;
use super::inventory::Inventory;
use super::watch::Watcher;
use crate::images::{Component, Image, Images, REPOSITORY};

use crate::values::{Known, substitute};
use crate::{Etcd, Logs, Recorder, Stop, View, command};
use anyhow::{Context, Result};

use quorate_judge::history::Role;
use quorate_spec::{InstallStep, Plan, Source, Tls};
use serde::{Serialize, de::DeserializeOwned};

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use tokio::{process::Command, task::JoinSet};

const COMMAND_LIMIT: Duration = Duration::from_mins(10);

pub(crate) struct Kubernetes {
    pub(crate) cluster: Arc<Cluster>,
    images: Images,
    logs: Logs,
    found: Inventory,
    /// The deferred values that are known so far.
    values: tokio::sync::Mutex<Known>,
    watchers: JoinSet<()>,
}

impl Kubernetes {
    pub(crate) async fn begin(
        cluster: Arc<Cluster>,
        images: &Images,
        plan: &Plan,
        etcd: &Etcd,
        recorder: &Recorder,
        view: &View,
        logs: &Logs,
    ) -> Result<Self> {
        let (target, target_source) = plan.target.as_ref().context("the scenario has no target")?;
        let found = Inventory::take(&cluster).await?;

        // Operators put an image's name together from a repository and a version, so every etcd image gets such a name.
        let image = images.etcd_of(plan).await?;
        let version = Component::Etcd.version(plan.scenario.etcd.version.as_deref());
        let own = image.name.strip_suffix(&format!(":v{version}")).map(str::to_owned);
        let repository =
            own.unwrap_or_else(|| format!("{REPOSITORY}/etcd-{:.12}", image.id.trim_start_matches("sha256:")));
        let alias = format!("{repository}:v{version}");
        cluster.provide(&image, Some(&alias)).await?;
        let values = [
            ("control-plane", cluster.record.nodes[0].address.to_string()),
            ("image.etcd", alias),
            ("etcd.repository", repository),
            ("etcd.version", version.to_owned()),
        ];

        let named = target
            .images
            .iter()
            .map(|name| (name, target_source))
            .chain(plan.scenario.images.iter().map(|name| (name, &plan.source)));
        for (name, source) in named.filter(|(name, _)| !name.starts_with("$(")) {
            cluster.provide(&images.named(name, source).await?, None).await?;
        }
        let (client, members) = (cluster.objects.client.clone(), target.members.clone());
        let (tls, domain) = (plan.scenario.etcd.tls != Tls::None, plan.scenario.dns.domain.clone());
        let mut watchers = Watcher {
            client,
            members,
            tls,
            domain,
            recorder: recorder.clone(),
            view: view.clone(),
            logs: logs.clone(),
        }
        .start();
        if let Some(source) = credentials::Source::of(plan, &cluster.objects.client) {
            watchers.spawn(source.follow(etcd.clone()));
        }
        let values = values.map(|(name, value)| (name.to_owned(), value));
        Ok(Self {
            cluster,
            images: images.clone(),
            logs: logs.clone(),
            found,
            values: Known::from(values).into(),
            watchers,
        })
    }

    /// The deferred values that the cluster knows, after loading each image that `value` names for the first time.
    pub(crate) async fn values_for(&self, value: &impl Serialize) -> Result<Known> {
        let text = serde_json::to_string(value)?;
        let mut values = self.values.lock().await;
        for component in crate::values::IMAGES {
            let name = format!("image.{}", component.name());
            if text.contains(&format!("$({name})")) && !values.contains_key(&name) {
                let image: Image = self.images.get(component, None).await?;
                self.cluster.provide(&image, None).await?;
                values.insert(name, image.name);
            }
        }
        Ok(values.clone())
    }

    async fn fill<T: Serialize + DeserializeOwned>(&self, value: T) -> Result<T> {
        substitute(&value, &self.values_for(&value).await?)
    }

    /// Runs a program in the folder of `source`. Its output is the log `run`.
    pub(crate) async fn run(&self, words: &[String], source: &Source) -> Result<()> {
        let record = &self.cluster.record;
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path =
            self.images.kubectl_folder(&record.version).await?.into_iter().chain(std::env::split_paths(&inherited));
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env("KUBECONFIG", record.kubeconfig()?).env("PATH", std::env::join_paths(path)?);
        command.env("KUBECACHEDIR", record.folder()?.join("kubectl-cache"));
        // The lab is never reached through a proxy.
        let direct = std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy")).unwrap_or_default()
            + &format!(",{}", record.network.subnet);
        command.env("NO_PROXY", &direct).env("no_proxy", &direct);
        if let Source::Disk(folder) = source.beside(".") {
            command.current_dir(PathBuf::from(".").join(folder));
        }
        let on_line = |line: &str| self.logs.add("run", Role::Other, jiff::Timestamp::now(), line);
        command::run(&mut command, Stdio::null(), COMMAND_LIMIT, on_line).await.map(drop)
    }

    /// Installs the target, and asks it for a cluster.
    pub(crate) async fn install(&self, plan: &Plan) -> Result<(), Stop> {
        let (target, source) = plan.target.as_ref().context("the scenario has no target")?;
        for step in target.install.iter().chain(&target.create) {
            match step {
                InstallStep::Apply(manifest) => {
                    self.cluster.objects.apply(&self.fill(manifest.objects().to_vec()).await?).await?
                }
                InstallStep::Patch(patch) => {
                    self.cluster.objects.patch(patch, self.fill(patch.merge.clone()).await?.into()).await?
                }
                InstallStep::Wait(condition) => self.cluster.objects.wait_for(condition).await?,
                InstallStep::Run(words) => self.run(&self.fill(words.clone()).await?, source).await?,
            }
        }
        match credentials::Source::of(plan, &self.cluster.objects.client) {
            Some(source) => source.check().await,
            None => Ok(()),
        }
    }

    pub(crate) fn stop_watching(&mut self) {
        self.watchers.abort_all();
    }

    /// An error means that the cluster is not as the scenario found it.
    pub(crate) async fn restore(&self) -> Result<()> {
        self.found.restore(&self.cluster).await
    }
}
