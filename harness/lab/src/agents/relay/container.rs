//! Runs the relay as a container on a lab's Docker network. Quorate talks to the relay over the container's standard
//! input and output.

use super::client::{Relay, new_token};
use super::server;
use crate::docker::{NO_RESOLVER, Network};
use crate::host::wait;
use crate::images::{Component, Images, RELAY_PROGRAM};
use crate::net::Transport;
use anyhow::{Context, Result};
use futures::TryStreamExt;
use std::sync::Arc;
use testcontainers::bollard::container::LogOutput;
use testcontainers::bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig};
use testcontainers::bollard::query_parameters::AttachContainerOptionsBuilder;
use tokio_util::io::StreamReader;

/// Returns a transport to the addresses of `network`: the network's bridge if the bridge is on this machine, and
/// otherwise a new relay. A relay is needed when Docker is rootless or runs in a virtual machine.
pub(crate) async fn transport_to(network: &Network, images: &Images) -> Result<Arc<dyn Transport>> {
    match network.local_bridge().await {
        Some(bridge) => Ok(Arc::new(bridge)),
        None => Ok(Arc::new(start_container(network, images).await?)),
    }
}

/// The container exits when its standard input closes, so it never outlives this process.
async fn start_container(network: &Network, images: &Images) -> Result<Relay> {
    let docker = images.docker()?;
    let token = new_token();
    let host_config = HostConfig {
        network_mode: Some(network.name.clone()),
        dns: Some(vec![NO_RESOLVER.to_owned()]),
        log_config: Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
        auto_remove: Some(true),
        ..Default::default()
    };
    let command = vec![
        format!("/{RELAY_PROGRAM}"),
        server::STDIO_MODE.to_owned(),
        server::hash_token(&token),
        network.subnet.to_string(),
    ];
    let body = ContainerCreateBody {
        image: Some(images.get(Component::Operator, None).await?.id),
        entrypoint: Some(command),
        env: Some(vec![format!("QUORATE_SLOWNESS={}", wait::slowness().unwrap_or(1.0))]),
        open_stdin: Some(true),
        stdin_once: Some(true),
        host_config: Some(host_config),
        ..Default::default()
    };
    let container = docker.create(None, body).await?;
    let options = AttachContainerOptionsBuilder::new().stream(true).stdin(true).stdout(true).build();
    let attached = docker.api.attach_container(&container, Some(options)).await?;
    docker.start(&container).await?;
    let output = StreamReader::new(attached.output.map_ok(LogOutput::into_bytes).map_err(std::io::Error::other));
    Relay::handshake(Box::new(tokio::io::join(output, attached.input)), token)
        .await
        .context("this host cannot reach the lab's network directly, and the relay container did not start")
}
