//! `pause`: SIGSTOP for every process of a member's container.

use super::fault::{Fault, FaultPlan, Start, Targets};
use super::open_fault::OpenFault;
use super::tracking::hold::{self, ProcessEffect};
use super::{Faults, undo::Undo};
use crate::backend::{Backend, Processes};
use crate::record::Member;
use anyhow::Result;
use async_trait::async_trait;
use quorate_judge::history::FaultKind;

pub struct Pause {
    targets: Targets,
    processes: Vec<Processes>,
}

impl Pause {
    pub fn new(targets: Targets) -> Self {
        Self { targets, processes: Vec::new() }
    }
}

#[async_trait(?Send)]
impl Fault for Pause {
    fn kind(&self) -> FaultKind {
        FaultKind::Pause
    }

    async fn plan(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<FaultPlan> {
        self.processes = hold::processes_of(lab, &self.targets).await?;
        let undos = hold::undos(lab, &Sigstop, faults.next_number(), &self.targets);
        Ok(FaultPlan::new(&self.targets, Start::AfterInjection, undos).out_of_service_if(true))
    }

    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        hold::apply(lab, open, &Sigstop, &self.targets, &self.processes).await
    }

    async fn prove(&self, _lab: &dyn Backend) -> Result<String> {
        hold::await_state(&self.processes, Sigstop::STATE, Processes::are_stopped).await
    }
}

#[derive(Clone)]
struct Sigstop;

#[async_trait]
impl ProcessEffect for Sigstop {
    const STATE: &str = "stopped";
    const STOPS_PROCESS: bool = true;

    async fn apply(&self, _fault: u32, member: &Member, processes: &Processes) -> Result<()> {
        // A start script may have forked since its processes were listed, so they are listed and signalled again.
        let again = Processes::signal_script(member, "STOP");
        processes.shell.run(&format!("kill -STOP {} 2>/dev/null || true; {again}", processes.ids)).await.map(drop)
    }

    fn undo(&self, fault: u32, member: &Member) -> Undo {
        Undo::Resume { member: member.clone(), fault }
    }
}
