//! Sets up TLS connections.

use crate::net::Stream;
use crate::net::pki::{Authority, Credentials};
use anyhow::{Context, Result};
use rustls::client::danger::ServerCertVerifier;
use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject};
use rustls::{ClientConfig, RootCertStore};
use std::io;
use std::sync::Arc;
use tokio_rustls::{TlsConnector, client::TlsStream};

/// What a client needs to connect to a cluster over TLS.
#[derive(Clone)]
pub(crate) struct Trust {
    /// The certificates of the CAs that the client trusts, in PEM.
    pub ca: String,
    /// The client's own certificate, if the cluster asks for one.
    pub client: Option<Credentials>,
}

impl Trust {
    /// Returns settings that trust only a new CA that has signed nothing. With these, a probe can run against a cluster
    /// whose CA is unknown, and show either that the port does not use TLS or that its certificate is untrusted.
    pub fn unrelated() -> Result<Self> {
        Ok(Self { ca: Authority::new("unrelated CA")?.credentials().certificate, client: None })
    }

    pub(super) fn verifier(&self) -> Result<Arc<WebPkiServerVerifier>> {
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

/// Returns a connector that checks servers with `verifier`, and presents the certificate `client` if there is one.
pub(crate) fn connector(
    verifier: Arc<dyn ServerCertVerifier>,
    client: Option<&Credentials>,
    alpn_protocol: &[u8],
) -> Result<TlsConnector> {
    let builder = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let mut config = match client {
        None => builder.with_no_client_auth(),
        Some(client) => {
            let chain = CertificateDer::pem_slice_iter(client.certificate.as_bytes()).collect::<Result<_, _>>()?;
            let key = PrivateKeyDer::from_pem_slice(client.key.as_bytes()).context("the client's key is not PEM")?;
            builder.with_client_auth_cert(chain, key).context("the client's certificate and key do not match")?
        }
    };
    config.alpn_protocols = vec![alpn_protocol.to_vec()];
    // A resumed session would skip the certificate checks that are under test.
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config).into())
}

/// Starts TLS on `stream`. `host` is the name that the server's certificate is checked against.
pub(crate) async fn handshake(connector: &TlsConnector, host: &str, stream: Stream) -> io::Result<TlsStream<Stream>> {
    let server_name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    connector.connect(server_name, stream).await
}
