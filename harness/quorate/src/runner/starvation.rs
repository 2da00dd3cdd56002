//! Evidence of a host so busy that a time budget means nothing.

use quorate_judge::history::{Event, Micros};
use quorate_lab::Recorder;
use rustix::time::{ClockId, clock_gettime};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

const EVERY: Duration = Duration::from_millis(500);
/// Longer than a scheduler's time slice, as a thread that has just woken gets its first one at once on any host.
const BURST: Duration = Duration::from_millis(8);

fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// Samples until the result is dropped.
pub(super) fn sample(recorder: &Recorder) -> mpsc::Sender<()> {
    let (keep_going, dropped) = mpsc::channel();
    let recorder = recorder.clone();
    std::thread::spawn(move || {
        let mut slept = Instant::now();
        while dropped.recv_timeout(EVERY) == Err(RecvTimeoutError::Timeout) {
            let (woke, cpu_before) = (Instant::now(), cpu_time());
            while cpu_time() < cpu_before + BURST {}
            let late = woke.duration_since(slept).saturating_sub(EVERY).as_micros() as Micros;
            recorder.record(Event::Host {
                late,
                slowdown: (woke.elapsed().div_duration_f64(BURST) * 100.0).round() / 100.0,
            });
            slept = Instant::now();
        }
    });
    keep_going
}
