//! Signals to a member's processes.

use super::hold::Effect;
use super::{Faults, Undo, names_of};
use crate::docker::Shell;
use crate::host::wait;
use crate::lab::{Inner, Lab};
use crate::record::Member;
use crate::record::Ports;
use anyhow::{Context, Result, ensure};
use futures::future::{join_all, try_join_all};
use quorate_judge::history::{Event, Role};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncReadExt;

const SIGNAL_LIMIT: Duration = Duration::from_secs(10);

fn absent(member: &Member) -> String {
    format!("{} has no running process to signal", member.name)
}

fn listing_script(container: &str) -> String {
    format!("grep -l {container} /proc/[0-9]*/cgroup 2>/dev/null | cut -d/ -f3")
}

/// A stopped thread's state is `T`, or `t` while strace traces it.
fn all_stopped(states: &str) -> bool {
    !states.is_empty() && states.chars().all(|state| "Tt".contains(state))
}

/// Every process of a member's container.
pub(super) struct Processes {
    pub shell: Arc<Shell>,
    /// Separated by spaces.
    pub ids: String,
}

impl Processes {
    pub async fn of(lab: &Lab, member: &Member) -> Result<Self> {
        ensure!(member.container.is_some(), absent(member));
        Self::find(lab.shell(member).await?, member).await
    }

    pub async fn find(shell: Arc<Shell>, member: &Member) -> Result<Self> {
        Self::look_for(shell, member).await?.with_context(|| absent(member))
    }

    /// `None` if the member's container does not run.
    pub async fn look_for(shell: Arc<Shell>, member: &Member) -> Result<Option<Self>> {
        let Some(container) = &member.container else { return Ok(None) };
        let ids = shell.run(&listing_script(container)).await?.split_whitespace().collect::<Vec<_>>().join(" ");
        Ok((!ids.is_empty()).then_some(Self { shell, ids }))
    }

    /// The script that signals whatever processes a member's container has when it runs.
    pub fn signal_script(member: &Member, signal: &str) -> String {
        let listing = member.container.as_deref().map(listing_script).unwrap_or_default();
        format!("kill -{signal} $({listing}) 2>/dev/null || true")
    }

    pub async fn are_stopped(&self) -> Result<bool> {
        Ok(all_stopped(&self.states().await?))
    }

    /// The state letter of each thread that still exists.
    async fn states(&self) -> Result<String> {
        let script = format!(
            "for id in {}; do grep -h ^State /proc/$id/task/*/status 2>/dev/null || true; done | cut -c8 | tr -d '\\n'",
            self.ids
        );
        self.shell.run(&script).await
    }
}

/// Finds all the processes first, so that the signals go out together.
pub(super) async fn signal(lab: &Lab, members: &[Member], signal: &str) -> Result<Vec<Processes>> {
    let all = try_join_all(members.iter().map(|member| Processes::of(lab, member))).await?;
    // A probe's process may have ended since.
    let script = |ids: &str| format!("sent=false; for id in {ids}; do kill -{signal} $id && sent=true; done; $sent");
    try_join_all(all.iter().map(async |one| one.shell.run(&script(&one.ids)).await)).await?;
    Ok(all)
}

async fn reach(all: &[Processes], state: &str, reached: impl Fn(&str) -> bool) -> Result<String> {
    for one in all {
        wait::until(&format!("process {} to be {state}", one.ids), SIGNAL_LIMIT, || async {
            let states = one.states().await?;
            ensure!(reached(&states), "its threads' states are {states:?}");
            Ok(())
        })
        .await?;
    }
    Ok(format!("/proc shows process {} {state}", all.iter().map(|one| one.ids.as_str()).collect::<Vec<_>>().join(", ")))
}

impl Faults {
    /// With `pod`, the pod is deleted once its processes are dead. A deletion alone would let etcd hand over first.
    pub async fn kill(&mut self, lab: &Lab, members: &[Member], pod: bool) -> Result<()> {
        self.kill_as(lab, (if pod { "kill" } else { "kill-process" }, members), members, pod).await
    }

    /// Kills the pods that are not members and whose names start with `prefix`.
    pub async fn kill_pods(&mut self, lab: &Lab, prefix: &str) -> Result<()> {
        // A program is at work a moment before its kubelet says which container it is in.
        let chosen = wait::until("the pod to run", SIGNAL_LIMIT, || async {
            let mut others = [lab.view.with_role(Role::Other), lab.view.with_role(Role::Dns)].concat();
            others.retain(|pod| pod.container.is_some());
            let chosen: Vec<Member> = others.iter().filter(|pod| pod.name.starts_with(prefix)).cloned().collect();
            let advice = quorate_spec::suggest(prefix, others.iter().map(|pod| &pod.name));
            ensure!(!chosen.is_empty(), "no running pod's name starts with `{prefix}`; {advice}");
            Ok(chosen)
        })
        .await?;
        self.kill_as(lab, (&format!("kill {prefix}"), &[]), &chosen, true).await
    }

    async fn kill_as(
        &mut self,
        lab: &Lab,
        (kind, aimed): (&str, &[Member]),
        members: &[Member],
        pod: bool,
    ) -> Result<()> {
        if let Inner::Kind(kubernetes) = &lab.inner
            && kubernetes.cluster.images.docker.is_none()
        {
            return self.delete_at_once(lab, (kind, aimed), members).await;
        }
        let all = signal(lab, members, "KILL").await?;
        let fault = self.applied(lab, kind, aimed, Undo::restart(members));
        members.iter().for_each(|member| lab.view.killed(member));
        if let Inner::Kind(kubernetes) = &lab.inner {
            try_join_all(members.iter().filter(|_| pod).map(|member| kubernetes.cluster.delete_pod(member, Some(0))))
                .await?;
            // From here on, bringing the member back is the target's job.
            lab.recorder.record(Event::FaultHealed { fault });
        }
        self.proved(lab, reach(&all, "gone", |states| states.chars().all(|state| "ZX".contains(state))).await)
    }

    /// All that the API has for a kill. The kubelet sends SIGTERM, and SIGKILL two seconds later at most.
    async fn delete_at_once(&mut self, lab: &Lab, (kind, aimed): (&str, &[Member]), members: &[Member]) -> Result<()> {
        let cluster = &lab.kubernetes()?.cluster;
        let streams = members.iter().filter(|_| !aimed.is_empty()).filter_map(|member| member.address);
        let streams = join_all(streams.map(|address| lab.dialer.connect((address, Ports::DEFAULT.peer).into()))).await;
        let fault = self.applied(lab, kind, aimed, Undo::restart(members));
        try_join_all(members.iter().map(|member| cluster.delete_pod(member, Some(0)))).await?;
        members.iter().for_each(|member| lab.view.killed(member));
        lab.recorder.record(Event::FaultHealed { fault });
        // A pod's object goes before its processes do, and an expectation must not be met by those.
        let ends = streams.into_iter().flatten().map(async |mut stream| stream.read_to_end(&mut Vec::new()).await);
        let ended =
            tokio::time::timeout(wait::scaled(SIGNAL_LIMIT), join_all(ends)).await.context("a member outlived its pod");
        lab.recorder.record(Event::Milder { how: "a kill through the API starts with SIGTERM".to_owned() });
        self.proved(lab, ended.map(|_| "deleted with no grace period".to_owned()))
    }

    pub async fn pause(&mut self, lab: &Lab, members: &[Member]) -> Result<()> {
        let all = self.hold(lab, members, Effect::Pause).await?;
        self.consequences().out_of_service = names_of(members);
        self.proved(lab, reach(&all, "stopped", all_stopped).await)
    }
}
