//! The TLS credentials of Quorate's etcd clients. They are updated whenever the target's Secret changes, as they would
//! be in a pod that mounts the Secret.

use super::watch::follow;
use super::{KubeApi, api_error, remember_secret};
use crate::etcd::Etcd;
use crate::host::wait;
use crate::net::pki::Credentials;
use crate::net::tls::Trust;
use crate::record::StepError;
use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::runtime::watcher::Event as Change;
use kube::{Api, ResourceExt};
use quorate_spec::{ClientSecret, Plan, Tls, suggest};
use std::time::Duration;

/// How long the target may take to create its Secret.
const SECRET_LIMIT: Duration = Duration::from_mins(2);

pub(super) struct CredentialSource {
    secrets: Api<Secret>,
    /// The names of the Secret and of its keys.
    names: ClientSecret,
    needs_client_certificate: bool,
}

impl CredentialSource {
    /// Returns `None` if the scenario does not use TLS.
    pub fn for_plan(plan: &Plan, kube: &KubeApi) -> Option<Self> {
        let tls = plan.scenario.etcd.tls;
        let target = plan.target_definition()?;
        let names = target.client.clone().filter(|_| tls != Tls::None)?;
        Some(Self { secrets: kube.in_scenario_namespace(), names, needs_client_certificate: tls == Tls::Mutual })
    }

    fn read(&self, secret: Secret) -> Result<Trust> {
        let name = &self.names.secret;
        let data = secret.data.unwrap_or_default();
        let text_of = |key: &String| {
            let missing = || format!("the secret {name} has no key {key}; {}", suggest(key, data.keys()));
            anyhow::Ok(String::from_utf8_lossy(&data.get(key).with_context(missing)?.0).into_owned())
        };
        let ca = text_of(&self.names.ca)?;
        let client = match (&self.names.certificate, &self.names.key) {
            (Some(certificate), Some(key)) if self.needs_client_certificate => {
                Some(Credentials { certificate: text_of(certificate)?, key: text_of(key)? })
            }
            _ => None,
        };
        Ok(Trust { ca, client })
    }

    /// Waits until the Secret exists. Fails if its contents cannot be used.
    pub async fn await_usable(&self) -> Result<(), StepError> {
        let name = &self.names.secret;
        let get_secret = || async { self.secrets.get(name).await.map_err(api_error) };
        let secret = wait::within(name, SECRET_LIMIT, get_secret).await.map_err(|last_error| {
            StepError::late("set-up", format!("the secret {name} within {SECRET_LIMIT:?}"), &last_error)
        })?;
        self.read(secret)?.for_grpc()?;
        Ok(())
    }

    /// Gives `etcd` each new version of the Secret. If a version cannot be used, `etcd` keeps the previous one.
    pub async fn follow(self, etcd: Etcd) {
        follow(self.secrets.clone(), "", |change: Change<Secret>| {
            let (Change::Apply(secret) | Change::InitApply(secret)) = change else { return };
            // Register every Secret for redaction, because a pod that mounts a Secret may log the Secret's contents.
            remember_secret(&secret);
            if secret.name_any() == self.names.secret {
                let _ = self.read(secret).and_then(|trust| etcd.set_trust(trust));
            }
        })
        .await;
    }
}
