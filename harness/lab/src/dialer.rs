//! The one way into a lab.

use ipnet::Ipv4Net;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use tokio::net::{TcpSocket, TcpStream, UdpSocket};

const CONNECT_LIMIT: Duration = Duration::from_secs(1);
/// Data that is unacknowledged for this long ends a connection. Without it, TCP's back-off would stretch a healed
/// partition into a longer outage. A paused process still acknowledges.
const SILENCE_LIMIT_MS: u32 = 2500;

/// Refuses any address outside the lab. Its sockets are tied to the lab's bridge, so that not even a retransmission can
/// take the default route once the lab is gone.
#[derive(Clone, Debug)]
pub struct Dialer {
    pub(crate) subnet: Ipv4Net,
    pub(crate) bridge: String,
}

impl Dialer {
    fn permit(&self, address: SocketAddr) -> io::Result<()> {
        match address.ip() {
            IpAddr::V4(ip) if self.subnet.contains(&ip) => Ok(()),
            ip => Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                format!("{ip} is outside the lab's {}", self.subnet),
            )),
        }
    }

    fn unreachable(&self, error: io::Error) -> io::Error {
        let advice = "Quorate must run on the same Linux host as the Docker daemon";
        io::Error::new(error.kind(), format!("cannot use the lab's bridge {} ({error}); {advice}", self.bridge))
    }

    fn tcp_socket(&self) -> io::Result<TcpSocket> {
        let socket = TcpSocket::new_v4()?;
        socket.bind_device(Some(self.bridge.as_bytes())).map_err(|error| self.unreachable(error))?;
        socket.set_nodelay(true)?;
        rustix::net::sockopt::set_tcp_user_timeout(&socket, SILENCE_LIMIT_MS)?;
        Ok(socket)
    }

    /// Fails if this process cannot reach the lab at all.
    pub(crate) fn check(&self) -> io::Result<()> {
        self.tcp_socket().map(drop)
    }

    pub async fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        self.permit(address)?;
        let connecting = tokio::time::timeout(CONNECT_LIMIT, self.tcp_socket()?.connect(address));
        connecting.await.map_err(|_| io::Error::new(io::ErrorKind::TimedOut, format!("{address} does not answer")))?
    }

    /// A socket for talking to `server`.
    pub(crate) async fn udp(&self, local: SocketAddr, server: SocketAddr) -> io::Result<UdpSocket> {
        self.permit(server)?;
        let socket = UdpSocket::bind(local).await?;
        socket.bind_device(Some(self.bridge.as_bytes())).map_err(|error| self.unreachable(error))?;
        Ok(socket)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_addresses_of_the_lab_on_its_bridge_are_dialled() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let dialer = |subnet: &str, bridge: &str| Dialer { subnet: subnet.parse().unwrap(), bridge: bridge.to_owned() };

        assert!(dialer("127.0.0.0/24", "lo").connect(address).await.is_ok());
        let outside = dialer("127.9.0.0/24", "lo");
        assert_eq!(outside.connect(address).await.unwrap_err().kind(), io::ErrorKind::PermissionDenied);
        assert!(outside.udp("127.0.0.1:0".parse().unwrap(), address).await.is_err());
        let gone = dialer("127.0.0.0/24", "br-gone").connect(address).await.unwrap_err();
        assert!(gone.to_string().contains("br-gone"), "{gone}");
    }
}
