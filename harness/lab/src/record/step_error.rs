//! Why a step did not finish: either the system under test failed, or the lab broke.

use super::{credential_plugin_error, error_text};
use quorate_judge::history::StepOutcome;

#[derive(Debug)]
pub enum StepError {
    /// The system under test did not behave as expected.
    Failed {
        check: &'static str,
        expected: String,
        saw: String,
        /// True if the failure is a missed deadline, which a slow machine could explain.
        timed: bool,
    },
    /// The lab could not carry out the step, so the step shows nothing about the system under test.
    Broke(anyhow::Error),
}

impl StepError {
    /// Returns the failure for a system that did not do `expected` in time. `wait_error` is the error that
    /// [`crate::host::wait::within`] returned, whose causes say what was last seen.
    pub fn late(check: &'static str, expected: impl Into<String>, wait_error: &anyhow::Error) -> Self {
        let saw = credential_plugin_error(wait_error).unwrap_or_else(|| {
            let causes: Vec<String> = wait_error.chain().skip(1).map(ToString::to_string).collect();
            causes.join(": ")
        });
        Self::Failed { check, expected: expected.into(), saw, timed: true }
    }
}

impl<E: Into<anyhow::Error>> From<E> for StepError {
    fn from(error: E) -> Self {
        Self::Broke(error.into())
    }
}

impl From<&StepError> for StepOutcome {
    fn from(error: &StepError) -> Self {
        match error {
            StepError::Failed { check, expected, saw, timed } => {
                Self::Failed { check: (*check).into(), expected: expected.into(), saw: saw.clone(), timed: *timed }
            }
            StepError::Broke(error) => Self::Broke { error: error_text(error) },
        }
    }
}
