//! The signals that end a run early: SIGINT (Ctrl-C), SIGTERM and SIGHUP.

use crate::output::Console;
use anyhow::{Result, anyhow};
use std::time::{Duration, Instant};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// `timeout` and cargo forward signals, so one request can arrive twice. Signals within this time count as one.
const DUPLICATE_WINDOW: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Interruption(CancellationToken);

impl Interruption {
    /// Installs the signal handlers. The first signal starts the clean-up, and a second one ends the process at once.
    pub fn listen(console: &Console) -> Result<Self> {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        let console = console.clone();
        let token = CancellationToken::new();
        let interruption = Self(token.clone());
        tokio::spawn(async move {
            let mut first_signal: Option<Instant> = None;
            loop {
                tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
                match first_signal {
                    None => {
                        console.note("interrupted; cleaning up");
                        token.cancel();
                        first_signal = Some(Instant::now());
                    }
                    Some(time) if time.elapsed() < DUPLICATE_WINDOW => {}
                    Some(_) => {
                        console.note("stopping at once; `quorate clean` removes what is left");
                        std::process::exit(3);
                    }
                }
            }
        });
        Ok(interruption)
    }

    pub fn happened(&self) -> bool {
        self.0.is_cancelled()
    }

    /// Returns `grace` after the run is interrupted. If it has already been interrupted, returns `grace` from now.
    pub async fn after(&self, grace: Duration) {
        self.0.cancelled().await;
        tokio::time::sleep(grace).await;
    }

    /// Returns the result of `work`, or an error if the run is interrupted first.
    pub async fn run_or_cancel<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            () = self.0.cancelled() => Err(anyhow!("the run was interrupted")),
            result = work => Ok(result),
        }
    }
}
