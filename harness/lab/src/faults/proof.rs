//! The evidence that a fault took effect.

use super::Fault;
use crate::backend::Backend;
use crate::record::{Recorder, error_text};
use anyhow::Result;
use quorate_judge::history::Event;

/// A wait for the evidence of a fault that is already in force, such as the first dropped packet. The evidence can take
/// many seconds, so the scenario's next expectation runs during the wait.
#[must_use = "a fault without a proof makes the run inconclusive"]
pub struct PendingProof {
    pub(super) number: u32,
    pub(super) fault: Box<dyn Fault>,
}

impl PendingProof {
    /// Waits for the evidence and records it. Fails if there is none.
    pub async fn finish(self, lab: &dyn Backend) -> Result<()> {
        let evidence = self.fault.prove(lab).await;
        record(lab.recorder(), self.number, evidence)
    }
}

/// Records a fault's evidence. If `proof` is an error, records that error and fails.
pub(super) fn record(recorder: &Recorder, fault: u32, proof: Result<String>) -> Result<()> {
    let evidence = proof.as_ref().map_or_else(error_text, Clone::clone);
    recorder.record(Event::FaultProof { fault, effective: proof.is_ok(), evidence });
    proof.map(drop).map_err(|error| error.context("the fault did not take effect"))
}
