//! The signals that end a run early.

use crate::output::Console;
use anyhow::Result;
use std::time::{Duration, Instant};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

/// Ctrl-C, SIGTERM or SIGHUP.
#[derive(Clone)]
pub(crate) struct Interruption(watch::Receiver<bool>);

impl Interruption {
    /// The first signal asks for a tidy end. A second one ends the process at once.
    pub fn listen(console: &Console) -> Result<Self> {
        let [interrupt, terminate, hangup] =
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(signal);
        let (mut interrupt, mut terminate, mut hangup, console) = (interrupt?, terminate?, hangup?, console.clone());
        let (sender, receiver) = watch::channel(false);
        tokio::spawn(async move {
            let mut first: Option<Instant> = None;
            loop {
                tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {}, _ = hangup.recv() => {} }
                // `timeout` and cargo pass a signal on, so one request can arrive twice.
                if first.is_some_and(|first| first.elapsed().as_secs() >= 1) {
                    console.note("stopping at once; `quorate clean` removes what is left");
                    std::process::exit(3);
                }
                if first.is_none() {
                    console.note("interrupted; cleaning up");
                    sender.send_replace(true);
                    first = Some(Instant::now());
                }
            }
        });
        Ok(Self(receiver))
    }

    pub fn happened(&self) -> bool {
        *self.0.borrow()
    }

    /// Ends `grace` after an interruption, or after now if there has been one.
    pub async fn after(&self, grace: Duration) {
        let _ = self.run_or_cancel(std::future::pending::<()>()).await;
        tokio::time::sleep(grace).await;
    }

    /// The result of `work`, unless it is cut short.
    pub async fn run_or_cancel<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut receiver = self.0.clone();
        tokio::select! {
            biased;
            Ok(_) = receiver.wait_for(|happened| *happened) => Err(anyhow::anyhow!("the run was interrupted")),
            result = work => Ok(result),
        }
    }
}
