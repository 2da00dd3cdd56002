//! The one way to a member or a DNS server.

use crate::agents::relay::Relay;
use crate::host::wait::scaled;
use crate::kubernetes::api_error;
use hyper_util::client::legacy::connect::{Connected, Connection};
use ipnet::Ipv4Net;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpSocket, UdpSocket};
use tokio::time::timeout;

const CONNECT_LIMIT: Duration = Duration::from_secs(1);
const ANSWER_LIMIT: Duration = Duration::from_secs(1);
const FORWARD_LIMIT: Duration = Duration::from_millis(2500);
/// Data that is unacknowledged for this long ends a connection. Without it, TCP's back-off would stretch a healed
/// partition into a longer outage. A paused process still acknowledges.
const SILENCE_LIMIT_MS: u32 = 2500;

pub trait Duplex: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

#[derive(Clone)]
pub(crate) enum Route {
    /// To the addresses of a lab. Sockets are tied to its bridge, so that not even a retransmission can take the default
    /// route once the lab is gone.
    Bridge { subnet: Ipv4Net, bridge: String },
    /// To the addresses of a cluster or a lab, from a pod or a container in it.
    Relay(Relay),
    /// To the loopback of one pod, whatever the address.
    Forward(Arc<Api<Pod>>, String),
    /// To one address.
    Only(IpAddr),
}

#[derive(Clone)]
pub struct Dialer {
    route: Route,
    obstacle: Arc<OnceLock<String>>,
}

impl From<Route> for Dialer {
    fn from(route: Route) -> Self {
        Self { route, obstacle: Arc::default() }
    }
}

fn silent(address: SocketAddr) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("{address} does not answer"))
}

/// A stream to a pod's loopback. If nothing listens there, it ends at once.
pub(crate) async fn forward(pods: &Api<Pod>, name: &str, port: u16) -> anyhow::Result<Stream> {
    let mut forwarder = pods.portforward(name, &[port]).await.map_err(|error| match error {
        kube::Error::UpgradeConnection(kube::client::UpgradeConnectionError::ProtocolSwitch(code)) if code == 403 => {
            anyhow::anyhow!("the permission for pods/portforward is denied")
        }
        other => api_error(other),
    })?;
    Ok(Box::new(forwarder.take_stream(port).expect("it is the port that was asked for")))
}

/// Whether an error came from the network or from the far end, and not from this host.
fn is_remote(error: &io::Error) -> bool {
    use io::ErrorKind as Kind;
    matches!(
        error.kind(),
        Kind::TimedOut
            | Kind::ConnectionRefused
            | Kind::ConnectionReset
            | Kind::HostUnreachable
            | Kind::NetworkUnreachable
    )
}

impl Dialer {
    /// What first kept it from trying an address. From then on, silence says nothing about the system.
    pub(crate) fn obstacle(&self) -> Option<&String> {
        self.obstacle.get()
    }

    pub(crate) fn relay(&self) -> Option<&Relay> {
        if let Route::Relay(relay) = &self.route { Some(relay) } else { None }
    }

    /// Trouble on this host, such as a lack of sockets, must not pass for the system's silence.
    fn attribute(&self, error: io::Error) -> io::Error {
        if is_remote(&error) { error } else { io::Error::new(error.kind(), self.obstructed(error)) }
    }

    fn obstructed(&self, why: impl std::fmt::Display) -> io::Error {
        let why = format!("{why:#}");
        self.obstacle.get_or_init(|| why.clone());
        io::Error::other(why)
    }

    /// The device that a socket for `address` is tied to.
    fn device_for(&self, address: IpAddr) -> io::Result<Option<&[u8]>> {
        match (&self.route, address) {
            (Route::Bridge { subnet, bridge }, IpAddr::V4(ip)) if subnet.contains(&ip) => Ok(Some(bridge.as_bytes())),
            (Route::Only(only), _) if *only == address => Ok(None),
            _ => Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("{address} is outside the lab"))),
        }
    }

    fn tcp_socket(&self, address: IpAddr) -> io::Result<TcpSocket> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        if let Some(bridge) = self.device_for(address)? {
            socket.bind_device(Some(bridge)).map_err(|error| {
                io::Error::other(format!("cannot use the lab's bridge {}: {error}", bridge.escape_ascii()))
            })?;
        }
        socket.set_nodelay(true)?;
        rustix::net::sockopt::set_tcp_user_timeout(&socket, SILENCE_LIMIT_MS)?;
        Ok(socket)
    }

    /// Fails if this process cannot reach the lab, or at some point could not.
    pub(crate) async fn check(&self) -> anyhow::Result<()> {
        match &self.route {
            Route::Bridge { subnet, .. } => drop(self.tcp_socket(subnet.addr().into())?),
            Route::Relay(relay) => relay.ping().await?,
            Route::Forward(..) | Route::Only(_) => {}
        }
        self.obstacle().map_or(Ok(()), |why| Err(anyhow::anyhow!(why.clone())))
    }

    pub async fn connect(&self, address: SocketAddr) -> io::Result<Stream> {
        match &self.route {
            Route::Relay(relay) => relay.connect(address).await.map_err(|why| self.obstructed(why))?,
            Route::Forward(pods, name) => match timeout(FORWARD_LIMIT, forward(pods, name, address.port())).await {
                Ok(opened) => opened.map_err(|why| self.obstructed(format!("cannot reach into {name}: {why:#}"))),
                Err(_) => Err(self.obstructed(format!("no port of {name} was forwarded within {FORWARD_LIMIT:?}"))),
            },
            Route::Bridge { .. } | Route::Only(_) => {
                let connecting =
                    timeout(CONNECT_LIMIT, async { self.tcp_socket(address.ip())?.connect(address).await });
                Ok(Box::new(connecting.await.map_err(|_| silent(address))?.map_err(|error| self.attribute(error))?))
            }
        }
    }

    /// Sends a DNS message once, over UDP where the route has that, and returns the reply.
    pub(crate) async fn exchange(&self, server: SocketAddr, message: &[u8]) -> io::Result<Vec<u8>> {
        match &self.route {
            Route::Relay(relay) => relay.exchange(server, message).await.map_err(|why| self.obstructed(why))?,
            Route::Forward(..) => self.exchange_over_tcp(server, message).await,
            Route::Bridge { .. } | Route::Only(_) => {
                self.exchange_over_udp(server, message).await.map_err(|error| self.attribute(error))
            }
        }
    }

    async fn exchange_over_udp(&self, server: SocketAddr, message: &[u8]) -> io::Result<Vec<u8>> {
        let device = self.device_for(server.ip())?;
        let socket = UdpSocket::bind(if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await?;
        device.map(|device| socket.bind_device(Some(device))).transpose()?;
        socket.connect(server).await?;
        socket.send(message).await?;
        let mut reply = Vec::with_capacity(4096);
        timeout(scaled(ANSWER_LIMIT), socket.recv_buf(&mut reply)).await.map_err(|_| silent(server))??;
        Ok(reply)
    }

    pub(crate) async fn exchange_over_tcp(&self, server: SocketAddr, message: &[u8]) -> io::Result<Vec<u8>> {
        let mut stream = self.connect(server).await?;
        let exchange = async {
            stream.write_all(&[&(message.len() as u16).to_be_bytes(), message].concat()).await?;
            let mut reply = vec![0; stream.read_u16().await?.into()];
            stream.read_exact(&mut reply).await.map(|_| reply)
        };
        timeout(2 * scaled(ANSWER_LIMIT), exchange).await.map_err(|_| silent(server))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_addresses_of_the_lab_on_its_bridge_are_dialled() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let dialer = |subnet: &str, bridge: &str| {
            Dialer::from(Route::Bridge { subnet: subnet.parse().unwrap(), bridge: bridge.to_owned() })
        };

        assert!(dialer("127.0.0.0/24", "lo").connect(address).await.is_ok());
        for outside in [dialer("127.9.0.0/24", "lo"), Route::Only([127, 0, 0, 2].into()).into()] {
            assert_eq!(outside.connect(address).await.err().unwrap().kind(), io::ErrorKind::PermissionDenied);
            assert_eq!(outside.exchange(address, b"?").await.unwrap_err().kind(), io::ErrorKind::PermissionDenied);
        }
        let gone = dialer("127.0.0.0/24", "br-gone").connect(address).await.err().unwrap();
        assert!(gone.to_string().contains("br-gone"), "{gone}");
    }

    #[tokio::test]
    async fn a_question_that_this_host_could_not_send_is_no_timeout() {
        let ask = async |bridge: &str| {
            let dialer = Route::Bridge { subnet: "127.9.0.0/24".parse().unwrap(), bridge: bridge.to_owned() }.into();
            let answer = crate::net::dns::ask(&dialer, [127, 9, 0, 77], quorate_spec::RecordKind::A, "a.test").await;
            (answer.ok().map(|answer| answer.code), dialer.obstacle().is_some())
        };
        assert_eq!(ask("lo").await, (Some(quorate_spec::ResponseCode::Timeout), false));
        assert_eq!(ask("br-gone").await, (None, true));
    }
}
