//! The measure `majority-down`: the time during which fewer than a majority of the voters answer a status request.
//! A voter that a partition has cut off from the majority does not count. Unlike a write outage, this time does not
//! include elections, so a scenario can safely put a tight budget on it.

use crate::runner::conditions::isolates_its_members;
use crate::runner::to_seconds;
use crate::scenarios::MAJORITY_DOWN;
use crate::workload::Monitor;
use quorate_judge::history::{Event, Micros};
use quorate_lab::{Recorder, View};
use std::time::Duration;
use tokio::task::JoinSet;

const SAMPLE_EVERY: Duration = Duration::from_millis(20);

/// Times the periods without a majority. If the timer is dropped during such a period, it records that period as open,
/// which means not yet ended.
struct Timer {
    down_since: Option<Micros>,
    recorder: Recorder,
}

impl Timer {
    fn start(&mut self) {
        self.down_since.get_or_insert(self.recorder.now());
    }

    /// Records the current period, if there is one. `open` means that the majority is still down.
    fn stop(&mut self, open: bool) {
        if let Some(since) = self.down_since.take() {
            let seconds = to_seconds(self.recorder.now() - since);
            self.recorder.record(Event::Measure { name: MAJORITY_DOWN.to_owned(), seconds, open });
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.stop(true);
    }
}

/// Records each period without a majority, until the result is shut down.
pub(in crate::runner) fn sample_majority_down(monitor: &Monitor, view: &View, recorder: &Recorder) -> JoinSet<()> {
    let (monitor, view) = (monitor.clone(), view.clone());
    let mut timer = Timer { down_since: None, recorder: recorder.clone() };
    // Record an empty period, so that the budget has a measure to check even if the majority never goes down.
    timer.start();
    timer.stop(false);
    JoinSet::from_iter([async move {
        loop {
            tokio::time::sleep(SAMPLE_EVERY).await;
            let largest_minority = monitor.voters() / 2;
            let mut faults = timer.recorder.faults();
            faults.retain(|fault| fault.healed.is_none() && isolates_its_members(fault, largest_minority));
            let cut_off = Vec::from_iter(faults.iter().flat_map(|fault| view.members_or_replacements(&fault.members)));
            let is_cut_off = |name: &String| cut_off.iter().any(|member| member.name == *name);
            let mut voters = monitor.answering();
            voters.retain(|polled| !polled.status.learner && !is_cut_off(&polled.member.name));
            if voters.len() > largest_minority {
                timer.stop(false);
            } else {
                timer.start();
            }
        }
    }])
}
