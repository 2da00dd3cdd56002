//! The measure `majority-down`. Unlike an outage, it does not grow with elections, so a tight budget on it is safe.

use super::Monitor;
use crate::scenarios::MAJORITY_DOWN;
use quorate_judge::history::{Event, Micros};
use quorate_lab::Recorder;
use std::time::Duration;
use tokio::task::JoinSet;

const LOOK_EVERY: Duration = Duration::from_millis(20);

/// The moment since which a majority has been down. Dropping it records a stretch that has not ended.
struct Stretch(Option<Micros>, Recorder);

impl Stretch {
    fn end(&mut self, open: bool) {
        if let Some(since) = self.0.take() {
            let seconds = (self.1.now() - since) as f64 / 1e6;
            self.1.record(Event::Measure { name: MAJORITY_DOWN.to_owned(), seconds, open });
        }
    }
}

impl Drop for Stretch {
    fn drop(&mut self) {
        self.end(true);
    }
}

/// Records each stretch in which no majority of the voters answers at all, until the result is shut down.
pub(super) fn measure(monitor: &Monitor, recorder: &Recorder) -> JoinSet<()> {
    let (monitor, mut stretch) = (monitor.clone(), Stretch(Some(recorder.now()), recorder.clone()));
    stretch.end(false);
    JoinSet::from_iter([async move {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            if monitor.answering().iter().filter(|(_, status)| !status.learner).count() > monitor.voters() / 2 {
                stretch.end(false);
            } else {
                stretch.0.get_or_insert(stretch.1.now());
            }
        }
    }])
}
