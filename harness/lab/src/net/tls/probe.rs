//! Tries a TLS handshake with a member, to learn whether the member accepts it and which certificate it serves.

use super::{Trust, connector, describe_certificate, handshake};
use crate::host::wait::scaled;
use crate::net::pki::Authority;
use crate::net::{Dialer, Stream};
use crate::record::Member;
use anyhow::{Result, anyhow};
use quorate_judge::history::Certificate;
use quorate_spec::{Handshake, Identity, Issue, Port};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{AlertDescription, CertificateError, DigitallySignedStruct, SignatureScheme};
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// An HTTP request that etcd answers on both its client port and its peer port.
pub(crate) const VERSION_REQUEST: &[u8] = b"GET /version HTTP/1.1\r\nHost: etcd\r\nConnection: close\r\n\r\n";
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Probe {
    /// An error if the outcome is none of the known [`Handshake`] outcomes, such as a timeout.
    pub result: Result<Handshake>,
    /// The member's certificate, if the handshake got that far.
    pub served: Option<Certificate>,
}

pub(crate) async fn probe(
    dialer: &Dialer,
    trust: &Trust,
    member: &Member,
    port: Port,
    identity: Identity,
) -> Result<Probe> {
    let client = match identity {
        Identity::Client => trust.client.clone(),
        Identity::Anonymous => None,
        Identity::Stranger => Some(Authority::new("another CA")?.issue("stranger", Vec::new(), &Issue::default())?),
    };
    let verifier = Arc::new(RecordingVerifier { inner: trust.verifier()?, served: OnceLock::new() });
    let connector = connector(verifier.clone(), client.as_ref(), b"http/1.1")?;
    let exchange = async {
        let stream = connect(dialer, member, port).await?;
        let mut stream = handshake(&connector, &member.host, stream).await?;
        // Under TLS 1.3, the server rejects a client certificate only after the handshake. The write may then fail, but
        // only the read returns the server's reason, so the read's error takes precedence.
        let written = stream.write_all(VERSION_REQUEST).await;
        stream.read_exact(&mut [0]).await.and(written)
    };
    let result = match tokio::time::timeout(scaled(PROBE_TIMEOUT), exchange).await {
        Ok(Ok(())) => Ok(Handshake::Accepted),
        Ok(Err(error)) => match classify_failure(&error) {
            Some(failure) => Ok(failure),
            // A port without TLS just closes the connection during the handshake. A plain HTTP request confirms that
            // the port has no TLS.
            None if verifier.served.get().is_none() && answers_plain_http(dialer, member, port).await => {
                Ok(Handshake::NotTls)
            }
            None => Err(error.into()),
        },
        Err(_) => Err(anyhow!("no answer within {:?}", scaled(PROBE_TIMEOUT))),
    };
    let served = verifier
        .served
        .get()
        .and_then(|certificate| describe_certificate(certificate, &member.name, port, jiff::Timestamp::now()));
    Ok(Probe { result, served })
}

async fn connect(dialer: &Dialer, member: &Member, port: Port) -> io::Result<Stream> {
    let endpoint = member.endpoint().ok_or_else(|| io::Error::other("it has no address"))?;
    dialer.connect(endpoint.socket(port)).await
}

async fn answers_plain_http(dialer: &Dialer, member: &Member, port: Port) -> bool {
    const SUCCESS: &[u8] = b"HTTP/1.1 200";
    let exchange = async {
        let mut stream = connect(dialer, member, port).await?;
        stream.write_all(VERSION_REQUEST).await?;
        let mut status_line = [0; SUCCESS.len()];
        stream.read_exact(&mut status_line).await?;
        io::Result::Ok(status_line == SUCCESS)
    };
    matches!(tokio::time::timeout(scaled(PROBE_TIMEOUT), exchange).await, Ok(Ok(true)))
}

/// Returns which side rejected the handshake and why, or `None` if `error` is not a known TLS error.
fn classify_failure(error: &io::Error) -> Option<Handshake> {
    use CertificateError::{ExpiredContext, NotValidForName, NotValidForNameContext, NotValidYetContext};
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};
    Some(match error.get_ref()?.downcast_ref::<rustls::Error>()? {
        AlertReceived(AlertDescription::CertificateRequired) => Handshake::CertificateRequired,
        AlertReceived(AlertDescription::UnknownCA) => Handshake::UnknownCa,
        AlertReceived(AlertDescription::BadCertificate) => Handshake::BadCertificate,
        AlertReceived(AlertDescription::CertificateExpired) => Handshake::Expired,
        InvalidCertificate(ExpiredContext { .. } | NotValidYetContext { .. }) => Handshake::Expired,
        InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => Handshake::WrongName,
        InvalidCertificate(_) => Handshake::UntrustedServer,
        InvalidMessage(_) => Handshake::NotTls,
        _ => return None,
    })
}

/// Verifies as `inner` does, and keeps the server's certificate even if the handshake then fails.
#[derive(Debug)]
struct RecordingVerifier {
    inner: Arc<WebPkiServerVerifier>,
    served: OnceLock<CertificateDer<'static>>,
}

impl ServerCertVerifier for RecordingVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.served.get_or_init(|| leaf.clone().into_owned());
        self.inner.verify_server_cert(leaf, chain, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.inner.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.inner.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.inner.supported_verify_schemes()
    }
}
