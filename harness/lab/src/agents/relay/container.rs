//! The relay as a container on a lab's network, spoken to on its standard input and output.

use super::{Relay, server};
use crate::docker::{NO_RESOLVER, Network};
use crate::images::{Component, Images, RELAY_PROGRAM};
use anyhow::{Context, Result};
use futures::TryStreamExt;
use testcontainers::bollard::container::LogOutput;
use testcontainers::bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig};
use testcontainers::bollard::query_parameters::AttachContainerOptionsBuilder;
use tokio_util::io::StreamReader;

impl Relay {
    /// It ends with this process, however that ends.
    pub(crate) async fn start_on(network: &Network, images: &Images) -> Result<Self> {
        let (docker, token) = (images.docker()?, hex::encode(rand::random::<[u8; 16]>()));
        let host = HostConfig {
            network_mode: Some(network.name.clone()),
            dns: Some(vec![NO_RESOLVER.to_owned()]),
            log_config: Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
            auto_remove: Some(true),
            ..Default::default()
        };
        let command = [
            format!("/{RELAY_PROGRAM}"),
            server::ATTACHED.to_owned(),
            server::digest(&token),
            network.subnet.to_string(),
        ];
        let body = ContainerCreateBody {
            image: Some(images.get(Component::Operator, None).await?.id),
            entrypoint: Some(command.into()),
            env: Some(vec![format!("QUORATE_SLOWNESS={}", crate::host::wait::slowness().unwrap_or(1.0))]),
            open_stdin: Some(true),
            stdin_once: Some(true),
            host_config: Some(host),
            ..Default::default()
        };
        let container = docker.create(None, body).await?;
        let options = AttachContainerOptionsBuilder::new().stream(true).stdin(true).stdout(true).build();
        let attached = docker.api.attach_container(&container, Some(options)).await?;
        docker.start(&container).await?;
        let output = StreamReader::new(attached.output.map_ok(LogOutput::into_bytes).map_err(std::io::Error::other));
        let relay = Self::over(Box::new(tokio::io::join(output, attached.input)), token).await;
        relay.context("this host cannot reach the lab's network, and the relay that it needs for that did not start")
    }
}
