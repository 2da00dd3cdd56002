//! Connections to members. Each goes to one member, with no balancing and no retries.

use crate::tls::{self, Probe, Trust};
use crate::{Dialer, Member};
use anyhow::{Context, Result};
use etcd_client::{Channel, Client};
use hyper_util::rt::TokioIo;
use quorate_spec::{Identity, Port};
use std::collections::HashMap;
use std::error::Error;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;

pub const CLIENT_PORT: u16 = 2379;
pub const PEER_PORT: u16 = 2380;
const NO_CONNECTION: &str = "no connection";
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Etcd {
    dialer: Dialer,
    tls: Option<(Trust, TlsConnector)>,
    /// By member. A member that has moved to a new address gets a new one.
    connections: Arc<Mutex<HashMap<String, (Ipv4Addr, Client)>>>,
}

impl Etcd {
    pub(crate) fn new(dialer: Dialer, trust: Option<Trust>) -> Result<Self> {
        let tls = trust.map(|trust| trust.for_grpc().map(|connector| (trust, connector))).transpose()?;
        Ok(Self { dialer, tls, connections: Arc::default() })
    }

    /// The same cluster, over connections that are not shared with this value.
    pub fn separate(&self) -> Self {
        Self { connections: Arc::default(), ..self.clone() }
    }

    pub fn uses_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// It connects at its first call, and again after the connection is lost. Calls have no time limit of their own.
    pub async fn client(&self, member: &Member) -> Result<Client> {
        let address = member.address.with_context(|| format!("{NO_CONNECTION}: {} has no address", member.name))?;
        let known = self.connections.lock().expect("no client panics").get(&member.name).cloned();
        if let Some((_, client)) = known.filter(|(known, _)| *known == address) {
            return Ok(client);
        }
        let (dialer, host, connector) =
            (self.dialer.clone(), member.host.clone(), self.tls.as_ref().map(|(_, one)| one.clone()));
        let connect = tower::service_fn(move |_| {
            let (dialer, host, connector) = (dialer.clone(), host.clone(), connector.clone());
            async move {
                let open = async {
                    let stream = dialer.connect((address, CLIENT_PORT).into()).await?;
                    let Some(connector) = &connector else { return Ok(Either::Left(stream)) };
                    tokio::time::timeout(HANDSHAKE_LIMIT, tls::handshake(connector, &host, stream))
                        .await?
                        .map(Either::Right)
                };
                open.await
                    .map(TokioIo::new)
                    .map_err(|error: std::io::Error| std::io::Error::other(format!("{NO_CONNECTION}: {error}")))
            }
        });
        // The scheme keeps tonic from adding a TLS layer of its own.
        let endpoint = tonic::transport::Endpoint::from_shared(format!("http://{}:{CLIENT_PORT}", member.host))?;
        let client = Client::from_channel(Channel::Tonic(endpoint.connect_with_connector_lazy(connect)), None).await?;
        self.connections.lock().expect("no client panics").insert(member.name.clone(), (address, client.clone()));
        Ok(client)
    }

    /// Makes one call to `member`, with a time limit.
    pub async fn call<T, F>(&self, member: &Member, limit: Duration, call: impl FnOnce(Client) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let reply = tokio::time::timeout(limit, call(self.client(member).await?)).await;
        reply
            .map_err(|_| anyhow::anyhow!("no answer within {limit:?}"))?
            .map_err(|error| anyhow::anyhow!(describe(&error)))
    }

    pub async fn probe_tls(&self, member: &Member, port: Port, identity: Identity) -> Result<Probe> {
        let trust = self.tls.as_ref().map_or_else(Trust::unrelated, |(trust, _)| Ok(trust.clone()))?;
        tls::probe(&self.dialer, &trust, member, port, identity).await
    }
}

/// The error in etcd's words, or the innermost cause of a broken connection.
pub fn describe(error: &etcd_client::Error) -> String {
    let etcd_client::Error::GRpcStatus(status) = error else { return error.to_string() };
    std::iter::successors(status.source(), |cause| (*cause).source())
        .last()
        .map_or_else(|| status.message().to_owned(), ToString::to_string)
}

/// Whether an error of [`Etcd::call`] shows that the request never left, as there was no connection to put it on.
pub fn never_sent(error: &anyhow::Error) -> bool {
    error.to_string().starts_with(NO_CONNECTION)
}
