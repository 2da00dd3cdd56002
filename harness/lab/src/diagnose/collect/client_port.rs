//! Asks one member for its status, its member list and its quota.

use super::handshake::{self, unverified_connector};
use crate::diagnose::observations::{Handshake, ListedMember, MemberProbe, ProbeFailure, Url};
use crate::etcd;
use crate::net::pki::Credentials;
use crate::net::{Dialer, tls};
use anyhow::{Context, Result, anyhow};
use etcd_client::Client;
use futures::TryStreamExt;
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio::time::timeout;
use tokio_util::io::StreamReader;

const STATUS_LIMIT: Duration = Duration::from_secs(3);
/// The timeout for reading the member list, and for reading the metrics.
const DETAILS_LIMIT: Duration = Duration::from_millis(1500);
const MAX_METRICS_BYTES: u64 = 8 << 20;
const QUOTA_METRIC: &str = "etcd_server_quota_backend_bytes ";

pub(super) struct ClientPort<'a> {
    pub dialer: &'a Dialer,
    pub address: SocketAddr,
    /// The server name for TLS.
    pub host: &'a str,
}

#[derive(Default)]
pub(super) struct ProbedPort {
    pub probe: MemberProbe,
    /// An open connection for the linearizable reads. Only a voter that returned its status has one.
    pub voter: Option<Client>,
}

impl ProbedPort {
    pub fn failed(failure: ProbeFailure) -> Self {
        Self { probe: MemberProbe::failed(failure), voter: None }
    }

    fn with_handshake(mut self, handshake: Handshake) -> Self {
        self.probe.handshake = Some(handshake);
        self
    }
}

impl ClientPort<'_> {
    /// If the port requires a client certificate, tries each of `identities` until the member accepts one.
    pub async fn probe(&self, identities: &[Credentials]) -> ProbedPort {
        let handshake = match handshake::probe(self.dialer, self.address, self.host).await {
            Ok(handshake) => handshake,
            Err(error) => return self.no_answer(error.to_string()),
        };
        let needs_identity = handshake.requires_client_certificate;
        let attempts: Vec<Option<&Credentials>> =
            if needs_identity { identities.iter().map(Some).collect() } else { vec![None] };
        let mut last_error = None;
        for identity in attempts {
            match self.query(handshake.uses_tls(), identity).await {
                Ok(probed) => return probed.with_handshake(handshake),
                Err(error) => last_error = Some(error),
            }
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

    /// Returns an error if the member refuses the call. A member that does not answer gives a failed probe instead.
    async fn query(&self, uses_tls: bool, identity: Option<&Credentials>) -> Result<ProbedPort> {
        let connector = uses_tls.then(|| unverified_connector(identity, b"h2")).transpose()?;
        let mut client = etcd::open(self.dialer, self.address, self.host, move || Ok(connector.clone()), None).await?;
        let Ok(reply) = timeout(STATUS_LIMIT, client.status()).await else {
            return Ok(self.no_answer("it accepts connections, but does not answer calls".to_owned()));
        };
        let reply = reply.map_err(|error| anyhow!(etcd::describe(&error)))?;
        let (member_list, quota) = tokio::join!(
            timeout(DETAILS_LIMIT, client.member_list()),
            timeout(DETAILS_LIMIT, self.quota_from_metrics(uses_tls, identity))
        );
        let member_list = match member_list {
            Ok(Ok(list)) => list.members().iter().map(listed_member).collect(),
            Ok(Err(_)) | Err(_) => Vec::new(),
        };
        let probe = MemberProbe {
            status: etcd::member_status(&reply),
            member_list,
            database_bytes: Some(reply.db_size()),
            quota_bytes: quota.ok().and_then(Result::ok),
            ..MemberProbe::default()
        };
        let is_voter = probe.status.as_ref().is_some_and(|status| !status.learner);
        Ok(ProbedPort { probe, voter: is_voter.then_some(client) })
    }

    /// Reads the quota from `/metrics`, because the status does not include the quota before etcd 3.6.
    async fn quota_from_metrics(&self, uses_tls: bool, identity: Option<&Credentials>) -> Result<i64> {
        let mut stream = self.dialer.connect(self.address).await?;
        if uses_tls {
            let connector = unverified_connector(identity, b"http/1.1")?;
            stream = Box::new(tls::handshake(&connector, self.host, stream).await?);
        }
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        // The task ends once the sender and the response have been dropped.
        tokio::spawn(connection);
        let request = http::Request::get("/metrics").header(http::header::HOST, self.address.to_string());
        let response = sender.send_request(request.body(String::new())?).await?;
        let body = StreamReader::new(response.into_body().into_data_stream().map_err(std::io::Error::other));
        let mut lines = body.take(MAX_METRICS_BYTES).lines();
        loop {
            let line = lines.next_line().await?.context("the metrics lack the quota")?;
            if let Some(bytes) = line.strip_prefix(QUOTA_METRIC) {
                // Prometheus prints every value as a float, such as `2.147483648e+09`.
                return Ok(bytes.parse::<f64>()? as i64);
            }
        }
    }
}

fn listed_member(member: &etcd_client::Member) -> ListedMember {
    let mut peer = etcd::peer(member);
    for url in &mut peer.peer_urls {
        *url = Url::without_login(url);
    }
    ListedMember { peer, client_urls: Url::parse_all(member.client_urls()) }
}
