//! The interface of every way to reach a lab: a bridge, a direct connection, a port-forward or the relay.

use crate::host::wait::scaled;
use async_trait::async_trait;
use hyper_util::client::legacy::connect::{Connected, Connection};
use std::io;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const DNS_OVER_TCP_TIMEOUT: Duration = Duration::from_secs(2);

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}

/// An open connection, over any transport.
pub type Stream = Box<dyn Duplex>;

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

/// Carries connections and DNS messages to a lab. An implementation must never send to an address outside its lab.
#[async_trait]
pub(crate) trait Transport: Send + Sync {
    async fn connect(&self, address: SocketAddr) -> Result<Stream, TransportError>;

    /// Sends one DNS message, without retrying, and returns the reply. Uses UDP if the transport can.
    async fn exchange(&self, server: SocketAddr, message: &[u8]) -> Result<Vec<u8>, TransportError>;

    /// Fails if the transport itself is broken. Contacts nothing that is under test.
    async fn check(&self) -> anyhow::Result<()>;

    /// True if connections are made by a relay inside the lab. In that case, other programs on this machine cannot
    /// reach the lab's addresses.
    fn is_relay(&self) -> bool;
}

/// Says where a failure happened, which decides whether it can count against the system under test.
pub(crate) enum TransportError {
    /// The address was tried, and it refused, reset the connection or did not answer.
    Remote(io::Error),
    /// The address was not tried. For example, this machine has no free sockets, or the relay was lost.
    Local(io::Error),
}

impl TransportError {
    pub fn local(error: anyhow::Error) -> Self {
        Self::Local(io::Error::other(format!("{error:#}")))
    }
}

pub(super) fn timeout_error(address: SocketAddr) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("{address} does not answer"))
}

/// Sends one DNS message over `stream`, which is a TCP connection to `server`, and returns the reply.
pub(crate) async fn exchange_over_stream(
    mut stream: Stream,
    server: SocketAddr,
    message: &[u8],
) -> io::Result<Vec<u8>> {
    let exchange = async {
        // Over TCP, each DNS message starts with its length.
        let length = (message.len() as u16).to_be_bytes();
        stream.write_all(&[&length, message].concat()).await?;
        let mut reply = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut reply).await?;
        Ok(reply)
    };
    tokio::time::timeout(scaled(DNS_OVER_TCP_TIMEOUT), exchange).await.map_err(|_| timeout_error(server))?
}
