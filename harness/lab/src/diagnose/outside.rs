//! An etcd that runs outside Kubernetes. Only the hosts that the user names are dialled.

use super::certificates::look;
use super::member::{Account, Door, Trouble};
use super::{Gaps, Site, Url, store};
use crate::kubernetes::kubeconfig::misnamed;
use crate::net::Dialer;
use crate::net::pki::Credentials;
use anyhow::Result;
use futures::future::join_all;
use quorate_judge::causes::{Evidence, LiveMember};
use quorate_spec::Port;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

/// As etcdctl takes them.
#[derive(Clone, Debug, Default)]
pub struct Endpoints {
    pub urls: Vec<String>,
    pub ca: Option<PathBuf>,
    pub identity: Option<(PathBuf, PathBuf)>,
    pub unverified: bool,
}

async fn resolve(url: &Url) -> Vec<SocketAddr> {
    let found =
        tokio::time::timeout(Duration::from_secs(2), tokio::net::lookup_host((url.host.as_str(), url.port))).await;
    let mut found: Vec<SocketAddr> = found.ok().and_then(Result::ok).into_iter().flatten().collect();
    found.sort();
    found
}

impl Endpoints {
    pub(super) fn read(&self) -> Result<(Option<String>, Option<Credentials>)> {
        let read = |path: &PathBuf| {
            let text = std::fs::read_to_string(path)
                .map_err(|error| misnamed(format!("cannot read {}: {error}", path.display())))?;
            anyhow::Ok(text.trim_start_matches('\u{feff}').to_owned())
        };
        let ca = self.ca.as_ref().map(read).transpose()?;
        if ca.as_ref().is_some_and(|ca| CertificateDer::from_pem_slice(ca.as_bytes()).is_err()) {
            return Err(misnamed("`--cacert` has no PEM certificate"));
        }
        let identity = self
            .identity
            .as_ref()
            .map(|(certificate, key)| anyhow::Ok(Credentials { certificate: read(certificate)?, key: read(key)? }));
        let identity = identity.transpose()?;
        super::certificates::connector(identity.as_ref(), b"h2")
            .map_err(|error| misnamed(format!("`--cert` and `--key` cannot be used: {error}")))?;
        Ok((ca, identity))
    }

    pub async fn diagnose(&self) -> Result<Site> {
        let (gaps, (ca, identity)) = (Gaps::new(tokio::time::Instant::now()), self.read()?);
        let mut urls: Vec<Url> = Vec::new();
        for text in self.urls.iter().map(|text| text.trim()) {
            let mut url = Url::parse(text)
                .ok_or_else(|| misnamed(format!("`{text}` is no endpoint; write it like https://HOST:2379")))?;
            url.tls |= !text.contains("://") && (ca.is_some() || identity.is_some() || self.unverified);
            urls.extend((!urls.contains(&url)).then_some(url));
        }
        let visit = async |url: &Url| {
            let knock = async |address: SocketAddr| {
                let dialer = Dialer::direct(address.ip());
                (
                    Some(address.ip()),
                    Door { dialer: &dialer, address, host: &url.host }.knock(identity.as_slice()).await,
                )
            };
            // A name such as `localhost` has several addresses, and etcd may listen at only one.
            let answers = join_all(resolve(url).await.into_iter().map(knock)).await;
            answers.into_iter().min_by_key(|(_, account)| account.served.is_none()).unwrap_or_else(|| {
                let trouble = Some(Trouble::Blocked(format!("{} does not resolve", url.host)));
                (None, Account { trouble, ..Account::default() })
            })
        };
        let (addresses, mut accounts): (Vec<Option<IpAddr>>, Vec<Account>) =
            join_all(urls.iter().map(visit)).await.into_iter().unzip();
        // With no answer at all, the addresses are as likely to be wrong as etcd is to be down.
        if accounts.iter().all(|account| account.served.is_none()) {
            for account in &mut accounts {
                if let Some(Trouble::Down(why)) = account.trouble.clone() {
                    account.trouble = Some(Trouble::Blocked(why));
                }
            }
        }

        let listed = store::membership(&accounts);
        let seat = async |((url, address), account): ((&Url, &Option<IpAddr>), &Account)| {
            let entry = account
                .status
                .as_ref()
                .and_then(|status| account.membership.iter().chain(listed).find(|one| one.id() == status.id));
            let place = if url.host.contains(':') {
                format!("[{}]:{}", url.host, url.port)
            } else {
                format!("{}:{}", url.host, url.port)
            };
            let mut seat = LiveMember {
                name: entry.map_or(place.clone(), |entry| format!("{} ({place})", entry.name())),
                ..LiveMember::default()
            };
            let bundles = Vec::from_iter(ca.as_ref().filter(|_| !self.unverified));
            seat.client = account
                .served
                .as_ref()
                .map(|served| served.listener(&seat.name, Port::Client, std::slice::from_ref(url), &bundles));
            for listener in seat.client.iter_mut().filter(|listener| listener.certificate.is_some()) {
                listener.unverified = self.unverified;
                if bundles.is_empty() {
                    gaps.add(
                        "the chain of the client certificates",
                        "there is no `--cacert` to verify it by",
                        !self.unverified,
                    );
                }
            }
            let peer_urls = Url::all(entry.into_iter().flat_map(|entry| entry.peer_urls()));
            if let (Some(peer), Some(address)) = (peer_urls.first(), *address) {
                let served = match peer.host.parse().ok().is_none_or(|host: IpAddr| host == address) {
                    true => look(&Dialer::direct(address), (address, peer.port).into(), &peer.host).await,
                    false => Err(anyhow::anyhow!("{} is not the host of its endpoint", peer.host)),
                };
                let served =
                    served.map_err(|why| gaps.add(format!("the peer port of {}", seat.name), why.to_string(), false));
                seat.peer = served.ok().map(|served| served.listener(&seat.name, Port::Peer, &peer_urls, &[]));
                seat.peer.iter_mut().for_each(|peer| peer.unverified = !peer.requires_client_certificate);
            }
            seat
        };
        let seats = join_all(urls.iter().zip(&addresses).zip(&accounts).map(seat)).await;
        let asked =
            |id: u64| accounts.iter().any(|account| account.status.as_ref().is_some_and(|status| status.id == id));
        for entry in listed.iter().filter(|entry| !asked(entry.id())) {
            gaps.add(
                format!("the member {} ({})", entry.name(), entry.peer_urls().join(", ")),
                "it answers at none of the `--endpoints`",
                true,
            );
        }
        gaps.add(
            "DNS as the members see it, the peers' CA, placement and storage",
            "they need the Kubernetes API",
            false,
        );
        let mut evidence = Evidence::default();
        store::gather(seats, &accounts, &mut evidence, &gaps).await;
        Ok(Site { name: "etcd".to_owned(), evidence, unchecked: gaps.all.take(), pods: Vec::new() })
    }
}
