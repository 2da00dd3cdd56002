//! Whether the host was too starved for a time to mean anything.

use super::{Run, SECOND, seconds};
use crate::history::{Event, Micros};

const SAMPLE: Micros = SECOND / 2;
/// A healthy kind lab saturates two cores by itself, so only severe figures count.
const SEVERELY_LATE: Micros = SECOND;
const SEVERE_SLOWDOWN: f64 = 5.0;
/// Docker's share of the cores may be smaller than the harness's. So a slowdown that no quiet host shows counts too, if
/// even the calls that succeeded were slow.
const BUSY_SLOWDOWN: f64 = 3.0;
const SLOW_CALL: Micros = SECOND / 10;

impl Run<'_> {
    /// The evidence that the host was starved between these moments, if it was.
    pub fn starvation(&self, from: Micros, to: Micros) -> Option<String> {
        let (mut latest, mut total, mut samples) = (0, 0.0, 0);
        for record in &self.observations {
            if let Event::Host { late, slowdown } = record.event
                && record.at > from
                && record.at.saturating_sub(SAMPLE.saturating_add(late)) < to
            {
                latest = latest.max(late);
                total += slowdown;
                samples += 1;
            }
        }
        let mean = total / f64::from(samples.max(1));
        if latest >= SEVERELY_LATE {
            Some(format!("the host was starved: a timer woke {:.1} s late", seconds(latest)))
        } else if mean >= SEVERE_SLOWDOWN {
            Some(format!("the host was starved: work took {mean:.1} times its CPU time"))
        } else if mean >= BUSY_SLOWDOWN {
            let call = seconds(self.median_call(from, to).filter(|took| *took >= SLOW_CALL)?);
            Some(format!(
                "the host was starved: work took {mean:.1} times its CPU time, and the median call {call:.2} s"
            ))
        } else {
            None
        }
    }

    /// Of those that succeeded between these moments.
    fn median_call(&self, from: Micros, to: Micros) -> Option<Micros> {
        let calls = self.calls.iter().filter(|call| call.succeeded() && (from..=to).contains(&call.returned));
        let mut times: Vec<Micros> = calls.map(|call| call.returned.saturating_sub(call.invoked)).collect();
        times.sort_unstable();
        times.get(times.len() / 2).copied()
    }
}
