//! The transport that reaches one pod through the API server, as `kubectl port-forward` does.

use super::api_error;
use crate::net::{Dialer, Stream, Transport, TransportError, exchange_over_stream};
use anyhow::anyhow;
use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::client::UpgradeConnectionError;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

const OPEN_TIMEOUT: Duration = Duration::from_millis(2500);

/// Connects to the requested port on one pod's loopback interface. The requested IP address is ignored.
pub(crate) struct PortForward {
    pods: Api<Pod>,
    pod: String,
}

impl PortForward {
    pub fn dialer(pods: Api<Pod>, pod: &str) -> Dialer {
        Dialer::new(Arc::new(Self { pods, pod: pod.to_owned() }))
    }
}

#[async_trait]
impl Transport for PortForward {
    async fn connect(&self, address: SocketAddr) -> Result<Stream, TransportError> {
        let pod = &self.pod;
        let error = match tokio::time::timeout(OPEN_TIMEOUT, forward_port(&self.pods, pod, address.port())).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => error.context(format!("cannot port-forward to {pod}")),
            Err(_) => anyhow!("the port-forward to {pod} did not open within {OPEN_TIMEOUT:?}"),
        };
        Err(TransportError::local(error))
    }

    /// Uses TCP, as a port-forward cannot carry UDP.
    async fn exchange(&self, server: SocketAddr, message: &[u8]) -> Result<Vec<u8>, TransportError> {
        let stream = self.connect(server).await?;
        exchange_over_stream(stream, server, message).await.map_err(TransportError::Remote)
    }

    async fn check(&self) -> anyhow::Result<()> {
        Ok(())
    }

    fn is_relay(&self) -> bool {
        false
    }
}

/// Returns a stream to `port` on a pod's loopback interface. If nothing listens on the port, the stream closes at once.
pub(crate) async fn forward_port(pods: &Api<Pod>, pod: &str, port: u16) -> anyhow::Result<Stream> {
    let mut forwarder = pods.portforward(pod, &[port]).await.map_err(|error| match error {
        kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status)) if status == 403 => {
            anyhow!("the permission for pods/portforward is denied")
        }
        other => api_error(other),
    })?;
    Ok(Box::new(forwarder.take_stream(port).expect("the forwarder has a stream for each requested port")))
}
