//! Docker, with a label on everything that a run creates.

mod context;
mod network;
mod owner;
mod shell;
mod sweep;

pub use context::follow_docker_context;
pub(crate) use network::Network;
pub(crate) use shell::Shell;
pub use sweep::Swept;

use crate::backend::CommandOutcome;
use anyhow::{Context, Result};
use futures::TryStreamExt;
use std::collections::HashMap;
use std::time::Duration;
use testcontainers::bollard::{self, errors::Error, models::ContainerCreateBody, query_parameters as query};

pub(crate) const RUN_LABEL: &str = "quorate.run";
const OWNER_LABEL: &str = "quorate.owner";
/// Given to every container as its DNS server, so that Docker forwards no question. Nothing listens there.
pub(crate) const NO_RESOLVER: &str = "127.0.0.254";

#[derive(Clone)]
pub struct Docker {
    pub(crate) api: bollard::Docker,
    /// The value of `quorate.run`. Each lab has its own.
    pub(crate) run: String,
    owner: String,
}

impl Docker {
    pub async fn connect() -> Result<Self> {
        let advice = "Docker does not answer; `quorate doctor` says why";
        let api = testcontainers::core::client::docker_client_instance().await.context(advice)?;
        api.ping().await.context(advice)?;
        Ok(Self { api, run: new_id(), owner: owner::this_process() })
    }

    /// Before 23, `--privileged` asks for every capability, and fails on a host that lacks any.
    pub(crate) async fn has_sound_privileges(&self) -> Result<bool> {
        let version = self.api.version().await?.version.unwrap_or_default();
        Ok(version.split('.').next().and_then(|major| major.parse().ok()).is_none_or(|major: u32| major >= 23))
    }

    /// The same daemon, for objects that are removed together.
    pub(crate) fn new_run(&self) -> Self {
        Self { run: new_id(), ..self.clone() }
    }

    /// The same daemon, for objects that outlive this process and that `clean` leaves alone.
    pub(crate) fn new_warm_run(&self) -> Result<Self> {
        Ok(Self { owner: owner::warm_lab()?, ..self.new_run() })
    }

    /// Labels new objects as part of `run`, but as this process's to remove.
    pub(crate) fn guest_of(&self, run: &str) -> Self {
        Self { api: self.api.clone(), run: run.to_owned(), owner: owner::this_process() }
    }

    pub(crate) fn labels(&self) -> HashMap<String, String> {
        [(RUN_LABEL, &self.run), (OWNER_LABEL, &self.owner)].map(|(key, value)| (key.to_owned(), value.clone())).into()
    }

    /// Creates a container with this run's labels, and returns its ID.
    pub(crate) async fn create(&self, name: Option<&str>, body: ContainerCreateBody) -> Result<String> {
        let image = body.image.clone().unwrap_or_default();
        let options = name.map(|name| query::CreateContainerOptionsBuilder::new().name(name).build());
        let created =
            self.api.create_container(options, ContainerCreateBody { labels: Some(self.labels()), ..body }).await;
        Ok(created.with_context(|| format!("cannot create a container of {image}"))?.id)
    }

    pub(crate) async fn start(&self, container: &str) -> Result<()> {
        self.api
            .start_container(container, None)
            .await
            .with_context(|| format!("cannot start the container {container}"))
    }

    pub(crate) async fn is_running(&self, container: &str) -> Result<bool> {
        let state = self.api.inspect_container(container, None).await?.state;
        Ok(state.and_then(|state| state.running).unwrap_or(false))
    }

    pub(crate) async fn start_unless_running(&self, container: &str) -> Result<()> {
        if self.is_running(container).await? { Ok(()) } else { self.start(container).await }
    }

    /// Waits until a container has exited, and returns its exit status.
    pub(crate) async fn exit_of(&self, container: &str) -> Result<i64> {
        match self.api.wait_container(container, None).try_collect::<Vec<_>>().await {
            Ok(_) => Ok(0),
            Err(Error::DockerContainerWaitError { code, .. }) => Ok(code),
            Err(error) => Err(error.into()),
        }
    }

    /// [`Self::run_once`] with no network, for a command that must succeed. Returns the container's ID and output.
    pub(crate) async fn run_offline(&self, image: &str, command: &[&str]) -> Result<(String, String)> {
        let host = bollard::models::HostConfig { network_mode: Some("none".to_owned()), ..Default::default() };
        let (body, words) =
            (ContainerCreateBody { host_config: Some(host), ..Default::default() }, command.iter().copied());
        let ended =
            self.run_once(image, &words.map(str::to_owned).collect::<Vec<_>>(), body, Duration::from_mins(30)).await?;
        ended.succeeded(command[0]).map(|ended| (ended.container, ended.output))
    }

    /// Runs `command` in a new container, for at most `limit`.
    pub(crate) async fn run_once(
        &self,
        image: &str,
        command: &[String],
        body: ContainerCreateBody,
        limit: Duration,
    ) -> Result<CommandOutcome> {
        let (image, entrypoint) = (Some(image.to_owned()), Some(command.to_vec()));
        let container = self.create(None, ContainerCreateBody { image, entrypoint, ..body }).await?;
        self.start(&container).await?;
        let status = tokio::time::timeout(limit, self.exit_of(&container)).await.ok().transpose()?;
        if status.is_none() {
            self.api.stop_container(&container, Some(query::StopContainerOptionsBuilder::new().t(0).build())).await?;
        }
        Ok(CommandOutcome { status, output: self.output_of(&container).await?, container })
    }

    /// The last lines that a container has printed so far.
    pub(crate) async fn output_of(&self, container: &str) -> Result<String> {
        let options = query::LogsOptionsBuilder::new().stdout(true).stderr(true).tail("10000").build();
        Ok(self.api.logs(container, Some(options)).map_ok(|chunk| chunk.to_string()).try_collect().await?)
    }

    pub(crate) async fn remove(&self, container: &str) -> Result<()> {
        let force = query::RemoveContainerOptionsBuilder::new().force(true).build();
        Ok(sweep::gone(self.api.remove_container(container, Some(force))).await?)
    }
}

fn new_id() -> String {
    hex::encode(rand::random::<[u8; 4]>())
}

pub(crate) fn status_of(error: &Error) -> Option<u16> {
    match error {
        Error::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}
