//! Writes a run's history, and keeps the clock that its events are timed by.

use super::redaction::redact_event;
use super::summary::{HistorySummary, RecordedFault};
use parking_lot::Mutex;
use quorate_judge::history::{DEFAULT_ELECTION_TIMEOUT, Event, Header, Micros, Record, Writer};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How often the history is flushed to disk. A crash of Quorate loses only the events since the last flush.
const FLUSH_INTERVAL: Micros = 100_000;

/// Clones write to the same history.
#[derive(Clone)]
pub struct Recorder {
    start: Instant,
    wall_start: jiff::Timestamp,
    file: Arc<Mutex<HistoryFile>>,
    summary: Arc<Mutex<HistorySummary>>,
}

struct HistoryFile {
    /// `None` once the history has ended or a write has failed.
    writer: Option<Writer>,
    last_flush: Micros,
    write_error: Option<io::Error>,
}

impl Recorder {
    pub fn create(path: &Path, header: Header) -> io::Result<Self> {
        let start = Instant::now();
        let wall_start = jiff::Timestamp::now();
        let writer = Writer::create(path, &Header { started: wall_start.to_string(), ..header })?;
        let file = HistoryFile { writer: Some(writer), last_flush: 0, write_error: None };
        Ok(Self { start, wall_start, file: Arc::new(Mutex::new(file)), summary: Arc::default() })
    }

    /// Returns the time on the run's clock, which counts microseconds since the run began.
    pub fn now(&self) -> Micros {
        self.start.elapsed().as_micros() as Micros
    }

    /// Converts a time on the run's clock to an instant that tokio can wait for.
    pub fn instant(&self, at: Micros) -> tokio::time::Instant {
        (self.start + Duration::from_micros(at)).into()
    }

    /// Returns the wall-clock time at which the run began.
    pub(crate) fn wall_start(&self) -> jiff::Timestamp {
        self.wall_start
    }

    /// Converts a wall-clock time to the run's clock. Returns `None` for a time before the run began.
    pub(crate) fn convert(&self, time: jiff::Timestamp) -> Option<Micros> {
        Micros::try_from(time.duration_since(self.wall_start).as_micros()).ok()
    }

    /// Returns every fault that has been injected, oldest first.
    pub fn faults(&self) -> Vec<RecordedFault> {
        self.summary.lock().faults.clone()
    }

    /// Returns the longest election timeout that any member has had, and at least etcd's default of 1 s.
    pub fn election_timeout(&self) -> Duration {
        self.summary.lock().election_timeout()
    }

    /// Returns `timeout`, extended if the cluster's election timeout is longer than etcd's default.
    ///
    /// The extension is five times the difference, which covers five election timeouts: two for an election, two for a
    /// second election after a split vote, and one for a member that joins meanwhile.
    pub fn allow_for_elections(&self, timeout: Duration) -> Duration {
        let above_default = self.election_timeout() - Duration::from_micros(DEFAULT_ELECTION_TIMEOUT);
        timeout + 5 * above_default
    }

    /// Records `event` at the current time, and returns that time.
    pub fn record(&self, event: Event) -> Micros {
        let at = self.now();
        self.record_at(at, event);
        at
    }

    /// Records `event` at an earlier time. If the write fails, [`Self::finish`] returns the error.
    pub fn record_at(&self, at: Micros, mut event: Event) {
        redact_event(&mut event);
        self.summary.lock().add(at, &event);
        let file = &mut *self.file.lock();
        let Some(writer) = &mut file.writer else { return };
        let is_last_event = event == Event::End;
        let mut written = writer.append(&Record { at, event });
        if is_last_event || at >= file.last_flush + FLUSH_INTERVAL {
            written = written.and_then(|()| writer.flush());
            file.last_flush = at;
        }
        if is_last_event || written.is_err() {
            file.writer = None;
            file.write_error = written.err();
        }
    }

    /// Ends the history. An error means that some events are not on disk.
    pub fn finish(&self) -> io::Result<()> {
        self.record(Event::End);
        self.file.lock().write_error.take().map_or(Ok(()), Err)
    }
}
