//! A shell in a container of the tools image. It stays attached, so a command takes about a millisecond where
//! `docker exec` takes a hundred, and a fault's moment is known that closely.

use super::Docker;
use crate::backend;
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::StreamExt;
use std::time::Duration;
use testcontainers::bollard::container::AttachContainerResults;
use testcontainers::bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig};
use testcontainers::bollard::query_parameters::AttachContainerOptionsBuilder;
use tokio::{io::AsyncWriteExt, sync::Mutex};

const COMMAND_LIMIT: Duration = Duration::from_secs(30);

pub(crate) struct Shell {
    pub container: String,
    /// With the number of commands sent.
    streams: Mutex<(AttachContainerResults, u64)>,
}

impl Shell {
    pub async fn start(
        docker: &Docker,
        name: Option<&str>,
        body: ContainerCreateBody,
        host: HostConfig,
    ) -> Result<Self> {
        let host = HostConfig {
            cap_add: Some(["NET_ADMIN", "SYS_PTRACE"].map(str::to_owned).into()),
            // Docker's AppArmor profile forbids signals to processes under any other.
            security_opt: Some(vec!["apparmor=unconfined".to_owned()]),
            log_config: Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
            ..host
        };
        let entrypoint = Some(vec!["/bin/sh".to_owned()]);
        let body = ContainerCreateBody { entrypoint, open_stdin: Some(true), host_config: Some(host), ..body };
        let container = docker.create(name, body).await?;
        docker.start(&container).await?;
        let options = AttachContainerOptionsBuilder::new().stream(true).stdin(true).stdout(true).stderr(true).build();
        let streams = docker.api.attach_container(&container, Some(options)).await?;
        Ok(Self { container, streams: Mutex::new((streams, 0)) })
    }
}

#[async_trait]
impl backend::Shell for Shell {
    async fn run(&self, script: &str) -> Result<String> {
        let exchange = async {
            let (streams, sent) = &mut *self.streams.lock().await;
            *sent += 1;
            // The markers are numbered, so that the output of a cancelled command is not taken for this one's.
            let (begin, end) = (format!("@begin {sent}\n"), format!("\n@end {sent} "));
            let framed = format!("printf '{begin}'; (set -e\n{script}\n) </dev/null 2>&1; printf '{end}%s\n' $?\n");
            streams.input.write_all(framed.as_bytes()).await?;
            streams.input.flush().await?;
            let mut seen = String::new();
            loop {
                seen += &streams.output.next().await.context("the lab's shell has ended")??.to_string();
                let reply = seen.split_once(&begin).and_then(|(_, reply)| reply.split_once(&end));
                if let Some((output, status)) = reply.filter(|(_, status)| status.ends_with('\n')) {
                    ensure!(
                        status == "0\n",
                        "a command in the lab ended with status {}: {}",
                        status.trim(),
                        output.trim()
                    );
                    return Ok(output.to_owned());
                }
            }
        };
        tokio::time::timeout(crate::host::wait::scaled(COMMAND_LIMIT), exchange)
            .await
            .context("the lab's shell does not answer")?
    }

    fn container(&self) -> &str {
        &self.container
    }
}
