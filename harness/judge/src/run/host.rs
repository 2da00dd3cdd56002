//! Whether the host was too starved for a time to mean anything.

use super::{Run, SECOND, seconds};
use crate::history::{Event, Micros};

const SAMPLE: Micros = SECOND / 2;
/// A healthy kind lab saturates two cores by itself, so only severe figures count.
const SEVERELY_LATE: Micros = SECOND;
const SEVERE_SLOWDOWN: f64 = 5.0;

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
        } else {
            None
        }
    }
}
