//! Certificates that are put under running members and clients, and the CAs that those trust.

use super::{Faults, Undo};
use crate::containers::{CA, CLIENT, file_of};
use crate::docker::Shell;
use crate::lab::{Inner, Lab};
use crate::net::pki::{Credentials, Place};
use crate::record::Member;
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, DeleteParams, Patch, PatchParams};
use quorate_spec::{ClientSecret, Issue, Port, Rotation, TlsSecret, TrustChange};
use serde_json::{Map, Value, json};

/// Puts credentials in a member's or a client's files, reads them back, and returns those that were there.
async fn install(lab: &Lab, place: &Place, credentials: &Credentials) -> Result<Option<Credentials>> {
    match (place, &lab.inner) {
        (Place::Member(name, port), _) => {
            let (shell, file) = (lab.containers()?.service(name)?.shell.clone(), file_of(*port));
            let stored = shell.run(&format!("{}cat {file}.crt", Shell::write_all(&credentials.files(file)))).await?;
            ensure!(stored == credentials.certificate, "{file}.crt of {name} holds something else");
        }
        (Place::Client(name), Inner::Containers(containers)) => {
            containers.share(&credentials.files(&format!("/lab/{name}"))).await?
        }
        _ => {}
    }
    if *place == Place::Client(CLIENT.to_owned()) {
        lab.etcd.change_trust(|trust| trust.client = Some(credentials.clone()))?;
    }
    Ok(lab.pki.put(place.clone(), Some(credentials.clone())))
}

fn secrets(lab: &Lab) -> Result<Api<Secret>> {
    Ok(lab.objects()?.here())
}

/// Sets keys of a Secret, or removes those that are null, and has the members' kubelets refresh their copies.
async fn patch_secret(lab: &Lab, name: &str, data: &Map<String, Value>) -> Result<()> {
    secrets(lab)?.patch(name, &PatchParams::default(), &Patch::Merge(json!({"data": data}))).await?;
    lab.objects()?.nudge(&lab.view.members()).await
}

/// Returns how to put the Secret back.
async fn store(lab: &Lab, secret: &ClientSecret, ca: &str, new: Credentials) -> Result<Undo> {
    let (name, api) = (secret.secret.clone(), secrets(lab)?);
    let parts =
        [(Some(&secret.ca), ca), (secret.certificate.as_ref(), &new.certificate), (secret.key.as_ref(), &new.key)];
    let data: Map<String, Value> =
        parts.iter().filter_map(|(key, text)| Some(((*key)?.clone(), BASE64_STANDARD.encode(text).into()))).collect();
    let before = match api.get_opt(&name).await? {
        Some(found) => {
            let found = serde_json::to_value(found.data)?;
            patch_secret(lab, &name, &data).await?;
            Some(data.keys().map(|key| (key.clone(), found[key].clone())).collect::<Map<_, _>>())
        }
        None => {
            let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data});
            lab.objects()?.apply(&[secret]).await.map(|()| None)?
        }
    };
    let place = Place::Secret(name.clone(), secret.certificate.clone().unwrap_or_default());
    let earlier = lab.pki.put(place.clone(), Some(new));
    Ok(Undo::by(async move |lab| {
        lab.pki.put(place.clone(), earlier.clone());
        match &before {
            Some(data) => patch_secret(lab, &name, data).await,
            None => Ok(secrets(lab)?.delete(&name, &DeleteParams::default()).await.map(drop)?),
        }
    }))
}

impl Faults {
    /// The proof is that it is stored. Whether a member then serves it is the system's part, which `served` checks.
    pub async fn certificate(&mut self, lab: &Lab, members: &[Member], wanted: &Issue) -> Result<()> {
        let authority = lab.pki.issuer_of(wanted)?;
        let issue = async |name: &str, usual: Vec<String>, member: Option<&Member>| {
            authority.issue(
                name,
                usual,
                &Issue { names: lab.fill(wanted.names.clone(), member).await?, ..wanted.clone() },
            )
        };
        let mut new = Vec::new();
        for member in members {
            let credentials = issue(&member.name, lab.containers()?.usual_names(member), Some(member)).await?;
            let ports =
                [Port::Client, Port::Peer].into_iter().filter(|port| wanted.port.is_none_or(|only| only == *port));
            new.extend(ports.map(|port| (Place::Member(member.name.clone(), port), credentials.clone())));
        }
        if let Some(name) = &wanted.name {
            new.push((Place::Client(name.clone()), issue(name, Vec::new(), None).await?));
        }
        let undo = match &wanted.secret {
            Some(secret) => {
                store(lab, secret, &authority.credentials().certificate, issue(&secret.secret, Vec::new(), None).await?)
                    .await?
            }
            None => {
                let mut earlier = Vec::new();
                for (place, credentials) in new {
                    earlier.extend(install(lab, &place, &credentials).await?.map(|old| (place, old)));
                }
                Undo::by(async move |lab| {
                    for (place, credentials) in &earlier {
                        install(lab, place, credentials).await?;
                    }
                    Ok(())
                })
            }
        };
        if wanted.lasting {
            self.moment = lab.recorder.now();
            return Ok(());
        }
        self.applied(lab, "certificate", members, undo);
        self.proved(lab, Ok("the new certificate is stored in place of the old".to_owned()))
    }
}

impl Lab {
    /// Gives each of a target's secrets a new certificate, for good.
    pub async fn issue_secrets(&self, secrets: &[TlsSecret], rotation: &Rotation) -> Result<()> {
        let wanted = Issue { issuer: rotation.issuer.clone(), ..Issue::default() };
        let authority = self.pki.issuer_of(&wanted)?;
        let trusted = if rotation.trust.is_empty() {
            authority.credentials().certificate
        } else {
            self.pki.bundle(&rotation.trust)?
        };
        for TlsSecret { secret, ca, certificate, key, names } in secrets.iter().cloned() {
            let new = authority.issue(&secret, names, &wanted)?;
            store(self, &ClientSecret { secret, ca, certificate: Some(certificate), key: Some(key) }, &trusted, new)
                .await?;
        }
        Ok(())
    }

    /// With no `members`, it holds for everything in the lab and for the harness.
    pub async fn trust(&self, members: &[Member], change: &TrustChange) -> Result<()> {
        let bundle = self.pki.bundle(&change.issuers)?;
        if members.is_empty() {
            self.containers()?.share(&[(CA.to_owned(), bundle.clone())]).await?;
            return self.etcd.change_trust(|trust| trust.ca = bundle);
        }
        let scripts: Vec<_> = members.iter().map(|member| (member.clone(), Shell::write(CA, &bundle))).collect();
        super::run_scripts(self, &scripts).await
    }

    /// The same cluster, as the holder of a certificate that a step issued.
    pub fn etcd_as(&self, certificate: &str) -> Result<crate::etcd::Etcd> {
        let held = self.pki.at(&Place::Client(certificate.to_owned()));
        self.etcd.presenting(held.with_context(|| format!("no step has issued the certificate {certificate}"))?)
    }
}
