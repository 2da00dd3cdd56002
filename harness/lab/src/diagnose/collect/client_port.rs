//! Asks one member for its status, its member list and its quota.

use super::handshake::{self, unverified_connector};
use super::login::{self, LoginFailure, MemberLogin, Recipient, is_refusal};
use super::metrics;
use crate::diagnose::observations::{Handshake, ListedMember, MemberProbe, ProbeFailure, Url};
use crate::etcd;
use crate::net::Dialer;
use crate::net::pki::Credentials;
use anyhow::{Result, anyhow};
use etcd_client::{Client, StatusResponse};
use std::net::SocketAddr;
use std::time::Duration;
use tokio::time::timeout;

const STATUS_LIMIT: Duration = Duration::from_secs(3);
/// The timeout for each request that follows the status.
const DETAILS_LIMIT: Duration = Duration::from_millis(1500);

pub(super) struct ClientPort<'a> {
    pub dialer: &'a Dialer,
    pub address: SocketAddr,
    /// The server name for TLS.
    pub host: &'a str,
    /// Used only if the member refuses a call.
    pub login: &'a MemberLogin,
    pub recipient: Recipient,
}

#[derive(Default)]
pub(super) struct ProbedPort {
    pub probe: MemberProbe,
    /// An open connection for the linearizable reads. A member that is known to be a learner has none.
    pub voter: Option<Client>,
    /// Whether the member needed a login, and could not prove to be the [`Recipient`].
    pub password_was_withheld: bool,
}

/// What a member answered to one client.
struct Answer {
    client: Client,
    /// `None` if the member refused the call.
    status: Option<StatusResponse>,
    /// Whether the client may make every call of a diagnosis.
    is_permitted: bool,
}

impl ProbedPort {
    pub fn failed(failure: ProbeFailure) -> Self {
        Self { probe: MemberProbe::failed(failure), ..Self::default() }
    }

    fn with_handshake(mut self, handshake: Handshake) -> Self {
        self.probe.handshake = Some(handshake);
        self
    }
}

impl ClientPort<'_> {
    /// If the port requires a client certificate, tries each of `identities` until the member accepts one. Logs in
    /// if the member permits the calls to none of them.
    pub async fn probe(&self, identities: &[Credentials]) -> ProbedPort {
        let handshake = match handshake::probe(self.dialer, self.address, self.host).await {
            Ok(handshake) => handshake,
            Err(error) => return self.no_answer(error.to_string()),
        };
        let needs_identity = handshake.requires_client_certificate;
        let attempts: Vec<Option<&Credentials>> =
            if needs_identity { identities.iter().map(Some).collect() } else { vec![None] };
        let mut last_error = None;
        let mut refused: Option<(Answer, Option<&Credentials>)> = None;
        for identity in attempts {
            match self.ask_without_login(handshake.uses_tls(), identity).await {
                Ok(Some(answer)) if answer.is_permitted => return self.add_details(answer, handshake, identity).await,
                Ok(Some(answer)) => {
                    if refused.as_ref().is_none_or(|(earlier, _)| earlier.status.is_none()) {
                        refused = Some((answer, identity));
                    }
                }
                Ok(None) => {
                    let why = "it accepts connections, but does not answer calls".to_owned();
                    return self.no_answer(why).with_handshake(handshake);
                }
                Err(error) => last_error = Some(error),
            }
        }
        if let Some((answer, identity)) = refused {
            return self.probe_with_login(answer, handshake, identity).await;
        }
        let why = match last_error {
            None => {
                "it demands a client certificate; give one with `--cert` and `--key`, or name a `--target`".to_owned()
            }
            Some(error) if needs_identity => {
                format!(
                    "it rejected every available client certificate ({error:#}); give one with `--cert` and `--key`"
                )
            }
            Some(error) => format!("{error:#}"),
        };
        ProbedPort::failed(ProbeFailure::Blocked(why)).with_handshake(handshake)
    }

    /// Returns a probe that reports the member as down. If the dialer itself has failed, reports the probe as blocked
    /// instead.
    fn no_answer(&self, why: String) -> ProbedPort {
        ProbedPort::failed(match self.dialer.local_failure() {
            Some(local_failure) => ProbeFailure::Blocked(local_failure.clone()),
            None => ProbeFailure::Down(why),
        })
    }

    async fn ask_without_login(&self, uses_tls: bool, identity: Option<&Credentials>) -> Result<Option<Answer>> {
        let connector = uses_tls.then(|| unverified_connector(identity, b"h2")).transpose()?;
        ask(etcd::open(self.dialer, self.address, self.host, move || Ok(connector.clone()), None).await?).await
    }

    async fn ask_with_login(
        &self,
        handshake: &Handshake,
        identity: Option<&Credentials>,
    ) -> Result<Answer, LoginFailure> {
        let (client, known) = login::log_in(self, handshake, identity).await?;
        let source = &known.source;
        Err(LoginFailure::new(match ask(client).await {
            Ok(Some(answer)) if answer.is_permitted => return Ok(answer),
            Ok(Some(_)) => format!("the user from {source} lacks the role `root`; give another with `--user`"),
            Ok(None) => "it accepted the login, but did not answer the next call".to_owned(),
            Err(error) => format!("{error:#}"),
        }))
    }

    /// If the login fails, returns as much as the member tells the client that it has `refused`.
    async fn probe_with_login(
        &self,
        refused: Answer,
        handshake: Handshake,
        identity: Option<&Credentials>,
    ) -> ProbedPort {
        let failure = match self.ask_with_login(&handshake, identity).await {
            Ok(answer) => return self.add_details(answer, handshake, identity).await,
            Err(failure) => failure,
        };
        let mut port = self.add_details(refused, handshake, identity).await;
        if port.probe.status.is_none() {
            port.probe.failure = Some(ProbeFailure::Blocked(failure.why.clone()));
        }
        port.probe.login_failure = Some(failure.why);
        port.password_was_withheld = failure.password_was_withheld;
        port
    }

    async fn add_details(&self, answer: Answer, handshake: Handshake, identity: Option<&Credentials>) -> ProbedPort {
        let Answer { mut client, status, .. } = answer;
        let (member_list, metrics) = tokio::join!(
            timeout(DETAILS_LIMIT, client.member_list()),
            timeout(DETAILS_LIMIT, metrics::read(self, handshake.uses_tls(), identity))
        );
        let member_list = match member_list {
            Ok(Ok(list)) => list.members().iter().map(listed_member).collect(),
            Ok(Err(_)) | Err(_) => Vec::new(),
        };
        let metrics = metrics.ok().and_then(Result::ok).unwrap_or_default();
        let probe = MemberProbe {
            handshake: Some(handshake),
            status: status.as_ref().and_then(etcd::member_status),
            member_list,
            database_bytes: status.as_ref().map(StatusResponse::db_size),
            quota_bytes: metrics.quota_bytes,
            has_leader: metrics.has_leader,
            ..MemberProbe::default()
        };
        let may_be_voter = status.is_none_or(|status| !status.is_learner());
        ProbedPort { probe, voter: may_be_voter.then_some(client), password_was_withheld: false }
    }
}

/// Returns `None` if the member does not answer. Fails if the status fails for any reason but the lack of a login.
async fn ask(mut client: Client) -> Result<Option<Answer>> {
    let Ok(reply) = timeout(STATUS_LIMIT, client.status()).await else { return Ok(None) };
    let status = match reply.map_err(|error| etcd::describe(&error)) {
        Ok(status) => status,
        Err(error) if is_refusal(&error) => return Ok(Some(Answer { client, status: None, is_permitted: false })),
        Err(error) => return Err(anyhow!(error)),
    };
    // Older releases give anyone the status, but every release gives a hash only to the role `root`. etcd checks the
    // role first, and then rejects a future revision without reading its database.
    let hash = timeout(DETAILS_LIMIT, client.hash_kv(i64::MAX)).await;
    let is_refused = matches!(hash, Ok(Err(error)) if is_refusal(&etcd::describe(&error)));
    Ok(Some(Answer { client, status: Some(status), is_permitted: !is_refused }))
}

fn listed_member(member: &etcd_client::Member) -> ListedMember {
    let mut peer = etcd::peer(member);
    for url in &mut peer.peer_urls {
        *url = Url::without_login(url);
    }
    ListedMember { peer, client_urls: Url::parse_all(member.client_urls()) }
}
