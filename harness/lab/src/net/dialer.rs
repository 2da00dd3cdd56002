//! Every connection to a member or a DNS server is made by a [`Dialer`].

use super::sockets::Direct;
use super::transport::{Stream, Transport, TransportError, exchange_over_stream};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};

/// Connects to a lab's addresses through a transport. The transport refuses any address outside the lab.
///
/// A dialer also remembers its first local failure, so that a problem on this machine is not reported as an outage of
/// the system under test. Clones share that record.
#[derive(Clone)]
pub struct Dialer {
    transport: Arc<dyn Transport>,
    local_failure: Arc<OnceLock<String>>,
}

impl Dialer {
    /// Returns a dialer with no failure recorded, even if other dialers use the same transport.
    pub(crate) fn new(transport: Arc<dyn Transport>) -> Self {
        Self { transport, local_failure: Arc::default() }
    }

    /// Returns a dialer that connects straight to `address`, and refuses every other address.
    pub(crate) fn direct(address: IpAddr) -> Self {
        Self::new(Arc::new(Direct { address }))
    }

    /// Returns a dialer on another transport, whose local failures count as this dialer's.
    pub(crate) fn with_transport(&self, transport: Arc<dyn Transport>) -> Self {
        Self { transport, local_failure: self.local_failure.clone() }
    }

    /// Returns the first error that kept this dialer from trying an address. After such an error, a missing answer is
    /// no evidence about the system under test.
    pub(crate) fn local_failure(&self) -> Option<&String> {
        self.local_failure.get()
    }

    pub(crate) fn is_relayed(&self) -> bool {
        self.transport.is_relay()
    }

    /// Fails if the transport is broken at this moment.
    pub(crate) async fn check_transport(&self) -> anyhow::Result<()> {
        self.transport.check().await
    }

    /// Fails if the transport is broken, or if this dialer has ever had a local failure.
    pub(crate) async fn check(&self) -> anyhow::Result<()> {
        self.check_transport().await?;
        match self.local_failure() {
            Some(failure) => Err(anyhow::anyhow!(failure.clone())),
            None => Ok(()),
        }
    }

    pub async fn connect(&self, address: SocketAddr) -> io::Result<Stream> {
        self.transport.connect(address).await.map_err(|error| self.record_if_local(error))
    }

    /// Sends one DNS message, without retrying, and returns the reply. Uses UDP if the transport can.
    pub(crate) async fn exchange(&self, server: SocketAddr, message: &[u8]) -> io::Result<Vec<u8>> {
        self.transport.exchange(server, message).await.map_err(|error| self.record_if_local(error))
    }

    pub(crate) async fn exchange_over_tcp(&self, server: SocketAddr, message: &[u8]) -> io::Result<Vec<u8>> {
        exchange_over_stream(self.connect(server).await?, server, message).await
    }

    fn record_if_local(&self, error: TransportError) -> io::Error {
        match error {
            TransportError::Remote(error) => error,
            TransportError::Local(error) => {
                self.local_failure.get_or_init(|| error.to_string());
                error
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::{Bridge, dns};
    use quorate_spec::{RecordKind, ResponseCode};

    fn bridge(subnet: &str, interface: &str) -> Arc<dyn Transport> {
        Arc::new(Bridge { subnets: vec![subnet.parse().unwrap()], interface: interface.to_owned() })
    }

    #[tokio::test]
    async fn only_the_labs_addresses_are_dialled_and_only_through_its_bridge() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();

        assert!(Dialer::new(bridge("127.0.0.0/24", "lo")).connect(address).await.is_ok());
        for other_lab in [Dialer::new(bridge("127.9.0.0/24", "lo")), Dialer::direct([127, 0, 0, 2].into())] {
            assert_eq!(other_lab.connect(address).await.err().unwrap().kind(), io::ErrorKind::PermissionDenied);
            assert_eq!(other_lab.exchange(address, b"?").await.unwrap_err().kind(), io::ErrorKind::PermissionDenied);
        }
        let error = Dialer::new(bridge("127.0.0.0/24", "br-gone")).connect(address).await.err().unwrap();
        assert!(error.to_string().contains("br-gone"), "{error}");
    }

    #[tokio::test]
    async fn a_local_failure_is_shared_with_clones_but_not_with_a_new_dialer() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let transport = bridge("127.9.0.0/24", "lo");
        let dialer = Dialer::new(transport.clone());
        let clone = dialer.clone();

        assert!(dialer.connect(listener.local_addr().unwrap()).await.is_err());
        assert_eq!(clone.check().await.unwrap_err().to_string(), "127.0.0.1 is outside the lab");
        Dialer::new(transport).check().await.unwrap();
    }

    #[tokio::test]
    async fn a_dns_query_that_could_not_be_sent_is_an_error_and_not_a_timeout() {
        let query = async |dialer: &Dialer| dns::query(dialer, [127, 9, 0, 77], RecordKind::A, "a.test").await;

        let working = Dialer::new(bridge("127.9.0.0/24", "lo"));
        assert_eq!(query(&working).await.unwrap().code, ResponseCode::Timeout);
        assert!(working.local_failure().is_none());

        let broken = Dialer::new(bridge("127.9.0.0/24", "br-gone"));
        assert!(query(&broken).await.is_err());
        assert!(broken.local_failure().is_some());
    }
}
