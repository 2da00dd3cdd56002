//! Checks that enough calls succeeded. With too few, the other checks would pass without having tested anything.

use super::Conclusion;
use crate::history::{Event, Micros};
use crate::index::{Effect, HistoryIndex, WorkloadPeriod, count, seconds};
use crate::judgement::FailureCode;
use crate::store::Violation;

/// A run needs this many acknowledged writes, and this many linearizable reads.
const MIN_CALLS: usize = 3;

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    if !history.header.workload {
        return None;
    }
    let mut writes = 0;
    let mut reads = 0;
    let mut failed = 0;
    // The Service's client is left out, so that a minimum rate means the same with and without a Service.
    for call in history.calls.iter().filter(|call| !call.read_back && !call.through_service) {
        writes += usize::from(call.effect == Effect::Wrote);
        reads += usize::from(call.effect == Effect::Read);
        failed += usize::from(!call.succeeded());
    }
    let tally = format!(
        "{} and {} succeeded, and {} did not",
        count(writes, "write"),
        count(reads, "read"),
        count(failed, "call")
    );
    let Some(WorkloadPeriod { started, stopped }) = history.workload else {
        return Some(Conclusion::TooLittleEvidence("the workload never started".to_owned(), Vec::new()));
    };
    let held = time_held(history, started, stopped);
    let rate = writes as f64 / seconds((stopped - started).saturating_sub(held));
    Some(match history.header.min_write_rate {
        Some(minimum) if rate < minimum => {
            let summary = format!("{rate:.1} writes a second were acknowledged; at least {minimum} must be");
            Conclusion::failed_unless_starved(
                history,
                started,
                Violation::new(stopped, FailureCode::WriteRateTooLow, vec![format!("{tally}.")]).with_summary(summary),
            )
        }
        _ if writes.min(reads) < MIN_CALLS => Conclusion::TooLittleEvidence(
            format!("{tally}; it takes {MIN_CALLS} writes and {MIN_CALLS} reads to mean anything"),
            Vec::new(),
        ),
        _ => Conclusion::Passed(tally),
    })
}

/// Returns for how long Quorate held back the workload's writes between `started` and `stopped`.
fn time_held(history: &HistoryIndex, started: Micros, stopped: Micros) -> Micros {
    // Some stored histories have `snapshot` steps but no `WritesHeld`.
    let mut periods: Vec<(Micros, Micros)> = history.snapshot_periods().collect();
    let mut held_since = None;
    for record in &history.observations {
        match record.event {
            Event::WritesHeld => held_since = held_since.or(Some(record.at)),
            Event::WritesReleased => periods.extend(held_since.take().map(|since| (since, record.at))),
            _ => {}
        }
    }
    periods.extend(held_since.map(|since| (since, stopped)));
    periods.sort_unstable();
    let mut held = 0;
    let mut counted_until = started;
    for (from, to) in periods {
        let to = to.min(stopped);
        held += to.saturating_sub(from.max(counted_until));
        counted_until = counted_until.max(to);
    }
    held
}
