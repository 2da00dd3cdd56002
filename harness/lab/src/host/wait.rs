//! Waiting for a condition, with a timeout.
//!
//! There are two kinds of timeout. Those for the lab's own work, such as starting a container, grow with
//! `QUORATE_SLOWNESS`. Those that the system under test must meet are the same on every machine.

use anyhow::{Result, anyhow};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

/// Returns `QUORATE_SLOWNESS`, the factor by which timeouts for the lab's own work are multiplied. The default is 1.
pub fn slowness() -> Result<f64, String> {
    let Some(text) = std::env::var_os("QUORATE_SLOWNESS").filter(|text| !text.is_empty()) else { return Ok(1.0) };
    match text.to_str().and_then(|text| text.parse::<f64>().ok()) {
        Some(factor) if (1.0..=100.0).contains(&factor) => Ok(factor),
        _ => Err(format!("QUORATE_SLOWNESS is {text:?}; it must be a number from 1 to 100")),
    }
}

/// Returns `timeout` multiplied by [`slowness`].
pub fn scaled(timeout: Duration) -> Duration {
    timeout.mul_f64(slowness().unwrap_or(1.0))
}

/// Like [`within`], but with the timeout [`scaled`]. Use it for the lab's own work.
pub async fn until<T, F: Future<Output = Result<T>>>(
    awaited: &str,
    timeout: Duration,
    attempt: impl FnMut() -> F,
) -> Result<T> {
    within(awaited, scaled(timeout), attempt).await
}

/// Repeats `attempt` until it succeeds, and returns its value. Use it for timeouts that the system under test must meet.
///
/// After `timeout`, the error reads "waited TIMEOUT for AWAITED", and its cause is the last attempt's error.
pub async fn within<T, F: Future<Output = Result<T>>>(
    awaited: &str,
    timeout: Duration,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let start = Instant::now();
    let mut last_error = anyhow!("no answer");
    while start.elapsed() < timeout {
        match timeout_at(start + timeout, attempt()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => last_error = error,
            Err(_) => break,
        }
        // The interval grows, so that a short wait ends promptly and a long wait uses little CPU.
        let interval = (start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200));
        sleep(interval).await;
    }
    Err(last_error.context(format!("waited {timeout:?} for {awaited}")))
}
