//! Holds the workload back: its changes during a snapshot, and all of its calls during a restore.

use quorate_judge::history::Event;
use quorate_lab::Recorder;
use tokio::sync::{RwLock, RwLockReadGuard, watch};

pub(crate) struct Gate {
    /// Every watch, and every call that may change the store, holds a read lock while it runs.
    changes: RwLock<()>,
    /// Every other call holds a read lock while it runs.
    probes: RwLock<()>,
    /// Notifies the watchers of each pause.
    pauses: watch::Sender<()>,
    recorder: Recorder,
}

/// Records the end of a hold when dropped, so that a cancelled hold also ends in the history.
struct RecordedHold<'a>(&'a Recorder);

impl Drop for RecordedHold<'_> {
    fn drop(&mut self) {
        self.0.record(Event::WritesReleased);
    }
}

impl Gate {
    pub fn new(recorder: &Recorder) -> Self {
        Self {
            changes: RwLock::default(),
            probes: RwLock::default(),
            pauses: watch::Sender::default(),
            recorder: recorder.clone(),
        }
    }

    /// Keeps the store's revision from changing until `work` is done. The calls that measure outages go on.
    pub async fn hold_changes_during<T>(&self, work: impl Future<Output = T>) -> T {
        // New writes are blocked as soon as this waits for the lock.
        self.recorder.record(Event::WritesHeld);
        let _hold = RecordedHold(&self.recorder);
        self.pauses.send_replace(());
        let _exclusive = self.changes.write().await;
        // Notify again, for the watchers that cleared the first notification while this waited for the lock.
        self.pauses.send_replace(());
        work.await
    }

    /// Closes the watches, waits for the calls in flight, and blocks new calls until `work` is done.
    pub async fn pause_during<T>(&self, work: impl Future<Output = T>) -> T {
        self.hold_changes_during(async {
            let _exclusive = self.probes.write().await;
            work.await
        })
        .await
    }

    /// Waits until the store may be changed. No pause begins until the result is dropped.
    pub(super) async fn enter(&self) -> RwLockReadGuard<'_, ()> {
        self.changes.read().await
    }

    /// Like [`Self::enter`], but returns `None` instead of waiting.
    pub(super) fn try_enter(&self) -> Option<RwLockReadGuard<'_, ()>> {
        self.changes.try_read().ok()
    }

    /// Like [`Self::try_enter`], for a call that changes nothing.
    pub(super) fn try_enter_without_change(&self) -> Option<RwLockReadGuard<'_, ()>> {
        self.probes.try_read().ok()
    }

    /// Whether all calls are blocked.
    pub(super) fn is_closed(&self) -> bool {
        self.try_enter_without_change().is_none()
    }

    pub(super) fn subscribe_to_pauses(&self) -> watch::Receiver<()> {
        self.pauses.subscribe()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;
    use quorate_judge::history::{Header, History};

    #[tokio::test]
    async fn a_snapshot_holds_back_only_changes_and_a_restore_holds_back_all_calls() {
        let dir = tempfile::tempdir().unwrap();
        let gate = Gate::new(&Recorder::create(&dir.path().join("history.jsonl"), Header::default()).unwrap());
        let may_call = async || (gate.try_enter().is_some(), !gate.is_closed());
        assert_eq!(gate.hold_changes_during(may_call()).await, (false, true));
        assert_eq!(gate.pause_during(may_call()).await, (false, false));
        assert_eq!(may_call().await, (true, true));
    }

    #[tokio::test]
    async fn every_hold_is_recorded_even_if_it_is_cancelled() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("history.jsonl");
        let recorder = Recorder::create(&path, Header::default()).unwrap();
        let gate = Gate::new(&recorder);
        gate.pause_during(async { recorder.record(Event::StayedDown) }).await;
        assert!(gate.hold_changes_during(std::future::pending::<()>()).now_or_never().is_none());
        recorder.finish().unwrap();
        let events: Vec<Event> = History::read(&path).unwrap().records.into_iter().map(|record| record.event).collect();
        assert_eq!(events[..3], [Event::WritesHeld, Event::StayedDown, Event::WritesReleased]);
        assert_eq!(events[3..], [Event::WritesHeld, Event::WritesReleased, Event::End]);
    }
}
