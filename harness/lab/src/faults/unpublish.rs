//! `unpublish`: members' records are removed from the DNS zone. Unlike `dns-fault`, this fault does not empty CoreDNS's
//! cache.

use super::fault::{Fault, FaultPlan, Start, Targets, names_of};
use super::open_fault::OpenFault;
use super::{Faults, undo::Undo};
use crate::backend::Backend;
use crate::record::StepError;
use anyhow::Result;
use async_trait::async_trait;
use quorate_judge::history::FaultKind;

pub struct Unpublish {
    targets: Targets,
    /// The serial number of the zone without the targets' records.
    serial: u32,
}

impl Unpublish {
    pub fn new(targets: Targets) -> Self {
        Self { targets, serial: 0 }
    }
}

#[async_trait(?Send)]
impl Fault for Unpublish {
    fn kind(&self) -> FaultKind {
        FaultKind::DnsUnpublish
    }

    async fn plan(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<FaultPlan> {
        self.serial = lab.require_programs()?.zone().next_serial();
        Ok(FaultPlan::new(&[], Start::AfterInjection, vec![Undo::PublishRecords { fault: faults.next_number() }]))
    }

    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        let zone = lab.require_programs()?.zone();
        zone.set_hidden(open.number, names_of(&self.targets));
        zone.write().await.map(drop)
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        lab.require_programs()?.zone().await_loaded(self.serial).await
    }

    async fn complete(&mut self, lab: &dyn Backend, faults: &mut Faults) -> Result<(), StepError> {
        // CoreDNS serves the old zone until it has loaded the new one.
        faults.restart_clock(lab);
        Ok(())
    }
}
