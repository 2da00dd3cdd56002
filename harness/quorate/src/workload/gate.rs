//! Pauses the workload, so that no call is in flight during a snapshot or a restore.

use tokio::sync::{RwLock, RwLockReadGuard, watch};

#[derive(Default)]
pub(crate) struct Gate {
    /// Every call and watch holds a read lock while it runs. A pause takes the write lock.
    in_flight: RwLock<()>,
    /// Notifies the watchers of each pause.
    pauses: watch::Sender<()>,
}

impl Gate {
    /// Closes the watches, waits for the calls in flight, and blocks new calls until `work` is done.
    pub async fn pause_during<T>(&self, work: impl Future<Output = T>) -> T {
        self.pauses.send_replace(());
        let _exclusive = self.in_flight.write().await;
        // Notify again, for the watchers that cleared the first notification while this waited for the lock.
        self.pauses.send_replace(());
        work.await
    }

    /// Waits until the workload is not paused. No pause begins until the result is dropped.
    pub(super) async fn enter(&self) -> RwLockReadGuard<'_, ()> {
        self.in_flight.read().await
    }

    pub(super) fn subscribe_to_pauses(&self) -> watch::Receiver<()> {
        self.pauses.subscribe()
    }
}
