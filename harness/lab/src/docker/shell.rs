//! A shell in a container of the tools image.
//!
//! Quorate stays attached to the shell, so a command takes about 1 ms, where `docker exec` takes about 100 ms. The time of
//! a fault is therefore known to about a millisecond.

use super::Docker;
use crate::backend;
use crate::host::wait::scaled;
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::StreamExt;
use std::time::Duration;
use testcontainers::bollard::container::AttachContainerResults;
use testcontainers::bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig};
use testcontainers::bollard::query_parameters::AttachContainerOptionsBuilder;
use tokio::{io::AsyncWriteExt, sync::Mutex};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Shell {
    pub container: String,
    session: Mutex<Session>,
}

struct Session {
    streams: AttachContainerResults,
    commands_sent: u64,
}

impl Shell {
    /// Creates and starts a container that runs `/bin/sh`, with the capabilities that faults need.
    pub async fn start(
        docker: &Docker,
        name: Option<&str>,
        body: ContainerCreateBody,
        host_config: HostConfig,
    ) -> Result<Self> {
        let host_config = HostConfig {
            cap_add: Some(["NET_ADMIN", "SYS_PTRACE"].map(str::to_owned).into()),
            // Docker's default AppArmor profile forbids signals to processes that run under another profile.
            security_opt: Some(vec!["apparmor=unconfined".to_owned()]),
            log_config: Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
            ..host_config
        };
        let entrypoint = Some(vec!["/bin/sh".to_owned()]);
        let body = ContainerCreateBody { entrypoint, open_stdin: Some(true), host_config: Some(host_config), ..body };
        let container = docker.create(name, body).await?;
        docker.start(&container).await?;
        let options = AttachContainerOptionsBuilder::new().stream(true).stdin(true).stdout(true).stderr(true).build();
        let streams = docker.api.attach_container(&container, Some(options)).await?;
        Ok(Self { container, session: Mutex::new(Session { streams, commands_sent: 0 }) })
    }
}

#[async_trait]
impl backend::Shell for Shell {
    async fn run(&self, script: &str) -> Result<String> {
        let exchange = async { self.session.lock().await.run(script).await };
        tokio::time::timeout(scaled(COMMAND_TIMEOUT), exchange).await.context("the lab's shell does not answer")?
    }

    fn container(&self) -> &str {
        &self.container
    }
}

impl Session {
    async fn run(&mut self, script: &str) -> Result<String> {
        // The shell prints a marker before and after the script's output. The markers are numbered, so that late output
        // from a cancelled command is not mistaken for this command's.
        self.commands_sent += 1;
        let begin = format!("@begin {}\n", self.commands_sent);
        let end = format!("\n@end {} ", self.commands_sent);
        let command = format!("printf '{begin}'; (set -e\n{script}\n) </dev/null 2>&1; printf '{end}%s\n' $?\n");
        self.streams.input.write_all(command.as_bytes()).await?;
        self.streams.input.flush().await?;

        let mut received = String::new();
        loop {
            let chunk = self.streams.output.next().await.context("the lab's shell has ended")??;
            received += &chunk.to_string();
            if let Some((_, after_begin)) = received.split_once(&begin)
                && let Some((output, status_line)) = after_begin.split_once(&end)
                && let Some(status) = status_line.strip_suffix('\n')
            {
                ensure!(status == "0", "a command in the lab ended with status {}: {}", status.trim(), output.trim());
                return Ok(output.to_owned());
            }
        }
    }
}
