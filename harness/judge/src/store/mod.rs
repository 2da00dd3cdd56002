//! Looks for one sequence of revisions that explains everything that clients saw.
//!
//! Acknowledged calls carry their revision, and an unknown write is pinned by whoever saw its value, so those need no
//! search: `order` sorts them and holds that order against real time, and `replay` runs them on a model of the store.
//! What is left is hidden: deletes and unseen puts of unknown outcome, and lease expiries. Other programs use up
//! revisions too, so a hidden write is assumed not to have happened until a reply makes no sense without it. Then
//! `search` tries it in the revisions that no known write took.

mod frontier;
mod mismatch;
mod order;
mod replay;
mod replies;
mod search;
mod state;
mod unseen;
mod watched;

pub(crate) use order::sort_nearly_sorted;
pub(crate) use watched::Coverage;

use crate::history::Micros;
use crate::index::HistoryIndex;
use crate::judgement::FailureCode;
use std::collections::HashMap;

/// What has to be explained besides the replies to calls.
#[derive(Clone, Copy)]
pub(crate) struct Constraints<'c> {
    /// The revisions at which watches must have delivered exactly what happened.
    pub watches: &'c [Coverage],
    /// By epoch and lease, the moment before which it cannot have ended.
    pub promises: &'c HashMap<(usize, i64), Micros>,
}

pub(crate) struct Violation {
    pub code: FailureCode,
    pub at: Micros,
    pub summary: String,
    pub counterexample: Vec<String>,
    /// The lease of the key that could not be explained.
    pub lease: Option<i64>,
}

impl Violation {
    /// The summary is the code's description.
    pub fn new(at: Micros, code: FailureCode, counterexample: Vec<String>) -> Violation {
        Violation { code, at, summary: code.description().to_owned(), counterexample, lease: None }
    }

    pub fn with_summary(self, summary: String) -> Violation {
        Violation { summary, ..self }
    }
}

pub(crate) enum Explanation {
    Explained,
    Violated(Violation),
    /// The search gave up, with this left unexplained.
    Undecided(Violation),
}

pub(crate) fn explain(history: &HistoryIndex, constraints: Constraints) -> Explanation {
    if let Some(violation) = replies::first_impossible(history) {
        return Explanation::Violated(violation);
    }
    let seen_writes = order::seen_writes(history, constraints.watches);
    let mut finding = Explanation::Explained;
    for epoch in 0..history.epochs.len() {
        let order = match order::Order::of(history, epoch, &seen_writes, constraints.watches) {
            Ok(order) => order,
            Err(violation) => return Explanation::Violated(violation),
        };
        if let Some(violation) = replies::wrongly_refused(history, epoch, |at| order.known_revision(epoch, at)) {
            return Explanation::Violated(violation);
        }
        let unseen = unseen::UnseenWrites::of(history, &order, &seen_writes, constraints);
        let attempt = |prefer| {
            let watched = watched::Watched::of(history, epoch, constraints.watches);
            search::search(replay::Replay::new(history, &order, &unseen, watched), prefer)
        };
        // One wrong guess among many leases that ended together can cost more to undo than beginning again.
        let found = match attempt(search::Prefer::LeaseEnds) {
            Explanation::Undecided(_) if !unseen.lease_ends.is_empty() => attempt(search::Prefer::Calls),
            found => found,
        };
        match found {
            Explanation::Explained => {}
            Explanation::Violated(violation) => return Explanation::Violated(violation),
            undecided => finding = undecided,
        }
    }
    finding
}
