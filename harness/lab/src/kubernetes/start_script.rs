//! Looks at the processes of a member's container: from its node if possible, and otherwise as `kubectl exec` does.

use super::{KubernetesBackend, api_error};
use crate::backend::start_script::{StartScript, describe_processes_script, examine, is_etcd, shell_in};
use crate::backend::{Backend, Processes};
use crate::record::Member;
use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::AttachParams;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt};

/// Prints the processes in the shell's own cgroup. The pod's containers may share a process namespace.
const OWN_CONTAINER: &str = r#"$(cgroups() { all=; while IFS= read -r line; do all=$all$line; done; }
cgroups </proc/self/cgroup; own=$all; cd /proc
for id in [0-9]*; do
  if { cgroups <$id/cgroup; } 2>/dev/null && [ "$all" = "$own" ]; then echo $id; fi
done)"#;
const API_LIMIT: Duration = Duration::from_secs(1);
/// What runc and crun, gVisor and Kata say of a program that the image lacks.
const NOT_FOUND: [&str; 3] = ["not found in $PATH", "error finding executable", "was not found"];

#[derive(Debug, thiserror::Error)]
#[error("there is no `sh` on its PATH")]
struct NoShell;

pub(super) async fn of(backend: &KubernetesBackend, member: &Member) -> Result<StartScript> {
    let pods = backend.cluster.api.in_namespace::<Pod>(&member.namespace);
    let read_command = command_of(&pods, &member.name, &backend.etcd_container);
    let command = if backend.has_shells() {
        // The node's shell can answer alone, as it must if a fault has stopped the API server.
        tokio::time::timeout(API_LIMIT, read_command).await.ok().and_then(Result::ok).unwrap_or_default()
    } else {
        read_command.await?
    };
    if command.is_etcd {
        return Ok(StartScript::None);
    }
    if backend.has_shells() {
        let script = describe_processes_script(&Processes::ids_expression(member)?);
        let shell = backend.shell(member).await?;
        // The shell's error would quote the command lines, which may hold passwords.
        let describe = async || shell.run(&script).await.map_err(|_| anyhow!("the shell on its node failed"));
        return examine(describe).await;
    }
    let mut words = shell_in(&command.words).map_or(vec!["sh".to_owned()], <[String]>::to_vec);
    words.extend(["-c".to_owned(), describe_processes_script(OWN_CONTAINER)]);
    match examine(async || exec(&pods, &member.name, &backend.etcd_container, &words).await).await {
        Err(error) if error.is::<NoShell>() => Ok(StartScript::Hidden),
        script => script,
    }
}

/// A container's `command` and `args`.
#[derive(Default)]
struct Command {
    words: Vec<String>,
    is_etcd: bool,
}

async fn command_of(pods: &Api<Pod>, pod: &str, name: &str) -> Result<Command> {
    let containers = pods.get(pod).await.map_err(api_error)?.spec.unwrap_or_default().containers;
    let container = containers.into_iter().find(|container| container.name == name);
    let container = container.with_context(|| format!("it has no container `{name}`"))?;
    let is_etcd = container.command.iter().flatten().next().is_some_and(|program| is_etcd(program));
    Ok(Command { words: [container.command, container.args].into_iter().flatten().flatten().collect(), is_etcd })
}

async fn exec(pods: &Api<Pod>, pod: &str, container: &str, words: &[String]) -> Result<String> {
    let opened = pods.exec(pod, words, &AttachParams::default().container(container)).await;
    let mut process = opened.map_err(api_error).context("`pods/exec` failed")?;
    let status = process.take_status().expect("the status has not been taken");
    let (output, errors) = tokio::try_join!(read_text(process.stdout()), read_text(process.stderr()))?;
    let status = status.await.context("`pods/exec` ended without a status")?;
    if status.status.as_deref() == Some("Success") {
        return Ok(output);
    }
    let message = status.message.unwrap_or_default();
    // containerd puts the runtime's error into the status, and other runtimes into a stream.
    if [&message, &output, &errors].iter().any(|text| NOT_FOUND.iter().any(|phrase| text.contains(phrase))) {
        bail!(NoShell);
    }
    bail!("`pods/exec` failed: {}", message.lines().next().unwrap_or_default())
}

async fn read_text(stream: Option<impl AsyncRead + Unpin>) -> Result<String> {
    let mut bytes = Vec::new();
    stream.expect("both streams are attached by default").read_to_end(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
