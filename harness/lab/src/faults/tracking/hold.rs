//! Faults that act on a member's processes, and so must be applied to each new process: `pause` and `stall-disk`.

use super::follow::{FollowContext, Reapply};
use super::locate::Locator;
use crate::backend::{Backend, Processes, StartHook};
use crate::faults::fault::names_of;
use crate::faults::open_fault::OpenFault;
use crate::faults::proof;
use crate::faults::undo::{Undo, UndoList};
use crate::host::wait;
use crate::record::{Member, Recorder};
use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures::future::{join_all, try_join_all};
use std::sync::Arc;
use std::time::Duration;

const SIGNAL_LIMIT: Duration = Duration::from_secs(10);

/// What a fault does to one container's processes.
#[async_trait]
pub(in crate::faults) trait ProcessEffect: Clone + Send + Sync + 'static {
    /// Completes the phrase "the process is ..." in the fault's evidence.
    const STATE: &str;
    const STOPS_PROCESS: bool;

    async fn apply(&self, fault: u32, member: &Member, processes: &Processes) -> Result<()>;

    /// Returns the undo of [`Self::apply`]. The undo must not rely on saved process IDs, because it may run after the
    /// container has ended and the IDs have been reused.
    fn undo(&self, fault: u32, member: &Member) -> Undo;
}

/// Returns the processes of each member. A fault finds all the processes before it acts, so that it affects the members
/// at the same time.
pub(in crate::faults) async fn processes_of(lab: &dyn Backend, members: &[Member]) -> Result<Vec<Processes>> {
    let find = async |member: &Member| {
        ensure!(member.container.is_some(), "{} has no running process to signal", member.name);
        Processes::require(lab.shell(member).await?, member).await
    };
    try_join_all(members.iter().map(find)).await
}

/// Waits until `is_reached` accepts the thread states of every container, and returns the evidence.
pub(in crate::faults) async fn await_state(
    containers: &[Processes],
    state: &str,
    is_reached: impl Fn(&str) -> bool,
) -> Result<String> {
    for processes in containers {
        wait::until(&format!("process {} to be {state}", processes.ids), SIGNAL_LIMIT, || async {
            let states = processes.thread_states().await?;
            ensure!(is_reached(&states), "its threads' states are {states:?}");
            Ok(())
        })
        .await?;
    }
    let ids: Vec<&str> = containers.iter().map(|processes| processes.ids.as_str()).collect();
    Ok(format!("/proc shows process {} {state}", ids.join(", ")))
}

/// Returns the undos of [`apply`].
pub(in crate::faults) fn undos(
    lab: &dyn Backend,
    effect: &impl ProcessEffect,
    fault: u32,
    members: &[Member],
) -> Vec<Undo> {
    let mut undos: Vec<Undo> = members.iter().map(|member| effect.undo(fault, member)).collect();
    if lab.programs().is_some() {
        undos.extend(members.iter().map(|member| Undo::RemoveStartHook { program: member.name.clone(), fault }));
    }
    undos
}

/// Applies `effect` to the `processes` of each member, and to the member's later processes until the fault is healed.
pub(in crate::faults) async fn apply(
    lab: &dyn Backend,
    open: &mut OpenFault,
    effect: &impl ProcessEffect,
    members: &[Member],
    processes: &[Processes],
) -> Result<()> {
    let fault = open.number;
    let applications = members.iter().zip(processes).map(|(member, processes)| effect.apply(fault, member, processes));
    join_all(applications).await.into_iter().collect::<Result<()>>()?;

    let extension =
        Extension { effect: effect.clone(), fault, undos: open.undos.clone(), recorder: lab.recorder().clone() };
    if let Some(programs) = lab.programs() {
        for member in members {
            programs.program(&member.name)?.add_start_hook(fault, Arc::new(extension.clone()));
        }
    }
    let containers = members.iter().map(|member| member.container.clone()).collect();
    open.follow(lab, FollowProcesses { extension, names: names_of(members), containers, locator: Locator::default() });
    Ok(())
}

/// Extends an open fault to new containers.
#[derive(Clone)]
struct Extension<E> {
    effect: E,
    fault: u32,
    undos: UndoList,
    recorder: Recorder,
}

impl<E: ProcessEffect> Extension<E> {
    /// Applies the effect to a new container's processes, and returns the evidence.
    async fn extend_to(&self, member: &Member, processes: &Processes) -> Result<String> {
        self.undos.push(self.effect.undo(self.fault, member));
        self.effect.apply(self.fault, member, processes).await?;
        Ok(format!("the new process {} of {} is {}", processes.ids, member.name, E::STATE))
    }
}

#[async_trait]
impl<E: ProcessEffect> StartHook for Extension<E> {
    async fn apply(&self, member: &Member, processes: &Processes) -> Result<()> {
        let evidence = self.extend_to(member, processes).await;
        proof::record(&self.recorder, self.fault, evidence)
    }

    fn keeps_process_stopped(&self) -> bool {
        E::STOPS_PROCESS
    }
}

struct FollowProcesses<E> {
    extension: Extension<E>,
    /// The members' names when the fault began.
    names: Vec<String>,
    /// The containers that the fault has been applied to.
    containers: Vec<Option<String>>,
    locator: Locator,
}

#[async_trait]
impl<E: ProcessEffect> Reapply for FollowProcesses<E> {
    async fn reapply(&mut self, context: &FollowContext) -> Result<()> {
        for pod in self.locator.locate(context, context.lab.view.members_or_replacements(&self.names)).await? {
            if self.containers.contains(&pod.member.container) {
                continue;
            }
            // The pod may have no container yet, or one that has already exited.
            let Some(processes) = Processes::find(pod.shell.clone(), &pod.member).await? else { continue };
            let evidence = self.extension.extend_to(&pod.member, &processes).await?;
            self.containers.push(pod.member.container.clone());
            context.record_applied_to(&pod, evidence).await?;
        }
        Ok(())
    }
}
