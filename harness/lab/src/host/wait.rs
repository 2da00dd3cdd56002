//! Waiting on a condition, with a deadline.

use anyhow::{Result, anyhow};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

/// `QUORATE_SLOWNESS`: how many times longer the lab waits for its own work.
pub fn slowness() -> Result<f64, String> {
    let Some(text) = std::env::var_os("QUORATE_SLOWNESS").filter(|text| !text.is_empty()) else { return Ok(1.0) };
    let factor = text.to_str().and_then(|text| text.parse().ok()).filter(|factor| (1.0..=100.0).contains(factor));
    factor.ok_or_else(|| format!("QUORATE_SLOWNESS is {text:?}; it must be a number from 1 to 100"))
}

/// One of the lab's own deadlines, as it is on this host.
pub fn scaled(limit: Duration) -> Duration {
    limit.mul_f64(slowness().unwrap_or(1.0))
}

/// [`within`], for the lab's own work.
pub async fn until<T, F: Future<Output = Result<T>>>(
    what: &str,
    limit: Duration,
    attempt: impl FnMut() -> F,
) -> Result<T> {
    within(what, scaled(limit), attempt).await
}

/// Repeats `attempt` until it succeeds. Past `limit`, the error has `what` was awaited and the last thing seen. It is
/// for deadlines that the system is held to, which are the same on every host.
pub async fn within<T, F: Future<Output = Result<T>>>(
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
