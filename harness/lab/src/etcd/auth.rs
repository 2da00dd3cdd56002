//! How a client authenticates: with TLS, with a user name and password, or with both.

use super::login::{Login, Sessions};
use crate::net::tls::Trust;
use anyhow::Result;
use parking_lot::Mutex;
use std::sync::Arc;
use tokio_rustls::TlsConnector;

#[derive(Clone, Default)]
pub(super) struct ClientAuth {
    pub tls: SharedTls,
    /// For probes of the peer port, if that port has its own CA.
    pub peer_tls: SharedTls,
    pub sessions: Sessions,
    /// A user who logs in on each connection, in place of Quorate's own login.
    pub other_user: Option<Login>,
}

/// The TLS settings for new connections, if there are any yet.
///
/// Clones share the settings, because the settings change while clients are running. On Kubernetes they are unknown
/// until the target is installed, and a scenario can rotate certificates.
#[derive(Clone, Default)]
pub(super) struct SharedTls {
    current: Arc<Mutex<Option<TlsSettings>>>,
}

struct TlsSettings {
    trust: Trust,
    /// Built from `trust`.
    connector: TlsConnector,
}

impl SharedTls {
    pub fn set(&self, trust: Trust) -> Result<()> {
        let connector = trust.for_grpc()?;
        *self.current.lock() = Some(TlsSettings { trust, connector });
        Ok(())
    }

    pub fn trust(&self) -> Option<Trust> {
        self.current.lock().as_ref().map(|settings| settings.trust.clone())
    }

    pub fn connector(&self) -> Option<TlsConnector> {
        self.current.lock().as_ref().map(|settings| settings.connector.clone())
    }
}
