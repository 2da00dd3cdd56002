//! `certificate` and `trust`: new certificates for running members and clients, and the CAs that they trust.

use super::fault::{Fault, FaultPlan, Start};
use super::open_fault::OpenFault;
use super::{Faults, undo::Undo};
use crate::backend::{
    Backend, CA_FILE, CLIENT_CERTIFICATE, SecretData, certificate_stem, values, write_file_script, write_files_script,
};
use crate::net::pki::{CertificateLocation, Credentials};
use crate::record::{Member, StepError};
use anyhow::{Result, ensure};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::try_join_all;
use quorate_judge::history::FaultKind;
use quorate_spec::{ClientSecret, Issue, Port, Rotation, TlsSecret, TrustChange};
use serde_json::json;

/// Issues a certificate and installs it. The change is permanent if `wanted.lasting` is set, and is otherwise a fault
/// that can be healed.
pub async fn replace(
    lab: &dyn Backend,
    faults: &mut Faults,
    members: &[Member],
    wanted: &Issue,
) -> Result<(), StepError> {
    let replacement = Replacement::issue(lab, members, wanted).await?;
    if !wanted.lasting {
        return faults.run(lab, replacement).await;
    }
    replacement.store(lab).await?;
    for (location, _) in replacement.certificates() {
        faults.certificate_was_replaced(lab, location);
    }
    faults.restart_clock(lab);
    Ok(())
}

/// New certificates, and where they go.
struct Replacement {
    members: Vec<Member>,
    files: Vec<(CertificateLocation, Credentials)>,
    secret: Option<NewSecret>,
}

impl Replacement {
    async fn issue(lab: &dyn Backend, members: &[Member], wanted: &Issue) -> Result<Self> {
        let authority = lab.pki().issuer_of(wanted)?;
        let issue = async |common_name: &str, default_names: Vec<String>, member: Option<&Member>| {
            let names = values::fill(lab, wanted.names.clone(), member).await?;
            authority.issue(common_name, default_names, &Issue { names, ..wanted.clone() })
        };
        let mut replacement = Self { members: members.to_vec(), files: Vec::new(), secret: None };
        if let Some(keys) = &wanted.secret {
            let credentials = issue(&keys.secret, Vec::new(), None).await?;
            replacement.secret = Some(NewSecret::new(keys, &authority.credentials().certificate, credentials));
            return Ok(replacement);
        }
        let ports = wanted.port.map_or(vec![Port::Client, Port::Peer], |only| vec![only]);
        for member in members {
            let credentials =
                issue(&member.name, lab.require_programs()?.certificate_names(member), Some(member)).await?;
            for port in &ports {
                replacement.files.push((CertificateLocation::Member(member.name.clone(), *port), credentials.clone()));
            }
        }
        if let Some(name) = &wanted.name {
            replacement.files.push((CertificateLocation::Client(name.clone()), issue(name, Vec::new(), None).await?));
        }
        Ok(replacement)
    }

    fn certificates(&self) -> impl Iterator<Item = (&CertificateLocation, &Credentials)> {
        let in_files = self.files.iter().map(|(location, credentials)| (location, credentials));
        let in_secret = self.secret.iter().map(|secret| (&secret.location, &secret.credentials));
        in_files.chain(in_secret)
    }

    async fn store(&self, lab: &dyn Backend) -> Result<()> {
        for (location, credentials) in &self.files {
            install(lab, location, credentials).await?;
        }
        match &self.secret {
            Some(secret) => secret.store(lab).await,
            None => Ok(()),
        }
    }
}

#[async_trait(?Send)]
impl Fault for Replacement {
    fn kind(&self) -> FaultKind {
        FaultKind::Certificate
    }

    async fn plan(&mut self, lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        let mut undos = Vec::new();
        for (location, _) in &self.files {
            if let Some(credentials) = lab.pki().installed_at(location) {
                undos.push(Undo::InstallCertificate { location: location.clone(), credentials });
            }
        }
        if let Some(secret) = &self.secret {
            undos.push(Undo::RestoreSecret(secret.read_earlier(lab).await?));
        }
        Ok(FaultPlan::new(&self.members, Start::AfterInjection, undos))
    }

    async fn inject(&mut self, lab: &dyn Backend, _open: &mut OpenFault) -> Result<()> {
        self.store(lab).await
    }

    /// Proves only that the certificates are stored. The `served` condition checks whether a member then serves them. A
    /// Secret is not read back: if the target overwrites the Secret at once, that is the target's failure and must not
    /// count as a missing proof.
    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        for (location, credentials) in self.certificates() {
            check_member_file(lab, location, credentials).await?;
            let is_stored =
                lab.pki().installed_at(location).is_some_and(|stored| stored.certificate == credentials.certificate);
            ensure!(is_stored, "the new certificate was not stored");
        }
        Ok("the new certificate is stored in place of the old".to_owned())
    }
}

/// Writes credentials to a member's or a client's files, and records them as installed at `location`.
pub(super) async fn install(
    lab: &dyn Backend,
    location: &CertificateLocation,
    credentials: &Credentials,
) -> Result<()> {
    match location {
        CertificateLocation::Member(name, port) => {
            lab.program(name)?.shell().run(&write_files_script(&credentials.files(certificate_stem(*port)))).await?;
            check_member_file(lab, location, credentials).await?;
        }
        CertificateLocation::Client(name) => {
            if let Some(programs) = lab.programs() {
                programs.share_files(&credentials.files(&format!("/lab/{name}"))).await?;
            }
            if name == CLIENT_CERTIFICATE {
                lab.etcd().change_trust(|trust| trust.client = Some(credentials.clone()))?;
            }
        }
        CertificateLocation::Secret { .. } => {}
    }
    lab.pki().record_installed(location.clone(), Some(credentials.clone()));
    Ok(())
}

/// Fails if `location` is a member's port, and that port's certificate file does not hold `credentials`.
async fn check_member_file(lab: &dyn Backend, location: &CertificateLocation, credentials: &Credentials) -> Result<()> {
    let CertificateLocation::Member(name, port) = location else { return Ok(()) };
    let file = format!("{}.crt", certificate_stem(*port));
    let stored = lab.program(name)?.shell().run(&format!("cat {file}")).await?;
    ensure!(stored == credentials.certificate, "{file} of {name} holds another certificate");
    Ok(())
}

/// New values for some keys of a Secret.
struct NewSecret {
    name: String,
    data: SecretData,
    /// The name and the new values of the Secret that holds the CA, if that is another Secret.
    ca_secret: Option<(String, SecretData)>,
    location: CertificateLocation,
    credentials: Credentials,
}

impl NewSecret {
    fn new(keys: &ClientSecret, ca: &str, credentials: Credentials) -> Self {
        let ca_data = SecretData::from_iter([(keys.ca.clone(), BASE64_STANDARD.encode(ca).into())]);
        let (mut data, ca_secret) = if keys.ca_secret() == keys.secret {
            (ca_data, None)
        } else {
            (SecretData::new(), Some((keys.ca_secret().to_owned(), ca_data)))
        };
        if let Some(key) = &keys.certificate {
            data.insert(key.clone(), BASE64_STANDARD.encode(&credentials.certificate).into());
        }
        if let Some(key) = &keys.key {
            data.insert(key.clone(), BASE64_STANDARD.encode(&credentials.key).into());
        }
        let location = CertificateLocation::Secret {
            name: keys.secret.clone(),
            key: keys.certificate.clone().unwrap_or_default(),
        };
        Self { name: keys.secret.clone(), data, ca_secret, location, credentials }
    }

    /// Returns the name and the new values of each Secret, starting with the CA's.
    fn changes(&self) -> impl Iterator<Item = (&String, &SecretData)> {
        self.ca_secret.iter().map(|(name, data)| (name, data)).chain([(&self.name, &self.data)])
    }

    async fn read_earlier(&self, lab: &dyn Backend) -> Result<EarlierSecret> {
        let mut secrets = Vec::new();
        for (name, data) in self.changes() {
            let values_in = |stored: SecretData| {
                data.keys().map(|key| (key.clone(), stored.get(key).cloned().unwrap_or_default())).collect()
            };
            secrets.push((name.clone(), lab.api()?.secret(name).await?.map(values_in)));
        }
        let credentials = lab.pki().installed_at(&self.location);
        Ok(EarlierSecret { secrets, location: self.location.clone(), credentials })
    }

    async fn store(&self, lab: &dyn Backend) -> Result<()> {
        let api = lab.api()?;
        for (name, data) in self.changes() {
            if api.secret(name).await?.is_some() {
                patch_secret(lab, name, data).await?;
            } else {
                api.apply(&[json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data})])
                    .await?;
            }
        }
        lab.pki().record_installed(self.location.clone(), Some(self.credentials.clone()));
        Ok(())
    }
}

/// What a certificate's Secrets held before a fault changed them.
#[derive(Clone)]
pub(super) struct EarlierSecret {
    /// Each Secret's name and its changed keys, with null for each that was missing. `None` if there was no such Secret.
    secrets: Vec<(String, Option<SecretData>)>,
    pub location: CertificateLocation,
    credentials: Option<Credentials>,
}

impl EarlierSecret {
    pub async fn restore(&self, lab: &dyn Backend) -> Result<()> {
        lab.pki().record_installed(self.location.clone(), self.credentials.clone());
        for (name, data) in &self.secrets {
            match data {
                Some(data) => patch_secret(lab, name, data).await?,
                None => lab.api()?.delete_secret(name).await?,
            }
        }
        Ok(())
    }
}

/// Sets keys of a Secret, and makes the members' kubelets refresh their copies.
async fn patch_secret(lab: &dyn Backend, name: &str, data: &SecretData) -> Result<()> {
    let api = lab.api()?;
    api.patch_secret(name, data).await?;
    api.refresh_volumes(&lab.view().members()).await
}

/// Replaces the certificates in a target's Secrets for good, which ends any open `certificate` fault on them.
pub async fn rotate_secrets(
    lab: &dyn Backend,
    faults: &mut Faults,
    secrets: &[TlsSecret],
    rotation: &Rotation,
) -> Result<()> {
    issue_secrets(lab, secrets, rotation).await?;
    for secret in secrets {
        let location = CertificateLocation::Secret { name: secret.secret.clone(), key: secret.certificate.clone() };
        faults.certificate_was_replaced(lab, &location);
    }
    Ok(())
}

/// Gives each of a target's Secrets a new certificate.
pub(crate) async fn issue_secrets(lab: &dyn Backend, secrets: &[TlsSecret], rotation: &Rotation) -> Result<()> {
    let wanted = Issue { issuer: rotation.issuer.clone(), ..Issue::default() };
    let authority = lab.pki().issuer_of(&wanted)?;
    let trusted = if rotation.trust.is_empty() {
        authority.credentials().certificate
    } else {
        lab.pki().bundle(&rotation.trust)?
    };
    for TlsSecret { secret, ca_secret, ca, certificate, key, names, common_name } in secrets.iter().cloned() {
        let credentials = authority.issue(common_name.as_ref().unwrap_or(&secret), names, &wanted)?;
        let keys = ClientSecret { secret, ca_secret, ca, certificate: Some(certificate), key: Some(key) };
        NewSecret::new(&keys, &trusted, credentials).store(lab).await?;
    }
    Ok(())
}

/// Replaces the members' file of trusted CAs. If `members` is empty, changes the trusted CAs of every program and of
/// Quorate's own clients.
pub async fn change_trust(lab: &dyn Backend, members: &[Member], change: &TrustChange) -> Result<()> {
    let bundle = lab.pki().bundle(&change.issuers)?;
    if members.is_empty() {
        lab.require_programs()?.share_files(&[(CA_FILE.to_owned(), bundle.clone())]).await?;
        return lab.etcd().change_trust(|trust| trust.ca = bundle);
    }
    let script = write_file_script(CA_FILE, &bundle);
    try_join_all(members.iter().map(async |member| lab.shell(member).await?.run(&script).await)).await.map(drop)
}
