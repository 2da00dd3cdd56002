//! Causes in certificates and URL schemes. The patterns cover the errors of Go, rustls and OpenSSL, and the refusals
//! that a TLS probe records.

use super::{Evidence, Explanation, covers, explanation};
use crate::history::{Certificate, Role};
use crate::judgement::CheckKind;

const NOT_TLS: &str = "first record does not look like a TLS handshake";
pub(super) const WRONG_NAME: &str = r"certificate is valid for ([^\n]+?), not ([A-Za-z0-9._:-]*[A-Za-z0-9])";

pub(super) fn expired(evidence: &Evidence) -> Option<Explanation> {
    let fix = "Renew the certificate, and monitor expiry, as with `kubeadm certs check-expiration`.";
    let matched = evidence.first_match("certificate has expired(?: or is not yet valid)?|certificate expired|expired certificate|CertificateExpired|certificate: Expired|^expired$");
    match (evidence.certificates.iter().find(|served| served.seconds_left < 0), matched) {
        (Some(served), _) => {
            let Certificate { member, port, .. } = served;
            let ago = served.seconds_left.unsigned_abs();
            let seen = format!("The certificate on {member}'s {port} port expired {ago} s ago.");
            explanation(format!("{seen} Open connections are not checked again, so only new ones fail."), fix)
        }
        (None, Some(matched)) if matched.line.role == Role::Member => {
            explanation(format!("The certificate of a client or peer is out of date: {matched}."), fix)
        }
        (None, matched) => explanation(format!("A certificate is out of date: {}.", matched?), fix),
    }
}

pub(super) fn missing_usage(evidence: &Evidence) -> Option<Explanation> {
    // etcd's JSON gateway connects to its own member on 127.0.0.1. If that connection is refused, only the gateway
    // stops working, so the refusal cannot explain an outage.
    let is_outage = evidence.failure.is_some()
        && evidence.failure(CheckKind::Log).is_none()
        && evidence.failure(CheckKind::Exec).is_none();
    let matched = evidence
        .matching("certificate specifies an incompatible key usage|InvalidPurpose|does not allow extended key usage")
        .find(|matched| !(is_outage && matched.line.text.contains("127.0.0.1")))?;
    let single_usage = evidence.certificates.iter().find(|served| served.usages.len() == 1);
    let detail = single_usage.map(|served| {
        format!(" The certificate on {}'s {} port is for {} use only.", served.member, served.port, served.usages[0])
    });
    explanation(
        format!(
            "{matched}.{} etcd also uses its server and peer certificates as client certificates.",
            detail.unwrap_or_default()
        ),
        "Give server and peer certificates both usages, serverAuth and clientAuth.",
    )
}

pub(super) fn wrong_pem(evidence: &Evidence) -> Option<Explanation> {
    let matched = evidence.first_match(concat!(
        "private key (?:type )?does not match public key|failed to find (?:any|certificate) PEM data[a-z ]*",
        "|found a certificate rather than a key[A-Za-z ]*|failed to find PEM block[a-z ]*|failed to parse private key"
    ))?;
    explanation(
        format!("A certificate or key file does not hold what its flag expects: {matched}."),
        "Check that the CA, certificate and key flags each name the right file, and that the key belongs to the certificate.",
    )
}

/// Returns the member that a DNS name or an IP address belongs to.
fn owner_of<'a>(evidence: &'a Evidence, name: &str) -> Option<&'a str> {
    let has_name = |served: &&Certificate| served.dns_names.iter().chain(&served.addresses).any(|own| own == name);
    let mut by_certificate: Vec<&str> =
        evidence.certificates.iter().filter(has_name).map(|served| &*served.member).collect();
    by_certificate.dedup();
    if let [only] = by_certificate[..] {
        return Some(only);
    }
    let first_label = name.split('.').next()?;
    let by_name = evidence.members.iter().find(|member| member.name == first_label).map(|member| &*member.name);
    let by_address = evidence.pods.iter().find(|pod| pod.address.as_deref() == Some(name)).map(|pod| &*pod.name);
    by_name.or(by_address)
}

/// Whether a client asked for one member and reached another. `wanted` is the name that the client asked for, and
/// `valid_for` lists the names in the certificate that it received.
fn wanted_other_member(evidence: &Evidence, valid_for: &str, wanted: &str) -> bool {
    let Some(wanted_member) = owner_of(evidence, wanted) else { return false };
    // If the wanted member itself serves these names, the client reached the right member, and the certificate is wrong.
    let serves_them_itself = evidence.certificates.iter().any(|served| {
        served.member == wanted_member
            && served.port == "client"
            && !covers(served, wanted)
            && valid_for.split(", ").all(|name| covers(served, name))
    });
    let mut reached_members = valid_for.split(", ").filter_map(|name| owner_of(evidence, name));
    !serves_them_itself && reached_members.any(|reached| reached != wanted_member)
}

pub(super) fn failover_wrong_name(evidence: &Evidence) -> Option<Explanation> {
    let matched = evidence.matching(WRONG_NAME).find(|matched| {
        matched.line.role == Role::Other && wanted_other_member(evidence, matched.groups[1], matched.groups[2])
    })?;
    explanation(
        format!("A client checked one member's certificate against another member's name: {matched}."),
        "Use an etcd client of 3.3.16, 3.4.2 or later (Kubernetes 1.17), or put every member's name in each certificate.",
    )
}

pub(super) fn name_mismatch(evidence: &Evidence) -> Option<Explanation> {
    if failover_wrong_name(evidence).is_some() {
        return None;
    }
    let other = r"certificate is not valid for any names|doesn't contain any IP SANs|NotValidForName|certificate not valid for name [^ ;]+|^wrong-name$";
    let matched = evidence.first_match(WRONG_NAME).or_else(|| evidence.first_match(other))?;
    explanation(
        format!("A certificate lacks the name or address by which it is reached: {matched}."),
        "Reissue the certificate with that name among its subject alternative names.",
    )
}

pub(super) fn untrusted_ca(evidence: &Evidence) -> Option<Explanation> {
    let matched = evidence
        .first_match("certificate signed by unknown authority|unknown certificate authority|UnknownIssuer|UnknownCA|^unknown-ca$|^untrusted-server$")?;
    explanation(
        format!(
            "One side does not trust the other's issuer: {matched}. etcd reads its trusted CA file only when it starts."
        ),
        "Give each side the other's CA (for kube-apiserver, `--etcd-cafile`). To rotate a CA, add it to the file, restart \
         the members in turn, and only then change the certificates.",
    )
}

pub(super) fn client_certificate_missing(evidence: &Evidence) -> Option<Explanation> {
    // The harness itself probes members without a certificate, so a member's log line counts only if a client had an
    // error too.
    let refused =
        evidence.first_match_from(Role::Other, "tls: certificate required|CertificateRequired|^certificate-required$");
    let matched = refused.or_else(|| {
        evidence.first_match_from(
            Role::Other,
            "tls: bad certificate|BadCertificate|error reading server preface|broken pipe",
        )?;
        evidence.first_match_from(Role::Member, "client didn't provide a certificate")
    })?;
    explanation(
        format!("etcd demands a client certificate, and a client had none: {matched}."),
        "Give the client a certificate and key (for kube-apiserver, `--etcd-certfile` and `--etcd-keyfile`).",
    )
}

pub(super) fn peer_url_scheme_mismatch(evidence: &Evidence) -> Option<Explanation> {
    let url = evidence.membership.iter().flat_map(|peer| &peer.peer_urls).find(|url| url.starts_with("http://"))?;
    let on_peer_port = |text: &str| !text.contains("on client endpoint");
    let matched = evidence
        .matching(NOT_TLS)
        .find(|matched| matched.line.role == Role::Member && on_peer_port(&matched.line.text))?;
    if evidence.is_healthy() {
        return None;
    }
    explanation(
        format!("The stored membership still has {url}, so peers connect to a TLS port in plain text: {matched}."),
        "Run `etcdctl member update ID --peer-urls=https://...` for one member at a time, just before that member \
         switches to TLS. The command needs a quorum, so first put back the old flags if there is none.",
    )
}

pub(super) fn plaintext_to_tls_port(evidence: &Evidence) -> Option<Explanation> {
    if peer_url_scheme_mismatch(evidence).is_some() {
        return None;
    }
    let matched = evidence
        .first_match_from(Role::Member, NOT_TLS)
        .or_else(|| evidence.first_match("Client sent an HTTP request to an HTTPS server"))?;
    explanation(
        format!("A client speaks plain text to a TLS port: {matched}."),
        "Give the client an https:// endpoint, and the CA.",
    )
}

pub(super) fn tls_to_plaintext_port(evidence: &Evidence) -> Option<Explanation> {
    let pattern = format!(
        "{NOT_TLS}|server gave HTTP response to HTTPS client|wrong version number|InvalidContentType|^not-tls$"
    );
    let matched = evidence.matching(&pattern).find(|matched| matched.line.role != Role::Member);
    // An etcd without TLS just closes the connection when it receives a handshake. A closed connection has many other
    // causes, so it counts only if the cluster is healthy and no member serves a certificate.
    let connection_closed =
        "authentication handshake failed: (?:EOF|read [^\n]*connection reset by peer)|tls handshake eof";
    let serves_plain_text = evidence.is_healthy() && evidence.certificates.iter().all(|served| served.port != "client");
    let matched = matched.or_else(|| {
        evidence.matching(connection_closed).find(|matched| serves_plain_text && matched.line.role != Role::Member)
    })?;
    // A failed step may quote a member's log. In a member's log, the same error means the opposite: a plain-text client
    // connected to a TLS port.
    if matched.line.text.contains("rejected connection") {
        return None;
    }
    explanation(
        format!("A client speaks TLS to a plain-text port: {matched}."),
        "Give the client an http:// endpoint, or turn on TLS for etcd's client port.",
    )
}
