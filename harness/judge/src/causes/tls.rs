//! Causes in certificates and URL schemes. The patterns cover Go's wording, that of rustls and OpenSSL, and the
//! words in which a TLS probe gives its refusal.

use super::{Evidence, Found, covers, found};
use crate::history::Role;
use crate::judgement::CheckKind;

const NOT_TLS: &str = "first record does not look like a TLS handshake";
pub(super) const WRONG_NAME: &str = r"certificate is valid for ([^\n]+?), not ([A-Za-z0-9._:-]*[A-Za-z0-9])";

pub(super) fn expired(evidence: &Evidence) -> Found {
    let fix = "Renew the certificate, and monitor expiry, as with `kubeadm certs check-expiration`.";
    let matched = evidence.first_match("certificate has expired(?: or is not yet valid)?|certificate expired|expired certificate|CertificateExpired|certificate: Expired|^expired$");
    match (evidence.certificates.iter().find(|served| served.seconds_left < 0), matched) {
        (Some(served), _) => {
            let (member, port, ago) = (&served.member, &served.port, served.seconds_left.unsigned_abs());
            let seen = format!("The certificate on {member}'s {port} port expired {ago} s ago.");
            found(format!("{seen} Open connections are not checked again, so only new ones fail."), fix)
        }
        (None, Some(matched)) if matched.line.role == Role::Member => {
            found(format!("A caller's certificate is out of date: {matched}."), fix)
        }
        (None, matched) => found(format!("A certificate is out of date: {}.", matched?), fix),
    }
}

pub(super) fn missing_usage(evidence: &Evidence) -> Found {
    // A member that refuses itself loses only its JSON gateway, which explains no outage.
    let is_outage = !evidence.failures.is_empty()
        && evidence.failure(CheckKind::Log).is_none()
        && evidence.failure(CheckKind::Exec).is_none();
    let matched = evidence
        .matching("certificate specifies an incompatible key usage|InvalidPurpose|does not allow extended key usage")
        .find(|matched| !(is_outage && matched.line.text.contains("127.0.0.1")))?;
    let narrow = evidence.certificates.iter().find(|served| served.usages.len() == 1);
    let which = narrow.map(|served| {
        format!(" The certificate on {}'s {} port is for {} use only.", served.member, served.port, served.usages[0])
    });
    found(
        format!("{matched}.{} etcd also dials with its server and peer certificates.", which.unwrap_or_default()),
        "Give server and peer certificates both usages, serverAuth and clientAuth.",
    )
}

pub(super) fn wrong_pem(evidence: &Evidence) -> Found {
    let matched = evidence.first_match(concat!(
        "private key (?:type )?does not match public key|failed to find (?:any|certificate) PEM data[a-z ]*",
        "|found a certificate rather than a key[A-Za-z ]*|failed to find PEM block[a-z ]*|failed to parse private key"
    ))?;
    found(
        format!("A certificate or key file does not hold what its flag expects: {matched}."),
        "Give the CA, the certificate and that certificate's own key each to its flag.",
    )
}

/// Whether a member that serves `valid_for` was held to the name of another member.
fn is_anothers_name(evidence: &Evidence, valid_for: &str, wanted: &str) -> bool {
    let owner = |name: &str| {
        let serves = evidence
            .certificates
            .iter()
            .filter(|served| served.dns_names.iter().chain(&served.addresses).any(|own| own == name));
        let mut owners: Vec<_> = serves.map(|served| served.member.as_str()).collect();
        owners.dedup();
        let named = || {
            evidence
                .members
                .iter()
                .map(|member| member.name.as_str())
                .find(|member| name.split('.').next() == Some(member))
        };
        let addressed =
            || evidence.pods.iter().find(|pod| pod.address.as_deref() == Some(name)).map(|pod| pod.name.as_str());
        if let [only] = owners[..] { Some(only) } else { named().or_else(addressed) }
    };
    let Some(wanted_member) = owner(wanted) else { return false };
    // If the wanted member itself serves these names, the client reached the right member, which has the wrong certificate.
    let serves_them_itself = evidence.certificates.iter().any(|served| {
        served.member == wanted_member
            && served.port == "client"
            && !covers(served, wanted)
            && valid_for.split(", ").all(|name| covers(served, name))
    });
    !serves_them_itself && valid_for.split(", ").filter_map(owner).any(|served| served != wanted_member)
}

pub(super) fn failover_wrong_name(evidence: &Evidence) -> Found {
    let matched = evidence.matching(WRONG_NAME).find(|matched| {
        matched.line.role == Role::Other && is_anothers_name(evidence, matched.groups[1], matched.groups[2])
    })?;
    found(
        format!("A client checked one member's certificate against another member's name: {matched}."),
        "Use an etcd client of 3.3.16, 3.4.2 or later (Kubernetes 1.17), or put every member's name in each certificate.",
    )
}

pub(super) fn name_mismatch(evidence: &Evidence) -> Found {
    if failover_wrong_name(evidence).is_some() {
        return None;
    }
    let other = r"certificate is not valid for any names|doesn't contain any IP SANs|NotValidForName|certificate not valid for name [^ ;]+|^wrong-name$";
    let matched = evidence.first_match(WRONG_NAME).or_else(|| evidence.first_match(other))?;
    found(
        format!("A certificate lacks the name or address by which it is reached: {matched}."),
        "Reissue the certificate with that name among its subject alternative names.",
    )
}

pub(super) fn untrusted_ca(evidence: &Evidence) -> Found {
    let matched = evidence
        .first_match("certificate signed by unknown authority|unknown certificate authority|UnknownIssuer|UnknownCA|^unknown-ca$|^untrusted-server$")?;
    found(
        format!(
            "One side does not trust the other's issuer: {matched}. etcd reads its trusted CA file only when it starts."
        ),
        "Give each side the other's CA (for kube-apiserver, `--etcd-cafile`). To rotate a CA, add it to the file, restart \
         the members in turn, and only then change the certificates.",
    )
}

pub(super) fn client_certificate_missing(evidence: &Evidence) -> Found {
    // The harness itself probes members without a certificate, so a member's complaint needs a client's beside it.
    let refused =
        evidence.first_match_from(Role::Other, "tls: certificate required|CertificateRequired|^certificate-required$");
    let matched = refused.or_else(|| {
        evidence.first_match_from(
            Role::Other,
            "tls: bad certificate|BadCertificate|error reading server preface|broken pipe",
        )?;
        evidence.first_match_from(Role::Member, "client didn't provide a certificate")
    })?;
    found(
        format!("etcd demands a client certificate, and a client had none: {matched}."),
        "Give the client a certificate and key (for kube-apiserver, `--etcd-certfile` and `--etcd-keyfile`).",
    )
}

pub(super) fn peer_url_scheme_mismatch(evidence: &Evidence) -> Found {
    let url = evidence.membership.iter().flat_map(|peer| &peer.peer_urls).find(|url| url.starts_with("http://"))?;
    let on_peer_port = |text: &str| !text.contains("on client endpoint");
    let matched = evidence
        .matching(NOT_TLS)
        .find(|matched| matched.line.role == Role::Member && on_peer_port(&matched.line.text))?;
    (!evidence.is_healthy()).then_some(())?;
    found(
        format!("The stored membership still has {url}, so peers dial a TLS port in plain text: {matched}."),
        "Run `etcdctl member update ID --peer-urls=https://...` for one member at a time, just before that member \
         changes. The command needs a quorum, so first put back the old flags if there is none.",
    )
}

pub(super) fn plaintext_to_tls_port(evidence: &Evidence) -> Found {
    if peer_url_scheme_mismatch(evidence).is_some() {
        return None;
    }
    let matched = evidence
        .first_match_from(Role::Member, NOT_TLS)
        .or_else(|| evidence.first_match("Client sent an HTTP request to an HTTPS server"))?;
    found(
        format!("A client speaks plain text to a TLS port: {matched}."),
        "Give the client an https:// endpoint, and the CA.",
    )
}

pub(super) fn tls_to_plaintext_port(evidence: &Evidence) -> Found {
    let pattern = format!(
        "{NOT_TLS}|server gave HTTP response to HTTPS client|wrong version number|InvalidContentType|^not-tls$"
    );
    let matched = evidence.matching(&pattern).find(|matched| matched.line.role != Role::Member);
    // A plain etcd hangs up on a handshake without a word. That says little unless no member serves a certificate.
    let hung_up = "authentication handshake failed: (?:EOF|read [^\n]*connection reset by peer)|tls handshake eof";
    let plain = evidence.is_healthy() && evidence.certificates.iter().all(|served| served.port != "client");
    let matched =
        matched.or_else(|| evidence.matching(hung_up).find(|matched| plain && matched.line.role != Role::Member))?;
    // A failed step may quote a member's own log, and that is the opposite mistake.
    (!matched.line.text.contains("rejected connection")).then_some(())?;
    found(
        format!("A client speaks TLS to a port that has none: {matched}."),
        "Give the client an http:// endpoint, or turn on TLS for etcd's client port.",
    )
}
