//! Certificates that a port served, or that a CA file holds.

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use serde::{Deserialize, Serialize};

/// A list of X.509 certificates, each as the base64 of its DER.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Certificates(Vec<String>);

impl Certificates {
    pub fn from_der(certificates: &[CertificateDer]) -> Self {
        Self(certificates.iter().map(|der| BASE64_STANDARD.encode(der)).collect())
    }

    /// Keeps only the certificates of a PEM file. The file may also contain a private key.
    pub fn from_pem(pem: &str) -> Self {
        let certificates: Vec<CertificateDer> = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect();
        Self::from_der(&certificates)
    }

    pub fn to_der(&self) -> Vec<CertificateDer<'static>> {
        self.0.iter().filter_map(|encoded| BASE64_STANDARD.decode(encoded).ok()).map(CertificateDer::from).collect()
    }

    pub fn to_pem(&self) -> String {
        let to_block =
            |encoded: &String| format!("-----BEGIN CERTIFICATE-----\n{encoded}\n-----END CERTIFICATE-----\n");
        self.0.iter().map(to_block).collect::<Vec<_>>().concat()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The result of a TLS handshake with a port that answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Handshake {
    /// The port's own certificate comes first. Empty if the port does not use TLS.
    pub chain: Certificates,
    pub requires_client_certificate: bool,
}

impl Handshake {
    pub fn uses_tls(&self) -> bool {
        !self.chain.is_empty()
    }
}
