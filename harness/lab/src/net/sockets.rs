//! The two transports that use this machine's own sockets.

use super::transport::{Stream, Transport, TransportError, timeout_error};
use crate::host::socket_options::{bind_to_interface, set_acknowledgement_timeout};
use crate::host::wait::scaled;
use async_trait::async_trait;
use ipnet::IpNet;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use tokio::net::{TcpSocket, UdpSocket};
use tokio::time::timeout;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const DNS_OVER_UDP_TIMEOUT: Duration = Duration::from_secs(1);
/// A connection fails once its data has gone unacknowledged for this long. Otherwise TCP's back-off would make an outage
/// last longer than the partition that caused it. A paused member is not affected, as its kernel still acknowledges.
const ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_millis(2500);

/// Reaches a lab's subnets through the bridge of its Docker network.
///
/// Every socket is bound to the bridge, so that no packet can take the default route, not even a retransmission after
/// the lab is removed.
pub(crate) struct Bridge {
    pub subnets: Vec<IpNet>,
    /// The name of the bridge's network interface.
    pub interface: String,
}

#[async_trait]
impl Transport for Bridge {
    async fn connect(&self, address: SocketAddr) -> Result<Stream, TransportError> {
        refuse_outside(&self.subnets, address)?;
        connect_tcp(address, Some(&self.interface)).await.map_err(classify)
    }

    async fn exchange(&self, server: SocketAddr, message: &[u8]) -> Result<Vec<u8>, TransportError> {
        refuse_outside(&self.subnets, server)?;
        exchange_udp(server, Some(&self.interface), message).await.map_err(classify)
    }

    /// Fails if the bridge is not on this machine.
    async fn check(&self) -> anyhow::Result<()> {
        for subnet in &self.subnets {
            tcp_socket(subnet.addr(), Some(&self.interface))?;
        }
        Ok(())
    }

    fn is_relay(&self) -> bool {
        false
    }
}

/// Reaches a single address, by whichever route this machine has to it.
pub(super) struct Direct {
    pub address: IpAddr,
}

#[async_trait]
impl Transport for Direct {
    async fn connect(&self, address: SocketAddr) -> Result<Stream, TransportError> {
        refuse_outside(&[self.address.into()], address)?;
        connect_tcp(address, None).await.map_err(classify)
    }

    async fn exchange(&self, server: SocketAddr, message: &[u8]) -> Result<Vec<u8>, TransportError> {
        refuse_outside(&[self.address.into()], server)?;
        exchange_udp(server, None, message).await.map_err(classify)
    }

    async fn check(&self) -> anyhow::Result<()> {
        Ok(())
    }

    fn is_relay(&self) -> bool {
        false
    }
}

fn refuse_outside(allowed: &[IpNet], address: SocketAddr) -> Result<(), TransportError> {
    if allowed.iter().any(|subnet| subnet.contains(&address.ip())) {
        return Ok(());
    }
    let message = format!("{} is outside the lab", address.ip());
    Err(TransportError::Local(io::Error::new(io::ErrorKind::PermissionDenied, message)))
}

fn classify(error: io::Error) -> TransportError {
    use io::ErrorKind::{ConnectionRefused, ConnectionReset, HostUnreachable, NetworkUnreachable, TimedOut};
    match error.kind() {
        TimedOut | ConnectionRefused | ConnectionReset | HostUnreachable | NetworkUnreachable => {
            TransportError::Remote(error)
        }
        _ => TransportError::Local(error),
    }
}

fn tcp_socket(destination: IpAddr, bridge: Option<&str>) -> io::Result<TcpSocket> {
    let socket = if destination.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    if let Some(bridge) = bridge {
        bind_to_interface(&socket, bridge)
            .map_err(|error| io::Error::other(format!("cannot use the lab's bridge {bridge}: {error}")))?;
    }
    socket.set_nodelay(true)?;
    set_acknowledgement_timeout(&socket, ACKNOWLEDGEMENT_TIMEOUT)?;
    Ok(socket)
}

async fn connect_tcp(address: SocketAddr, bridge: Option<&str>) -> io::Result<Stream> {
    let socket = tcp_socket(address.ip(), bridge)?;
    let stream = timeout(CONNECT_TIMEOUT, socket.connect(address)).await.map_err(|_| timeout_error(address))??;
    Ok(Box::new(stream))
}

async fn exchange_udp(server: SocketAddr, bridge: Option<&str>, message: &[u8]) -> io::Result<Vec<u8>> {
    let socket = UdpSocket::bind(if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await?;
    if let Some(bridge) = bridge {
        bind_to_interface(&socket, bridge)?;
    }
    socket.connect(server).await?;
    socket.send(message).await?;
    let mut reply = Vec::with_capacity(4096);
    timeout(scaled(DNS_OVER_UDP_TIMEOUT), socket.recv_buf(&mut reply)).await.map_err(|_| timeout_error(server))??;
    Ok(reply)
}
