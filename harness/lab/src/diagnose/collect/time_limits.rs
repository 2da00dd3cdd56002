//! The time limits that let a diagnosis finish within 15 s, even if servers do not answer.

use crate::diagnose::observations::SkippedChecks;
use crate::kubernetes::api_error;
use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use std::time::Duration;
use tokio::time::{Instant, timeout, timeout_at};

const COLLECTION_LIMIT: Duration = Duration::from_secs(14);
const API_LIMIT: Duration = Duration::from_secs(3);
pub(super) const OUT_OF_TIME: &str = "the diagnosis ran out of time";

/// The time by which all collection must end.
#[derive(Clone, Copy)]
pub(super) struct Deadline(pub Instant);

impl Deadline {
    pub fn for_collection(began: Instant) -> Self {
        Self(began + COLLECTION_LIMIT)
    }

    /// Runs `work` until the deadline. An error is returned as text, which observations can hold.
    pub async fn run<T>(self, work: impl Future<Output = Result<T>>) -> Result<T, String> {
        let result = timeout_at(self.0, work).await.context(OUT_OF_TIME).flatten();
        result.map_err(|error| format!("{error:#}"))
    }
}

/// Waits a limited time for the API server to answer a request.
pub(super) async fn api_call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    match timeout(API_LIMIT, request).await {
        Ok(answer) => answer.map_err(api_error),
        Err(_) => Err(anyhow!("the API server gave no answer within {API_LIMIT:?}")),
    }
}

/// Makes the API requests that a diagnosis can do without. If one fails, the check that needed it is skipped.
pub(super) struct OptionalRequests {
    pub deadline: Deadline,
    pub skipped: Mutex<SkippedChecks>,
}

impl OptionalRequests {
    pub fn new(deadline: Deadline) -> Self {
        Self { deadline, skipped: Mutex::default() }
    }

    /// Returns the answer, or records that `check` is blocked and returns `None`.
    pub async fn send<T>(&self, check: &str, request: impl Future<Output = kube::Result<T>>) -> Option<T> {
        let answer = self.deadline.run(api_call(request)).await;
        answer.map_err(|why| self.skipped.lock().blocked(check, why)).ok()
    }
}
