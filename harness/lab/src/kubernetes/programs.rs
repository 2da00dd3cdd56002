//! Programs on this machine that act on the cluster: the user's, kustomize and Helm.

use super::api_proxy::ApiProxy;
use super::{Kubernetes, Owner};
use crate::host::command;
use crate::images::Component;
use anyhow::{Context, Result, anyhow};
use quorate_judge::history::Role;
use quorate_spec::{Chart, Files, Source, parse_yaml};
use serde_json::{Map, Value};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use std::{fs, os::unix};
use tokio::process::Command;

const LIMIT: Duration = Duration::from_mins(10);

/// Makes `files` appear at `path`.
fn place(files: &Files, path: &Path) -> Result<()> {
    match files {
        Files::Disk(real) => unix::fs::symlink(fs::canonicalize(real)?, path)?,
        Files::BuiltIn(texts) => {
            for (name, text) in texts {
                let file = path.join(name);
                fs::create_dir_all(file.parent().unwrap_or(path))?;
                fs::write(file, text)?;
            }
        }
    }
    Ok(())
}

impl Kubernetes {
    /// `kubectl` is that of this release of Kubernetes.
    async fn command(&self, program: impl AsRef<OsStr>, release: &str) -> Result<Command> {
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path =
            self.cluster.images.kubectl_folder(release).await?.into_iter().chain(std::env::split_paths(&inherited));
        let mut command = Command::new(program);
        command.env("PATH", std::env::join_paths(path)?).env("KUBECACHEDIR", self.cluster.folder.join("kubectl-cache"));
        // Helm puts these before the kubeconfig, and they may name a real cluster.
        let elsewhere =
            std::env::vars_os().map(|(name, _)| name).filter(|name| name.as_encoded_bytes().starts_with(b"HELM_KUBE"));
        elsewhere.for_each(|name| _ = command.env_remove(name));
        let record = match &self.cluster.owner {
            Owner::Lab(record) => record,
            Owner::User(kubeconfig) => {
                command.env("KUBECONFIG", kubeconfig);
                return Ok(command);
            }
        };
        let dialer = self.cluster.dialer();
        if dialer.is_relayed() {
            command.env(
                "KUBECONFIG",
                self.door.get_or_try_init(|| ApiProxy::open(record, dialer)).await?.kubeconfig.path(),
            );
        } else {
            command.env("KUBECONFIG", record.kubeconfig()?);
        }
        // The lab is never reached through a proxy.
        let direct = std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy")).unwrap_or_default()
            + &format!(",{}", record.network.subnet);
        command.env("NO_PROXY", &direct).env("no_proxy", &direct);
        Ok(command)
    }

    /// Its output is the log `run`.
    async fn finish(&self, command: &mut Command) -> Result<()> {
        let on_line = |line: &str| self.logs.add("run", Role::Other, jiff::Timestamp::now(), line);
        command::run(command, Stdio::null(), LIMIT, on_line).await.map(drop)
    }

    fn scratch(&self) -> Result<tempfile::TempDir> {
        Ok(tempfile::tempdir_in(&self.cluster.folder)?)
    }

    /// Runs a program in the folder of `source`.
    pub(crate) async fn run(&self, words: &[String], source: &Source) -> Result<()> {
        let mut command = self.command(&words[0], &self.cluster.version).await?;
        if let Source::Disk(folder) = source.beside(".") {
            command.current_dir(PathBuf::from(".").join(folder));
        }
        self.finish(command.args(&words[1..])).await
    }

    /// The objects of a kustomization. An old cluster's `kubectl` would not know all its keys, so the newest is used.
    pub(crate) async fn kustomize(&self, resources: &[Files], mut rest: Map<String, Value>) -> Result<Vec<Value>> {
        let scratch = self.scratch()?;
        let (overlay, output) = (scratch.path().join("overlay"), scratch.path().join("objects.yaml"));
        let mut names = Vec::new();
        for (index, files) in resources.iter().enumerate() {
            place(files, &scratch.path().join(format!("resource-{index}")))?;
            names.push(format!("../resource-{index}"));
        }
        rest.insert("resources".to_owned(), names.into());
        fs::create_dir(&overlay)?;
        fs::write(overlay.join("kustomization.yaml"), Value::Object(rest).to_string())?;
        let mut command = self.command("kubectl", Component::Node.version(None)).await?;
        command.args(["kustomize", "--load-restrictor=LoadRestrictionsNone", "--output"]).arg(&output).arg(&overlay);
        self.finish(&mut command).await.context("`kustomize` failed")?;
        parse_yaml("the output of kustomize", &fs::read_to_string(output)?).map_err(|problem| anyhow!("{problem}"))
    }

    async fn helm(&self, namespace: Option<&str>) -> Result<Command> {
        let mut command = self.command(self.cluster.images.helm_program().await?, &self.cluster.version).await?;
        command.arg(format!("--namespace={}", namespace.unwrap_or(self.cluster.objects.namespace)));
        Ok(command)
    }

    pub(crate) async fn helm_install(&self, chart: &Chart, values: Map<String, Value>) -> Result<()> {
        let scratch = self.scratch()?;
        let (folder, values_file) = (scratch.path().join("chart"), scratch.path().join("values.json"));
        fs::write(&values_file, Value::Object(values).to_string())?;
        let place = match &chart.files {
            Some(Files::Disk(path)) => fs::canonicalize(path)?,
            Some(files) => place(files, &folder).map(|()| folder)?,
            None => chart.chart.clone().into(),
        };
        let mut command = self.helm(chart.namespace.as_deref()).await?;
        command.args(["upgrade", "--install", "--create-namespace", "--values"]).arg(values_file);
        self.finish(command.args(["--", &chart.release]).arg(place)).await
    }

    pub(crate) async fn helm_uninstall(&self, release: &str) -> Result<()> {
        self.finish(self.helm(None).await?.args(["uninstall", "--", release])).await
    }
}
