//! Percentiles of the time that calls took.

use crate::Latency;
use crate::history::Micros;
use crate::index::{HistoryIndex, SECOND, seconds};

/// A call that failed after this long was waited for, and counts with that time. A prompt refusal does not count.
const WAITED: Micros = SECOND;

/// Of the calls that lie within the stretch, or with `overlapping` of all that were in flight at some moment of it.
pub(super) fn between(history: &HistoryIndex, from: Micros, to: Micros, overlapping: bool) -> Option<Latency> {
    let earliest = if overlapping { from.saturating_sub(history.longest_call) } else { from };
    let first = history.calls.partition_point(|call| call.invoked < earliest);
    let calls = history.calls[first..].iter().take_while(|call| call.invoked < to);
    let mut times: Vec<_> = calls
        .filter(|call| !call.read_back)
        .filter(|call| {
            call.succeeded() || (call.outcome.is_some() && call.returned.saturating_sub(call.invoked) >= WAITED)
        })
        .filter(|call| if overlapping { call.returned >= from } else { call.returned < to })
        .map(|call| call.returned - call.invoked)
        .collect();
    let calls = times.len();
    let mut nearest_rank = |percent: usize| seconds(*times.select_nth_unstable((calls * percent).div_ceil(100) - 1).1);
    (calls > 0).then(|| Latency { calls, p50: nearest_rank(50), p90: nearest_rank(90), p99: nearest_rank(99) })
}
