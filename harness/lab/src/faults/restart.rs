//! `restart`, `configure` and `apiserver`: a restart of one program, with the same settings or with new ones.

use super::Faults;
use super::fault::{CALL_LIMIT, Fault, FaultPlan, names_of};
use super::open_fault::OpenFault;
use crate::backend::{API_SERVER_PROGRAM, Backend, CommandLine, values};
use crate::host::command::quote;
use crate::host::wait;
use crate::record::{Member, StepError};
use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use quorate_judge::history::{FaultKind, PodState};
use quorate_spec::{ApiServer, Configuration, Port};
use std::time::Duration;

/// How long a member may take to serve again after the lab has started it.
const PROGRAM_SERVE_LIMIT: Duration = Duration::from_secs(30);
/// How long a member may take to serve again on Kubernetes, where the target has to recreate the member's pod.
const POD_SERVE_LIMIT: Duration = Duration::from_mins(2);

/// Starts or restarts the API server, which ends an open `stop` or `kill-pod` of it.
pub async fn start_api_server(lab: &dyn Backend, faults: &mut Faults, settings: &ApiServer) -> Result<()> {
    lab.require_programs()?.start_api_server(settings).await?;
    faults.program_was_started(lab, API_SERVER_PROGRAM);
    Ok(())
}

/// The restart of one member. Each restart is a separate fault, so that its recovery is measured. A restart has no
/// undo.
pub struct Restart {
    member: Member,
    /// Whether the step waits until the member serves again.
    awaited: bool,
    grace_seconds: i32,
    other_members: Vec<String>,
    is_out_of_service: bool,
    /// What [`instance_of`] returned before the restart.
    old_instance: Option<String>,
}

impl Restart {
    pub fn new(member: &Member, awaited: bool) -> Self {
        Self {
            member: member.clone(),
            awaited,
            grace_seconds: 0,
            other_members: Vec::new(),
            is_out_of_service: false,
            old_instance: None,
        }
    }
}

#[async_trait(?Send)]
impl Fault for Restart {
    fn kind(&self) -> FaultKind {
        FaultKind::Restart
    }

    async fn plan(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<FaultPlan> {
        self.other_members = names_of(&lab.view().members());
        self.other_members.retain(|name| *name != self.member.name);
        self.is_out_of_service = faults.is_out_of_service(lab, &self.member);
        self.grace_seconds = faults.grace_seconds(lab, &self.member);
        self.old_instance = instance_of(lab, &self.member).await?;
        Ok(FaultPlan::momentary(&self.member))
    }

    async fn inject(&mut self, lab: &dyn Backend, _open: &mut OpenFault) -> Result<()> {
        if let Some(pods) = lab.pods() {
            // A grace period of 0 would delete the pod's object before its processes have ended.
            return pods.delete(&self.member, (self.grace_seconds == 0).then_some(1)).await;
        }
        let program = lab.program(&self.member.name)?;
        program.stop(self.grace_seconds).await?;
        program.restart().await
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        let name = &self.member.name;
        let instance = instance_of(lab, &self.member).await?;
        ensure!(instance.is_none() || instance != self.old_instance, "{name} runs as before");
        Ok(match lab.pods() {
            Some(_) => format!("the pod {name} is being deleted"),
            None => format!("{name} ended, and was started again"),
        })
    }

    async fn complete(&mut self, lab: &dyn Backend, faults: &mut Faults) -> Result<(), StepError> {
        let old = &self.member;
        faults.program_was_started(lab, &old.name);
        if old.node.as_ref().is_some_and(|node| faults.is_cut_off(node)) {
            return Err(anyhow!("{} cannot be restarted, as its kubelet is cut off", old.name).into());
        }
        if !self.awaited {
            return Ok(());
        }
        let is_successor = |member: &Member| match lab.pods() {
            Some(_) => replaces(member, old, &self.other_members),
            None => member.name == old.name,
        };
        await_serving(lab, &old.name, self.is_out_of_service, is_successor).await
    }
}

/// Returns a value that each restart changes: the UID of the member's pod, or how often its program has started.
/// Returns `None` for a pod that is gone or being deleted.
async fn instance_of(lab: &dyn Backend, member: &Member) -> Result<Option<String>> {
    match lab.pods() {
        Some(pods) => pods.live_uid(member).await,
        None => Ok(Some(lab.program(&member.name)?.times_started().await.to_string())),
    }
}

/// Whether `pod` has replaced `old`, under the same name or a new one. `others` are the names of the other members
/// before the restart.
fn replaces(pod: &Member, old: &Member, others: &[String]) -> bool {
    pod.container.is_some() && pod.container != old.container && !others.contains(&pod.name)
}

/// Waits until the member that `is_successor` picks serves. With `is_out_of_service`, waits only until that member is
/// in the lab's view.
pub(super) async fn await_serving(
    lab: &dyn Backend,
    name: &str,
    is_out_of_service: bool,
    is_successor: impl Fn(&Member) -> bool,
) -> Result<(), StepError> {
    let has_kubelet = lab.pods().is_some();
    let limit = lab.recorder().allow_for_elections(if has_kubelet { POD_SERVE_LIMIT } else { PROGRAM_SERVE_LIMIT });
    // Returns the exit reason if the member has exited and there is no kubelet to restart it.
    let look = || async {
        let exited = lab.view().pods().into_iter().find(|pod| pod.name == name && pod.state == PodState::Exited);
        if let Some(pod) = exited.filter(|_| !has_kubelet) {
            return Ok(Some(pod.reason.unwrap_or_default()));
        }
        let member = lab.view().members().into_iter().find(&is_successor).context("no pod in its place")?;
        if !is_out_of_service {
            check_serves(lab, &member).await?;
        }
        Ok(None)
    };
    let expected = format!("{name} to serve within {limit:?}");
    match wait::within(name, limit, look).await {
        Ok(None) => Ok(()),
        Ok(Some(reason)) => {
            Err(StepError::Failed { check: "restart", expected, saw: format!("it end with {reason}"), timed: false })
        }
        Err(last) => Err(StepError::late("restart", expected, &last)),
    }
}

/// Fails unless the member knows a leader and answers a linearizable read. A learner need not answer the read.
async fn check_serves(lab: &dyn Backend, member: &Member) -> Result<()> {
    let status = lab.etcd().call(member, CALL_LIMIT, |mut client| async move { client.status().await }).await?;
    ensure!(status.leader() != 0, "it knows no leader");
    if !status.is_learner() {
        lab.etcd().call(member, CALL_LIMIT, |mut client| async move { client.get("health", None).await }).await?;
    }
    Ok(())
}

/// Changes a member's flags, TLS or image, and restarts the member. If the member has never been started, only its
/// settings change.
pub async fn configure(
    lab: &dyn Backend,
    faults: &mut Faults,
    member: &Member,
    change: &Configuration,
) -> Result<(), StepError> {
    let program = lab.program(&member.name)?;
    let mut command = program.command();
    if let Some(path) = &change.static_pod {
        command = CommandLine::new(command.program(), static_pod_flags(lab, member, path).await?);
    }
    if let Some(tls) = change.tls {
        let ports = change.port.map_or(vec![Port::Client, Port::Peer], |only| vec![only]);
        ports.into_iter().for_each(|port| command.set_tls(port, tls));
    }
    command.remove_existing(&change.without)?;
    command.set(&values::fill(lab, change.flags.clone(), Some(member)).await?);
    lab.require_programs()?.choose_image(&member.name, change).await?;
    program.set_command(command);
    if program.times_started().await == 0 {
        program.show_as_pending();
        return Ok(());
    }
    faults.run(lab, Restart::new(member, change.awaited != Some(false))).await
}

/// Returns the flags of the first container in a pod manifest. The manifest is at `path` among the member's files.
async fn static_pod_flags(lab: &dyn Backend, member: &Member, path: &str) -> Result<Vec<String>> {
    let text = lab.shell(member).await?.run(&format!("cd /lab; cat {}", quote(path))).await?;
    let documents = quorate_spec::parse_yaml(path, &text).map_err(|problem| anyhow!("{problem}"))?;
    let container = &documents.first().with_context(|| format!("{path} is empty"))?["spec"]["containers"][0];
    let words = ["command", "args"].iter().filter_map(|key| container[key].as_array()).flatten();
    let flags: Vec<String> =
        words.filter_map(|word| word.as_str()).filter(|word| word.starts_with("--")).map(str::to_owned).collect();
    ensure!(!flags.is_empty(), "the first container of {path} has no flags");
    Ok(flags)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restart_is_not_ended_by_the_old_container_or_by_another_member() {
        let pod = |name: &str, container: Option<&str>| Member {
            name: name.to_owned(),
            container: container.map(str::to_owned),
            ..Member::default()
        };
        let ends = |name, container| replaces(&pod(name, container), &pod("a", Some("1")), &["b".to_owned()]);
        assert!(ends("a", Some("3")) && ends("c", Some("3")));
        assert!(!ends("a", Some("1")) && !ends("a", None) && !ends("b", Some("2")));
    }
}
