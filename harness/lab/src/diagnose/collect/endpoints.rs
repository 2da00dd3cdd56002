//! Collects observations of an etcd outside Kubernetes. It connects only to the hosts that the user names.

use super::client_port::{ClientPort, ProbedPort};
use super::login::{KnownLogin, MemberLogin, Recipient};
use super::time_limits::{Deadline, OUT_OF_TIME};
use super::{handshake, reads};
use crate::diagnose::observations::{
    Certificates, EndpointCluster, Handshake, Observations, ObservedCluster, ProbeFailure, ProbedEndpoint, Url,
};
use crate::kubernetes::kubeconfig::usage_error;
use crate::net::Dialer;
use crate::net::pki::Credentials;
use anyhow::Result;
use futures::future::join_all;
use jiff::Timestamp;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::time::{Instant, timeout, timeout_at};

const RESOLVE_LIMIT: Duration = Duration::from_secs(2);
const BYTE_ORDER_MARK: char = '\u{feff}';

/// The connection flags that `diagnose` shares with etcdctl.
#[derive(Clone, Default)]
pub struct Endpoints {
    /// `--endpoints`.
    pub urls: Vec<String>,
    /// `--cacert`.
    pub ca: Option<PathBuf>,
    /// `--cert` and `--key`.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// `--insecure-skip-tls-verify`.
    pub unverified: bool,
    /// `--user`.
    pub login: Option<KnownLogin>,
}

/// The contents of the user's TLS files.
pub(super) struct TlsFiles {
    pub ca: Option<Certificates>,
    pub identity: Option<Credentials>,
}

impl Endpoints {
    pub async fn collect(&self) -> Result<Observations> {
        let deadline = Deadline::for_collection(Instant::now());
        let tls_files = self.read_tls_files()?;
        let urls = self.parse_urls()?;
        let probe = async |url: &Url| {
            let before_the_reads = deadline.0 - reads::BOTH_ROUNDS_LIMIT;
            let probed = timeout_at(before_the_reads, self.probe_client_port(url, &tls_files)).await;
            probed.unwrap_or_else(|_| (None, ProbedPort::failed(ProbeFailure::Blocked(OUT_OF_TIME.to_owned()))))
        };
        let probes = join_all(urls.iter().map(&probe)).await;

        let mut cluster = EndpointCluster { endpoints: Vec::new(), ca: tls_files.ca, skip_tls_verify: self.unverified };
        let mut addresses = Vec::new();
        let mut voters = Vec::new();
        for (url, (address, port)) in urls.into_iter().zip(probes) {
            cluster.endpoints.push(ProbedEndpoint { url, probe: port.probe, peer_port: None });
            addresses.push(address);
            voters.push(port.voter);
        }
        let with_addresses = cluster.endpoints.iter().zip(addresses);
        let (peer_ports, all_reads) = tokio::join!(
            join_all(with_addresses.map(|(endpoint, address)| probe_peer_port(&cluster, endpoint, address))),
            reads::collect(&voters, deadline)
        );
        for (endpoint, peer_port) in cluster.endpoints.iter_mut().zip(peer_ports) {
            endpoint.peer_port = peer_port;
        }
        for (endpoint, reads) in cluster.endpoints.iter_mut().zip(all_reads) {
            endpoint.probe.reads = reads;
        }
        Ok(Observations::new(Timestamp::now(), ObservedCluster::Endpoints(cluster)))
    }

    pub(super) fn read_tls_files(&self) -> Result<TlsFiles> {
        let ca = self.ca.as_deref().map(read_pem).transpose()?;
        if ca.as_ref().is_some_and(|ca| CertificateDer::from_pem_slice(ca.as_bytes()).is_err()) {
            return Err(usage_error("`--cacert` has no PEM certificate"));
        }
        let identity = match &self.identity {
            Some((certificate, key)) => Some(Credentials { certificate: read_pem(certificate)?, key: read_pem(key)? }),
            None => None,
        };
        handshake::unverified_connector(identity.as_ref(), b"h2")
            .map_err(|error| usage_error(format!("`--cert` and `--key` cannot be used: {error}")))?;
        Ok(TlsFiles { ca: ca.as_deref().map(Certificates::from_pem), identity })
    }

    /// Returns the URLs without duplicates. A URL without a scheme is `https` if any TLS flag was given.
    fn parse_urls(&self) -> Result<Vec<Url>> {
        let has_tls_flag = self.ca.is_some() || self.identity.is_some() || self.unverified;
        let mut urls = Vec::new();
        for text in self.urls.iter().map(|text| text.trim()) {
            let Some(mut url) = Url::parse(text) else {
                return Err(usage_error(format!("`{text}` is not an endpoint; write it like https://HOST:2379")));
            };
            if !text.contains("://") {
                url.tls = has_tls_flag;
            }
            if !urls.contains(&url) {
                urls.push(url);
            }
        }
        Ok(urls)
    }

    /// Returns the address that was probed, and the result. A name such as `localhost` has several addresses, and etcd
    /// may listen on only one of them, so an address that answers is preferred.
    async fn probe_client_port(&self, url: &Url, tls_files: &TlsFiles) -> (Option<IpAddr>, ProbedPort) {
        let login: MemberLogin = Ok(self.login.clone());
        let probe = async |address: SocketAddr| {
            let dialer = Dialer::direct(address.ip());
            let recipient = Recipient {
                allows_plain_text: !url.tls,
                allows_any_certificate: self.unverified,
                ca: tls_files.ca.clone(),
                hosts: vec![url.host.clone()],
            };
            let port = ClientPort { dialer: &dialer, address, host: &url.host, login: &login, recipient };
            let probed = port.probe(tls_files.identity.as_slice()).await;
            (Some(address.ip()), probed)
        };
        let mut results = join_all(resolve(url).await.into_iter().map(probe)).await;
        if results.is_empty() {
            return (None, ProbedPort::failed(ProbeFailure::Blocked(format!("{} does not resolve", url.host))));
        }
        let first_answer = results.iter().position(|(_, port)| port.probe.port_answered());
        results.swap_remove(first_answer.unwrap_or(0))
    }
}

fn read_pem(path: &Path) -> Result<String> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| usage_error(format!("cannot read {}: {error}", path.display())))?;
    Ok(text.trim_start_matches(BYTE_ORDER_MARK).to_owned())
}

async fn resolve(url: &Url) -> Vec<SocketAddr> {
    let lookup = tokio::net::lookup_host((url.host.as_str(), url.port));
    let Ok(Ok(addresses)) = timeout(RESOLVE_LIMIT, lookup).await else { return Vec::new() };
    let mut addresses: Vec<SocketAddr> = addresses.collect();
    addresses.sort();
    addresses
}

/// Probes the port of the member's peer URL, at the address of its endpoint. Returns `None` if either is not known.
async fn probe_peer_port(
    cluster: &EndpointCluster,
    endpoint: &ProbedEndpoint,
    address: Option<IpAddr>,
) -> Option<Result<Handshake, String>> {
    let address = address?;
    let url = cluster.entry_of(endpoint)?.peer_urls().into_iter().next()?;
    if url.host.parse::<IpAddr>().is_ok_and(|peer_address| peer_address != address) {
        return Some(Err(format!("its peer address, {}, is not the address of its endpoint", url.host)));
    }
    let handshake = handshake::probe(&Dialer::direct(address), SocketAddr::new(address, url.port), &url.host).await;
    Some(handshake.map_err(|error| error.to_string()))
}
