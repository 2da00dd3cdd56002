//! Checks the calls, the watches and the leases against one model of the store.

use super::key_leases::KeyLeases;
use super::{Conclusion, leases, watches};
use crate::history::Micros;
use crate::index::{HistoryIndex, count};
use crate::store::{self, Constraints, Coverage, Explanation, LeaseKey, Violation};
use std::collections::HashMap;

#[derive(Default)]
pub(super) struct Conclusions {
    pub calls: Option<Conclusion>,
    pub watches: Option<Conclusion>,
    pub leases: Option<Conclusion>,
}

/// Whether the model explains each part of the history. `None` means that the part could not be judged, because the
/// model does not explain the calls.
struct Explanations {
    calls: Explanation,
    watches: Option<Explanation>,
    leases: Option<Explanation>,
}

pub(super) fn check(history: &HistoryIndex) -> Conclusions {
    let (coverages, order_violation) = watches::coverages(history);
    let leases = leases::Leases::of(history);
    let mut explanations = explain_parts(history, &coverages, &leases.promises());
    let key_leases = KeyLeases::of(history);
    add_violation(&mut explanations.calls, || key_leases.wrong_in_read());
    if let Some(watches) = &mut explanations.watches {
        add_violation(watches, || key_leases.wrong_in_event(&coverages));
    }

    let acknowledged = history.answers.len();
    let unknown = history.unknown_calls().count();
    let summary = format!("{} fit one order, beside {unknown} of unknown outcome", count(acknowledged, "call"));
    let has_evidence = acknowledged > 0 || !matches!(explanations.calls, Explanation::Explained);
    Conclusions {
        calls: has_evidence.then(|| conclude(Some(explanations.calls), summary)),
        watches: watches::check(history, &coverages, order_violation, explanations.watches),
        leases: leases.check(explanations.leases),
    }
}

/// Replaces the explanation with the violation that `find` returns, unless the model has already found a violation.
fn add_violation(explanation: &mut Explanation, find: impl FnOnce() -> Option<Violation>) {
    if !matches!(explanation, Explanation::Violated(_))
        && let Some(violation) = find()
    {
        *explanation = Explanation::Violated(violation);
    }
}

/// Replays the history on the model. A correct history needs only one replay. After a failure, further replays with
/// fewer constraints show whether the calls, the watches or the leases are to blame.
fn explain_parts(history: &HistoryIndex, coverages: &[Coverage], promises: &HashMap<LeaseKey, Micros>) -> Explanations {
    use Explanation::Explained;
    let no_promises = HashMap::new();
    let explain = |watches, promises| store::explain(history, Constraints { watches, promises });

    let everything = explain(coverages, promises);
    if matches!(everything, Explained) {
        return Explanations { calls: Explained, watches: Some(Explained), leases: Some(Explained) };
    }
    if coverages.is_empty() && promises.is_empty() {
        return Explanations { calls: everything, watches: None, leases: None };
    }
    let calls = explain(&[], &no_promises);
    if !matches!(calls, Explained) {
        return Explanations { calls, watches: None, leases: None };
    }
    let watches = explain(coverages, &no_promises);
    let leases = if matches!(watches, Explained) { everything } else { explain(&[], promises) };
    Explanations { calls, watches: Some(watches), leases: Some(leases) }
}

/// Turns the model's explanation into a check's conclusion. `success` is the summary of a pass. An `explanation` of
/// `None` means that the calls themselves fit no order.
pub(super) fn conclude(explanation: Option<Explanation>, success: String) -> Conclusion {
    match explanation {
        Some(Explanation::Explained) => Conclusion::Passed(success),
        Some(Explanation::Violated(violation)) => Conclusion::Failed(violation),
        Some(Explanation::Undecided(mut violation)) => {
            violation.summary = format!("too many unknown writes to decide whether {}", violation.summary);
            Conclusion::Doubtful(violation)
        }
        None => Conclusion::TooLittleEvidence(
            "judged only in part, as no order of the calls was found".to_owned(),
            Vec::new(),
        ),
    }
}
