//! The Docker daemon. Everything that Quorate creates in it is labelled, so that it can always be found and removed.

mod cleanup;
mod context;
mod forwarding;
mod network;
mod owner;
mod shell;
mod subnets;

pub use cleanup::RemovedCounts;
pub use context::follow_docker_context;
pub(crate) use network::{Network, REMOVE_IPV6_DEFAULT_ROUTE};
pub(crate) use shell::Shell;

use crate::backend::CommandOutcome;
use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use quorate_spec::Version;
use std::collections::HashMap;
use std::pin::Pin;
use std::time::Duration;
use testcontainers::bollard::container::LogOutput;
use testcontainers::bollard::{self, errors::Error, models::ContainerCreateBody, query_parameters as query};
use tokio::io::{AsyncBufRead, AsyncWrite};
use tokio_util::io::StreamReader;

/// Identifies a group of objects that are removed together, such as one lab.
pub(crate) const RUN_LABEL: &str = "quorate.run";
/// Identifies the process, or the warm lab, that an object belongs to.
const OWNER_LABEL: &str = "quorate.owner";
/// An address where nothing listens. Every container uses this address as its DNS server, so that no query leaves the
/// lab.
pub(crate) const NO_RESOLVER: &str = "127.0.0.254";

/// A connection to the daemon, and the labels to put on the objects that are created through it.
#[derive(Clone)]
pub struct Docker {
    pub(crate) api: bollard::Docker,
    /// The value of [`RUN_LABEL`].
    pub(crate) run: String,
    /// The value of [`OWNER_LABEL`].
    owner: String,
}

/// The standard input and output of a running container.
pub(crate) struct ContainerStdio {
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    pub output: Pin<Box<dyn AsyncBufRead + Send>>,
}

/// Podman imitates Docker's API, but not closely enough for a lab.
#[derive(Debug, thiserror::Error)]
#[error("the Docker socket is Podman's, and labs need Docker Engine")]
pub(crate) struct IsPodman;

impl Docker {
    pub async fn connect() -> Result<Self> {
        let advice = "Docker does not answer; `quorate doctor` says why";
        let api = testcontainers::core::client::docker_client_instance().await.context(advice)?;
        let components = api.version().await.context(advice)?.components.unwrap_or_default();
        ensure!(!components.iter().any(|component| component.name == "Podman Engine"), IsPodman);
        Ok(Self { api, run: new_run_id(), owner: owner::this_process() })
    }

    /// True if the daemon is Docker `major` or later, or if its version cannot be read.
    pub(crate) async fn is_at_least(&self, major: u32) -> Result<bool> {
        let version = self.api.version().await?.version.unwrap_or_default();
        Ok(Version::parse(&version).is_none_or(|version| version.major >= major))
    }

    /// Returns a copy with a new run ID, so that its objects can be removed separately.
    pub(crate) fn new_run(&self) -> Self {
        Self { run: new_run_id(), ..self.clone() }
    }

    /// Like [`Self::new_run`], for the warm lab. Its objects outlive this process, and are not removed as orphans.
    pub(crate) fn new_warm_run(&self) -> Result<Self> {
        Ok(Self { owner: owner::warm_lab()?, ..self.new_run() })
    }

    /// Returns a copy whose new objects are part of the existing `run`, but are owned by this process.
    pub(crate) fn join_run(&self, run: &str) -> Self {
        Self { api: self.api.clone(), run: run.to_owned(), owner: owner::this_process() }
    }

    pub(crate) fn labels(&self) -> HashMap<String, String> {
        HashMap::from([(RUN_LABEL.to_owned(), self.run.clone()), (OWNER_LABEL.to_owned(), self.owner.clone())])
    }

    /// Creates a container with this run's labels, and returns its ID.
    pub(crate) async fn create(&self, name: Option<&str>, body: ContainerCreateBody) -> Result<String> {
        let image = body.image.clone().unwrap_or_default();
        let options = name.map(|name| query::CreateContainerOptionsBuilder::new().name(name).build());
        let body = ContainerCreateBody { labels: Some(self.labels()), ..body };
        let created = self.api.create_container(options, body).await;
        Ok(created.with_context(|| format!("cannot create a container of {image}"))?.id)
    }

    pub(crate) async fn start(&self, container: &str) -> Result<()> {
        self.api
            .start_container(container, None)
            .await
            .with_context(|| format!("cannot start the container {container}"))
    }

    /// Creates and starts a container, and returns its standard input and output. It attaches before the start, so no
    /// output is lost. The container's standard input closes when the returned streams are dropped.
    pub(crate) async fn start_attached(&self, body: ContainerCreateBody) -> Result<ContainerStdio> {
        let body = ContainerCreateBody { open_stdin: Some(true), stdin_once: Some(true), ..body };
        let container = self.create(None, body).await?;
        let options = query::AttachContainerOptionsBuilder::new().stream(true).stdin(true).stdout(true).build();
        let attached = self.api.attach_container(&container, Some(options)).await?;
        self.start(&container).await?;
        let output = StreamReader::new(attached.output.map_ok(LogOutput::into_bytes).map_err(std::io::Error::other));
        Ok(ContainerStdio { input: attached.input, output: Box::pin(output) })
    }

    pub(crate) async fn is_running(&self, container: &str) -> Result<bool> {
        let state = self.api.inspect_container(container, None).await?.state;
        Ok(state.and_then(|state| state.running).unwrap_or(false))
    }

    /// Whether the kernel has killed a process of the container for lack of memory, since its latest start.
    pub(crate) async fn ran_out_of_memory(&self, container: &str) -> bool {
        let state = self.api.inspect_container(container, None).await.ok().and_then(|container| container.state);
        state.is_some_and(|state| state.oom_killed == Some(true))
    }

    pub(crate) async fn start_unless_running(&self, container: &str) -> Result<()> {
        if self.is_running(container).await? { Ok(()) } else { self.start(container).await }
    }

    /// Waits until a container has exited, and returns its exit status.
    pub(crate) async fn wait_for_exit(&self, container: &str) -> Result<i64> {
        match self.api.wait_container(container, None).try_collect::<Vec<_>>().await {
            Ok(_) => Ok(0),
            Err(Error::DockerContainerWaitError { code, .. }) => Ok(code),
            Err(error) => Err(error.into()),
        }
    }

    /// Runs `command` in a new container that has no network. It is an error if the command fails.
    pub(crate) async fn run_offline(&self, image: &str, command: &[&str]) -> Result<CommandOutcome> {
        let host_config = bollard::models::HostConfig { network_mode: Some("none".to_owned()), ..Default::default() };
        let body = ContainerCreateBody { host_config: Some(host_config), ..Default::default() };
        let words: Vec<String> = command.iter().map(|word| (*word).to_owned()).collect();
        let outcome = self.run_once(image, &words, body, Duration::from_mins(30)).await?;
        outcome.succeeded(command[0])
    }

    /// Runs `command` in a new container, and kills it if it has not exited after `timeout`. The container is not removed.
    pub(crate) async fn run_once(
        &self,
        image: &str,
        command: &[String],
        body: ContainerCreateBody,
        timeout: Duration,
    ) -> Result<CommandOutcome> {
        let body = ContainerCreateBody { image: Some(image.to_owned()), entrypoint: Some(command.to_vec()), ..body };
        let container = self.create(None, body).await?;
        self.start(&container).await?;
        let status = tokio::time::timeout(timeout, self.wait_for_exit(&container)).await.ok().transpose()?;
        if status.is_none() {
            let immediately = query::StopContainerOptionsBuilder::new().t(0).build();
            self.api.stop_container(&container, Some(immediately)).await?;
        }
        Ok(CommandOutcome { status, output: self.read_logs(&container).await?, container })
    }

    /// Returns a container's standard output and standard error, up to [`CommandOutcome::MAX_OUTPUT_BYTES`].
    pub(crate) async fn read_logs(&self, container: &str) -> Result<String> {
        let options = query::LogsOptionsBuilder::new().stdout(true).stderr(true).build();
        let mut chunks = std::pin::pin!(self.api.logs(container, Some(options)));
        let mut output = String::new();
        while output.len() < CommandOutcome::MAX_OUTPUT_BYTES
            && let Some(chunk) = chunks.try_next().await?
        {
            output += &chunk.to_string();
        }
        Ok(output)
    }

    pub(crate) async fn remove(&self, container: &str) -> Result<()> {
        let force = query::RemoveContainerOptionsBuilder::new().force(true).build();
        Ok(cleanup::ignore_already_removed(self.api.remove_container(container, Some(force))).await?)
    }

    /// True if the lab with this run ID still has its network.
    pub(crate) async fn run_exists(&self, run: &str) -> Result<bool> {
        let filters = HashMap::from([("label", vec![format!("{RUN_LABEL}={run}")])]);
        let options = query::ListNetworksOptionsBuilder::new().filters(&filters).build();
        Ok(!self.api.list_networks(Some(options)).await?.is_empty())
    }

    /// Removes every object of this run.
    pub(crate) async fn remove_run(&self) -> Result<RemovedCounts> {
        cleanup::remove_matching(&self.api, |labels| labels.get(RUN_LABEL) == Some(&self.run)).await
    }

    /// Removes every object that this process owns, except those of `kept_runs`.
    pub(crate) async fn remove_own(&self, kept_runs: &[String]) -> Result<RemovedCounts> {
        let this_process = owner::this_process();
        cleanup::remove_matching(&self.api, |labels| {
            labels.get(OWNER_LABEL) == Some(&this_process) && !kept_runs.contains(&labels[RUN_LABEL])
        })
        .await
    }

    /// Removes every object of the warm lab.
    pub(crate) async fn remove_warm(&self) -> Result<RemovedCounts> {
        let warm_lab = owner::warm_lab()?;
        cleanup::remove_matching(&self.api, |labels| labels.get(OWNER_LABEL) == Some(&warm_lab)).await
    }

    /// Removes every object whose owner is a process that has ended.
    pub(crate) async fn remove_orphans(&self) -> Result<RemovedCounts> {
        let is_orphan = |labels: &cleanup::Labels| labels.get(OWNER_LABEL).is_some_and(|label| owner::has_ended(label));
        cleanup::remove_matching(&self.api, is_orphan).await
    }
}

fn new_run_id() -> String {
    hex::encode(rand::random::<[u8; 4]>())
}

/// Returns the HTTP status of an error that the daemon sent.
pub(crate) fn status_of(error: &Error) -> Option<u16> {
    match error {
        Error::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}
