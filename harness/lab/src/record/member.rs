//! A member of the cluster under test, and where to connect to it.

use quorate_spec::Port;
pub use quorate_spec::Ports;
use std::net::{IpAddr, SocketAddr};

/// A pod that runs etcd, CoreDNS or another program. In the `containers` lab it is a container.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    /// `None` until the pod has been given an address.
    pub address: Option<IpAddr>,
    /// A dual-stack pod's address in the other IP family.
    pub second_address: Option<IpAddr>,
    pub ports: Ports,
    /// The host name that the member's certificate must be valid for.
    pub host: String,
    /// The member's fully qualified name in the lab's DNS.
    pub dns_name: String,
    /// Whether the member serves clients over TLS.
    pub tls: bool,
    /// Whether the member serves peers over TLS.
    pub peer_tls: bool,
    /// Empty in the `containers` lab.
    pub namespace: String,
    pub node: Option<String>,
    /// The ID of the member's container, or `None` if the container is not running.
    pub container: Option<String>,
}

impl Member {
    /// Returns the member's address in each IP family, the primary address first.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> + use<> {
        self.address.into_iter().chain(self.second_address)
    }

    /// Returns [`Self::host`] as a URL spells it, with an IPv6 address in brackets.
    pub fn url_host(&self) -> String {
        if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() }
    }

    /// Returns where to connect to the member, or `None` if it has no address.
    pub fn endpoint(&self) -> Option<Endpoint> {
        Some(Endpoint {
            address: self.address?,
            client_port: self.ports.client,
            peer_port: self.ports.peer,
            host: self.host.clone(),
        })
    }
}

/// Where to connect to one member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub address: IpAddr,
    pub client_port: u16,
    pub peer_port: u16,
    /// The host name that the member's certificate must be valid for.
    pub host: String,
}

impl Endpoint {
    pub fn client_socket(&self) -> SocketAddr {
        SocketAddr::new(self.address, self.client_port)
    }

    pub fn peer_socket(&self) -> SocketAddr {
        SocketAddr::new(self.address, self.peer_port)
    }

    pub fn socket(&self, port: Port) -> SocketAddr {
        match port {
            Port::Client => self.client_socket(),
            Port::Peer => self.peer_socket(),
        }
    }
}
