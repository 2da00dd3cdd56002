//! The stretches in which no call of some kind was acknowledged.
//!
//! They run from one reply to the next. Calls that queued up in an outage were sent all through it, so the moments of
//! sending would hide it.

use super::{Reading, Window};
use crate::history::Micros;
use crate::run::{Answer, Run, SECOND, seconds};

/// Longer than the pulse leaves between replies while most members are down.
const NOTABLE: Micros = SECOND / 10;

/// The runner lets the workload go on for longer than this after the last step.
const STILL_OPEN: Micros = SECOND / 4;

/// The workload's start, every acknowledgement, and the workload's end.
pub(super) struct Outages(Vec<Micros>);

pub(super) fn is_notable(outage: &Reading) -> bool {
    outage.seconds >= seconds(NOTABLE)
}

impl Outages {
    pub fn of(run: &Run, counts: impl Fn(&Answer) -> bool) -> Option<Outages> {
        let (started, stopped) = run.workload?;
        let answers = &run.answers[..run.answers.partition_point(|answer| answer.at < stopped)];
        let answers = &answers[answers.partition_point(|answer| answer.at < started)..];
        let (mut moments, mut kept) = (vec![started; answers.len() + 2], 1);
        // Reads and writes come in no order, so a branch here would be mispredicted half the time.
        for answer in answers {
            moments[kept] = answer.at;
            kept += usize::from(counts(answer));
        }
        moments.truncate(kept);
        moments.push(stopped);
        Some(Outages(moments))
    }

    /// The longest outage, and every other that is more than the time between two pulses.
    pub fn notable(&self) -> impl Iterator<Item = Reading> {
        let all = self.0.windows(2).map(|pair| self.gap(pair));
        all.filter(is_notable).chain(self.longest(&self.0))
    }

    pub fn longest_in(&self, window: Window) -> Option<Reading> {
        let injected = window.fault.injected;
        // An outage starts with the last reply before its fault, which must not put it down to the fault before.
        let until = window.next_fault.map_or(Micros::MAX, |next| next.saturating_sub(NOTABLE).max(injected));
        let first = self.0.partition_point(|at| *at <= injected).saturating_sub(1);
        let last = self.0.partition_point(|at| *at <= until).min(self.0.len() - 1);
        self.longest(&self.0[first..=last])
    }

    fn longest(&self, moments: &[Micros]) -> Option<Reading> {
        moments.windows(2).max_by_key(|pair| pair[1] - pair[0]).map(|pair| self.gap(pair))
    }

    /// An outage that the workload's end cuts off may have gone on for any time.
    fn gap(&self, pair: &[Micros]) -> Reading {
        let gap = Reading::between(pair[0], pair[1]);
        Reading { finished: Some(&pair[1]) != self.0.last() || pair[1] - pair[0] < STILL_OPEN, ..gap }
    }
}
