//! The stretches in which no call of some kind was acknowledged.
//!
//! They run from one reply to the next. Calls that queued up in an outage were sent all through it, so the moments of
//! sending would hide it.

use super::{Reading, Window};
use crate::history::Micros;
use crate::run::{Call, Run, SECOND, seconds};
use crate::store::sort_nearly_sorted;

/// Longer than the pulse leaves between replies while most members are down.
const NOTABLE: Micros = SECOND / 10;

/// The workload's start, every acknowledgement, and the workload's end.
pub(super) struct Outages(Vec<Micros>);

pub(super) fn is_notable(outage: &Reading) -> bool {
    outage.seconds >= seconds(NOTABLE)
}

impl Outages {
    pub fn of(run: &Run, counts: impl Fn(&Call) -> bool) -> Option<Outages> {
        let (started, stopped) = run.workload?;
        let replies = run.calls.iter().filter(|call| counts(call)).map(|call| call.returned);
        let mut moments = vec![started];
        moments.extend(replies.filter(|at| (started..stopped).contains(at)));
        moments.push(stopped);
        sort_nearly_sorted(&mut moments, |at| *at);
        Some(Outages(moments))
    }

    /// The longest outage, and every other that is more than the time between two pulses.
    pub fn notable(&self) -> impl Iterator<Item = Reading> {
        let all = self.0.windows(2).map(|pair| Reading::between(pair[0], pair[1]));
        all.filter(is_notable).chain(longest(&self.0))
    }

    pub fn longest_in(&self, window: Window) -> Option<Reading> {
        let injected = window.fault.injected;
        // An outage starts with the last reply before its fault, which must not put it down to the fault before.
        let until = window.next_fault.map_or(Micros::MAX, |next| next.saturating_sub(NOTABLE).max(injected));
        let first = self.0.partition_point(|at| *at <= injected).saturating_sub(1);
        let last = self.0.partition_point(|at| *at <= until).min(self.0.len() - 1);
        longest(&self.0[first..=last])
    }
}

fn longest(moments: &[Micros]) -> Option<Reading> {
    moments.windows(2).max_by_key(|pair| pair[1] - pair[0]).map(|pair| Reading::between(pair[0], pair[1]))
}
