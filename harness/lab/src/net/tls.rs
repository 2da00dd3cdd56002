//! TLS as a client: the credentials that the harness uses, and probes of what a member accepts and serves.

use super::Dialer;
use super::dialer::Stream;
use super::pki::{Authority, Credentials};
use crate::etcd::{CLIENT_PORT, PEER_PORT};
use crate::host::wait::scaled;
use crate::record::Member;
use anyhow::{Context, Result, anyhow};
use quorate_judge::history::Certificate;
use quorate_spec::{Handshake, Identity, Issue, Port};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject};
use rustls::{AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::{TlsConnector, client::TlsStream};
use x509_parser::extensions::GeneralName;

pub(crate) const REQUEST: &[u8] = b"GET /version HTTP/1.1\r\nHost: etcd\r\nConnection: close\r\n\r\n";
const PROBE_LIMIT: Duration = Duration::from_secs(3);

/// The cluster's CA, and a client certificate where one is needed.
#[derive(Clone)]
pub(crate) struct Trust {
    pub ca: String,
    pub client: Option<Credentials>,
}

impl Trust {
    /// For a cluster without TLS. A probe then shows that the port speaks something else, or that it is not trusted.
    pub fn unrelated() -> Result<Self> {
        Ok(Self { ca: Authority::new("unrelated CA")?.credentials().certificate, client: None })
    }

    fn verifier(&self) -> Result<Arc<WebPkiServerVerifier>> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(self.ca.as_bytes()).flatten());
        WebPkiServerVerifier::builder_with_provider(roots.into(), default_provider().into())
            .build()
            .context("the cluster's CA is not a PEM certificate")
    }

    pub fn for_grpc(&self) -> Result<TlsConnector> {
        connector(self.verifier()?, self.client.as_ref(), b"h2")
    }
}

pub(crate) fn connector(
    verifier: Arc<dyn ServerCertVerifier>,
    client: Option<&Credentials>,
    protocol: &[u8],
) -> Result<TlsConnector> {
    let builder =
        ClientConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let mut config = match client {
        None => builder.with_no_client_auth(),
        Some(client) => {
            let chain = CertificateDer::pem_slice_iter(client.certificate.as_bytes()).collect::<Result<_, _>>()?;
            let key = PrivateKeyDer::from_pem_slice(client.key.as_bytes()).context("the client's key is not PEM")?;
            builder.with_client_auth_cert(chain, key).context("the client's certificate and key do not fit")?
        }
    };
    config.alpn_protocols = vec![protocol.to_vec()];
    // A resumed session would skip the very checks that are under test.
    config.resumption = rustls::client::Resumption::disabled();
    Ok(Arc::new(config).into())
}

pub(crate) async fn handshake(
    connector: &TlsConnector,
    host: &str,
    stream: Stream,
) -> std::io::Result<TlsStream<Stream>> {
    connector.connect(ServerName::try_from(host.to_owned()).map_err(std::io::Error::other)?, stream).await
}

pub struct Probe {
    /// An error if the member gave no answer that can be named.
    pub result: Result<Handshake>,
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
    let witness = Arc::new(Witness { verifier: trust.verifier()?, leaf: OnceLock::new() });
    let connector = connector(witness.clone(), client.as_ref(), b"http/1.1")?;
    let exchange = async {
        let mut stream = handshake(&connector, &member.host, dial(dialer, member, port).await?).await?;
        // Under TLS 1.3 a refusal of the client's certificate arrives after the handshake, perhaps before this is written.
        let sent = stream.write_all(REQUEST).await;
        stream.read_exact(&mut [0]).await.and(sent)
    };
    let result = match tokio::time::timeout(scaled(PROBE_LIMIT), exchange).await {
        Ok(Ok(())) => Ok(Handshake::Accepted),
        Ok(Err(error)) => match refusal(&error) {
            Some(refusal) => Ok(refusal),
            // A plain etcd hangs up on a handshake without a word, so only an answer in plain text shows what it is.
            None if witness.leaf.get().is_none() && answers_in_plain_text(dialer, member, port).await => {
                Ok(Handshake::NotTls)
            }
            None => Err(error.into()),
        },
        Err(_) => Err(anyhow!("no answer within {:?}", scaled(PROBE_LIMIT))),
    };
    Ok(Probe { result, served: witness.leaf.get().and_then(|leaf| facts(leaf, &member.name, port)) })
}

async fn dial(dialer: &Dialer, member: &Member, port: Port) -> std::io::Result<Stream> {
    let address = member.address.ok_or(std::io::Error::other("it has no address"))?;
    dialer.connect((address, if port == Port::Peer { PEER_PORT } else { CLIENT_PORT }).into()).await
}

async fn answers_in_plain_text(dialer: &Dialer, member: &Member, port: Port) -> bool {
    let mut status = [0; 12];
    let exchange = async {
        let mut stream = dial(dialer, member, port).await?;
        stream.write_all(REQUEST).await?;
        stream.read_exact(&mut status).await
    };
    matches!(tokio::time::timeout(scaled(PROBE_LIMIT), exchange).await, Ok(Ok(_))) && status == *b"HTTP/1.1 200"
}

fn refusal(error: &std::io::Error) -> Option<Handshake> {
    use {AlertDescription as Alert, CertificateError as Own, rustls::Error};
    Some(match error.get_ref()?.downcast_ref::<Error>()? {
        Error::AlertReceived(Alert::CertificateRequired) => Handshake::CertificateRequired,
        Error::AlertReceived(Alert::UnknownCA) => Handshake::UnknownCa,
        Error::AlertReceived(Alert::BadCertificate) => Handshake::BadCertificate,
        Error::AlertReceived(Alert::CertificateExpired) => Handshake::Expired,
        Error::InvalidCertificate(Own::ExpiredContext { .. } | Own::NotValidYetContext { .. }) => Handshake::Expired,
        Error::InvalidCertificate(Own::NotValidForName | Own::NotValidForNameContext { .. }) => Handshake::WrongName,
        Error::InvalidCertificate(_) => Handshake::UntrustedServer,
        Error::InvalidMessage(_) => Handshake::NotTls,
        _ => return None,
    })
}

pub(crate) fn facts(der: &CertificateDer, member: &str, port: Port) -> Option<Certificate> {
    let (_, leaf) = x509_parser::parse_x509_certificate(der).ok()?;
    let mut facts = Certificate {
        member: member.to_owned(),
        port: port.to_string(),
        fingerprint: crate::host::cache::sha256(der.as_ref()).ok()?,
        issuer: leaf.issuer().to_string(),
        seconds_left: leaf.validity().not_after.timestamp() - jiff::Timestamp::now().as_second(),
        ..Certificate::default()
    };
    for name in leaf.subject_alternative_name().ok()?.iter().flat_map(|names| &names.value.general_names) {
        match name {
            GeneralName::DNSName(name) => facts.dns_names.push((*name).to_owned()),
            GeneralName::IPAddress([a, b, c, d]) => facts.addresses.push(format!("{a}.{b}.{c}.{d}")),
            GeneralName::IPAddress(bytes) => facts
                .addresses
                .extend(<[u8; 16]>::try_from(*bytes).map(|bytes| std::net::Ipv6Addr::from(bytes).to_string())),
            _ => {}
        }
    }
    // A certificate that lists no usages may be used for any.
    let (server, client) = leaf.extended_key_usage().ok()?.map_or((true, true), |usage| {
        (usage.value.server_auth || usage.value.any, usage.value.client_auth || usage.value.any)
    });
    facts.usages = [("server", server), ("client", client)]
        .iter()
        .filter(|(_, has)| *has)
        .map(|(name, _)| (*name).to_owned())
        .collect();
    Some(facts)
}

/// Verifies as usual, and keeps the certificate that was served even if the handshake then fails.
#[derive(Debug)]
struct Witness {
    verifier: Arc<WebPkiServerVerifier>,
    leaf: OnceLock<CertificateDer<'static>>,
}

impl ServerCertVerifier for Witness {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        self.leaf.get_or_init(|| leaf.clone().into_owned());
        self.verifier.verify_server_cert(leaf, chain, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.verifier.verify_tls12_signature(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.verifier.verify_tls13_signature(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.verifier.supported_verify_schemes()
    }
}
