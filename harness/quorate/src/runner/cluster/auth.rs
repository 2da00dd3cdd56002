//! Turns on etcd's authentication, in such a way that Quorate keeps its access.

use anyhow::Result;
use etcd_client::{Client, UserAddOptions};
use quorate_lab::{Etcd, Login};
use quorate_spec::{AuthMode, Tls, secrets};

/// The name of etcd's administrator, and also the name of the administrator's role.
const ROOT: &str = "root";
const OWN_USER: &str = "quorate";

/// The etcd user that Quorate's clients act as.
pub(in crate::runner) struct Account {
    name: String,
    /// `None` if the user is the common name of Quorate's client certificate.
    password: Option<String>,
}

impl Account {
    /// Returns the account for a cluster with these settings. If it has a password, `etcd` logs in with it from now on.
    pub fn choose(etcd: &Etcd, settings: &quorate_spec::Etcd) -> Result<Self> {
        if settings.tls == Tls::Mutual && settings.auth != AuthMode::Password {
            return Ok(Self { name: etcd.common_name()?, password: None });
        }
        let login = etcd.login().unwrap_or_else(|| {
            let password = format!("{:032x}", rand::random::<u128>());
            secrets::remember_assignment("password", &password);
            Login { user: OWN_USER.to_owned(), password }
        });
        etcd.set_login(login.clone());
        Ok(Self { name: login.user, password: Some(login.password) })
    }

    /// Gives the role `root` to this account and to the user `root`, which etcd requires. Then enables authentication.
    pub async fn enable_authentication(self, mut client: Client) -> Result<(), etcd_client::Error> {
        for (name, password) in [(self.name.as_str(), self.password.as_deref()), (ROOT, None)] {
            if !client.user_list().await?.users().iter().any(|user| user == name) {
                let options = password.is_none().then(|| UserAddOptions::new().with_no_pwd());
                client.user_add(name, password.unwrap_or_default(), options).await?;
            }
            client.user_grant_role(name, ROOT).await?;
        }
        client.auth_enable().await.map(drop)
    }
}
