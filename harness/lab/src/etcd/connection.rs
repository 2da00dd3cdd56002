//! Creates an `etcd_client::Client` whose connections go through a [`Dialer`].

use super::error::{NoConnection, from_client_error};
use crate::host::wait::scaled;
use crate::net::{Dialer, Stream, tls};
use anyhow::Result;
use etcd_client::{Channel, Client, ConnectOptions};
use hyper_util::rt::TokioIo;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;
use tokio_rustls::TlsConnector;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(2);

/// Returns a client on the [`channel`] with these arguments.
pub(crate) async fn open(
    dialer: &Dialer,
    address: SocketAddr,
    host: &str,
    tls_connector: impl Fn() -> io::Result<Option<TlsConnector>> + Send + 'static,
    options: Option<ConnectOptions>,
) -> Result<Client> {
    let channel = Channel::Tonic(channel(dialer, address, host, tls_connector)?);
    Client::from_channel(channel, options).await.map_err(from_client_error)
}

/// Returns a channel to the member at `address`. It connects at its first call, and again if it is disconnected.
///
/// `tls_connector` is called for each new connection, and returns `None` for a connection without TLS. `host` is the name
/// that the member's certificate is checked against.
pub(super) fn channel(
    dialer: &Dialer,
    address: SocketAddr,
    host: &str,
    tls_connector: impl Fn() -> io::Result<Option<TlsConnector>> + Send + 'static,
) -> Result<tonic::transport::Channel> {
    let host_is_ipv6 = host.contains(':');
    let authority = if host_is_ipv6 { address.to_string() } else { format!("{host}:{}", address.port()) };
    // The scheme is always `http`, because with `https` tonic would add a TLS layer of its own.
    let endpoint = tonic::transport::Endpoint::from_shared(format!("http://{authority}"))?;

    let dialer = dialer.clone();
    let host = host.to_owned();
    let connector = tower::service_fn(move |_| {
        let dialer = dialer.clone();
        let host = host.clone();
        let tls = tls_connector();
        async move {
            let stream = async { connect(&dialer, address, &host, tls?).await }.await;
            stream.map(TokioIo::new).map_err(|error| NoConnection {
                reason: error.to_string(),
                was_refused: error.kind() == io::ErrorKind::ConnectionRefused,
            })
        }
    });
    Ok(endpoint.connect_with_connector_lazy(connector))
}

async fn connect(dialer: &Dialer, address: SocketAddr, host: &str, tls: Option<TlsConnector>) -> io::Result<Stream> {
    let stream = dialer.connect(address).await?;
    let Some(connector) = tls else { return Ok(stream) };
    let stream = tokio::time::timeout(scaled(HANDSHAKE_TIMEOUT), tls::handshake(&connector, host, stream)).await??;
    Ok(Box::new(stream))
}
