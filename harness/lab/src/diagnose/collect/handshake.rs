//! Finds out which certificates a port serves.
//!
//! Connections accept any server certificate, so that a member with a bad certificate can still be queried. The
//! certificates are verified later, when the observations are turned into evidence.

use crate::diagnose::observations::{Certificates, Handshake};
use crate::net::pki::Credentials;
use crate::net::{Dialer, tls};
use anyhow::{Result, anyhow};
use rustls::client::ResolvesClientCert;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

const ANSWER_LIMIT: Duration = Duration::from_millis(1500);

/// Returns a connector that accepts any server certificate. `protocol` is the ALPN name, such as `h2`.
pub(super) fn unverified_connector(identity: Option<&Credentials>, protocol: &[u8]) -> Result<TlsConnector> {
    tls::connector(Arc::new(HandshakeRecorder::default()), identity, protocol)
}

/// Connects to a port without a client certificate. Fails if the port answers neither TLS nor plain HTTP.
pub(super) async fn probe(dialer: &Dialer, address: SocketAddr, host: &str) -> Result<Handshake> {
    let recorder = Arc::new(HandshakeRecorder::default());
    let config = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(recorder.clone())
        .with_client_cert_resolver(recorder.clone());
    let connector = TlsConnector::from(Arc::new(config));

    // Try TLS first. Plain text on a TLS port would make the member log the error that a misconfigured client causes.
    let stream = dialer.connect(address).await?;
    let tls_timed_out = timeout(ANSWER_LIMIT, tls::handshake(&connector, host, stream)).await.is_err();
    if let Some(chain) = recorder.chain.get() {
        let requires_client_certificate = recorder.client_certificate_requested.load(Ordering::Relaxed);
        return Ok(Handshake { chain: chain.clone(), requires_client_certificate });
    }

    let mut stream = dialer.connect(address).await?;
    let plain_request = async {
        let sent = stream.write_all(tls::VERSION_REQUEST).await;
        let first_byte = stream.read_u8().await;
        sent.and(first_byte)
    };
    let limit = if tls_timed_out { ANSWER_LIMIT / 2 } else { ANSWER_LIMIT };
    match timeout(limit, plain_request).await {
        Ok(Ok(_)) => Ok(Handshake::default()),
        Ok(Err(_)) => Err(anyhow!("its port {} is closed", address.port())),
        Err(_) => Err(anyhow!("its port {} does not answer", address.port())),
    }
}

/// Accepts any server, and records the server's chain and whether it requested a client certificate.
#[derive(Debug, Default)]
struct HandshakeRecorder {
    chain: OnceLock<Certificates>,
    client_certificate_requested: AtomicBool,
}

impl ServerCertVerifier for HandshakeRecorder {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let mut chain = vec![leaf.clone().into_owned()];
        chain.extend(intermediates.iter().map(|der| der.clone().into_owned()));
        self.chain.get_or_init(|| Certificates::from_der(&chain));
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        default_provider().signature_verification_algorithms.supported_schemes()
    }
}

impl ResolvesClientCert for HandshakeRecorder {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<rustls::sign::CertifiedKey>> {
        self.client_certificate_requested.store(true, Ordering::Relaxed);
        None
    }

    fn has_certs(&self) -> bool {
        true
    }
}
