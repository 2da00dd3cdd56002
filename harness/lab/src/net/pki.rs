//! Issues a lab's certificates, and remembers where each was installed.

use crate::host::cache;
use anyhow::{Context, Result};
use parking_lot::Mutex;
use quorate_spec::{Issue, LAB_ISSUER, Port, Usage};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use time::{Duration, OffsetDateTime};

/// A certificate and its private key, in PEM.
#[derive(Clone)]
pub(crate) struct Credentials {
    pub certificate: String,
    pub key: String,
}

impl Credentials {
    /// Returns the path and the content of each of the files `STEM.crt` and `STEM.key`.
    pub fn files(&self, stem: &str) -> [(String, String); 2] {
        [(format!("{stem}.crt"), self.certificate.clone()), (format!("{stem}.key"), self.key.clone())]
    }

    fn der(&self) -> Result<CertificateDer<'static>> {
        Ok(CertificateDer::from_pem_slice(self.certificate.as_bytes())?)
    }

    /// Returns the certificate's SHA-256 hash, in hexadecimal.
    pub fn fingerprint(&self) -> Result<String> {
        Ok(cache::sha256(self.der()?.as_ref())?)
    }

    pub fn common_name(&self) -> Result<String> {
        let der = self.der()?;
        let (_, parsed) = x509_parser::parse_x509_certificate(&der)?;
        let name = parsed.subject().iter_common_name().next().context("the certificate has no common name")?;
        Ok(name.as_str()?.to_owned())
    }
}

/// A self-signed certificate authority.
pub(crate) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
}

/// Returns a new private key, and registers it as a secret so that any part of it is redacted from output.
fn new_key() -> Result<KeyPair> {
    let key = KeyPair::generate()?;
    quorate_spec::secrets::remember_in_text(&key.serialize_pem());
    Ok(key)
}

fn default_parameters(common_name: &str, alternative_names: Vec<String>) -> Result<CertificateParams> {
    let mut parameters = CertificateParams::new(alternative_names)?;
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters.not_before = OffsetDateTime::now_utc() - Duration::hours(1);
    parameters.not_after = OffsetDateTime::now_utc() + Duration::days(30);
    Ok(parameters)
}

impl Authority {
    pub fn new(name: &str) -> Result<Self> {
        let mut parameters = default_parameters(name, Vec::new())?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(Self { issuer: CertifiedIssuer::self_signed(parameters, new_key()?)? })
    }

    /// Returns the CA's own certificate and key.
    pub fn credentials(&self) -> Credentials {
        Credentials { certificate: self.issuer.pem(), key: self.issuer.key().serialize_pem() }
    }

    /// Returns a new certificate and key. `default_names` are its subject alternative names, unless `request` has names.
    ///
    /// By default the certificate is valid for both server and client use, because etcd presents its serving
    /// certificate when it connects to itself or to a peer.
    pub fn issue(&self, common_name: &str, default_names: Vec<String>, request: &Issue) -> Result<Credentials> {
        // `$(member.host)` has an IPv6 address in brackets.
        let names = request.names.as_ref().unwrap_or(&default_names).iter().map(|name| name.trim_matches(['[', ']']));
        let mut parameters = default_parameters(common_name, names.map(str::to_owned).collect())?;
        if let Some(lifetime) = request.lifetime {
            // A certificate stays valid until the end of the second that `not_after` names.
            parameters.not_after = OffsetDateTime::now_utc() + lifetime.0 - Duration::SECOND;
        }
        let purpose = |usage: &Usage| match usage {
            Usage::Server => ExtendedKeyUsagePurpose::ServerAuth,
            Usage::Client => ExtendedKeyUsagePurpose::ClientAuth,
        };
        let usages = request.usages.as_deref().unwrap_or(&[Usage::Server, Usage::Client]);
        parameters.extended_key_usages = usages.iter().map(purpose).collect();
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        let certificate = parameters.signed_by(&key, &self.issuer)?.pem();
        let key = if request.mismatched_key { new_key()? } else { key };
        Ok(Credentials { certificate, key: key.serialize_pem() })
    }
}

/// Where a certificate is installed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CertificateLocation {
    /// The member with this name serves the certificate on this port.
    Member(String, Port),
    /// A client certificate, under the name that the scenario gave it.
    Client(String),
    /// One key of a Kubernetes Secret.
    Secret { name: String, key: String },
}

/// A lab's certificate authorities, and the certificate that was most recently installed in each location.
#[derive(Default)]
pub struct Pki {
    issuers: Mutex<HashMap<String, Arc<Authority>>>,
    installed: Mutex<HashMap<CertificateLocation, Credentials>>,
}

impl Pki {
    /// Returns the CA with this common name, and creates it on first use.
    pub(crate) fn issuer(&self, name: &str) -> Result<Arc<Authority>> {
        Ok(match self.issuers.lock().entry(name.to_owned()) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(Arc::new(Authority::new(name)?)).clone(),
        })
    }

    /// Returns the CA that `request` names, or else the lab's default CA.
    pub(crate) fn issuer_of(&self, request: &Issue) -> Result<Arc<Authority>> {
        self.issuer(request.issuer.as_deref().unwrap_or(LAB_ISSUER))
    }

    /// Records what is installed in `location`, and returns what was installed there before.
    pub(crate) fn record_installed(
        &self,
        location: CertificateLocation,
        credentials: Option<Credentials>,
    ) -> Option<Credentials> {
        let mut installed = self.installed.lock();
        match credentials {
            Some(credentials) => installed.insert(location, credentials),
            None => installed.remove(&location),
        }
    }

    pub(crate) fn installed_at(&self, location: &CertificateLocation) -> Option<Credentials> {
        self.installed.lock().get(location).cloned()
    }

    /// True if any Secret holds a certificate that the lab installed.
    pub(crate) fn has_installed_a_secret(&self) -> bool {
        self.installed.lock().keys().any(|location| matches!(location, CertificateLocation::Secret { .. }))
    }

    /// Returns the certificates of these CAs, as one PEM text.
    pub(crate) fn bundle(&self, issuers: &[String]) -> Result<String> {
        issuers.iter().map(|name| Ok(self.issuer(name)?.credentials().certificate)).collect()
    }

    /// True if the certificate with this fingerprint is the latest one installed for the member's port, or in any Secret.
    pub fn is_latest(&self, member: &str, port: Port, fingerprint: &str) -> bool {
        let member_location = CertificateLocation::Member(member.to_owned(), port);
        self.installed
            .lock()
            .iter()
            .filter(|(location, _)| {
                **location == member_location || matches!(location, CertificateLocation::Secret { .. })
            })
            .any(|(_, credentials)| credentials.fingerprint().is_ok_and(|installed| installed == fingerprint))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_spec::secrets::{self, redact};

    #[test]
    fn each_line_of_an_issued_key_is_redacted_and_its_certificate_is_not() {
        let issued = Authority::new("ca").unwrap().issue("client", Vec::new(), &Issue::default()).unwrap();
        for line in issued.key.lines().filter(|line| !line.starts_with('-')) {
            assert_eq!(redact(&line[line.len() - 20..]), secrets::CONCEALED);
        }
        assert_eq!(redact(&issued.certificate), issued.certificate);
    }
}
