//! Makes calls to the members of one cluster, and keeps a connection to each.

use super::auth::ClientAuth;
use super::connection::{channel, open};
use super::error::{NoAnswer, NoConnection, from_client_error};
use super::login::Login;
use super::refusals::Refusals;
use super::token_channel::TokenChannel;
use crate::net::Dialer;
use crate::net::pki::Credentials;
use crate::net::tls::{self, Probe, Trust};
use crate::record::Member;
use anyhow::{Context, Result};
use etcd_client::{Client, ConnectOptions};
use parking_lot::Mutex;
use quorate_spec::{Identity, Port};
use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;

/// Clones share their connections, their TLS settings and their record of a login error.
#[derive(Clone)]
pub struct Etcd {
    pub(crate) dialer: Dialer,
    auth: ClientAuth,
    /// By member name.
    clients: Arc<Mutex<HashMap<String, CachedClient>>>,
    refusals: Arc<Mutex<Refusals>>,
    /// Describes the first call that etcd refused for lack of a login that may make it.
    login_error: watch::Sender<Option<String>>,
}

/// A member's client. It is replaced if the member moves to another address, or starts or stops using TLS.
struct CachedClient {
    address: SocketAddr,
    uses_tls: bool,
    client: Client,
}

impl Etcd {
    pub(crate) fn new(dialer: Dialer) -> Self {
        Self {
            dialer,
            auth: ClientAuth::default(),
            clients: Arc::default(),
            refusals: Arc::default(),
            login_error: watch::Sender::new(None),
        }
    }

    /// Sets the TLS settings for new connections. Open connections are kept, as they would be in a real application.
    pub(crate) fn set_trust(&self, trust: Trust) -> Result<()> {
        self.auth.tls.set(trust)
    }

    /// Sets the TLS settings for probes of the peer port. By default those probes use the settings for clients.
    pub(crate) fn set_peer_trust(&self, trust: Trust) -> Result<()> {
        self.auth.peer_tls.set(trust)
    }

    /// From now on, this client and its clones log in whenever a member asks them to.
    pub fn set_login(&self, login: Login) {
        self.auth.sessions.set_login(login);
    }

    pub fn login(&self) -> Option<Login> {
        self.auth.sessions.login()
    }

    /// Call this once the cluster has been replaced, as by a restore.
    pub fn forget_tokens(&self) {
        self.auth.sessions.forget_tokens();
    }

    /// Changes the TLS settings for new connections. Fails if there are no settings yet.
    pub(crate) fn change_trust(&self, change: impl FnOnce(&mut Trust)) -> Result<()> {
        let mut trust = self.auth.tls.trust().context("the cluster has no TLS")?;
        change(&mut trust);
        self.auth.tls.set(trust)
    }

    /// Returns an independent client that trusts the same CAs, but presents another certificate.
    pub(crate) fn with_client_certificate(&self, certificate: Credentials) -> Result<Self> {
        let trust = self.auth.tls.trust().context("the cluster has no TLS")?;
        let etcd = Self::new(self.dialer.clone());
        etcd.auth.tls.set(Trust { client: Some(certificate), ..trust })?;
        Ok(etcd)
    }

    /// Returns a clone that opens its own connections, and logs in on each.
    pub fn with_login(&self, user: &str, password: &str) -> Self {
        let mut etcd = self.with_own_connections();
        etcd.auth.other_user = Some(Login { user: user.to_owned(), password: password.to_owned() });
        etcd
    }

    /// Returns a clone that opens its own connections.
    pub fn with_own_connections(&self) -> Self {
        Self { clients: Arc::default(), ..self.clone() }
    }

    /// Returns a clone for the calls that a scenario's steps make. A scenario may expect etcd to refuse those calls, so
    /// their errors do not make [`Self::login_refused`] return on `self`.
    pub fn for_scripted_calls(&self) -> Self {
        Self { refusals: Arc::default(), login_error: watch::Sender::new(None), ..self.clone() }
    }

    /// Waits until etcd refuses a call for lack of a login that may make it, and returns a description.
    pub async fn login_refused(&self) -> String {
        let mut receiver = self.login_error.subscribe();
        let error = receiver.wait_for(Option::is_some).await.expect("`self` keeps the sender alive");
        error.clone().unwrap_or_default()
    }

    /// Returns the common name of the client certificate, which etcd uses as the user name.
    pub fn common_name(&self) -> Result<String> {
        let certificate = self.auth.tls.trust().and_then(|trust| trust.client);
        certificate.context("the harness has no client certificate")?.common_name()
    }

    /// Returns a client of `member`, whose calls have no timeout. The client connects at its first call, and again if it
    /// is disconnected.
    pub async fn client(&self, member: &Member) -> Result<Client> {
        let no_address = || NoConnection { reason: format!("{} has no address", member.name), was_refused: false };
        let endpoint = member.endpoint().ok_or_else(no_address)?;
        let address = endpoint.client_socket();
        let uses_tls = member.tls;
        let sessions = &self.auth.sessions;
        sessions.observe(member);
        if let Some(cached) = self.clients.lock().get(&member.name)
            && cached.address == address
            && cached.uses_tls == uses_tls
        {
            return Ok(cached.client.clone());
        }

        let tls = self.auth.tls.clone();
        let tls_connector = move || {
            if !uses_tls {
                return Ok(None);
            }
            tls.connector().map(Some).ok_or_else(|| io::Error::other("its CA is not known yet"))
        };
        let client = if let Some(Login { user, password }) = &self.auth.other_user {
            let options = ConnectOptions::new().with_user(user, password);
            open(&self.dialer, address, &endpoint.host, tls_connector, Some(options)).await?
        } else {
            let channel = channel(&self.dialer, address, &endpoint.host, tls_connector)?;
            sessions.add_channel(member, channel.clone());
            TokenChannel { member: member.name.clone(), channel, sessions: sessions.clone() }.into_client().await?
        };
        self.clients.lock().insert(member.name.clone(), CachedClient { address, uses_tls, client: client.clone() });
        Ok(client)
    }

    /// Makes one call to `member`. [`super::never_sent`] and [`super::timed_out`] classify the error.
    pub async fn call<T, F>(&self, member: &Member, timeout: Duration, call: impl FnOnce(Client) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, etcd_client::Error>>,
    {
        let attempt = async {
            let client = self.client(member).await?;
            call(client).await.map_err(from_client_error)
        };
        let reply = tokio::time::timeout(timeout, attempt).await.map_err(|_| NoAnswer { timeout })?;
        if let Err(error) = &reply
            && let Some(reason) =
                self.refusals.lock().lack_of_login(&member.name, error, self.auth.sessions.has_login())
        {
            self.login_error.send_modify(|first_error| {
                first_error.get_or_insert(reason);
            });
        }
        reply
    }

    /// True if a new TCP connection to the member's client port succeeds.
    pub async fn accepts_connections(&self, member: &Member) -> bool {
        let Some(endpoint) = member.endpoint() else { return false };
        self.dialer.connect(endpoint.client_socket()).await.is_ok()
    }

    pub async fn probe_tls(&self, member: &Member, port: Port, identity: Identity) -> Result<Probe> {
        let peer_trust = self.auth.peer_tls.trust().filter(|_| port == Port::Peer);
        let trust = match peer_trust.or_else(|| self.auth.tls.trust()) {
            Some(trust) => trust,
            None => Trust::unrelated()?,
        };
        tls::probe(&self.dialer, &trust, member, port, identity).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::etcd::{connection_refused, never_sent, timed_out};
    use crate::record::Ports;
    use std::net::Ipv4Addr;
    use tokio::io::AsyncReadExt;
    use tokio::net::{TcpListener, TcpSocket};

    fn member_at(address: SocketAddr) -> Member {
        Member {
            name: "etcd-0".into(),
            host: "etcd-0".into(),
            address: Some(address.ip()),
            ports: Ports { client: address.port(), ..Ports::DEFAULT },
            ..Member::default()
        }
    }

    async fn status_error(member: &Member, timeout: Duration) -> anyhow::Error {
        let etcd = Etcd::new(Dialer::direct(Ipv4Addr::LOCALHOST.into()));
        etcd.call(member, timeout, |mut client| async move { client.status().await }).await.unwrap_err()
    }

    #[tokio::test]
    async fn a_call_to_a_member_without_an_address_is_never_sent() {
        let member = Member { name: "etcd-0".into(), ..Member::default() };
        let error = status_error(&member, Duration::from_secs(30)).await;
        assert_eq!(error.to_string(), "no connection: etcd-0 has no address");
        assert!(never_sent(&error) && !timed_out(&error) && !connection_refused(&error));
    }

    #[tokio::test]
    async fn a_call_whose_connection_is_refused_is_never_sent() {
        let not_listening = TcpSocket::new_v4().unwrap();
        not_listening.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let error = status_error(&member_at(not_listening.local_addr().unwrap()), Duration::from_secs(30)).await;
        assert!(error.to_string().starts_with("no connection: Connection refused"), "{error}");
        assert!(connection_refused(&error));
        assert!(never_sent(&error) && !timed_out(&error));
    }

    #[tokio::test]
    async fn a_call_that_gets_no_reply_times_out() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let error = status_error(&member_at(listener.local_addr().unwrap()), Duration::from_millis(100)).await;
        assert_eq!(error.to_string(), "no answer within 100ms");
        assert!(timed_out(&error) && !never_sent(&error));
    }

    #[tokio::test]
    async fn a_call_whose_connection_breaks_may_have_been_sent() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let member = member_at(listener.local_addr().unwrap());
        let close_after_first_byte = async {
            while let Ok((mut stream, _)) = listener.accept().await {
                stream.read_u8().await.unwrap();
            }
        };
        let error = tokio::select! {
            error = status_error(&member, Duration::from_secs(30)) => error,
            () = close_after_first_byte => panic!("the listener failed"),
        };
        assert!(!never_sent(&error) && !timed_out(&error), "{error}");
    }
}
