//! Converts a served certificate to the form that the history records.

use crate::host::cache;
use quorate_judge::history::Certificate;
use quorate_spec::Port;
use rustls::pki_types::CertificateDer;
use std::net::IpAddr;
use x509_parser::extensions::{ExtendedKeyUsage, GeneralName};

/// Describes the certificate that `member` served on `port`. Returns `None` if the certificate cannot be parsed.
pub(crate) fn describe_certificate(
    der: &CertificateDer,
    member: &str,
    port: Port,
    now: jiff::Timestamp,
) -> Option<Certificate> {
    let (_, parsed) = x509_parser::parse_x509_certificate(der).ok()?;
    let extended_key_usage = parsed.extended_key_usage().ok()?;
    let mut certificate = Certificate {
        member: member.to_owned(),
        port: port.to_string(),
        fingerprint: cache::sha256(der.as_ref()).ok()?,
        issuer: parsed.issuer().to_string(),
        seconds_left: parsed.validity().not_after.timestamp() - now.as_second(),
        usages: allowed_usages(extended_key_usage.map(|extension| extension.value)),
        ..Certificate::default()
    };
    let alternative_names = parsed.subject_alternative_name().ok()?;
    for name in alternative_names.iter().flat_map(|extension| &extension.value.general_names) {
        match name {
            GeneralName::DNSName(name) => certificate.dns_names.push((*name).to_owned()),
            GeneralName::IPAddress(bytes) => certificate.addresses.extend(format_address(bytes)),
            _ => {}
        }
    }
    Some(certificate)
}

/// Returns `server`, `client`, both or neither. A certificate without the extension may be used for both.
fn allowed_usages(extension: Option<&ExtendedKeyUsage>) -> Vec<String> {
    let mut usages = Vec::new();
    if extension.is_none_or(|usage| usage.server_auth || usage.any) {
        usages.push("server".to_owned());
    }
    if extension.is_none_or(|usage| usage.client_auth || usage.any) {
        usages.push("client".to_owned());
    }
    usages
}

fn format_address(bytes: &[u8]) -> Option<String> {
    let ipv4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    let ipv6 = <[u8; 16]>::try_from(bytes).map(IpAddr::from);
    ipv4.or(ipv6).ok().map(|address| address.to_string())
}
