//! What every fault provides to the driver.

use super::Faults;
use super::open_fault::{Consequences, OpenFault};
use super::undo::Undo;
use crate::backend::Backend;
use crate::record::{Member, StepError};
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use quorate_judge::history::FaultKind;
use std::net::IpAddr;
use std::time::Duration;

/// The timeout of the lab's own calls to a member. A fault that delays every call by this much puts the member out of
/// service.
pub(super) const CALL_LIMIT: Duration = Duration::from_secs(1);

#[async_trait(?Send)]
pub trait Fault {
    fn kind(&self) -> FaultKind;

    /// Checks that the fault is possible, and returns how to undo it. Changes nothing in the lab.
    async fn plan(&mut self, lab: &dyn Backend, faults: &Faults) -> Result<FaultPlan>;

    /// Breaks the lab. The driver has already saved the undos, so the fault can be healed even if this fails partway.
    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()>;

    /// Looks at the lab, and returns the evidence that the fault is in force. Must fail if `inject` did not run.
    async fn prove(&self, lab: &dyn Backend) -> Result<String>;

    /// Does the rest of the step, such as starting a member again. It is not called if the proof is deferred.
    async fn complete(&mut self, _lab: &dyn Backend, _faults: &mut Faults) -> Result<(), StepError> {
        Ok(())
    }
}

pub struct FaultPlan {
    /// The names of the members that the history lists for the fault. A fault of DNS, for example, has none.
    pub(super) members: Vec<String>,
    /// Listed in the order in which their changes are made. Healing runs the undos in reverse.
    pub(super) undos: Vec<Undo>,
    pub(super) consequences: Consequences,
    pub(super) start: Start,
    /// If true, this step does not wait for the proof. The next step waits for the proof while it checks its own
    /// conditions.
    pub(super) defers_proof: bool,
    /// Whether the fault is over as soon as it has been injected, like a restart. Such a fault has no undos.
    pub(super) ends_with_injection: bool,
}

/// The moment that the history gives as the start of a fault.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Start {
    /// Clients may be affected as soon as the injection begins, as when a node shuts down.
    BeforeInjection,
    /// The injection's last action is what affects clients.
    AfterInjection,
}

impl FaultPlan {
    pub(super) fn new(members: &[Member], start: Start, undos: Vec<Undo>) -> Self {
        Self {
            members: names_of(members),
            undos,
            consequences: Consequences::default(),
            start,
            defers_proof: false,
            ends_with_injection: false,
        }
    }

    /// Returns the plan of a fault that is over as soon as it has been injected.
    pub(super) fn momentary(member: &Member) -> Self {
        Self {
            ends_with_injection: true,
            ..Self::new(std::slice::from_ref(member), Start::BeforeInjection, Vec::new())
        }
    }

    pub(super) fn with_deferred_proof(self) -> Self {
        Self { defers_proof: true, ..self }
    }

    /// If `condition` is true, marks the fault's members as unable to serve, even after a restart.
    pub(super) fn out_of_service_if(mut self, condition: bool) -> Self {
        if condition {
            self.consequences.out_of_service = self.members.clone();
        }
        self
    }
}

/// The members that a fault acts on. The list is never empty, because a proof about no members would always succeed.
#[derive(Clone)]
pub struct Targets(Vec<Member>);

impl Targets {
    pub fn new(members: &[Member]) -> Result<Self> {
        ensure!(!members.is_empty(), "the step selects no member");
        Ok(Self(members.to_vec()))
    }
}

impl std::ops::Deref for Targets {
    type Target = [Member];

    fn deref(&self) -> &[Member] {
        &self.0
    }
}

pub(super) fn names_of(members: &[Member]) -> Vec<String> {
    members.iter().map(|member| member.name.clone()).collect()
}

pub(super) fn address_of(member: &Member) -> Result<IpAddr> {
    member.address.with_context(|| format!("{} has no address", member.name))
}
