//! The stretches in which no call of some kind was acknowledged.
//!
//! They run from one reply to the next. Calls that queued up in an outage were sent all through it, so the moments of
//! sending would hide it.

use super::{Reading, Window};
use crate::history::Micros;
use crate::index::{Answer, HistoryIndex, SECOND, seconds};

/// Longer than the pulse leaves between replies while most members are down.
const NOTABLE: Micros = SECOND / 10;

/// The runner lets the workload go on for longer than this after the last step.
const STILL_OPEN: Micros = SECOND / 4;

/// How long a call that was in flight when the workload stopped can still be answered.
const CALL_TIMEOUT: Micros = 2 * SECOND;

pub(super) struct Outages {
    /// The workload's start, every acknowledgement, and the workload's end.
    moments: Vec<Micros>,
    /// Whether a call that was in flight when the workload stopped was acknowledged. That is then the last moment.
    ends_acknowledged: bool,
}

pub(super) fn is_notable(outage: &Reading) -> bool {
    outage.seconds >= seconds(NOTABLE)
}

impl Outages {
    pub fn of(history: &HistoryIndex, counts: impl Fn(&Answer) -> bool) -> Option<Outages> {
        let (started, stopped) = history.workload?;
        let (answers, late) = history.answers.split_at(history.answers.partition_point(|answer| answer.at < stopped));
        let answers = &answers[answers.partition_point(|answer| answer.at < started)..];
        let mut moments = vec![started; answers.len() + 2];
        let mut kept = 1;
        // Reads and writes come in no order, so a branch here would be mispredicted half the time.
        for answer in answers {
            moments[kept] = answer.at;
            kept += usize::from(counts(answer));
        }
        moments.truncate(kept);
        let mut late = late.iter().take_while(|answer| answer.at - stopped <= CALL_TIMEOUT);
        let last = late.find(|answer| counts(answer) && !history.calls[answer.call as usize].read_back);
        moments.push(last.map_or(stopped, |answer| answer.at));
        Some(Outages { moments, ends_acknowledged: last.is_some() })
    }

    /// The moment up to which there were calls to go by.
    pub fn end(&self) -> Micros {
        self.moments[self.moments.len() - 1]
    }

    /// The longest outage, and every other that is more than the time between two pulses.
    pub fn notable(&self) -> impl Iterator<Item = Reading> {
        let all = self.moments.windows(2).map(|pair| self.gap(pair));
        all.filter(is_notable).chain(self.longest(&self.moments))
    }

    /// An outage that was already under way counts only from the window's fault.
    pub fn longest_in(&self, window: Window) -> Option<Reading> {
        let injected = window.fault.injected;
        // An outage starts with the last reply before its fault, which must not put it down to the fault before.
        let until = window.next_fault.map_or(Micros::MAX, |next| next.saturating_sub(NOTABLE).max(injected));
        let since_fault = |outage: Reading| match injected.saturating_sub(outage.from) {
            ..NOTABLE => outage,
            _ => Reading { finished: outage.finished, ..Reading::between(injected, outage.to) },
        };
        self.overlapping(injected, until).map(since_fault).max_by_key(|outage| outage.to - outage.from)
    }

    /// The notable outage that had lasted longest by `at`, of those that had not ended `within` that time before it.
    pub fn longest_before(&self, at: Micros, within: Micros) -> Option<Reading> {
        let outages = self.overlapping(at.saturating_sub(within), at);
        let so_far = outages.map(|outage| Reading::between(outage.from, outage.to.min(at)));
        so_far.filter(is_notable).max_by_key(|outage| outage.to - outage.from)
    }

    fn overlapping(&self, from: Micros, to: Micros) -> impl Iterator<Item = Reading> {
        let first = self.moments.partition_point(|at| *at <= from).saturating_sub(1);
        let last = self.moments.partition_point(|at| *at <= to).min(self.moments.len() - 1);
        self.moments[first..=last].windows(2).map(|pair| self.gap(pair))
    }

    fn longest(&self, moments: &[Micros]) -> Option<Reading> {
        moments.windows(2).max_by_key(|pair| pair[1] - pair[0]).map(|pair| self.gap(pair))
    }

    /// An outage that the workload's end cuts off may have gone on for any time.
    fn gap(&self, pair: &[Micros]) -> Reading {
        let is_cut_off = pair[1] == self.end() && !self.ends_acknowledged && pair[1] - pair[0] >= STILL_OPEN;
        Reading { finished: !is_cut_off, ..Reading::between(pair[0], pair[1]) }
    }
}
