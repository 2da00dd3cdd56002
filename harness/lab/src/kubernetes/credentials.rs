//! The credentials of Quorate's etcd clients. They are updated whenever the target's Secrets change, as they would be in
//! a pod that mounts those Secrets.

use super::watch::follow;
use super::{KubeApi, api_error, remember_secret};
use crate::etcd::{Etcd, Login};
use crate::host::wait;
use crate::net::pki::Credentials;
use crate::net::tls::Trust;
use crate::record::StepError;
use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::runtime::watcher::Event as Change;
use kube::{Api, ResourceExt};
use quorate_spec::{AuthMode, ClientSecret, PasswordLogin, Plan, Tls, secrets, suggest};
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

/// How long the target may take to create a Secret.
const SECRET_LIMIT: Duration = Duration::from_mins(2);

/// The latest version of each Secret, by name.
#[derive(Default)]
struct Secrets(HashMap<String, Secret>);

impl Secrets {
    fn text(&self, name: &str, key: &str) -> Result<String> {
        let data = self.0.get(name).with_context(|| format!("there is no secret {name}"))?.data.iter().flatten();
        let missing = || format!("the secret {name} has no key {key}; {}", suggest(key, data.clone().map(|(k, _)| k)));
        let (_, value) = data.clone().find(|(found, _)| *found == key).with_context(missing)?;
        Ok(String::from_utf8_lossy(&value.0).into_owned())
    }

    fn trust(&self, names: &ClientSecret, tls: Tls) -> Result<Trust> {
        let client = match (&names.certificate, &names.key) {
            (Some(certificate), Some(key)) if tls == Tls::Mutual => Some(Credentials {
                certificate: self.text(&names.secret, certificate)?,
                key: self.text(&names.secret, key)?,
            }),
            _ => None,
        };
        Ok(Trust { ca: self.text(names.ca_secret(), &names.ca)?, client })
    }

    fn login(&self, names: &PasswordLogin) -> Result<Login> {
        // A Secret that was made from a file ends in a line break, which a start script's `$(cat FILE)` drops.
        let password = self.text(&names.secret, &names.key)?.trim_end_matches(['\r', '\n']).to_owned();
        secrets::remember_secret_entry("password", &password);
        Ok(Login { user: names.user.clone(), password })
    }
}

pub(super) struct CredentialSource {
    api: Api<Secret>,
    tls: Tls,
    client: Option<ClientSecret>,
    peer: Option<ClientSecret>,
    login: Option<PasswordLogin>,
}

impl CredentialSource {
    /// Returns `None` if the scenario uses neither TLS nor a password.
    pub fn for_plan(plan: &Plan, kube: &KubeApi) -> Option<Self> {
        let settings = &plan.scenario.etcd;
        let target = plan.target_definition()?;
        let source = Self {
            api: kube.in_scenario_namespace(),
            tls: settings.tls,
            client: target.client.clone().filter(|_| settings.tls != Tls::None),
            peer: target.peer.clone().filter(|_| settings.tls != Tls::None),
            login: target.login.clone().filter(|_| settings.auth == AuthMode::Password),
        };
        (!source.secret_names().is_empty()).then_some(source)
    }

    fn secret_names(&self) -> BTreeSet<&str> {
        let for_tls = self.client.iter().chain(&self.peer).flat_map(|names| [&*names.secret, names.ca_secret()]);
        for_tls.chain(self.login.iter().map(|login| &*login.secret)).collect()
    }

    /// Gives `etcd` each credential that can be used, and returns the first error of the others.
    fn give_to(&self, etcd: &Etcd, secrets: &Secrets) -> Result<()> {
        let outcomes = [
            self.client.as_ref().map(|names| etcd.set_trust(secrets.trust(names, self.tls)?)),
            self.peer.as_ref().map(|names| etcd.set_peer_trust(secrets.trust(names, self.tls)?)),
            self.login.as_ref().map(|names| secrets.login(names).map(|login| etcd.set_login(login))),
        ];
        outcomes.into_iter().flatten().collect()
    }

    /// Waits until the Secrets exist, and gives their contents to `etcd`. Fails if the contents cannot be used.
    pub async fn await_usable(&self, etcd: &Etcd) -> Result<(), StepError> {
        let mut secrets = Secrets::default();
        for name in self.secret_names() {
            let get_secret = || async { self.api.get(name).await.map_err(api_error) };
            let secret = wait::within(name, SECRET_LIMIT, get_secret).await.map_err(|last_error| {
                StepError::late("set-up", format!("the secret {name} within {SECRET_LIMIT:?}"), &last_error)
            })?;
            remember_secret(&secret);
            secrets.0.insert(name.to_owned(), secret);
        }
        Ok(self.give_to(etcd, &secrets)?)
    }

    /// Gives `etcd` each new version of the Secrets. If a version cannot be used, `etcd` keeps the previous one.
    pub async fn follow(self, etcd: Etcd) {
        let mut secrets = Secrets::default();
        follow(self.api.clone(), "", |change: Change<Secret>| {
            let (Change::Apply(secret) | Change::InitApply(secret)) = change else { return };
            // Register every Secret for redaction, because a pod that mounts a Secret may log the Secret's contents.
            remember_secret(&secret);
            if self.secret_names().contains(secret.name_any().as_str()) {
                secrets.0.insert(secret.name_any(), secret);
                let _ = self.give_to(&etcd, &secrets);
            }
        })
        .await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use k8s_openapi::ByteString;
    use serde_json::{from_value, json};

    fn secrets(entries: &[(&str, &str, &str)]) -> Secrets {
        let mut secrets = Secrets::default();
        for (name, key, value) in entries {
            let data = secrets.0.entry(name.to_string()).or_default().data.get_or_insert_default();
            data.insert(key.to_string(), ByteString(value.as_bytes().to_vec()));
        }
        secrets
    }

    #[test]
    fn the_ca_can_be_in_another_secret_than_the_key() {
        let stored = secrets(&[("leaf", "crt", "C"), ("leaf", "key", "K"), ("root", "bundle", "A")]);
        let names = json!({"secret": "leaf", "ca-secret": "root", "ca": "bundle", "certificate": "crt", "key": "key"});
        let mut names: ClientSecret = from_value(names).unwrap();
        let trust = stored.trust(&names, Tls::Mutual).unwrap();
        assert_eq!((trust.ca.as_str(), trust.client.unwrap().key.as_str()), ("A", "K"));

        names.ca_secret = None;
        let error = stored.trust(&names, Tls::Mutual).err().unwrap().to_string();
        assert!(error.starts_with("the secret leaf has no key bundle"), "{error}");
    }

    #[test]
    fn a_password_is_read_without_its_line_break_and_is_then_redacted() {
        let names = from_value(json!({"user": "root", "secret": "auth", "key": "root"})).unwrap();
        let login = secrets(&[("auth", "root", "t0p-s3cr3t\n")]).login(&names).unwrap();
        assert_eq!(login.password, "t0p-s3cr3t");
        assert!(!secrets::redact("saw t0p-s3cr3t").contains("s3cr3t"));
    }
}
