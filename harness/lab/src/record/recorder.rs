//! The clock of one run, and the way into its history.

use super::so_far::{RecordedFault, SoFar};
use quorate_judge::history::{DEFAULT_ELECTION_TIMEOUT, Event, Header, Micros, Record, Writer};
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A crash loses at most this much of the history's end.
const FLUSH_EVERY: Micros = 100_000;

#[derive(Clone)]
pub struct Recorder {
    start: Instant,
    wall_start: jiff::Timestamp,
    file: Arc<Mutex<File>>,
    so_far: Arc<Mutex<SoFar>>,
}

struct File {
    /// `None` once the history has ended, or a write has failed.
    writer: Option<Writer>,
    flushed: Micros,
    error: Option<io::Error>,
}

impl Recorder {
    pub fn create(path: &Path, header: Header) -> io::Result<Self> {
        let (start, wall_start) = (Instant::now(), jiff::Timestamp::now());
        let writer = Writer::create(path, &Header { started: wall_start.to_string(), ..header })?;
        Ok(Self {
            start,
            wall_start,
            file: Arc::new(Mutex::new(File { writer: Some(writer), flushed: 0, error: None })),
            so_far: Arc::default(),
        })
    }

    pub fn now(&self) -> Micros {
        self.start.elapsed().as_micros() as Micros
    }

    pub fn instant(&self, at: Micros) -> tokio::time::Instant {
        (self.start + Duration::from_micros(at)).into()
    }

    pub(crate) fn wall_start(&self) -> jiff::Timestamp {
        self.wall_start
    }

    /// A wall-clock time on the run's clock, or `None` if it is before the run.
    pub(crate) fn convert(&self, time: jiff::Timestamp) -> Option<Micros> {
        Micros::try_from(time.duration_since(self.wall_start).as_micros()).ok()
    }

    /// Every fault that has been injected, in that order.
    pub fn faults(&self) -> Vec<RecordedFault> {
        self.so_far.lock().expect("no writer panics").faults.clone()
    }

    /// The longest election timeout that a member has had, and at least etcd's default of 1 s.
    pub fn election_timeout(&self) -> Duration {
        self.so_far.lock().expect("no writer panics").election_timeout()
    }

    /// Lengthens a wait that is enough at etcd's default timing. An election can take two timeouts, and so can its
    /// repeat after a split vote; a fifth is for a member that joins meanwhile.
    pub fn allow_for_elections(&self, usual: Duration) -> Duration {
        usual + 5 * (self.election_timeout() - Duration::from_micros(DEFAULT_ELECTION_TIMEOUT))
    }

    /// Records that `event` happens now, and returns that time.
    pub fn record(&self, event: Event) -> Micros {
        let at = self.now();
        self.record_at(at, event);
        at
    }

    pub fn record_at(&self, at: Micros, mut event: Event) {
        crate::record::redaction::redact_in(&mut event);
        self.so_far.lock().expect("no writer panics").add(at, &event);
        let file = &mut *self.file.lock().expect("no writer panics");
        let Some(writer) = &mut file.writer else { return };
        let ended = event == Event::End;
        let mut outcome = writer.append(&Record { at, event });
        if ended || at >= file.flushed + FLUSH_EVERY {
            outcome = outcome.and_then(|()| writer.flush());
            file.flushed = at;
        }
        if ended || outcome.is_err() {
            (file.writer, file.error) = (None, outcome.err());
        }
    }

    /// Ends the history. An error means that some of it is not on disk.
    pub fn finish(&self) -> io::Result<()> {
        self.record(Event::End);
        self.file.lock().expect("no writer panics").error.take().map_or(Ok(()), Err)
    }
}
