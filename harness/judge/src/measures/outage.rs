//! Outages: the periods in which no call of some kind was acknowledged.
//!
//! An outage runs from one reply to the next. Measuring between the times at which calls were sent would hide the
//! outage, because clients go on sending calls all through an outage.

use super::{Reading, Window};
use crate::history::{Event, Micros};
use crate::index::{Answer, HistoryIndex, SECOND, WorkloadPeriod, seconds};
use std::ops::Range;

/// A gap between replies is *notable*, and counts as an outage, if it is at least this long. The workload makes calls
/// at a steady rate, so its normal gaps are shorter, even when it skips members that are down.
const NOTABLE: Micros = SECOND / 10;

/// A gap this long at the workload's end is an outage that did not finish. After the last step, the runner keeps the
/// workload going for longer than this.
const UNFINISHED_GAP: Micros = SECOND / 4;

/// How long a call that was in flight when the workload stopped can still be answered.
const CALL_TIMEOUT: Micros = 2 * SECOND;

pub(super) struct Outages {
    /// The clients' start, every acknowledgement, and the workload's end.
    moments: Vec<Micros>,
    /// Whether a call that was in flight when the workload stopped was acknowledged. If so, that reply is the last of
    /// `moments`.
    ends_acknowledged: bool,
    /// The periods in which Quorate itself held back all calls.
    pauses: Vec<Range<Micros>>,
}

pub(super) fn is_notable(outage: &Reading) -> bool {
    outage.seconds >= seconds(NOTABLE)
}

impl Outages {
    /// Returns the outages of the clients that dial members, or `None` if there was no workload. `counts` picks the
    /// replies that end an outage.
    pub fn at_members(history: &HistoryIndex, counts: impl Fn(&Answer) -> bool) -> Option<Outages> {
        Some(Outages::during(history, history.workload?, |answer| !answer.through_service && counts(answer)))
    }

    /// Returns the outages of the Service's client from its first call on, or `None` if it made no call.
    pub fn through_service(history: &HistoryIndex, counts: impl Fn(&Answer) -> bool) -> Option<Outages> {
        let WorkloadPeriod { started, stopped } = history.workload?;
        let first_call = history.calls.iter().find(|call| call.through_service && !call.read_back)?;
        let period = WorkloadPeriod { started: first_call.invoked.clamp(started, stopped), stopped };
        Some(Outages::during(history, period, |answer| answer.through_service && counts(answer)))
    }

    fn during(history: &HistoryIndex, period: WorkloadPeriod, counts: impl Fn(&Answer) -> bool) -> Outages {
        let WorkloadPeriod { started, stopped } = period;
        let (answers, late) = history.answers.split_at(history.answers.partition_point(|answer| answer.at < stopped));
        let answers = &answers[answers.partition_point(|answer| answer.at < started)..];
        let mut moments = vec![started; answers.len() + 2];
        let mut kept = 1;
        // The time of every reply is stored, and the next reply overwrites it unless `counts` is true. Reads and writes
        // arrive in random order, so an `if` here would be mispredicted half the time.
        for answer in answers {
            moments[kept] = answer.at;
            kept += usize::from(counts(answer));
        }
        moments.truncate(kept);
        let mut late = late.iter().take_while(|answer| answer.at - stopped <= CALL_TIMEOUT);
        let last = late.find(|answer| counts(answer) && !history.call_of(answer).read_back);
        moments.push(last.map_or(stopped, |answer| answer.at));
        let pauses = history.observations.iter().filter_map(|record| match record.event {
            Event::WorkloadPaused { since } => Some(since..record.at),
            _ => None,
        });
        Outages { moments, ends_acknowledged: last.is_some(), pauses: pauses.collect() }
    }

    /// Returns the last time that the workload's calls give evidence for.
    pub fn end(&self) -> Micros {
        self.moments[self.moments.len() - 1]
    }

    /// Returns every notable outage, and then the longest gap even if it is not notable.
    pub fn notable(&self) -> impl Iterator<Item = Reading> {
        let all = self.moments.windows(2).map(|pair| self.gap(pair));
        all.filter(is_notable).chain(self.longest())
    }

    /// Returns the longest outage in a fault's window. An outage that was already under way counts only from the
    /// injection.
    pub fn longest_in(&self, window: Window) -> Option<Reading> {
        let injected = window.fault.injected;
        // The next fault's outage starts at the last reply before that fault. Ending the search a little before the
        // next fault keeps that outage out of this window.
        let until = window.next_fault.map_or(Micros::MAX, |next| next.saturating_sub(NOTABLE).max(injected));
        let since_fault = |outage: Reading| {
            let was_under_way = injected.saturating_sub(outage.from) >= NOTABLE;
            if was_under_way {
                Reading { finished: outage.finished, ..Reading::between(injected, outage.to) }
            } else {
                outage
            }
        };
        self.overlapping(injected, until).map(since_fault).max_by_key(|outage| outage.to - outage.from)
    }

    /// Returns the longest notable outage that overlaps the period from `at - within` to `at`. Only an outage's part
    /// before `at` counts.
    pub fn longest_before(&self, at: Micros, within: Micros) -> Option<Reading> {
        let outages = self.overlapping(at.saturating_sub(within), at);
        let so_far = outages.map(|outage| Reading::between(outage.from, outage.to.min(at)));
        so_far.filter(is_notable).max_by_key(|outage| outage.to - outage.from)
    }

    /// Returns the longest gap in a period. Only a gap's part within the period counts, because the next step may cause
    /// an outage of its own.
    pub fn longest_during(&self, (from, to): (Micros, Micros)) -> Option<Reading> {
        let parts = self.overlapping(from, to).map(|gap| Reading::between(gap.from.max(from), gap.to.min(to)));
        parts.max_by(|a, b| a.seconds.total_cmp(&b.seconds))
    }

    fn overlapping(&self, from: Micros, to: Micros) -> impl Iterator<Item = Reading> {
        let first = self.moments.partition_point(|at| *at <= from).saturating_sub(1);
        let last = self.moments.partition_point(|at| *at <= to).min(self.moments.len() - 1);
        self.moments[first..=last].windows(2).map(|pair| self.gap(pair))
    }

    fn longest(&self) -> Option<Reading> {
        self.moments.windows(2).map(|pair| self.gap(pair)).max_by_key(|gap| gap.to - gap.from)
    }

    /// Returns the gap between two consecutive moments. It is unfinished if the workload's end cut it off. If
    /// calls were acknowledged until Quorate paused them, the gap starts at the end of that pause.
    fn gap(&self, pair: &[Micros]) -> Reading {
        let (mut from, to) = (pair[0], pair[1]);
        for pause in &self.pauses {
            if pause.start.saturating_sub(from) < UNFINISHED_GAP && (from..=to).contains(&pause.end) {
                from = pause.end;
            }
        }
        let is_only_gap = self.moments.len() == 2;
        let is_cut_off = to == self.end() && !self.ends_acknowledged && (is_only_gap || to - from >= UNFINISHED_GAP);
        Reading { finished: !is_cut_off, ..Reading::between(from, to) }
    }
}
