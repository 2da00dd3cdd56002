//! Programs on this machine that act on the cluster: kustomize, Helm, and the commands of `run` steps.

use super::{Cluster, ProgramEnvironment};
use crate::host::command;
use crate::images::Component;
use crate::record::Logs;
use anyhow::{Context, Result, anyhow};
use quorate_judge::history::Role;
use quorate_spec::secrets::redact_output;
use quorate_spec::{Chart, Files, Source, parse_yaml};
use serde_json::{Map, Value};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, os::unix};
use tokio::process::Command;
use tokio::sync::OnceCell;

const RUN_LIMIT: Duration = Duration::from_mins(10);
/// The log that gets the programs' output.
const LOG: &str = "run";

pub(super) struct HostPrograms {
    cluster: Arc<Cluster>,
    logs: Logs,
    /// Set up when the scenario runs its first program.
    environment: OnceCell<ProgramEnvironment>,
}

impl HostPrograms {
    pub fn new(cluster: Arc<Cluster>, logs: Logs) -> Self {
        Self { cluster, logs, environment: OnceCell::new() }
    }

    /// Runs a command line in the folder of the file `source`.
    pub async fn run(&self, words: &[String], source: &Source) -> Result<()> {
        let mut command = self.command(&words[0], &self.cluster.version).await?;
        if let Source::Disk(folder) = source.resolve(".") {
            command.current_dir(PathBuf::from(".").join(folder));
        }
        self.run_and_log(command.args(&words[1..])).await
    }

    /// Runs kustomize, and returns the objects that it generates. `kustomization` has every key except `resources`.
    pub async fn kustomize(&self, resources: &[Files], mut kustomization: Map<String, Value>) -> Result<Vec<Value>> {
        let scratch = tempfile::tempdir_in(&self.cluster.folder)?;
        let overlay = scratch.path().join("overlay");
        let output = scratch.path().join("objects.yaml");
        let mut resource_paths = Vec::new();
        for (index, files) in resources.iter().enumerate() {
            link_or_write(files, &scratch.path().join(format!("resource-{index}")))?;
            resource_paths.push(format!("../resource-{index}"));
        }
        kustomization.insert("resources".to_owned(), resource_paths.into());
        fs::create_dir(&overlay)?;
        fs::write(overlay.join("kustomization.yaml"), Value::Object(kustomization).to_string())?;
        // An old cluster's `kubectl` may not know every key of a kustomization, so use the `kubectl` of the default
        // Kubernetes version.
        let mut command = self.command("kubectl", Component::Node.version(None)).await?;
        command.args(["kustomize", "--load-restrictor=LoadRestrictionsNone", "--output"]).arg(&output).arg(&overlay);
        self.run_and_log(&mut command).await.context("`kustomize` failed")?;
        parse_yaml("the output of kustomize", &fs::read_to_string(output)?).map_err(|problem| anyhow!("{problem}"))
    }

    pub async fn helm_install(&self, chart: &Chart, values: Map<String, Value>) -> Result<()> {
        let scratch = tempfile::tempdir_in(&self.cluster.folder)?;
        let values_file = scratch.path().join("values.json");
        fs::write(&values_file, Value::Object(values).to_string())?;
        let chart_location = match &chart.files {
            Some(Files::Disk(path)) => fs::canonicalize(path)?,
            Some(built_in) => {
                let folder = scratch.path().join("chart");
                link_or_write(built_in, &folder)?;
                folder
            }
            None => chart.chart.clone().into(),
        };
        let mut command = self.helm_command(chart.namespace.as_deref()).await?;
        command.args(["upgrade", "--install", "--create-namespace", "--values"]).arg(values_file);
        self.run_and_log(command.args(["--", &chart.release]).arg(chart_location)).await
    }

    pub async fn helm_uninstall(&self, release: &str) -> Result<()> {
        self.run_and_log(self.helm_command(None).await?.args(["uninstall", "--", release])).await
    }

    async fn helm_command(&self, namespace: Option<&str>) -> Result<Command> {
        let mut command = self.command(self.cluster.images.helm_program().await?, &self.cluster.version).await?;
        command.arg(format!("--namespace={}", namespace.unwrap_or(self.cluster.api.policy.namespace())));
        Ok(command)
    }

    /// Returns a command that uses the lab's cluster, with the `kubectl` of this Kubernetes version first on its `PATH`.
    async fn command(&self, program: impl AsRef<OsStr>, kubectl_version: &str) -> Result<Command> {
        let kubectl_folder = self.cluster.images.kubectl_folder(kubectl_version).await?;
        let inherited_path = env::var_os("PATH").unwrap_or_default();
        let mut command = Command::new(program);
        command.env("PATH", env::join_paths(kubectl_folder.into_iter().chain(env::split_paths(&inherited_path)))?);
        command.env("KUBECACHEDIR", self.cluster.folder.join("kubectl-cache"));
        // Helm lets these variables override the kubeconfig, and they may name a production cluster.
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"HELM_KUBE")) {
            command.env_remove(name);
        }
        let environment =
            self.environment.get_or_try_init(|| self.cluster.provider.program_environment(&self.cluster)).await?;
        command.envs(environment.variables.iter().cloned());
        Ok(command)
    }

    async fn run_and_log(&self, command: &mut Command) -> Result<()> {
        let log_line = |line: &str| self.logs.add(LOG, Role::Other, jiff::Timestamp::now(), line);
        let result = command::run(command, Stdio::null(), RUN_LIMIT, log_line).await;
        // The error quotes the program's last lines.
        result.map(drop).map_err(|error| anyhow!("{}", redact_output(&format!("{error:#}"))))
    }
}

/// Makes `files` appear at `path`.
fn link_or_write(files: &Files, path: &Path) -> Result<()> {
    match files {
        Files::Disk(original) => unix::fs::symlink(fs::canonicalize(original)?, path)?,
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
