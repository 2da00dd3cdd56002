//! What one member says of itself.

use super::certificates::{Served, connector, look};
use crate::etcd;
use crate::etcd::describe;
use crate::net::pki::Credentials;
use crate::net::{Dialer, tls};
use anyhow::{Context, Result};
use etcd_client::Client;
use quorate_judge::history::MemberStatus;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

const STATUS_LIMIT: Duration = Duration::from_secs(3);
const METRICS_LIMIT: Duration = Duration::from_millis(1500);

#[derive(Clone)]
pub(super) enum Trouble {
    /// The member's.
    Down(String),
    /// Ours, so that nothing is known of the member.
    Blocked(String),
}

#[derive(Clone, Default)]
pub(super) struct Account {
    pub served: Option<Served>,
    pub trouble: Option<Trouble>,
    pub client: Option<Client>,
    pub status: Option<MemberStatus>,
    pub membership: Vec<etcd_client::Member>,
    pub size: Option<i64>,
    pub quota: Option<i64>,
}

/// The way to a member's client port.
pub(super) struct Door<'a> {
    pub dialer: &'a Dialer,
    pub address: SocketAddr,
    pub host: &'a str,
}

impl Door<'_> {
    fn trouble(&self, why: String) -> Option<Trouble> {
        Some(self.dialer.obstacle().map_or(Trouble::Down(why), |obstacle| Trouble::Blocked(obstacle.clone())))
    }

    /// Presents each of `identities` in turn, if it is asked for one.
    pub async fn knock(&self, identities: &[Credentials]) -> Account {
        let served = match look(self.dialer, self.address, self.host).await {
            Ok(served) => served,
            Err(error) => return Account { trouble: self.trouble(error.to_string()), ..Account::default() },
        };
        let secure = !served.chain.is_empty();
        let identities: Vec<Option<&Credentials>> =
            if served.demands { identities.iter().map(Some).collect() } else { vec![None] };
        let mut why =
            "it demands a client certificate; give one with `--cert` and `--key`, or name a `--target`".to_owned();
        for identity in identities {
            match self.ask(secure, identity).await {
                Ok(account) => return Account { served: Some(served), ..account },
                Err(error) if served.demands => {
                    why = format!(
                        "it took no client certificate that is at hand ({error:#}); give one with `--cert` and `--key`"
                    )
                }
                Err(error) => why = format!("{error:#}"),
            }
        }
        Account { served: Some(served), trouble: Some(Trouble::Blocked(why)), ..Account::default() }
    }

    /// An error is a refusal.
    async fn ask(&self, secure: bool, identity: Option<&Credentials>) -> Result<Account> {
        let grpc = secure.then(|| connector(identity, b"h2")).transpose()?;
        let mut client = etcd::open(self.dialer, self.address, self.host, move || Ok(grpc.clone()), None).await?;
        let Ok(reply) = timeout(STATUS_LIMIT, client.status()).await else {
            return Ok(Account {
                trouble: self.trouble("it takes connections, and answers no call".to_owned()),
                ..Account::default()
            });
        };
        let reply = reply.map_err(|error| anyhow::anyhow!(describe(&error)))?;
        let (listed, quota) = tokio::join!(
            timeout(METRICS_LIMIT, client.member_list()),
            timeout(METRICS_LIMIT, self.quota(secure, identity))
        );
        Ok(Account {
            status: etcd::member_status(&reply),
            membership: listed.ok().and_then(Result::ok).map(|listed| listed.members().to_vec()).unwrap_or_default(),
            size: Some(reply.db_size()),
            quota: quota.ok().and_then(Result::ok),
            client: Some(client),
            ..Account::default()
        })
    }

    /// Before 3.6 only the metrics have it.
    async fn quota(&self, secure: bool, identity: Option<&Credentials>) -> Result<i64> {
        let mut stream = self.dialer.connect(self.address).await?;
        if secure {
            stream = Box::new(tls::handshake(&connector(identity, b"http/1.1")?, self.host, stream).await?);
        }
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").await?;
        let mut lines = BufReader::new(stream.take(8 << 20)).lines();
        loop {
            let line = lines.next_line().await?.context("the metrics lack the quota")?;
            if let Some(bytes) = line.strip_prefix("etcd_server_quota_backend_bytes ") {
                return Ok(bytes.parse::<f64>()? as i64);
            }
        }
    }
}
