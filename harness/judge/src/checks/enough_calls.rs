//! Enough calls succeeded for the other checks to mean something.

use super::Conclusion;
use crate::index::{Effect, HistoryIndex, count, seconds};
use crate::judgement::FailureCode;
use crate::store::Violation;

/// Of acknowledged writes, and of linearizable reads.
const FEWEST: usize = 3;

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    if !history.header.workload {
        return None;
    }
    let (mut writes, mut reads, mut failed) = (0, 0, 0);
    for call in history.calls.iter().filter(|call| !call.read_back) {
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
    let Some((from, to)) = history.workload else {
        return Some(Conclusion::Unsure("the workload never started".to_owned(), Vec::new()));
    };
    let rate = writes as f64 / seconds(to - from);
    Some(match history.header.min_write_rate {
        Some(least) if rate < least => {
            let summary = format!("{rate:.1} writes a second were acknowledged; at least {least} must be");
            Conclusion::slow(
                history,
                from,
                Violation::new(to, FailureCode::WriteRateTooLow, vec![format!("{tally}.")]).with_summary(summary),
            )
        }
        _ if writes.min(reads) < FEWEST => Conclusion::Unsure(
            format!("{tally}; it takes {FEWEST} writes and {FEWEST} reads to mean anything"),
            Vec::new(),
        ),
        _ => Conclusion::Holds(tally),
    })
}
