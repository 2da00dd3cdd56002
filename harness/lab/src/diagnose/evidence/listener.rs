//! Verifies the certificate chain that a port served.

use crate::diagnose::observations::{Certificates, Handshake, Url};
use crate::net::tls;
use jiff::Timestamp;
use quorate_judge::causes::{AdvertisedUrl, Listener, Validity};
use quorate_spec::Port;
use rustls::pki_types::CertificateDer;
use x509_parser::prelude::X509Certificate;

/// A member's client port or peer port that answered.
pub(super) struct ObservedPort<'a> {
    pub member: &'a str,
    pub port: Port,
    pub handshake: &'a Handshake,
    pub urls: &'a [Url],
    /// The known CA files with which callers verify this port's certificate.
    pub caller_cas: Vec<&'a Certificates>,
    /// Whether callers accept any certificate from this port.
    pub unverified: bool,
}

impl ObservedPort<'_> {
    pub fn listener(&self, now: Timestamp) -> Listener {
        let chain = self.handshake.chain.to_der();
        let paths: Vec<Option<Vec<Validity>>> =
            self.caller_cas.iter().map(|ca| path_to_ca(&self.handshake.chain, ca, now)).collect();
        let can_be_verified = self.handshake.uses_tls() && !paths.is_empty();
        Listener {
            urls: self.urls.iter().map(|url| AdvertisedUrl { tls: url.tls, host: url.host.clone() }).collect(),
            certificate: chain.first().and_then(|leaf| tls::describe_certificate(leaf, self.member, self.port, now)),
            lifetime_seconds: parse(&chain).first().map_or(0, |leaf| validity(leaf, now).lifetime_seconds),
            trusted: can_be_verified.then(|| paths.iter().all(Option::is_some)),
            authorities: paths.into_iter().flatten().flatten().collect(),
            requires_client_certificate: self.handshake.requires_client_certificate,
            unverified: self.unverified,
        }
    }
}

fn parse<'a>(certificates: &'a [CertificateDer]) -> Vec<X509Certificate<'a>> {
    let parsed = certificates.iter().filter_map(|der| x509_parser::parse_x509_certificate(der).ok());
    parsed.map(|(_rest, certificate)| certificate).collect()
}

fn validity(certificate: &X509Certificate, now: Timestamp) -> Validity {
    let start = certificate.validity().not_before.timestamp();
    let end = certificate.validity().not_after.timestamp();
    Validity { seconds_left: end - now.as_second(), lifetime_seconds: end - start }
}

fn is_signed_by(certificate: &X509Certificate, issuer: &X509Certificate) -> bool {
    issuer.subject() == certificate.issuer() && certificate.verify_signature(Some(issuer.public_key())).is_ok()
}

/// Returns the validity of each CA from the issuer of the chain's first certificate up to a CA in `ca_file`. Returns
/// `None` if the chain does not lead to a CA in `ca_file`.
pub(super) fn path_to_ca(chain: &Certificates, ca_file: &Certificates, now: Timestamp) -> Option<Vec<Validity>> {
    let root_ders = ca_file.to_der();
    let chain_ders = chain.to_der();
    let roots = parse(&root_ders);
    let chain = parse(&chain_ders);
    let (mut current, intermediates) = chain.split_first()?;
    let mut path = Vec::new();
    // The loop is bounded because intermediate CAs may have signed each other.
    for _ in 0..chain.len() {
        let matching_roots = roots.iter().filter(|root| *root == current || is_signed_by(current, root));
        // A file may have an old and a renewed certificate of the same CA. The one that expires last counts.
        if let Some(root) = matching_roots.map(|root| validity(root, now)).max() {
            path.push(root);
            return Some(path);
        }
        current = intermediates.iter().find(|issuer| is_signed_by(current, issuer))?;
        path.push(validity(current, now));
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::pki::Authority;

    #[test]
    fn a_ca_with_the_same_name_and_another_key_is_not_the_issuer() {
        let issuer = Authority::new("ca").unwrap();
        let leaf = issuer.issue("leaf", Vec::new(), &Default::default()).unwrap();
        let chain = Certificates::from_pem(&leaf.certificate);
        let path = |ca_file: &str| path_to_ca(&chain, &Certificates::from_pem(ca_file), Timestamp::UNIX_EPOCH);

        let namesake = Authority::new("ca").unwrap().credentials().certificate;
        assert_eq!(path(&namesake), None);
        assert_eq!(path(&(namesake + &issuer.credentials().certificate)).unwrap().len(), 1);
    }
}
