//! The evidence that a fault took effect.

use super::Faults;
use crate::lab::Lab;
use crate::record::Recorder;
use anyhow::Result;
use futures::future::LocalBoxFuture;
use quorate_judge::history::Event;

type AwaitEvidence = Box<dyn for<'a> FnOnce(&'a Lab) -> LocalBoxFuture<'a, Result<String>>>;

/// The wait for evidence of a fault that is already in force, such as the first dropped packet. That can take many
/// seconds, in which the scenario's next expectation must already be watched.
#[must_use = "a fault without a proof makes the run inconclusive"]
pub struct PendingProof {
    fault: u32,
    await_evidence: AwaitEvidence,
}

impl PendingProof {
    /// Waits for the evidence and records it. Fails if there is none.
    pub async fn finish(self, lab: &Lab) -> Result<()> {
        let evidence = (self.await_evidence)(lab).await;
        record(&lab.recorder, self.fault, evidence)
    }
}

/// Records the proof of a fault, and passes on the lack of one.
pub(super) fn record(recorder: &Recorder, fault: u32, proof: Result<String>) -> Result<()> {
    let evidence = proof.as_ref().map_or_else(crate::record::error_text, Clone::clone);
    recorder.record(Event::FaultProof { fault, effective: proof.is_ok(), evidence });
    proof.map(drop).map_err(|error| error.context("the fault did not take effect"))
}

impl Faults {
    /// Records the proof of the latest fault, and passes on the lack of one.
    pub(super) fn proved(&self, lab: &Lab, proof: Result<String>) -> Result<()> {
        record(&lab.recorder, self.count, proof)
    }

    /// Leaves the proof of the latest fault to whoever calls [`Self::take_pending_proof`].
    pub(super) fn prove_later(&mut self, await_evidence: impl AsyncFnOnce(&Lab) -> Result<String> + 'static) {
        let await_evidence: AwaitEvidence = Box::new(move |lab| Box::pin(async move { await_evidence(lab).await }));
        self.pending_proof = Some(PendingProof { fault: self.count, await_evidence });
    }

    /// The proof that the latest step left unfinished. It must be finished before any step that changes the lab.
    pub fn take_pending_proof(&mut self) -> Option<PendingProof> {
        self.pending_proof.take()
    }
}
