//! How Quorate's clients reach a target's etcd: its ports, its Service, and the Secrets that hold their credentials.

use crate::model::Port;
use schemars::JsonSchema;
use serde::Deserialize;

/// The TCP ports that a member listens on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ports {
    #[schemars(range(min = 1))]
    pub client: u16,
    #[schemars(range(min = 1))]
    pub peer: u16,
}

impl Ports {
    /// etcd's default ports.
    pub const DEFAULT: Self = Self { client: 2379, peer: 2380 };
}

impl Default for Ports {
    fn default() -> Self {
        Self::DEFAULT
    }
}

pub(super) fn both_ports() -> Vec<Port> {
    vec![Port::Client, Port::Peer]
}

/// The Service that applications connect to.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientService {
    pub name: String,
    /// The Service's port. The default is the members' client port.
    #[schemars(range(min = 1))]
    pub port: Option<u16>,
    /// The host name that applications check the members' certificates against. The default is
    /// `NAME.$(namespace).svc`.
    pub host: Option<String>,
}

/// The name of a Secret, and the names of its keys for the CA, the certificate and the private key.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ClientSecret {
    pub secret: String,
    /// The Secret that has the key `ca`. The default is `secret`.
    pub ca_secret: Option<String>,
    pub ca: String,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

impl ClientSecret {
    pub fn ca_secret(&self) -> &str {
        self.ca_secret.as_ref().unwrap_or(&self.secret)
    }
}

/// An etcd user who has the role `root`, and the Secret that holds the user's password.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PasswordLogin {
    pub user: String,
    pub secret: String,
    /// The Secret's key for the password.
    pub key: String,
    /// Whether the target turns authentication on only if `$(auth)` is `password`. By default it always does.
    #[serde(default)]
    pub optional: bool,
}
