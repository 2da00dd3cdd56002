//! Holds calls, watches and leases against one model of the store, and finds out which of them it cannot explain.

use super::{Conclusion, leases, watches};
use crate::index::{HistoryIndex, count};
use crate::store::{self, Constraints, Explanation};
use std::collections::HashMap;

#[derive(Default)]
pub(super) struct Conclusions {
    pub calls: Option<Conclusion>,
    pub watches: Option<Conclusion>,
    pub leases: Option<Conclusion>,
}

pub(super) fn check(history: &HistoryIndex) -> Conclusions {
    let (acknowledged, unknown) = (history.answers.len(), history.unknown_calls().count());
    let (coverages, disorder) = watches::coverages(history);
    let leases = leases::Leases::of(history);
    let (promises, no_promises) = (leases.promises(), HashMap::new());
    let explain = |watches, promises| store::explain(history, Constraints { watches, promises });

    // A sound history costs one replay. Only a failure is taken apart.
    let (mut calls, mut watched, mut leased) =
        (Explanation::Explained, Some(Explanation::Explained), Some(Explanation::Explained));
    let everything = explain(&coverages, &promises);
    if !matches!(everything, Explanation::Explained) {
        if coverages.is_empty() && promises.is_empty() {
            calls = everything;
        } else {
            calls = explain(&[], &no_promises);
            if matches!(calls, Explanation::Explained) {
                let alone = explain(&coverages, &no_promises);
                leased =
                    Some(if matches!(alone, Explanation::Explained) { everything } else { explain(&[], &promises) });
                watched = Some(alone);
            }
        }
        if !matches!(calls, Explanation::Explained) {
            (watched, leased) = (None, None);
        }
    }

    let summary = format!("{} fit one order, beside {unknown} of unknown outcome", count(acknowledged, "call"));
    let has_evidence = acknowledged > 0 || !matches!(calls, Explanation::Explained);
    Conclusions {
        calls: has_evidence.then(|| conclude(Some(calls), summary)),
        watches: watches::check(history, &coverages, disorder, watched),
        leases: leases.check(leased),
    }
}

/// With no finding, the calls themselves fit no order, so there is nothing to hold the rest against.
pub(super) fn conclude(finding: Option<Explanation>, success: String) -> Conclusion {
    match finding {
        Some(Explanation::Explained) => Conclusion::Holds(success),
        Some(Explanation::Violated(violation)) => Conclusion::Broken(violation),
        Some(Explanation::Undecided(mut violation)) => {
            violation.summary = format!("too many unknown writes to decide whether {}", violation.summary);
            Conclusion::Suspect(violation)
        }
        None => Conclusion::Unsure("judged only in part, as no order of the calls was found".to_owned(), Vec::new()),
    }
}
