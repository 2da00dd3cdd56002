//! A model of etcd's store, and a search for one sequence of revisions that explains everything that clients saw.
//!
//! Most calls need no search. An acknowledged call has its revision in its reply. A put of unknown outcome has a known
//! revision too, if any client saw its value. `order` sorts these calls and checks their order against real time, and
//! `replay` runs them on the model.
//!
//! The remaining writes are *unseen*: lease expiries, deletes of unknown outcome, and puts of unknown outcome whose
//! value nobody saw. A gap in the revisions does not prove that an unseen write happened, because other programs use up
//! revisions too. So an unseen write is assumed not to have happened until a reply makes no sense without it. `search`
//! then tries that write at the revisions that no known write took.

mod frontier;
mod mismatch;
mod order;
mod replay;
mod replies;
mod search;
mod state;
mod unseen;
mod watched;

pub(crate) use watched::Coverage;

use crate::history::Micros;
use crate::index::HistoryIndex;
use crate::judgement::FailureCode;
use std::collections::HashMap;

/// Identifies a lease. A restore brings leases back, so an ID can occur in several epochs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct LeaseKey {
    pub epoch: usize,
    pub id: i64,
}

/// What has to be explained besides the replies to calls.
#[derive(Clone, Copy)]
pub(crate) struct Constraints<'c> {
    /// The revisions at which watches must have delivered exactly what happened.
    pub watches: &'c [Coverage],
    /// For each lease, the time before which the lease cannot have ended.
    pub promises: &'c HashMap<LeaseKey, Micros>,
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
    /// The search gave up before it could explain or confirm this violation.
    Undecided(Violation),
}

/// Looks for a sequence of revisions that explains every reply and meets the constraints.
pub(crate) fn explain(history: &HistoryIndex, constraints: Constraints) -> Explanation {
    if let Some(violation) = replies::first_impossible(history) {
        return Explanation::Violated(violation);
    }
    let seen_writes = order::seen_writes(history, constraints.watches);
    let mut explanation = Explanation::Explained;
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
        // To explain a missing key, the search first assumes that its lease ended. If many leases ended together,
        // backtracking from a wrong assumption can make the search give up. A second search then tries the calls of
        // unknown outcome first.
        let found = match attempt(search::Prefer::LeaseEnds) {
            Explanation::Undecided(_) if !unseen.lease_ends.is_empty() => attempt(search::Prefer::Calls),
            found => found,
        };
        match found {
            Explanation::Explained => {}
            Explanation::Violated(violation) => return Explanation::Violated(violation),
            undecided => explanation = undecided,
        }
    }
    explanation
}
