//! A kube-apiserver by itself, as a client of the etcd under test.

use super::{AT_API_SERVER, CA, CommandLine, Containers, Program};
use crate::host::embedded;
use crate::images::Component;
use crate::kubernetes::Objects;
use crate::lab::Lab;
use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use quorate_judge::history::Role;
use quorate_spec::{ApiServer, Issue};
use serde_json::json;

const NAME: &str = "apiserver";
/// Its own certificates have a CA of their own, so that no fault in etcd's locks the harness out.
const ISSUER: &str = "kubernetes";

impl Containers {
    pub fn api(&self) -> Result<Objects> {
        self.api.lock().expect("no step panics").clone().context("no `apiserver` step has started an API server")
    }

    async fn add_api_server(&self, lab: &Lab, program: Program) -> Result<()> {
        let (authority, address) = (lab.pki.issuer(ISSUER)?, self.site.network.address(AT_API_SERVER));
        let own = authority.issue(NAME, vec![address.to_string()], &Issue::default())?;
        let ca = authority.credentials().certificate;
        let files = [&own.files("/lab/kubernetes")[..], &[("/lab/kubernetes-ca.crt".to_owned(), ca.clone())]].concat();
        self.add(&self.resident(NAME, AT_API_SERVER), Role::Other, program, &files).await?;

        let [ca, certificate, key] = [ca, own.certificate, own.key].map(|text| BASE64_STANDARD.encode(text));
        let kubeconfig = json!({
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "clusters": [{"name": "lab", "cluster": {"server": format!("https://{address}:6443"), "certificate-authority-data": ca}}],
            "users": [{"name": "lab", "user": {"client-certificate-data": certificate, "client-key-data": key}}],
        });
        let api = Objects::connect(&kubeconfig.to_string(), lab.dialer.clone()).await?;
        *self.api.lock().expect("no step panics") = Some(api);
        Ok(())
    }
}

impl Lab {
    /// It does not wait for the server to be ready, as that is for an expectation to say.
    pub async fn start_api_server(&self, wanted: &ApiServer) -> Result<()> {
        let containers = self.containers()?;
        let usual = embedded::text("lab/apiserver-command.txt").lines().filter(|line| !line.starts_with('#'));
        let mut command = CommandLine(self.fill(usual.map(str::to_owned).collect(), None).await?);
        command.set(&[format!("--advertise-address={}", containers.site.network.address(AT_API_SERVER))]);
        if self.view.members().iter().any(|member| member.tls) {
            let files = [("cafile", CA), ("certfile", "/lab/client.crt"), ("keyfile", "/lab/client.key")];
            command.set(&files.map(|(flag, file)| format!("--etcd-{flag}={file}")));
        }
        command.set(&self.fill(wanted.flags.clone(), None).await?);
        command.take_away(&wanted.without)?;
        let program =
            Program { image: self.images.get(Component::ApiServer, wanted.version.as_deref()).await?, command };
        match containers.service(NAME) {
            Ok(service) => service.set_program(program),
            Err(_) => containers.add_api_server(self, program).await?,
        }
        containers.service(NAME)?.restart().await
    }
}
