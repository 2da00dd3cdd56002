//! Holding the workload still.

use tokio::sync::{RwLock, RwLockReadGuard, watch};

#[derive(Default)]
pub(crate) struct Gate {
    /// Every call and watch has a share of this while it lasts.
    traffic: RwLock<()>,
    /// Changes whenever the workload is held.
    holds: watch::Sender<u32>,
}

impl Gate {
    /// Ends the watches, waits for the calls in flight, and keeps new ones back until `work` is done.
    pub async fn hold<T>(&self, work: impl Future<Output = T>) -> T {
        self.holds.send_modify(|holds| *holds += 1);
        let _alone = self.traffic.write().await;
        // For the watchers that began to wait after the first change.
        self.holds.send_modify(|holds| *holds += 1);
        work.await
    }

    pub(super) async fn pass(&self) -> RwLockReadGuard<'_, ()> {
        self.traffic.read().await
    }

    pub(super) fn holds(&self) -> watch::Receiver<u32> {
        self.holds.subscribe()
    }
}
