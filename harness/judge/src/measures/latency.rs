//! Percentiles of the time that calls to members took.

use crate::history::Micros;
use crate::index::{Call, HistoryIndex, SECOND, seconds};
use crate::judgement::Latency;

/// A failed call counts towards latency if it took this long, as a timeout does. A prompt refusal does not count.
const SLOW_FAILURE: Micros = SECOND;

/// Which calls belong to a period.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Include {
    /// The calls that began and returned within the period.
    Contained,
    /// The calls that were in flight at any time in the period.
    Overlapping,
}

fn has_latency(call: &Call) -> bool {
    let failed_slowly = call.outcome.is_some() && call.returned.saturating_sub(call.invoked) >= SLOW_FAILURE;
    !call.read_back && !call.through_service && (call.succeeded() || failed_slowly)
}

/// Returns `None` if the period has no calls.
pub(super) fn between(history: &HistoryIndex, from: Micros, to: Micros, include: Include) -> Option<Latency> {
    let overlapping = include == Include::Overlapping;
    let earliest = if overlapping { from.saturating_sub(history.longest_call) } else { from };
    let first = history.calls.partition_point(|call| call.invoked < earliest);
    let mut durations: Vec<Micros> = history.calls[first..]
        .iter()
        .take_while(|call| call.invoked < to)
        .filter(|call| has_latency(call))
        .filter(|call| if overlapping { call.returned >= from } else { call.returned < to })
        .map(|call| call.returned - call.invoked)
        .collect();
    let calls = durations.len();
    let mut percentile = |percent: usize| {
        let rank = (calls * percent).div_ceil(100);
        let (_, duration, _) = durations.select_nth_unstable(rank - 1);
        seconds(*duration)
    };
    (calls > 0).then(|| Latency { calls, p50: percentile(50), p90: percentile(90), p99: percentile(99) })
}
