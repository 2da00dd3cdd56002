//! Connections to members. Each goes to one member, with no balancing and no retries.

use crate::net::dialer::Stream;
use crate::net::pki::Credentials;
use crate::net::tls::{Probe, Trust};
use crate::net::{Dialer, tls};
use crate::record::Member;
use anyhow::{Context, Result};
use etcd_client::{Channel, Client, ConnectOptions};
use hyper_util::rt::TokioIo;
use quorate_judge::history::{MemberStatus, Peer};
use quorate_spec::{Identity, Port};
use std::collections::HashMap;
use std::error::Error;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::watch;
use tokio_rustls::TlsConnector;

pub const CLIENT_PORT: u16 = 2379;
pub const PEER_PORT: u16 = 2380;
const NO_CONNECTION: &str = "no connection";
const NO_ANSWER: &str = "no answer";
/// etcd's errors for a caller that has not logged in, or whose login does not allow the call.
const LOGIN_ERRORS: [&str; 4] = [
    "etcdserver: user name is empty",
    "etcdserver: user name not found",
    "etcdserver: permission denied",
    "etcdserver: invalid auth token",
];
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Etcd {
    pub(crate) dialer: Dialer,
    /// What new connections are made with. On Kubernetes it is known only once the target is installed.
    tls: Arc<Mutex<Option<(Trust, TlsConnector)>>>,
    /// A name and password to log in with.
    user: Option<(String, String)>,
    /// By member. A member that has moved to a new address, or to TLS, gets a new one.
    connections: Arc<Mutex<HashMap<String, (Route, Client)>>>,
    /// The first error with which etcd refused a call for lack of a login. Copies of this value share it.
    login_refusal: watch::Sender<Option<String>>,
}

type Route = (Ipv4Addr, bool);

impl Etcd {
    pub(crate) fn new(dialer: Dialer) -> Self {
        Self {
            dialer,
            tls: Arc::default(),
            user: None,
            connections: Arc::default(),
            login_refusal: watch::Sender::new(None),
        }
    }

    /// Connections that are open stay as they are, as a real client's do.
    pub(crate) fn trust(&self, trust: Trust) -> Result<()> {
        *self.tls.lock().expect("no client panics") = Some((trust.clone(), trust.for_grpc()?));
        Ok(())
    }

    fn trusted(&self) -> Option<Trust> {
        self.tls.lock().expect("no client panics").as_ref().map(|(trust, _)| trust.clone())
    }

    pub(crate) fn change_trust(&self, change: impl FnOnce(&mut Trust)) -> Result<()> {
        let mut trust = self.trusted().context("the cluster has no TLS")?;
        change(&mut trust);
        self.trust(trust)
    }

    pub(crate) fn presenting(&self, client: Credentials) -> Result<Self> {
        let other = Self::new(self.dialer.clone());
        other.trust(Trust { client: Some(client), ..self.trusted().context("the cluster has no TLS")? }).map(|()| other)
    }

    pub fn logging_in(&self, name: &str, password: &str) -> Self {
        Self { user: Some((name.to_owned(), password.to_owned())), ..self.separate() }
    }

    /// The same connections, for a scenario's own calls. etcd may be meant to refuse those.
    pub fn for_scripted_calls(&self) -> Self {
        Self { login_refusal: watch::Sender::new(None), ..self.clone() }
    }

    /// Returns etcd's error once it has refused one of the harness's own calls for lack of a login.
    pub async fn login_refused(&self) -> String {
        let mut refusals = self.login_refusal.subscribe();
        let refusal = refusals.wait_for(Option::is_some).await.expect("this value holds the sender");
        refusal.clone().unwrap_or_default()
    }

    /// The user that etcd takes the harness for.
    pub fn common_name(&self) -> Result<String> {
        self.trusted().and_then(|trust| trust.client).context("the harness has no client certificate")?.common_name()
    }

    /// The same cluster, over connections that are not shared with this value.
    pub fn separate(&self) -> Self {
        Self { connections: Arc::default(), ..self.clone() }
    }

    /// It connects at its first call, and again after the connection is lost. Calls have no time limit of their own.
    pub async fn client(&self, member: &Member) -> Result<Client> {
        let address = member.address.with_context(|| format!("{NO_CONNECTION}: {} has no address", member.name))?;
        let known = self.connections.lock().expect("no client panics").get(&member.name).cloned();
        if let Some((_, client)) = known.filter(|(known, _)| *known == (address, member.tls)) {
            return Ok(client);
        }
        let tls = member.tls.then(|| self.tls.clone());
        let connector = move || {
            let known =
                tls.as_ref().map(|tls| tls.lock().expect("no client panics").as_ref().map(|(_, one)| one.clone()));
            known.map(|known| known.ok_or(std::io::Error::other("its CA is not known yet"))).transpose()
        };
        let options = self.user.clone().map(|(name, password)| ConnectOptions::new().with_user(name, password));
        let client = open(&self.dialer, (address, CLIENT_PORT).into(), &member.host, connector, options).await?;
        self.connections
            .lock()
            .expect("no client panics")
            .insert(member.name.clone(), ((address, member.tls), client.clone()));
        Ok(client)
    }

    /// Makes one call to `member`, with a time limit.
    pub async fn call<T, F>(&self, member: &Member, limit: Duration, call: impl FnOnce(Client) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let reply = async { call(self.client(member).await?).await.map_err(|error| anyhow::anyhow!(describe(&error))) };
        let reply =
            tokio::time::timeout(limit, reply).await.map_err(|_| anyhow::anyhow!("{NO_ANSWER} within {limit:?}"))?;
        let refusal = reply.as_ref().err().map(ToString::to_string).filter(|error| LOGIN_ERRORS.contains(&&**error));
        if let Some(refusal) = refusal {
            self.login_refusal.send_modify(|first| _ = first.get_or_insert(refusal));
        }
        reply
    }

    /// Whether a new TCP connection to the member's client port can be made.
    pub async fn accepts_connections(&self, member: &Member) -> bool {
        let Some(address) = member.address else { return false };
        self.dialer.connect((address, CLIENT_PORT).into()).await.is_ok()
    }

    pub async fn probe_tls(&self, member: &Member, port: Port, identity: Identity) -> Result<Probe> {
        let trust = self.trusted().map_or_else(Trust::unrelated, Ok)?;
        tls::probe(&self.dialer, &trust, member, port, identity).await
    }
}

/// A client of the member at `address`. `connector` gives each new connection its TLS, if it is to have any.
pub(crate) async fn open(
    dialer: &Dialer,
    address: SocketAddr,
    host: &str,
    connector: impl Fn() -> std::io::Result<Option<TlsConnector>> + Send + 'static,
    options: Option<ConnectOptions>,
) -> Result<Client> {
    let (dialer, name) = (dialer.clone(), host.to_owned());
    let connect = tower::service_fn(move |_| {
        let (dialer, host, connector) = (dialer.clone(), name.clone(), connector());
        async move {
            let open = async {
                let connector = connector?;
                let stream = dialer.connect(address).await?;
                let Some(connector) = &connector else { return Ok(stream) };
                let stream = tokio::time::timeout(
                    crate::host::wait::scaled(HANDSHAKE_LIMIT),
                    tls::handshake(connector, &host, stream),
                )
                .await??;
                Ok(Box::new(stream) as Stream)
            };
            open.await
                .map(TokioIo::new)
                .map_err(|error: std::io::Error| std::io::Error::other(format!("{NO_CONNECTION}: {error}")))
        }
    });
    // The scheme keeps tonic from adding a TLS layer of its own.
    let authority = if host.contains(':') { address.to_string() } else { format!("{host}:{}", address.port()) };
    let endpoint = tonic::transport::Endpoint::from_shared(format!("http://{authority}"))?;
    let client = Client::from_channel(Channel::Tonic(endpoint.connect_with_connector_lazy(connect)), options).await;
    client.map_err(|error| anyhow::anyhow!(describe(&error)))
}

pub fn member_status(reply: &etcd_client::StatusResponse) -> Option<MemberStatus> {
    let header = reply.header()?;
    Some(MemberStatus {
        cluster: header.cluster_id(),
        id: header.member_id(),
        leader: reply.leader(),
        term: reply.raft_term(),
        revision: header.revision(),
        learner: reply.is_learner(),
        version: reply.version().to_owned(),
        errors: reply.errors().to_vec(),
    })
}

pub fn peer(one: &etcd_client::Member) -> Peer {
    Peer { id: one.id(), name: one.name().to_owned(), peer_urls: one.peer_urls().to_vec(), learner: one.is_learner() }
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

/// Whether an error of [`Etcd::call`] is its time limit, and not a refusal or a broken connection.
pub fn timed_out(error: &anyhow::Error) -> bool {
    error.to_string().starts_with(NO_ANSWER)
}
