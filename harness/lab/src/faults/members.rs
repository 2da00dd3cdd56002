//! Restarting members in good order, with the same settings or with new ones.

use super::Faults;
use crate::containers::{CommandLine, GRACE_SECONDS, Program};
use crate::host::wait;
use crate::images::{Component, Image, Images};
use crate::lab::{Inner, Lab};
use crate::record::{Member, StepError};
use anyhow::{Context, Result, anyhow, ensure};
use quorate_judge::history::PodState;
use quorate_spec::{Configuration, Port, Source};
use std::time::Duration;

/// How long a member may take to serve again: in `containers`, and where a target has to bring it back.
const SERVE_LIMITS: (Duration, Duration) = (Duration::from_secs(30), Duration::from_mins(2));
pub(super) const CALL_LIMIT: Duration = Duration::from_secs(1);

impl Images {
    pub(crate) async fn of_configuration(&self, change: &Configuration, from: &Source) -> Result<Option<Image>> {
        Ok(match (&change.image, &change.version) {
            (Some(name), _) => Some(self.named(name, from).await?),
            (None, Some(version)) => Some(self.get(Component::Etcd, Some(version)).await?),
            (None, None) => None,
        })
    }
}

/// It follows a leader, and unless it is a learner answers a linearizable read.
async fn serves(lab: &Lab, member: &Member) -> Result<()> {
    let status = lab.etcd.call(member, CALL_LIMIT, |mut client| async move { client.status().await }).await?;
    ensure!(status.leader() != 0, "it knows no leader");
    if !status.is_learner() {
        lab.etcd.call(member, CALL_LIMIT, |mut client| async move { client.get("health", None).await }).await?;
    }
    Ok(())
}

/// Waits until a member that `is_it` picks serves, or only until it runs if a fault keeps it `out_of_service`. In
/// `containers`, one that has exited never will.
pub(super) async fn await_service(
    lab: &Lab,
    name: &str,
    out_of_service: bool,
    is_it: impl Fn(&Member) -> bool,
) -> Result<(), StepError> {
    let containers = matches!(lab.inner, Inner::Containers(_));
    let limit = lab.recorder.allow_for_elections(if containers { SERVE_LIMITS.0 } else { SERVE_LIMITS.1 });
    let outcome = wait::within(name, limit, || async {
        if let Some(pod) =
            lab.view.pods().into_iter().find(|pod| containers && pod.name == name && pod.state == PodState::Exited)
        {
            return Ok(Err(format!("it end with {}", pod.reason.unwrap_or_default())));
        }
        let member = lab.view.members().into_iter().find(&is_it).context("no pod in its place")?;
        if out_of_service { Ok(Ok(())) } else { serves(lab, &member).await.map(Ok) }
    });
    let expected = format!("{name} to serve within {limit:?}");
    let outcome = outcome.await.map_err(|last| StepError::late("restart", &expected, &last))?;
    outcome.map_err(|saw| StepError::Failed { check: "restart", expected, saw, timed: false })
}

/// Whether the pod `now` has taken the place of `old`, under its name or a new one. `others` were there beside `old`.
fn succeeds(now: &Member, old: &Member, others: &[String]) -> bool {
    now.container.is_some() && now.container != old.container && !others.contains(&now.name)
}

/// The command of a pod's first container, with the image's own etcd as its program.
async fn command_of_pod(lab: &Lab, member: &Member, path: &str, program: &str) -> Result<CommandLine> {
    let text = lab.shell(member).await?.run(&format!("cd /lab; cat {}", crate::host::command::quote(path))).await?;
    let pod = quorate_spec::parse_yaml(path, &text).map_err(|problem| anyhow!("{problem}"))?;
    let container = &pod.first().with_context(|| format!("{path} is empty"))?["spec"]["containers"][0];
    let words =
        ["command", "args"].iter().flat_map(|key| container[key].as_array()).flatten().flat_map(|word| word.as_str());
    let flags: Vec<&str> = words.filter(|word| word.starts_with("--")).collect();
    ensure!(!flags.is_empty(), "the first container of {path} has no flags");
    Ok(CommandLine([program].into_iter().chain(flags).map(str::to_owned).collect()))
}

impl Faults {
    /// How long a member gets to end in good order. A paused process cannot act on SIGTERM, and is killed at once.
    pub(super) fn grace_seconds(&self, lab: &Lab, member: &Member) -> i32 {
        if Self::paused_by(lab, &self.open).contains(&member.name) { 0 } else { GRACE_SECONDS }
    }

    /// Each restart is a fault of its own, so that its recovery is measured.
    pub async fn restart(&mut self, lab: &Lab, member: &Member, awaited: bool) -> Result<(), StepError> {
        let others: Vec<String> =
            lab.view.members().into_iter().map(|one| one.name).filter(|name| *name != member.name).collect();
        let out_of_service = self.is_out_of_service(lab, member);
        let grace_seconds = self.grace_seconds(lab, member);
        let fault = self.began(lab, "restart", std::slice::from_ref(member));
        let stopped = match &lab.inner {
            Inner::Containers(containers) => {
                let service = containers.service(&member.name)?;
                service.stop(grace_seconds).await?;
                service.restart().await.map(|()| format!("{} ended, and was started again", member.name))
            }
            Inner::Kind(kubernetes) => kubernetes
                .cluster
                .delete_pod(member, (grace_seconds == 0).then_some(1))
                .await
                .map(|()| format!("the pod {} is being deleted", member.name)),
        };
        self.ended(lab, fault);
        self.proved(lab, stopped)?;
        if matches!(lab.inner, Inner::Containers(_)) {
            self.started_by_step(lab, &member.name);
        }
        if member.node.as_ref().is_some_and(|node| self.is_cut_off(node)) {
            return Err(anyhow!("{} cannot be restarted, as its kubelet is cut off", member.name).into());
        }
        let is_it = |now: &Member| match lab.inner {
            Inner::Containers(_) => now.name == member.name,
            Inner::Kind(_) => succeeds(now, member, &others),
        };
        if awaited { await_service(lab, &member.name, out_of_service, is_it).await } else { Ok(()) }
    }

    /// A member that has not started yet is left so.
    pub async fn configure(&mut self, lab: &Lab, member: &Member, change: &Configuration) -> Result<(), StepError> {
        let service = lab.containers()?.service(&member.name)?;
        let Program { image, mut command } = service.program();
        if let Some(path) = &change.static_pod {
            command = command_of_pod(lab, member, path, &command.0[0]).await?;
        }
        for port in [Port::Client, Port::Peer].into_iter().filter(|port| change.port.is_none_or(|only| only == *port)) {
            change.tls.into_iter().for_each(|tls| command.set_tls(port, tls));
        }
        command.take_away(&change.without)?;
        command.set(&lab.fill(change.flags.clone(), Some(member)).await?);
        let image = lab.images.of_configuration(change, &lab.source).await?.unwrap_or(image);
        service.set_program(Program { image, command });
        if !service.has_started().await {
            service.announce();
            return Ok(());
        }
        self.restart(lab, member, change.awaited != Some(false)).await
    }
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
        let ends = |name, container| succeeds(&pod(name, container), &pod("a", Some("1")), &["b".to_owned()]);
        assert!(ends("a", Some("3")) && ends("c", Some("3")));
        assert!(!ends("a", Some("1")) && !ends("a", None) && !ends("b", Some("2")));
    }
}
