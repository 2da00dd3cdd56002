//! Faults that have hold of a member's processes, and so must take hold of each new one: `pause` and `stall-disk`.

use super::follow::{Context, Followed, Reapply};
use super::locate::Locator;
use super::process::Processes;
use super::{Faults, Undo, names_of, proof};
use crate::docker::Shell;
use crate::host::wait;
use crate::lab::Lab;
use crate::record::{Member, Recorder};
use anyhow::{Result, ensure};
use futures::future::{join_all, try_join_all};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;

const LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Pause,
    /// strace holds each thread this long at the start of a sync. Other calls only pass through it.
    StallSyncs(Duration),
}

/// The file in which strace lists a member's syncs.
pub(super) fn trace_file(fault: u32, member: &Member) -> String {
    format!("/tmp/stall-{fault}-{}", member.name)
}

/// One container that a fault has hold of.
struct Held {
    member: Member,
    /// The process ID of its strace.
    tracer: Option<String>,
}

impl Held {
    async fn take(fault: u32, effect: Effect, member: &Member, processes: &Processes) -> Result<Self> {
        let tracer = match effect {
            Effect::Pause => {
                // A start script may fork between the listing of its processes and the signal.
                let stop = Processes::signal_script(member, "STOP");
                processes.shell.run(&format!("kill -STOP {} 2>/dev/null || true; {stop}", processes.ids)).await?;
                None
            }
            Effect::StallSyncs(by) => Some(attach_strace(processes, by, &trace_file(fault, member)).await?),
        };
        Ok(Self { member: member.clone(), tracer })
    }

    /// The container may have ended since, and its process IDs may have gone to others.
    fn release_script(&self) -> String {
        match &self.tracer {
            Some(tracer) => format!("if grep -qsx strace /proc/{tracer}/comm; then kill -KILL {tracer}; fi"),
            None => Processes::signal_script(&self.member, "CONT"),
        }
    }
}

/// Returns strace's process ID, once it traces every thread.
async fn attach_strace(processes: &Processes, by: Duration, trace: &str) -> Result<String> {
    let Processes { shell, ids } = processes;
    let inject = format!("-e trace=fsync,fdatasync -e inject=fsync,fdatasync:delay_enter={}us", by.as_micros());
    let tracer = shell.run(&format!("strace -f -qq {inject} -p '{ids}' >>{trace} 2>&1 & echo $!")).await?;
    let tracer = tracer.trim();
    let count_untraced = format!(
        "for id in {ids}; do grep -hs ^TracerPid /proc/$id/task/*/status || true; done | grep -cvw {tracer} || true"
    );
    wait::until("strace to attach", LIMIT, || async {
        let untraced = shell.run(&count_untraced).await?;
        ensure!(untraced.trim() == "0", "it does not trace {} threads of process {ids}", untraced.trim());
        Ok(())
    })
    .await?;
    shell.run(&end_with_sigkill_script(ids, tracer)).await?;
    Ok(tracer.to_owned())
}

/// strace keeps a thread for its whole delay even after SIGKILL, and so keeps the container from ending. This script
/// leaves a loop behind that ends strace once all the processes `ids` have been sent SIGKILL, which is the bit 0x100.
fn end_with_sigkill_script(ids: &str, tracer: &str) -> String {
    let files = ids.split(' ').map(|id| format!("/proc/{id}/status")).collect::<Vec<_>>().join(" ");
    format!(
        "while grep -qs '^TracerPid:.{tracer}$' {files}; do \
           grep -hs ^ShdPnd {files} | grep -qv '[13579bdf]..$' || kill -KILL {tracer}; sleep 0.2; \
         done >/dev/null 2>&1 &"
    )
}

pub(crate) struct Hold {
    fault: u32,
    effect: Effect,
    /// The members' names when the fault began.
    names: Vec<String>,
    held: Vec<Held>,
    locator: Locator,
    recorder: Recorder,
}

pub(crate) type SharedHold = Arc<Mutex<Hold>>;

impl Hold {
    /// Takes hold of a member's new container, and returns the evidence.
    async fn extend_to(&mut self, member: &Member, processes: &Processes) -> Result<String> {
        self.held.push(Held::take(self.fault, self.effect, member, processes).await?);
        let state = if self.effect == Effect::Pause { "stopped" } else { "traced by strace" };
        Ok(format!("the new process {} of {} is {state}", processes.ids, member.name))
    }

    /// In `containers`, applies `holds` to a member's new process, which has stopped itself before it runs etcd, and
    /// then lets the process go on unless it is paused.
    pub(crate) async fn apply_at_start(holds: &[SharedHold], member: &Member, shell: &Arc<Shell>) -> Result<()> {
        let processes = wait::until("the new process to stop itself", LIMIT, || async {
            let processes = Processes::find(shell.clone(), member).await?;
            ensure!(processes.are_stopped().await?, "process {} is not stopped", processes.ids);
            Ok(processes)
        })
        .await?;
        let mut is_paused = false;
        for hold in holds {
            let mut hold = hold.lock().await;
            let evidence = hold.extend_to(member, &processes).await;
            proof::record(&hold.recorder, hold.fault, evidence)?;
            is_paused |= hold.effect == Effect::Pause;
        }
        if !is_paused {
            shell.run(&Processes::signal_script(member, "CONT")).await?;
        }
        Ok(())
    }
}

impl Reapply for Hold {
    async fn reapply(&mut self, context: &Context) -> Result<()> {
        for pod in self.locator.locate(context, context.view.pods_of(&self.names)).await? {
            if self.held.iter().any(|held| held.member.container == pod.member.container) {
                continue;
            }
            // The pod may have no container yet, or one that has exited already.
            let Some(processes) = Processes::look_for(pod.shell.clone(), &pod.member).await? else { continue };
            let evidence = self.extend_to(&pod.member, &processes).await?;
            context.record_caught_up(&pod, evidence).await?;
        }
        Ok(())
    }
}

pub(super) struct Release {
    effect: Effect,
    hold: SharedHold,
    followed: Followed<Hold>,
}

impl Release {
    /// `still_paused` are the members that an earlier `pause` holds too.
    pub async fn run(&self, lab: &Lab, still_paused: &[String]) -> Result<()> {
        let hold = self.followed.stop().await;
        for name in &hold.names {
            self.spare_next_start(lab, name);
        }
        let released =
            hold.held.iter().filter(|held| held.tracer.is_some() || !still_paused.contains(&held.member.name));
        let scripts: Vec<_> = released.map(|held| (held.member.clone(), held.release_script())).collect();
        super::run_scripts(lab, &scripts).await
    }

    /// In `containers`, leaves the member's later processes alone.
    pub fn spare_next_start(&self, lab: &Lab, name: &str) {
        if let Ok(service) = lab.containers().and_then(|containers| containers.service(name)) {
            service.remove_hold(&self.hold);
        }
    }

    pub fn is_pause(&self) -> bool {
        self.effect == Effect::Pause
    }
}

impl Faults {
    /// Applies `effect` to the members' processes, which it returns, and to those that take their place.
    pub(super) async fn hold(&mut self, lab: &Lab, members: &[Member], effect: Effect) -> Result<Vec<Processes>> {
        let fault = self.next_fault();
        // All are found first, so that the members are hit together.
        let all = try_join_all(members.iter().map(|member| Processes::of(lab, member))).await?;
        let takes = members.iter().zip(&all).map(|(member, processes)| Held::take(fault, effect, member, processes));
        let mut held = Vec::new();
        let mut failure = None;
        for outcome in join_all(takes).await {
            match outcome {
                Ok(container) => held.push(container),
                Err(error) => failure = Some(error),
            }
        }
        let recorder = lab.recorder.clone();
        let hold = Hold { fault, effect, names: names_of(members), held, locator: Locator::default(), recorder };
        let hold = Arc::new(Mutex::new(hold));
        if let Ok(containers) = lab.containers() {
            for member in members {
                containers.service(&member.name)?.add_hold(hold.clone());
            }
        }
        let release = Release { effect, followed: Followed::start(lab, fault, hold.clone()), hold };
        let kind = if effect == Effect::Pause { "pause" } else { "stall-disk" };
        self.applied(lab, kind, members, Undo::Release(release));
        if let Some(error) = failure {
            self.proved(lab, Err(error))?;
        }
        Ok(all)
    }
}
