//! Certificates for a lab, and the record of which were issued.

use anyhow::{Context, Result};
use quorate_spec::{Issue, LAB_ISSUER, Port, Usage};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex};
use time::{Duration, OffsetDateTime};

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub(crate) struct Credentials {
    pub certificate: String,
    pub key: String,
}

impl Credentials {
    fn der(&self) -> Result<CertificateDer<'static>> {
        Ok(CertificateDer::from_pem_slice(self.certificate.as_bytes())?)
    }

    pub fn fingerprint(&self) -> Result<String> {
        Ok(crate::host::cache::sha256(self.der()?.as_ref())?)
    }

    pub fn common_name(&self) -> Result<String> {
        let der = self.der()?;
        let (_, parsed) = x509_parser::parse_x509_certificate(&der)?;
        let name = parsed.subject().iter_common_name().next().context("the certificate has no common name")?;
        Ok(name.as_str()?.to_owned())
    }
}

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

/// A key that is concealed wherever any piece of it is printed.
fn new_key() -> Result<KeyPair> {
    let key = KeyPair::generate()?;
    quorate_spec::secrets::remember_in_text(&key.serialize_pem());
    Ok(key)
}

fn parameters(common_name: &str, names: Vec<String>) -> Result<CertificateParams> {
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters.not_before = OffsetDateTime::now_utc() - Duration::hours(1);
    parameters.not_after = OffsetDateTime::now_utc() + Duration::days(30);
    Ok(parameters)
}

impl Authority {
    pub fn new(name: &str) -> Result<Self> {
        let mut parameters = parameters(name, Vec::new())?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(Self(CertifiedIssuer::self_signed(parameters, new_key()?)?))
    }

    pub fn credentials(&self) -> Credentials {
        Credentials { certificate: self.0.pem(), key: self.0.key().serialize_pem() }
    }

    /// By default for both server and client use, as etcd presents its serving certificate when it dials itself or a
    /// peer. `names` stand unless `wanted` has its own.
    pub fn issue(&self, common_name: &str, names: Vec<String>, wanted: &Issue) -> Result<Credentials> {
        let mut parameters = parameters(common_name, wanted.names.clone().unwrap_or(names))?;
        if let Some(lifetime) = wanted.lifetime {
            // A certificate is valid through the whole of its last second.
            parameters.not_after = OffsetDateTime::now_utc() + lifetime.0 - Duration::SECOND;
        }
        let purpose = |usage: &Usage| match usage {
            Usage::Server => ExtendedKeyUsagePurpose::ServerAuth,
            Usage::Client => ExtendedKeyUsagePurpose::ClientAuth,
        };
        let usages = wanted.usages.as_deref().unwrap_or(&[Usage::Server, Usage::Client]);
        parameters.extended_key_usages = usages.iter().map(purpose).collect();
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.use_authority_key_identifier_extension = true;
        let key = new_key()?;
        let certificate = parameters.signed_by(&key, &self.0)?.pem();
        let key = if wanted.mismatched_key { new_key()? } else { key };
        Ok(Credentials { certificate, key: key.serialize_pem() })
    }
}

/// Where a certificate was put.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    Member(String, Port),
    Client(String),
    /// A Secret, and the key in it.
    Secret(String, String),
}

#[derive(Default)]
pub struct Pki {
    issuers: Mutex<HashMap<String, Arc<Authority>>>,
    latest: Mutex<HashMap<Place, Credentials>>,
}

impl Pki {
    /// A CA is made when it is first named, and has that name as its common name.
    pub(crate) fn issuer(&self, name: &str) -> Result<Arc<Authority>> {
        Ok(match self.issuers.lock().expect("no issuer panics").entry(name.to_owned()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(Arc::new(Authority::new(name)?)).clone(),
        })
    }

    pub(crate) fn issuer_of(&self, wanted: &Issue) -> Result<Arc<Authority>> {
        self.issuer(wanted.issuer.as_deref().unwrap_or(LAB_ISSUER))
    }

    /// Notes what `place` now holds, and returns what it held.
    pub(crate) fn put(&self, place: Place, credentials: Option<Credentials>) -> Option<Credentials> {
        let mut latest = self.latest.lock().expect("no issuer panics");
        match credentials {
            Some(credentials) => latest.insert(place, credentials),
            None => latest.remove(&place),
        }
    }

    pub(crate) fn at(&self, place: &Place) -> Option<Credentials> {
        self.latest.lock().expect("no issuer panics").get(place).cloned()
    }

    pub(crate) fn has_filled_a_secret(&self) -> bool {
        self.latest.lock().expect("no issuer panics").keys().any(|place| matches!(place, Place::Secret(..)))
    }

    /// The certificates of these CAs, in PEM.
    pub(crate) fn bundle(&self, issuers: &[String]) -> Result<String> {
        issuers.iter().map(|name| Ok(self.issuer(name)?.credentials().certificate)).collect()
    }

    /// Whether this is what the member's file, or any Secret, was last given.
    pub fn is_latest(&self, member: &str, port: Port, fingerprint: &str) -> bool {
        let own = Place::Member(member.to_owned(), port);
        let latest = self.latest.lock().expect("no issuer panics");
        let mut candidates = latest.iter().filter(|(place, _)| **place == own || matches!(place, Place::Secret(..)));
        candidates.any(|(_, credentials)| credentials.fingerprint().is_ok_and(|known| known == fingerprint))
    }
}
