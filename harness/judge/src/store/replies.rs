//! Finds replies that are wrong whatever the keys hold: a read that contradicts itself, an impossible compaction, or a
//! transaction whose results do not fit the branch that ran.

use super::Violation;
use crate::history::{Event, Micros, Request};
use crate::index::{Call, Effect, HistoryIndex};
use crate::judgement::FailureCode;
use std::collections::BTreeMap;

/// etcd's words when it refuses a revision that it has not reached.
const FUTURE_REVISION: &str = "required revision is a future revision";

pub(super) fn first_impossible(history: &HistoryIndex) -> Option<Violation> {
    for record in &history.observations {
        if let Event::ImpossibleRead { call, returned } = &record.event {
            let words = vec![format!("Call {call} returned {returned}.")];
            return Some(Violation::new(record.at, FailureCode::ReadContradictsItself, words));
        }
    }
    let mut compactions = Compactions::default();
    history.uncommon_calls().filter(|(_, call)| call.effect == Effect::Other).find_map(|(_, call)| {
        match call.request() {
            Request::Compact { revision } => compactions.add(call, *revision),
            Request::Txn(_) if !call.results_fit_request() => {
                let branch = if call.compares_held { "held" } else { "failed" };
                let words =
                    format!("{call} said that its comparisons {branch}, but gave the results of other operations.");
                Some(Violation::new(call.returned, FailureCode::TxnWrongResults, vec![words]))
            }
            _ => None,
        }
    })
}

/// The acknowledged compactions, by epoch and revision.
#[derive(Default)]
struct Compactions<'r, 'a>(BTreeMap<(usize, i64), &'r Call<'a>>);

impl<'r, 'a> Compactions<'r, 'a> {
    /// Returns a violation if etcd should have refused this compaction. etcd accepts a compaction only above every
    /// earlier compaction, and only up to its current revision. Add the calls in order of invocation.
    fn add(&mut self, call: &'r Call<'a>, revision: i64) -> Option<Violation> {
        if revision > call.revision {
            let words = format!("{call} was acknowledged, although the store was at revision {}.", call.revision);
            return Some(Violation::new(call.returned, FailureCode::FutureRevisionCompacted, vec![words]));
        }
        let mut not_lower = self.0.range((call.epoch(), revision)..=(call.epoch(), i64::MAX));
        let conflict = not_lower.find(|((_, other), earlier)| *other == revision || earlier.returned < call.invoked);
        if let Some((_, earlier)) = conflict {
            let words = vec![format!("{earlier} was acknowledged."), format!("{call} was acknowledged too.")];
            let at = call.returned.max(earlier.returned);
            return Some(Violation::new(at, FailureCode::CompactedTwice, words));
        }
        self.0.insert((call.epoch(), revision), call);
        None
    }
}

/// Finds a compaction that etcd refused because its revision was in the future, although clients had already seen that
/// revision. `known` returns the highest revision that clients had seen by a given time.
pub(super) fn wrongly_refused(
    history: &HistoryIndex,
    epoch: usize,
    known: impl Fn(Micros) -> i64,
) -> Option<Violation> {
    history.unknown_calls().filter(|(_, call)| call.epoch() == epoch).find_map(|(_, call)| {
        let Request::Compact { revision } = call.request() else { return None };
        let reached = known(call.invoked);
        (*revision <= reached && call.error()?.contains(FUTURE_REVISION)).then(|| {
            let words = format!("{call} was refused, although clients had already seen revision {reached}.");
            Violation::new(call.returned, FailureCode::PastRevisionRefused, vec![words])
        })
    })
}
