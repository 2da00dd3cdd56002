//! The harness's credentials on Kubernetes. They follow the target's Secret, as those of a pod that mounts it do.

use super::api::{Objects, api_error};
use super::watch::follow;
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

const LIMIT: Duration = Duration::from_mins(2);

pub(crate) struct Source {
    secrets: Api<Secret>,
    keys: ClientSecret,
    mutual: bool,
}

impl Source {
    /// `None` without TLS.
    pub fn of(plan: &Plan, objects: &Objects) -> Option<Self> {
        let (tls, (target, _)) = (plan.scenario.etcd.tls, plan.target.as_ref()?);
        let keys = target.client.clone().filter(|_| tls != Tls::None)?;
        Some(Self { secrets: objects.here(), keys, mutual: tls == Tls::Mutual })
    }

    fn read(&self, secret: Secret) -> Result<Trust> {
        let (name, data) = (&self.keys.secret, secret.data.unwrap_or_default());
        let read = |key: &String| {
            let value = data
                .get(key)
                .with_context(|| format!("the secret {name} has no key {key}; {}", suggest(key, data.keys())))?;
            anyhow::Ok(String::from_utf8_lossy(&value.0).into_owned())
        };
        let identity = self.keys.certificate.as_ref().zip(self.keys.key.as_ref()).filter(|_| self.mutual);
        let identity = identity
            .map(|(certificate, key)| anyhow::Ok(Credentials { certificate: read(certificate)?, key: read(key)? }));
        Ok(Trust { ca: read(&self.keys.ca)?, client: identity.transpose()? })
    }

    /// Waits until the Secret is there, and fails if it cannot be used.
    pub async fn check(&self) -> Result<(), StepError> {
        let (name, secrets) = (&self.keys.secret, &self.secrets);
        let secret = wait::within(name, LIMIT, || async { secrets.get(name).await.map_err(api_error) }).await;
        let secret =
            secret.map_err(|last| StepError::late("set-up", format!("the secret {name} within {LIMIT:?}"), &last))?;
        Ok(self.read(secret)?.for_grpc().map(drop)?)
    }

    /// A version of the Secret that cannot be used leaves the one before at work.
    pub async fn follow(self, etcd: Etcd) {
        follow(self.secrets.clone(), "", |change: Change<Secret>| {
            let (Change::Apply(secret) | Change::InitApply(secret)) = change else { return };
            // Any pod that mounts a Secret may log it.
            super::remember_secret(&secret);
            if secret.name_any() == self.keys.secret {
                let _ = self.read(secret).and_then(|trust| etcd.trust(trust));
            }
        })
        .await;
    }
}
