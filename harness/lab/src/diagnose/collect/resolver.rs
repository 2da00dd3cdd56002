//! Looks up a member's names and address in the cluster's DNS, as the other members do.

use crate::diagnose::observations::{DnsLookup, DnsLookups, ListedMember, MemberPod};
use crate::net::dns::Answer;
use crate::net::{Dialer, dns, tls};
use anyhow::Result;
use futures::future::try_join_all;
use jiff::Timestamp;
use quorate_spec::{Port, RecordKind, ResponseCode};
use std::net::IpAddr;

const MAX_CERTIFICATE_NAMES: usize = 8;

pub(super) struct DnsServer {
    pub dialer: Dialer,
    pub address: IpAddr,
}

pub(super) struct Resolver {
    pub servers: Vec<DnsServer>,
    pub namespace: String,
    /// The cluster domain, such as `cluster.local`.
    pub domain: String,
}

impl Resolver {
    /// `address` is the address of `pod`.
    pub async fn look_up(&self, pod: &MemberPod, address: IpAddr, member_list: &[ListedMember]) -> Result<DnsLookups> {
        let kind = if address.is_ipv4() { RecordKind::A } else { RecordKind::Aaaa };
        let peer_url = pod.peer_urls(member_list).into_iter().next();
        let peer_host =
            peer_url.map(|url| url.host).filter(|host| host != "localhost" && host.parse::<IpAddr>().is_err());
        let resolve_peer_host = async {
            match &peer_host {
                Some(host) => self.resolve(kind, host).await.map(Some),
                None => Ok(None),
            }
        };
        let names = peer_certificate_names(pod);
        let address = address.to_string();
        let (peer_host, reverse, certificate_names) = tokio::try_join!(
            resolve_peer_host,
            self.query(RecordKind::Ptr, &address),
            try_join_all(names.iter().map(|name| self.resolve(kind, name))),
        )?;
        Ok(DnsLookups { peer_host, reverse, certificate_names })
    }

    /// Asks every server, and returns the answer with the fewest records. Without a server, the result is a timeout.
    async fn query(&self, kind: RecordKind, name: &str) -> Result<DnsLookup> {
        let queries = self.servers.iter().map(|server| dns::query(&server.dialer, server.address, kind, name));
        let worst = try_join_all(queries).await?.into_iter().min_by_key(|answer| answer.records.len());
        let Answer { code, records } = worst.unwrap_or(Answer { code: ResponseCode::Timeout, records: Vec::new() });
        Ok(DnsLookup { name: name.to_owned(), code: code.to_string(), records })
    }

    /// Looks up each name from [`Self::full_names`], and returns the first lookup that has records. If none has
    /// records, returns the lookup of the most likely name.
    async fn resolve(&self, kind: RecordKind, host: &str) -> Result<DnsLookup> {
        let names = self.full_names(host);
        let mut lookups = try_join_all(names.iter().map(|name| self.query(kind, name))).await?;
        let first_resolved = lookups.iter().position(|lookup| !lookup.records.is_empty());
        Ok(lookups.swap_remove(first_resolved.unwrap_or(0)))
    }

    /// Completes `host` with a pod's DNS search list. The most likely name comes first.
    fn full_names(&self, host: &str) -> Vec<String> {
        let Self { namespace, domain, .. } = self;
        if host.ends_with('.') || host.ends_with(domain) {
            vec![host.trim_end_matches('.').to_owned()]
        } else if host.ends_with(".svc") {
            vec![format!("{host}.{domain}")]
        } else {
            vec![format!("{host}.{namespace}.svc.{domain}"), format!("{host}.svc.{domain}"), host.to_owned()]
        }
    }
}

/// Returns the names in the member's peer certificate that could resolve to the pod. Names that begin with the pod's
/// name come first, so that they are kept when the list is cut to [`MAX_CERTIFICATE_NAMES`].
fn peer_certificate_names(pod: &MemberPod) -> Vec<String> {
    let chain = pod.peer_handshake().map(|handshake| handshake.chain.to_der()).unwrap_or_default();
    let certificate =
        chain.first().and_then(|leaf| tls::describe_certificate(leaf, pod.name(), Port::Peer, Timestamp::now()));
    let mut names = certificate.map(|certificate| certificate.dns_names).unwrap_or_default();
    names.retain(|name| !name.starts_with("*.") && name != "localhost");
    let own_prefix = format!("{}.", pod.name());
    names.sort_by_key(|name| !name.starts_with(&own_prefix));
    names.truncate(MAX_CERTIFICATE_NAMES);
    names
}
