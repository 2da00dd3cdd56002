//! The form that every condition takes: a description, and a function that evaluates the condition once.

use anyhow::Result;
use futures::future::LocalBoxFuture;
use tokio::time::Instant;

/// The result of evaluating a condition once.
pub(super) enum Finding {
    /// The condition was true at this moment. The evaluation may have ended much later, if it waited for a timeout.
    True(Instant),
    /// The condition was true at this moment, but only because calls timed out. An overloaded host could be the reason.
    TrueByTimeouts(Instant),
    /// The condition was false, and a slow host could be the reason. The text says what was seen.
    NotYet(String),
    /// The condition was false, and a slow host could not be the reason. The text says what was seen.
    Wrong(String),
    /// Quorate cannot tell whether the condition is true. The text says why.
    Unknown(String),
}

impl Finding {
    pub fn true_now() -> Self {
        Self::True(Instant::now())
    }

    /// Returns `NotYet` if there is a mismatch, and otherwise `True`.
    pub fn from_mismatch(mismatch: Option<String>) -> Self {
        mismatch.map_or_else(Self::true_now, Self::NotYet)
    }
}

pub(super) struct Evaluator<'a> {
    /// What the condition expects. A failure reads "expected `expected`; saw ...".
    pub expected: String,
    evaluate: Box<dyn Fn() -> LocalBoxFuture<'a, Result<Finding>> + 'a>,
}

impl<'a> Evaluator<'a> {
    pub fn new<F>(expected: impl Into<String>, evaluate: impl Fn() -> F + 'a) -> Self
    where
        F: Future<Output = Result<Finding>> + 'a,
    {
        Self { expected: expected.into(), evaluate: Box::new(move || Box::pin(evaluate())) }
    }

    /// Returns what one evaluation found. Returns an error only if the lab broke, which makes the run inconclusive.
    pub async fn evaluate(&self) -> Result<Finding> {
        (self.evaluate)().await
    }
}
