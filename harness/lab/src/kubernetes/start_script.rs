//! Looks at the processes of a member's container: from its node if possible, and otherwise as `kubectl exec` does.

use super::{KubernetesBackend, api_error};
use crate::backend::start_script::{describe_processes_script, is_etcd, shell_of, unfinished_work};
use crate::backend::{Backend, Processes};
use crate::record::Member;
use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::AttachParams;
use tokio::io::AsyncReadExt;

/// Prints the processes in the shell's own cgroup. The pod's containers may share a process namespace.
const OWN_CONTAINER: &str = r#"$(own=$(cat /proc/self/cgroup); cd /proc; for id in [0-9]*; do
  if [ "$(cat $id/cgroup 2>/dev/null)" = "$own" ]; then echo $id; fi
done)"#;

#[derive(Debug, thiserror::Error)]
#[error("the image has no shell")]
struct NoShell;

/// Returns what the start script of `member` is doing, or `None` if it has finished or there is none.
pub(super) async fn work_of(backend: &KubernetesBackend, member: &Member) -> Result<Option<String>> {
    let pods = backend.cluster.api.in_namespace::<Pod>(&member.namespace);
    let containers = pods.get(&member.name).await.map_err(api_error)?.spec.unwrap_or_default().containers;
    let container = containers.iter().find(|container| container.name == backend.etcd_container);
    let container = container.with_context(|| format!("it has no container `{}`", backend.etcd_container))?;
    let command = container.command.as_deref().unwrap_or_default();
    if command.first().is_some_and(|program| is_etcd(program)) {
        return Ok(None);
    }
    if backend.has_shells() {
        let script = describe_processes_script(&Processes::ids_expression(member)?);
        let shell = backend.shell(member).await?;
        return unfinished_work(async || shell.run(&script).await).await;
    }
    let mut words = shell_of(command).map_or(vec!["sh".to_owned()], <[String]>::to_vec);
    words.extend(["-c".to_owned(), describe_processes_script(OWN_CONTAINER)]);
    match unfinished_work(async || exec(&pods, &member.name, &container.name, &words).await).await {
        Err(error) if error.is::<NoShell>() => Ok(None),
        work => work,
    }
}

async fn exec(pods: &Api<Pod>, pod: &str, container: &str, words: &[String]) -> Result<String> {
    let options = AttachParams::default().container(container).stderr(false);
    let opened = pods.exec(pod, words, &options).await;
    let mut process = opened.map_err(api_error).context("`pods/exec` failed")?;
    let status = process.take_status().expect("the status has not been taken");
    let mut output = Vec::new();
    process.stdout().expect("stdout was asked for").read_to_end(&mut output).await?;
    let output = String::from_utf8_lossy(&output).into_owned();
    let status = status.await.context("`pods/exec` ended without a status")?;
    if status.status.as_deref() == Some("Success") {
        return Ok(output);
    }
    let message = status.message.unwrap_or_default();
    // containerd puts the runtime's error into the status, and CRI-O and cri-dockerd into the output.
    if [&message, &output].iter().any(|text| text.contains("not found in $PATH")) {
        bail!(NoShell);
    }
    bail!("`pods/exec` failed: {message}")
}
