//! Logs in to a member that has refused a call.
//!
//! A client key proves an identity without being revealed, so it is used with any server. A password is revealed to
//! whoever answers, so it is sent only to a known [`Recipient`], on a connection of its own.

use super::client_port::ClientPort;
use super::handshake::unverified_connector;
use crate::diagnose::observations::{Certificates, Handshake};
use crate::etcd::{self, Login};
use crate::net::pki::Credentials;
use crate::net::tls::{self, Trust};
use anyhow::{Context, Result, ensure};
use etcd_client::{Client, ConnectOptions};
use jiff::Timestamp;
use quorate_judge::causes::covers;
use quorate_spec::{Port, secrets};
use std::time::Duration;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

const LOGIN_LIMIT: Duration = Duration::from_secs(3);
const REFUSALS: [&str; 7] = [
    "user name is empty",
    "user name not found",
    "user not found",
    "permission denied",
    "invalid auth token",
    "revision of auth store is old",
    "revision in header is old",
];

/// Returns true if etcd refused a call because the caller is not logged in as a user who may make it.
pub(super) fn is_refusal(error: &str) -> bool {
    // Some maintenance calls return the auth store's own error.
    let reason = error.strip_prefix("etcdserver: ").or_else(|| error.strip_prefix("auth: "));
    reason.is_some_and(|reason| REFUSALS.contains(&reason))
}

/// A login whose password is registered for redaction.
#[derive(Clone)]
pub struct KnownLogin {
    login: Login,
    /// Where the login comes from, such as a flag or a Secret. Messages name the source and never the user, in case a
    /// password was typed in the user's place.
    pub(super) source: String,
}

impl KnownLogin {
    pub fn new(user: &str, password: &str, source: &str) -> Self {
        secrets::remember_secret_entry("password", password);
        Self { login: Login { user: user.to_owned(), password: password.to_owned() }, source: source.to_owned() }
    }
}

/// The login for one member. `Ok(None)` if there is none, and `Err` with the reason if its Secret could not be read.
pub(super) type MemberLogin = Result<Option<KnownLogin>, String>;

/// What a port must prove before it is sent a password.
#[derive(Default)]
pub(super) struct Recipient {
    pub allows_plain_text: bool,
    pub allows_any_certificate: bool,
    pub ca: Option<Certificates>,
    /// The port's certificate must be valid for one of these hosts.
    pub hosts: Vec<String>,
}

pub(super) struct LoginFailure {
    pub why: String,
    pub password_was_withheld: bool,
}

impl LoginFailure {
    pub fn new(why: String) -> Self {
        Self { why, password_was_withheld: false }
    }

    fn withheld(error: &anyhow::Error) -> Self {
        Self {
            why: format!("it needs a login, but the password was not sent ({error:#})"),
            password_was_withheld: true,
        }
    }
}

impl Recipient {
    /// Returns the TLS connector, if the port uses TLS, and the server name that a connection for a password must have.
    fn connector(
        &self,
        port: &ClientPort,
        handshake: &Handshake,
        identity: Option<&Credentials>,
    ) -> Result<(Option<TlsConnector>, String)> {
        let chain = handshake.chain.to_der();
        let Some(leaf) = chain.first() else {
            ensure!(self.allows_plain_text, "the port has no TLS, so it may not be the member's");
            return Ok((None, port.host.to_owned()));
        };
        if self.allows_any_certificate {
            return Ok((Some(unverified_connector(identity, b"h2")?), port.host.to_owned()));
        }
        let ca = self.ca.as_ref().context("there is no `--cacert` to verify the member's certificate with")?;
        let certificate = tls::describe_certificate(leaf, port.host, Port::Client, Timestamp::now());
        let certificate = certificate.context("the member's certificate cannot be read")?;
        let host = self.hosts.iter().find(|host| covers(&certificate, host));
        let host = host.context("the certificate does not have the member's name")?;
        Ok((Some(Trust { ca: ca.to_pem(), client: identity.cloned() }.for_grpc()?), host.clone()))
    }
}

/// Returns a client that has logged in, and the login that it used.
pub(super) async fn log_in<'a>(
    port: &ClientPort<'a>,
    handshake: &Handshake,
    identity: Option<&Credentials>,
) -> Result<(Client, &'a KnownLogin), LoginFailure> {
    let known = match port.login {
        Ok(Some(known)) => known,
        Ok(None) => return Err(LoginFailure::new("it needs a login; give one with `--user`".to_owned())),
        Err(why) => return Err(LoginFailure::new(format!("it needs a login, and {why}; give one with `--user`"))),
    };
    let (connector, host) =
        port.recipient.connector(port, handshake, identity).map_err(|error| LoginFailure::withheld(&error))?;
    let options = ConnectOptions::new().with_user(&known.login.user, &known.login.password);
    let open = etcd::open(port.dialer, port.address, &host, move || Ok(connector.clone()), Some(options));
    let source = &known.source;
    let why = match timeout(LOGIN_LIMIT, open).await {
        Ok(Ok(client)) => return Ok((client, known)),
        Ok(Err(error)) if etcd::never_sent(&error) => return Err(LoginFailure::withheld(&error)),
        Ok(Err(error)) if error.to_string().contains("authentication failed") => {
            format!("it rejected the user name or password from {source}; give the right ones with `--user`")
        }
        Ok(Err(error)) => format!("the login from {source} failed with `{}`", secrets::redact(&error.to_string())),
        Err(_) => format!("it did not answer the login from {source}, which needs a quorum, within {LOGIN_LIMIT:?}"),
    };
    Err(LoginFailure::new(why))
}
