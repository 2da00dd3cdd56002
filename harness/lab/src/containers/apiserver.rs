//! A kube-apiserver with no other part of Kubernetes, as a client of the etcd under test.

use super::program::{ContainerProgram, Launch};
use super::resources::{LabResources, Slot};
use crate::backend::{API_SERVER_PROGRAM, Backend, CA_FILE, CommandLine, LabContext, values};
use crate::host::embedded;
use crate::kubernetes::KubeApi;
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use quorate_judge::history::Role;
use quorate_spec::Issue;
use serde_json::json;
use std::net::SocketAddr;
use std::sync::Arc;

/// The CA of the API server's own certificate. It is not etcd's CA, so a fault in etcd's certificates cannot keep
/// Quorate from reaching the API server.
const ISSUER: &str = "kubernetes";

/// Returns the command line that points the API server at the current members.
pub(super) async fn default_command(lab: &dyn Backend, resources: &LabResources) -> Result<CommandLine> {
    let lines = embedded::text("lab/apiserver-command.txt").lines().filter(|line| !line.starts_with('#'));
    let mut words: Vec<String> = values::fill(lab, lines.map(str::to_owned).collect(), None).await?;
    let program = words.remove(0);
    let mut command = CommandLine::new(&program, words);
    command.set(&[
        format!("--advertise-address={}", resources.address(Slot::ApiServer)),
        format!("--service-cluster-ip-range={}", resources.network.service_ranges()[0]),
    ]);
    if lab.view().members().iter().any(|member| member.tls) {
        command.set(&[
            format!("--etcd-cafile={CA_FILE}"),
            "--etcd-certfile=/lab/client.crt".to_owned(),
            "--etcd-keyfile=/lab/client.key".to_owned(),
        ]);
    }
    Ok(command)
}

/// Creates the API server's sandbox and certificate, and a Kubernetes client. Does not start the API server.
pub(super) async fn prepare(
    lab: &LabContext,
    resources: &Arc<LabResources>,
    launch: Launch,
) -> Result<(Arc<ContainerProgram>, KubeApi)> {
    let authority = lab.pki.issuer(ISSUER)?;
    let address = resources.address(Slot::ApiServer);
    let credentials = authority.issue(API_SERVER_PROGRAM, vec![address.to_string()], &Issue::default())?;
    let ca = authority.credentials().certificate;
    let mut files = credentials.files("/lab/kubernetes").to_vec();
    files.push(("/lab/kubernetes-ca.crt".to_owned(), ca.clone()));
    let program =
        ContainerProgram::prepare(resources, resources.host(Slot::ApiServer), Role::Other, launch, &files).await?;

    let kubeconfig = json!({
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        "clusters": [{"name": "lab", "cluster": {
            "server": format!("https://{}", SocketAddr::new(address, 6443)),
            "certificate-authority-data": BASE64_STANDARD.encode(ca),
        }}],
        "users": [{"name": "lab", "user": {
            "client-certificate-data": BASE64_STANDARD.encode(credentials.certificate),
            "client-key-data": BASE64_STANDARD.encode(credentials.key),
        }}],
    });
    Ok((program, KubeApi::connect(&kubeconfig.to_string(), lab.dialer.clone()).await?))
}
