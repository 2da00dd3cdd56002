//! One scenario's use of a cluster: its images, its target, and the steps that speak to Kubernetes.

use super::cluster::Cluster;
use super::inventory::Inventory;
use super::watch::Watcher;
use crate::images::{Component, Image, Images, REPOSITORY};
use crate::pki::Credentials;
use crate::tls::Trust;
use crate::{Logs, Recorder, Stop, View, command, wait};
use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use quorate_judge::history::Role;
use quorate_spec::{InstallStep, Manifest, NAMESPACE, Patch, Plan, Source, Target, Tls};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use tokio::{process::Command, task::JoinSet};

const COMMAND_LIMIT: Duration = Duration::from_mins(10);
const SECRET_LIMIT: Duration = Duration::from_mins(2);
const PLACEHOLDERS: [Component; 3] = [Component::Operator, Component::Tools, Component::CoreDns];

/// The values that files may use and that only the lab knows.
pub fn deferred_values() -> Vec<String> {
    let images = PLACEHOLDERS.iter().map(|component| format!("image.{}", component.name()));
    images.chain(["image.etcd", "etcd.repository", "etcd.version"].map(str::to_owned)).collect()
}

pub struct Kubernetes {
    pub(crate) cluster: Arc<Cluster>,
    images: Images,
    logs: Logs,
    found: Inventory,
    /// The deferred values that are known so far.
    values: tokio::sync::Mutex<BTreeMap<String, String>>,
    watchers: JoinSet<()>,
}

impl Kubernetes {
    pub(crate) async fn begin(
        cluster: Arc<Cluster>,
        images: &Images,
        plan: &Plan,
        recorder: &Recorder,
        view: &View,
        logs: &Logs,
    ) -> Result<Self> {
        let (target, target_source) = plan.target.as_ref().context("the scenario has no target")?;
        let found = Inventory::take(&cluster).await?;

        // Operators put an image's name together from a repository and a version, so every etcd image gets such a name.
        let etcd = images.etcd_of(plan).await?;
        let version = Component::Etcd.version(plan.scenario.etcd.version.as_deref());
        let own = etcd.name.strip_suffix(&format!(":v{version}")).map(str::to_owned);
        let repository =
            own.unwrap_or_else(|| format!("{REPOSITORY}/etcd-{:.12}", etcd.id.trim_start_matches("sha256:")));
        let alias = format!("{repository}:v{version}");
        cluster.provide(&etcd, Some(&alias)).await?;
        let values = [("image.etcd", alias), ("etcd.repository", repository), ("etcd.version", version.to_owned())];

        let named = target
            .images
            .iter()
            .map(|name| (name, target_source))
            .chain(plan.scenario.images.iter().map(|name| (name, &plan.source)));
        for (name, source) in named.filter(|(name, _)| !name.starts_with("$(")) {
            cluster.provide(&images.named(name, source).await?, None).await?;
        }
        let (client, members) = (cluster.objects.client.clone(), target.members.clone());
        let watchers =
            Watcher { client, members, recorder: recorder.clone(), view: view.clone(), logs: logs.clone() }.start();
        let values = values.map(|(name, value)| (name.to_owned(), value));
        Ok(Self {
            cluster,
            images: images.clone(),
            logs: logs.clone(),
            found,
            values: BTreeMap::from(values).into(),
            watchers,
        })
    }

    /// Fills in the deferred values, and loads each image that is named for the first time.
    async fn fill(&self, value: impl serde::Serialize) -> Result<Value> {
        let mut text = serde_json::to_string(&value)?;
        let mut values = self.values.lock().await;
        for component in PLACEHOLDERS {
            let name = format!("image.{}", component.name());
            if text.contains(&format!("$({name})")) && !values.contains_key(&name) {
                let image: Image = self.images.get(component, None).await?;
                self.cluster.provide(&image, None).await?;
                values.insert(name, image.name);
            }
        }
        for (name, value) in values.iter() {
            text = text.replace(&format!("$({name})"), value);
        }
        Ok(serde_json::from_str(&text)?)
    }

    pub async fn apply(&self, manifest: &Manifest) -> Result<()> {
        let objects: Vec<Value> = serde_json::from_value(self.fill(manifest.objects()).await?)?;
        self.cluster.objects.apply(&objects).await
    }

    pub async fn patch(&self, patch: &Patch) -> Result<()> {
        self.cluster.objects.patch(patch, self.fill(&patch.merge).await?).await
    }

    pub async fn delete(&self, manifest: &Manifest) -> Result<()> {
        self.cluster.objects.delete(manifest.objects()).await
    }

    /// Runs a program in the folder of `source`. Its output is the log `run`.
    pub async fn run(&self, words: &[String], source: &Source) -> Result<()> {
        let words: Vec<String> = serde_json::from_value(self.fill(words).await?)?;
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

    /// Installs the target, asks it for a cluster, and returns what a client needs to trust that.
    pub(crate) async fn install(&self, target: &Target, source: &Source, tls: Tls) -> Result<Option<Trust>, Stop> {
        for step in target.install.iter().chain(&target.create) {
            match step {
                InstallStep::Apply(manifest) => self.apply(manifest).await?,
                InstallStep::Patch(patch) => self.patch(patch).await?,
                InstallStep::Wait(condition) => self.cluster.objects.wait_for(condition).await?,
                InstallStep::Run(words) => self.run(words, source).await?,
            }
        }
        let Some(client) = target.client.as_ref().filter(|_| tls != Tls::None) else { return Ok(None) };
        let secrets: kube::Api<Secret> = kube::Api::namespaced(self.cluster.objects.client.clone(), NAMESPACE);
        let secret = wait::until(&client.secret, SECRET_LIMIT, || async {
            secrets.get(&client.secret).await.map_err(super::api::brief)
        })
        .await;
        let expected = format!("the secret {} within {SECRET_LIMIT:?}", client.secret);
        let data = secret.map_err(|last| Stop::late("set-up", expected, &last))?.data.unwrap_or_default();
        let read = |key: &String| {
            let value = data.get(key).with_context(|| {
                format!("the secret {} has no key {key}; {}", client.secret, quorate_spec::suggest(key, data.keys()))
            })?;
            anyhow::Ok(String::from_utf8_lossy(&value.0).into_owned())
        };
        let identity = client.certificate.as_ref().zip(client.key.as_ref()).filter(|_| tls == Tls::Mutual);
        let identity = identity
            .map(|(certificate, key)| anyhow::Ok(Credentials { certificate: read(certificate)?, key: read(key)? }));
        Ok(Some(Trust { ca: read(&client.ca)?, client: identity.transpose()? }))
    }

    pub(crate) fn stop_watching(&mut self) {
        self.watchers.abort_all();
    }

    /// An error means that the cluster is not as the scenario found it.
    pub(crate) async fn restore(&self) -> Result<()> {
        self.found.restore(&self.cluster).await
    }
}
