//! Runs the relay in a kind node's network namespace, where kube-proxy's rules lead from a Service's address to its pods.

use super::client::Relay;
use super::container::start_container;
use crate::docker::Docker;
use crate::kubernetes::ServiceRelays;
use crate::net::{Stream, Transport, TransportError};
use anyhow::{Result, anyhow};
use async_trait::async_trait;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use testcontainers::bollard::models::HostConfig;
use tokio::sync::Mutex;

#[derive(Clone)]
pub(crate) struct NodeRelays {
    pub docker: Docker,
    /// The ID of the image that has the relay.
    pub image: String,
    /// The name of the node's container.
    pub node: String,
}

#[async_trait]
impl ServiceRelays for NodeRelays {
    async fn open(&self, address: IpAddr) -> Result<Arc<dyn Transport>> {
        let relay = NodeRelay { settings: self.clone(), address, current: Mutex::default() };
        relay.running().await?;
        Ok(Arc::new(relay))
    }
}

/// A relay that may connect to one address. A node that restarts gets a new network namespace, and so a new relay.
struct NodeRelay {
    settings: NodeRelays,
    address: IpAddr,
    /// The relay, and the start time of the node that it has joined.
    current: Mutex<Option<(String, Relay)>>,
}

impl NodeRelay {
    /// Returns `None` if the node is off.
    async fn running(&self) -> Result<Option<Relay>> {
        let NodeRelays { docker, image, node } = &self.settings;
        let state = docker.api.inspect_container(node, None).await?.state.unwrap_or_default();
        let Some(started) = state.started_at.filter(|_| state.running == Some(true)) else { return Ok(None) };
        let mut current = self.current.lock().await;
        if current.as_ref().is_none_or(|(joined, _)| *joined != started) {
            let host_config = HostConfig { network_mode: Some(format!("container:{node}")), ..Default::default() };
            *current = Some((started, start_container(docker, image, host_config, &[self.address.into()]).await?));
        }
        Ok(current.as_ref().map(|(_, relay)| relay.clone()))
    }
}

#[async_trait]
impl Transport for NodeRelay {
    async fn connect(&self, address: SocketAddr) -> Result<Stream, TransportError> {
        match self.running().await.map_err(TransportError::local)? {
            Some(relay) => relay.connect(address).await,
            None => Err(TransportError::Remote(io::Error::other(format!("the node {} is off", self.settings.node)))),
        }
    }

    async fn exchange(&self, _server: SocketAddr, _message: &[u8]) -> Result<Vec<u8>, TransportError> {
        Err(TransportError::local(anyhow!("a Service's relay sends no DNS queries")))
    }

    async fn check(&self) -> Result<()> {
        match self.running().await? {
            Some(relay) => relay.check().await,
            None => Ok(()),
        }
    }

    fn is_relay(&self) -> bool {
        true
    }
}
