//! Why a step did not finish: the system's fault, or the lab's.

use quorate_judge::history::StepOutcome;

#[derive(Debug)]
pub enum StepError {
    /// The system did not do as expected. `timed` means that a slow host could explain it.
    Failed { check: &'static str, expected: String, saw: String, timed: bool },
    /// The lab could not do its part, so nothing is known about the system.
    Broke(anyhow::Error),
}

impl StepError {
    /// The system did not do `expected` in time. `last` is the error of [`crate::host::wait::within`].
    pub fn late(check: &'static str, expected: impl Into<String>, last: &anyhow::Error) -> Self {
        let causes = || last.chain().skip(1).map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let saw = crate::kubernetes::kubeconfig::of_plugin(last).unwrap_or_else(causes);
        Self::Failed { check, expected: expected.into(), saw, timed: true }
    }
}

impl<E: Into<anyhow::Error>> From<E> for StepError {
    fn from(error: E) -> Self {
        Self::Broke(error.into())
    }
}

impl From<&StepError> for StepOutcome {
    fn from(stop: &StepError) -> Self {
        match stop {
            StepError::Failed { check, expected, saw, timed } => {
                Self::Failed { check: (*check).into(), expected: expected.into(), saw: saw.clone(), timed: *timed }
            }
            StepError::Broke(error) => Self::Broke { error: crate::record::error_text(error) },
        }
    }
}
