//! What a port really serves. Any certificate is taken on the wire and weighed afterwards, so that a member with a bad
//! one can still be asked.

use crate::net::pki::Credentials;
use crate::net::{Dialer, tls};
use anyhow::{Result, anyhow};
use quorate_judge::causes::{AdvertisedUrl, Listener, Validity};
use quorate_spec::Port;
use rustls::client::ResolvesClientCert;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use x509_parser::prelude::X509Certificate;

const LIMIT: Duration = Duration::from_millis(1500);

/// What a handshake showed. With no certificates, the port speaks plain text.
#[derive(Clone, Default)]
pub(super) struct Served {
    pub chain: Vec<CertificateDer<'static>>,
    pub demands: bool,
}

#[derive(Debug, Default)]
struct Onlooker {
    chain: OnceLock<Vec<CertificateDer<'static>>>,
    asked: AtomicBool,
}

impl ServerCertVerifier for Onlooker {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        rest: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.chain.get_or_init(|| [leaf].into_iter().chain(rest).map(|one| one.clone().into_owned()).collect());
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

impl ResolvesClientCert for Onlooker {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<rustls::sign::CertifiedKey>> {
        self.asked.store(true, Ordering::Relaxed);
        None
    }

    fn has_certs(&self) -> bool {
        true
    }
}

pub(super) fn connector(identity: Option<&Credentials>, protocol: &[u8]) -> Result<TlsConnector> {
    tls::connector(Arc::new(Onlooker::default()), identity, protocol)
}

/// TLS is tried first, as a member logs plain text on a TLS port in the words of a real fault.
pub(super) async fn look(dialer: &Dialer, address: SocketAddr, host: &str) -> Result<Served> {
    let onlooker = Arc::new(Onlooker::default());
    let builder =
        ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
    let config = builder
        .dangerous()
        .with_custom_certificate_verifier(onlooker.clone())
        .with_client_cert_resolver(onlooker.clone());
    let stream = dialer.connect(address).await?;
    let shaken = timeout(LIMIT, tls::handshake(&Arc::new(config).into(), host, stream)).await;
    if let Some(chain) = onlooker.chain.get() {
        return Ok(Served { chain: chain.clone(), demands: onlooker.asked.load(Ordering::Relaxed) });
    }
    let mut stream = dialer.connect(address).await?;
    let plain = async { stream.write_all(tls::REQUEST).await.and(stream.read_u8().await) };
    match timeout(if shaken.is_ok() { LIMIT } else { LIMIT / 2 }, plain).await {
        Ok(Ok(_)) => Ok(Served::default()),
        Ok(Err(_)) => Err(anyhow!("its port {} is closed", address.port())),
        Err(_) => Err(anyhow!("its port {} does not answer", address.port())),
    }
}

/// The seconds that are left of it, and all that it had.
fn times(certificate: &X509Certificate) -> Validity {
    let [start, end] =
        [certificate.validity().not_before, certificate.validity().not_after].map(|time| time.timestamp());
    Validity { seconds_left: end - jiff::Timestamp::now().as_second(), lifetime_seconds: end - start }
}

fn parse<'a>(all: &'a [CertificateDer]) -> Vec<X509Certificate<'a>> {
    all.iter().filter_map(|der| Some(x509_parser::parse_x509_certificate(der).ok()?.1)).collect()
}

impl Served {
    /// The times of each CA up to one of `bundle`, if the chain leads there.
    pub fn path_to(&self, bundle: &str) -> Option<Vec<Validity>> {
        let roots: Vec<_> = CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten().collect();
        let (roots, chain) = (parse(&roots), parse(&self.chain));
        let (mut at, mut path) = (chain.first()?, Vec::new());
        for _ in &chain {
            let signed = |by: &&X509Certificate| {
                by.subject() == at.issuer() && at.verify_signature(Some(by.public_key())).is_ok()
            };
            if let Some(root) = roots.iter().filter(|root| *root == at || signed(root)).map(times).max() {
                return Some([path, vec![root]].concat());
            }
            at = chain[1..].iter().find(signed)?;
            path.push(times(at));
        }
        None
    }

    /// `bundles` are the CAs of each of its callers, as far as they are known.
    pub fn listener(&self, member: &str, port: Port, urls: &[super::Url], bundles: &[&String]) -> Listener {
        let paths: Vec<_> =
            bundles.iter().filter(|_| !self.chain.is_empty()).map(|bundle| self.path_to(bundle)).collect();
        Listener {
            urls: urls.iter().map(|url| AdvertisedUrl { tls: url.tls, host: url.host.clone() }).collect(),
            certificate: self.chain.first().and_then(|leaf| tls::facts(leaf, member, port)),
            lifetime_seconds: parse(&self.chain).first().map_or(0, |leaf| times(leaf).lifetime_seconds),
            trusted: (!paths.is_empty()).then(|| paths.iter().all(Option::is_some)),
            authorities: paths.into_iter().flatten().flatten().collect(),
            requires_client_certificate: self.demands,
            unverified: false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::pki::Authority;

    #[test]
    fn a_ca_of_the_same_name_with_another_key_is_not_the_issuer() {
        let (ours, theirs) = (Authority::new("ca").unwrap(), Authority::new("ca").unwrap());
        let leaf = ours.issue("leaf", Vec::new(), &Default::default()).unwrap().certificate;
        let served = Served { chain: vec![CertificateDer::from_pem_slice(leaf.as_bytes()).unwrap()], demands: false };
        let [ours, theirs] = [ours, theirs].map(|authority| authority.credentials().certificate);
        assert_eq!(served.path_to(&theirs), None);
        assert_eq!(served.path_to(&(theirs + &ours)).unwrap().len(), 1);
    }
}
