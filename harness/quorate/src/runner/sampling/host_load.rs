//! Measures how overloaded the host is. On an overloaded host, a missed deadline makes a run inconclusive, not failed.

use quorate_judge::history::{Event, Micros};
use quorate_lab::Recorder;
use rustix::time::{ClockId, clock_gettime};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

const SAMPLE_EVERY: Duration = Duration::from_millis(500);
/// The CPU time that each sample burns. It is longer than a scheduler's time slice, because a thread that has just
/// woken gets its first slice at once, even on a busy host.
const BURST: Duration = Duration::from_millis(8);

fn thread_cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// Records how late a sleeping thread wakes, and the ratio of elapsed time to CPU time for a burst of work. Sampling
/// ends when the result is dropped.
pub(in crate::runner) fn sample_host_load(recorder: &Recorder) -> mpsc::Sender<()> {
    let (guard, guard_dropped) = mpsc::channel();
    let recorder = recorder.clone();
    std::thread::spawn(move || {
        let mut slept_at = Instant::now();
        while guard_dropped.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout) {
            let woke_at = Instant::now();
            let burst_ends = thread_cpu_time() + BURST;
            while thread_cpu_time() < burst_ends {}
            let slowdown = woke_at.elapsed().div_duration_f64(BURST);
            let late = woke_at.duration_since(slept_at).saturating_sub(SAMPLE_EVERY);
            recorder
                .record(Event::Host { late: late.as_micros() as Micros, slowdown: (slowdown * 100.0).round() / 100.0 });
            slept_at = Instant::now();
        }
    });
    guard
}
