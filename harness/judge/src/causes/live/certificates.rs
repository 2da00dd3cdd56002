//! Rules that compare the certificates that members serve with the URLs that clients and peers use.

use super::{Evidence, Found, Listener, LiveMember, Validity, When, found};
use crate::history::Certificate;

const DAY: i64 = 86_400;
const RENEW: &str = "Renew the certificate. If you also change the CA, first add the new CA to each member's trusted \
    CA file and restart the members.";

/// A port that serves a certificate.
#[derive(Clone, Copy)]
struct TlsPort<'a> {
    member: &'a LiveMember,
    listener: &'a Listener,
    certificate: &'a Certificate,
}

impl TlsPort<'_> {
    fn describe(&self) -> String {
        format!("certificate on {}'s {} port", self.certificate.member, self.certificate.port)
    }

    fn is_peer_port(&self) -> bool {
        self.certificate.port == "peer"
    }

    fn lacks_usage(&self, usage: &str) -> bool {
        !self.certificate.usages.iter().any(|present| present == usage)
    }

    /// Returns the certificate's subject alternative names, separated by commas.
    fn names(&self) -> String {
        [&self.certificate.dns_names[..], &self.certificate.addresses].concat().join(", ")
    }
}

fn tls_ports(evidence: &Evidence) -> impl Iterator<Item = TlsPort<'_>> {
    evidence.live.members.iter().flat_map(|member| {
        let listeners = member.peer.iter().chain(&member.client);
        listeners
            .filter_map(move |listener| Some(TlsPort { member, listener, certificate: listener.certificate.as_ref()? }))
    })
}

/// Returns true if the certificate is valid for `host`. As in Go, a wildcard matches exactly one label.
pub fn covers(certificate: &Certificate, host: &str) -> bool {
    let host = host.trim_end_matches('.').to_lowercase();
    let wildcard = host.split_once('.').map(|(_, parent)| format!("*.{parent}"));
    let mut dns_names = certificate.dns_names.iter().map(|name| name.to_lowercase());
    certificate.addresses.contains(&host) || dns_names.any(|name| name == host || Some(name) == wildcard)
}

/// Returns the validity and a description of every served certificate, and of every CA in its chain.
fn validities(evidence: &Evidence) -> Vec<(Validity, String)> {
    let mut all = Vec::new();
    for port in tls_ports(evidence) {
        for authority in &port.listener.authorities {
            all.push((*authority, format!("CA of the {}", port.describe())));
        }
        let seconds_left = port.certificate.seconds_left;
        all.push((Validity { seconds_left, lifetime_seconds: port.listener.lifetime_seconds }, port.describe()));
    }
    all
}

pub(super) fn expired_or_not_yet_valid(evidence: &Evidence) -> Found {
    let is_valid = |validity: &Validity| (0..=validity.lifetime_seconds).contains(&validity.seconds_left);
    let (validity, certificate) = validities(evidence).into_iter().find(|(validity, _)| !is_valid(validity))?;
    let state = if validity.seconds_left < 0 { "has expired" } else { "is not yet valid" };
    found(When::Now, format!("The {certificate} {state}, so new connections fail."), RENEW)
}

pub(super) fn expires_soon(evidence: &Evidence) -> Found {
    // Programs such as cert-manager renew a certificate when a third of its lifetime is left. Warning at a fifth keeps
    // short-lived certificates from being reported all the time.
    let is_soon = |validity: &Validity| {
        let warning_period = (30 * DAY).min(validity.lifetime_seconds / 5);
        (0..warning_period).contains(&validity.seconds_left)
    };
    let (validity, certificate) = validities(evidence).into_iter().filter(|(validity, _)| is_soon(validity)).min()?;
    let seconds = validity.seconds_left;
    let time_left =
        if seconds >= 2 * DAY { format!("{} days", seconds / DAY) } else { format!("{} minutes", seconds / 60) };
    found(When::Later, format!("The {certificate} expires in {time_left}."), RENEW)
}

pub(super) fn missing_usage(evidence: &Evidence) -> Found {
    let live = &evidence.live;
    let mut peer_ports = live.members.iter().flat_map(|member| &member.peer);
    let peers_need_certificate = live.members.len() > 1 && peer_ports.any(|port| port.requires_client_certificate);
    let problem = |port: TlsPort| {
        let is_presented_to_peers =
            port.is_peer_port() && peers_need_certificate && !port.member.has_peer_client_certificate;
        let is_presented_by_gateway = port.certificate.port == "client" && port.listener.requires_client_certificate;
        let (when, missing) = if port.lacks_usage("server") && !port.listener.unverified {
            (live.urgency(), "serverAuth, so callers reject it")
        } else if port.lacks_usage("client") && is_presented_to_peers {
            (live.urgency(), "clientAuth, so the other members reject it")
        } else if port.lacks_usage("client") && is_presented_by_gateway {
            (When::Note, "clientAuth, which etcd's JSON gateway needs")
        } else {
            return None;
        };
        Some((when, format!("The {} lacks the key usage {missing}.", port.describe())))
    };
    let (when, seen) = tls_ports(evidence).filter_map(problem).min()?;
    found(when, seen, "Give server and peer certificates both usages, serverAuth and clientAuth.")
}

pub(super) fn name_mismatch(evidence: &Evidence) -> Found {
    let mut verified_ports = tls_ports(evidence).filter(|port| !port.listener.unverified);
    let seen = verified_ports.find_map(|port| missing_host(port).or_else(|| missing_source_address(evidence, port)))?;
    found(evidence.live.urgency(), seen, "Reissue the certificate with that name among its subject alternative names.")
}

/// Describes the mismatch if the certificate is valid for none of the port's `https` URLs.
fn missing_host(port: TlsPort) -> Option<String> {
    let hosts: Vec<&str> = port.listener.urls.iter().filter(|url| url.tls).map(|url| url.host.as_str()).collect();
    if hosts.is_empty() || hosts.iter().any(|host| covers(port.certificate, host)) {
        return None;
    }
    let hosts = hosts.join(", ");
    Some(format!("The {} is valid for [{}], but callers connect to {hosts}.", port.describe(), port.names()))
}

/// Describes the mismatch if a peer certificate has only IP addresses, and the member's address is not among them.
fn missing_source_address(evidence: &Evidence, port: TlsPort) -> Option<String> {
    let TlsPort { member, certificate, .. } = port;
    let address = member.address.as_ref()?;
    let is_presented_to_peers = port.is_peer_port() && !member.has_peer_client_certificate;
    let is_verified =
        evidence.live.members.iter().any(|other| other.name != member.name && other.verifies_peer_addresses);
    let has_only_addresses = certificate.dns_names.is_empty() && !certificate.addresses.is_empty();
    if !is_presented_to_peers || !is_verified || !has_only_addresses || certificate.addresses.contains(address) {
        return None;
    }
    Some(format!(
        "The {} is valid for [{}], but the member connects to its peers from {address}.",
        port.describe(),
        port.names()
    ))
}

pub(super) fn untrusted(evidence: &Evidence) -> Found {
    let port = tls_ports(evidence).find(|port| port.listener.trusted == Some(false))?;
    found(
        evidence.live.urgency(),
        format!(
            "The {} was signed by `{}`, a CA that its callers do not trust.",
            port.describe(),
            port.certificate.issuer
        ),
        "Issue the certificate from a CA that the callers trust. Or add its CA to their trusted CA file, and restart \
         the members one at a time.",
    )
}

/// Describes the first port whose protocol matches the scheme of none of its URLs. Only ports that use TLS are
/// considered if `uses_tls` is true, and only plain-text ports otherwise.
fn scheme_mismatch(evidence: &Evidence, port: fn(&LiveMember) -> &Option<Listener>, uses_tls: bool) -> Option<String> {
    evidence.live.members.iter().find_map(|member| {
        let listener = port(member).as_ref()?;
        if listener.certificate.is_some() != uses_tls || listener.urls.iter().any(|url| url.tls == uses_tls) {
            return None;
        }
        let host = &listener.urls.first()?.host;
        Some(if uses_tls {
            format!("{} has the URL http://{host}, but that port uses TLS.", member.name)
        } else {
            format!("{} has the URL https://{host}, but that port does not use TLS.", member.name)
        })
    })
}

pub(super) fn peer_scheme(evidence: &Evidence) -> Found {
    let seen = scheme_mismatch(evidence, |member| &member.peer, true)
        .or_else(|| scheme_mismatch(evidence, |member| &member.peer, false))?;
    found(
        evidence.live.urgency(),
        seen,
        "Run `etcdctl member update ID --peer-urls=...` with the scheme that the member listens on.",
    )
}

pub(super) fn plaintext_to_tls(evidence: &Evidence) -> Found {
    let seen = scheme_mismatch(evidence, |member| &member.client, true)?;
    found(When::Now, seen, "Use https:// in the clients' endpoints and in the member's `--advertise-client-urls`.")
}

pub(super) fn tls_to_plaintext(evidence: &Evidence) -> Found {
    let seen = scheme_mismatch(evidence, |member| &member.client, false)?;
    found(When::Now, seen, "Use http:// in the clients' endpoints, or turn on TLS for etcd's client port.")
}
