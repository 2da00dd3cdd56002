//! Runs the relay as a container on a lab's Docker network. Quorate talks to the relay over the container's standard
//! input and output.

use super::client::{Relay, new_token};
use super::server;
use crate::docker::{Docker, NO_RESOLVER, Network};
use crate::host::wait;
use crate::images::{Component, Images, RELAY_PROGRAM};
use crate::net::Transport;
use anyhow::{Context, Result};
use ipnet::IpNet;
use std::sync::Arc;
use testcontainers::bollard::models::{ContainerCreateBody, HostConfig, HostConfigLogConfig};

/// The user ID that a relay's container runs as. A node recognises the relay's packets by it.
pub(crate) const USER: u32 = 65531;

/// Returns a transport to the addresses of `network`: the network's bridge if the bridge is on this machine, and
/// otherwise a new relay. A relay is needed when Docker is rootless or runs in a virtual machine.
pub(crate) async fn transport_to(network: &Network, images: &Images) -> Result<Arc<dyn Transport>> {
    if let Some(bridge) = network.local_bridge().await {
        return Ok(Arc::new(bridge));
    }
    let image = images.get(Component::Operator, None).await?.id;
    let host_config = HostConfig {
        network_mode: Some(network.name.clone()),
        dns: Some(vec![NO_RESOLVER.to_owned()]),
        ..Default::default()
    };
    let relay = start_container(images.docker()?, &image, host_config, &network.subnets()).await;
    Ok(Arc::new(relay.context("this host cannot reach the lab's network directly")?))
}

/// Starts a relay that may connect to `ranges`. `network_settings` say where it runs. The container exits when its
/// standard input closes, so it never outlives this process.
pub(super) async fn start_container(
    docker: &Docker,
    image: &str,
    network_settings: HostConfig,
    ranges: &[IpNet],
) -> Result<Relay> {
    let token = new_token();
    let host_config = HostConfig {
        log_config: Some(HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
        auto_remove: Some(true),
        ..network_settings
    };
    let mut command = vec![format!("/{RELAY_PROGRAM}"), server::STDIO_MODE.to_owned(), server::hash_token(&token)];
    command.extend(ranges.iter().map(IpNet::to_string));
    let body = ContainerCreateBody {
        image: Some(image.to_owned()),
        entrypoint: Some(command),
        user: Some(USER.to_string()),
        env: Some(vec![format!("QUORATE_SLOWNESS={}", wait::slowness().unwrap_or(1.0))]),
        host_config: Some(host_config),
        ..Default::default()
    };
    let attached = docker.start_attached(body).await?;
    Relay::handshake(Box::new(tokio::io::join(attached.output, attached.input)), token)
        .await
        .context("the relay container did not start")
}
