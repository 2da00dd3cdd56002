//! Waiting on a condition, with a deadline.

use anyhow::{Result, anyhow};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

/// Repeats `attempt` until it succeeds. Past `limit`, the error has `what` was awaited and the last thing seen.
pub async fn until<T, F: Future<Output = Result<T>>>(
    what: &str,
    limit: Duration,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let start = Instant::now();
    let mut last = anyhow!("no answer");
    while start.elapsed() < limit {
        match timeout_at(start + limit, attempt()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => last = error,
            Err(_) => break,
        }
        // Short waits end promptly, and long ones cost little.
        sleep((start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200))).await;
    }
    Err(last.context(format!("waited {limit:?} for {what}")))
}
