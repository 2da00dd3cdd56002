//! Whose turn it is to use this machine's cores. Labs that run beside each other slow each other down.

use crate::host::Progress;
use crate::host::cache::{self, Lock, LockMode};
use anyhow::Result;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::Mutex;

/// The name of the machine-wide lock on labs, and of the cache folder that holds their files.
pub(super) const LABS: &str = "labs";
/// A process holds this lock while it waits for [`LABS`]. So a run cannot start its next scenario ahead of that process.
const NEXT_IN_LINE: &str = "labs-next";
const SAY_AFTER: Duration = Duration::from_secs(1);

/// The lock that all Quorate processes with the same cache folder share. Any number of `containers` scenarios can hold
/// it together. Kind scenarios share it only with the other kind scenarios of their own run.
#[derive(Default)]
pub(super) struct MachineLock {
    held_for_kind: Mutex<Weak<Lock>>,
}

impl MachineLock {
    /// The wait has no limit. It ends with the other process's current scenarios, which have their own limits, and to
    /// start beside them would spoil the timings of both runs.
    pub async fn take(&self, mode: LockMode, progress: &Progress) -> Result<Arc<Lock>> {
        let mut taken = std::pin::pin!(self.take_in_turn(LABS, NEXT_IN_LINE, mode));
        if let Ok(lock) = tokio::time::timeout(SAY_AFTER, &mut taken).await {
            return lock;
        }
        progress.say("waiting for another run's scenario to end");
        taken.await
    }

    async fn take_in_turn(&self, name: &str, next_in_line: &str, mode: LockMode) -> Result<Arc<Lock>> {
        let _next_in_line = cache::lock(next_in_line, LockMode::Exclusive, || ()).await?;
        if let LockMode::Shared = mode {
            return Ok(Arc::new(cache::lock(name, mode, || ()).await?));
        }
        let mut held = self.held_for_kind.lock().await;
        let lock = match held.upgrade() {
            Some(lock) => lock,
            None => Arc::new(cache::lock(name, mode, || ()).await?),
        };
        *held = Arc::downgrade(&lock);
        Ok(lock)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::poll;
    use std::pin::pin;

    #[tokio::test(start_paused = true)]
    async fn a_waiting_run_goes_before_the_next_scenario_of_the_run_that_it_waits_for() {
        let (ours, theirs) = (MachineLock::default(), MachineLock::default());
        let [name, next] = ["test", "test-next"].map(|name| format!("{name}-{}", std::process::id()));
        let first = ours.take_in_turn(&name, &next, LockMode::Exclusive).await.unwrap();
        let beside = ours.take_in_turn(&name, &next, LockMode::Exclusive).await.unwrap();

        let mut waiting = pin!(theirs.take_in_turn(&name, &next, LockMode::Shared));
        assert!(poll!(&mut waiting).is_pending());
        drop(first);
        let mut following = pin!(ours.take_in_turn(&name, &next, LockMode::Exclusive));
        assert!(poll!(&mut following).is_pending());
        drop(beside);
        let theirs = waiting.await.unwrap();
        assert!(tokio::time::timeout(Duration::from_secs(5), &mut following).await.is_err());
        drop(theirs);
        following.await.unwrap();
        for file in [&name, &next] {
            std::fs::remove_file(cache::folder("locks").unwrap().join(file)).unwrap();
        }
    }
}
