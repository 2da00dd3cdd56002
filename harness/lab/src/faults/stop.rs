//! `stop`: a graceful shutdown of one of the lab's own programs, or of a Deployment.

use super::fault::{Fault, FaultPlan, Start};
use super::open_fault::OpenFault;
use super::{Faults, undo::Undo};
use crate::backend::{Backend, Deployment, GRACE_SECONDS};
use crate::record::StepError;
use anyhow::{Result, ensure};
use async_trait::async_trait;
use quorate_judge::history::FaultKind;

pub struct Stop {
    name: String,
    /// `None` if the lab runs the program itself.
    deployment: Option<Deployment>,
}

impl Stop {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), deployment: None }
    }
}

#[async_trait(?Send)]
impl Fault for Stop {
    fn kind(&self) -> FaultKind {
        FaultKind::Stop(self.name.as_str().into())
    }

    async fn plan(&mut self, lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        let undo = match lab.programs() {
            Some(programs) => programs.program(&self.name).map(|_| Undo::start_program(&self.name))?,
            None => {
                let deployment = lab.require_pods()?.find_deployment(&self.name).await?;
                self.deployment = Some(deployment.clone());
                Undo::Scale(deployment)
            }
        };
        Ok(FaultPlan::new(&[], Start::BeforeInjection, vec![undo]))
    }

    async fn inject(&mut self, lab: &dyn Backend, _open: &mut OpenFault) -> Result<()> {
        match &self.deployment {
            Some(deployment) => lab.require_pods()?.scale(deployment, 0).await,
            None => lab.program(&self.name)?.stop(GRACE_SECONDS).await,
        }
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        let name = &self.name;
        match &self.deployment {
            Some(deployment) => {
                lab.require_pods()?.await_replicas(deployment, 0).await.map(|()| format!("{name} has 0 pods"))
            }
            None => check_ended(lab, name).map(|()| format!("{name} has ended")),
        }
    }

    async fn complete(&mut self, lab: &dyn Backend, faults: &mut Faults) -> Result<(), StepError> {
        // A Deployment's pods serve for a while after it is scaled down.
        if self.deployment.is_some() {
            faults.restart_clock(lab);
        }
        Ok(())
    }
}

/// Fails if the lab's program with this name is still running.
pub(super) fn check_ended(lab: &dyn Backend, name: &str) -> Result<()> {
    let is_running = lab.view().pods().iter().any(|pod| pod.name == name && pod.state.is_running());
    ensure!(!is_running, "{name} is still running");
    Ok(())
}
