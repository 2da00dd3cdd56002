//! The checks. Each is a pure function of the run, and gives nothing where it does not apply.

mod cluster_id;
mod durability;
mod enough_calls;
mod leases;
mod linearizability;
mod members_agree;
mod members_serve;
mod no_panic;
mod one_leader;
mod timing;
mod watches;

use crate::history::Micros;
use crate::index::{HistoryIndex, seconds};
use crate::judgement::CheckKind;
use crate::measures::Measured;
use crate::store::Violation;
use crate::{Check, Verdict};

/// What a check concluded, before it is named and tied to a step.
enum Conclusion {
    Holds(String),
    Broken(Violation),
    /// The history has too little to tell.
    Unsure(String, Vec<String>),
    /// It looks broken, but that may be the host's doing or the checker's.
    Suspect(Violation),
}

/// Calls that contradict the format could be blamed on etcd unjustly.
fn has_sound_calls(history: &HistoryIndex) -> bool {
    history.format_error.is_none() && (history.header.workload || !history.calls.is_empty())
}

fn named<const N: usize>(history: &HistoryIndex, conclusions: [(CheckKind, Option<Conclusion>); N]) -> Vec<Check> {
    conclusions.into_iter().filter_map(|(name, conclusion)| Some(conclusion?.named(name.into_str(), history))).collect()
}

/// The safety checks that replay the history on a model of the store. A safety check's failure counts on any host and
/// in any part of a history.
pub(crate) fn by_model(history: &HistoryIndex) -> Vec<Check> {
    let model = if has_sound_calls(history) { linearizability::check(history) } else { Default::default() };
    named(
        history,
        [
            (CheckKind::Linearizability, model.calls),
            (CheckKind::Watches, model.watches),
            (CheckKind::Leases, model.leases),
        ],
    )
}

/// The other safety checks.
pub(crate) fn direct(history: &HistoryIndex) -> Vec<Check> {
    let conclusions = [
        (CheckKind::Durability, if has_sound_calls(history) { durability::check(history) } else { None }),
        (CheckKind::ClusterId, cluster_id::check(history)),
        (CheckKind::MembersAgree, members_agree::check(history)),
        (CheckKind::OneLeader, one_leader::check(history)),
        (CheckKind::NoPanic, no_panic::check(history)),
    ];
    named(history, conclusions)
}

/// The checks that mean something only if the lab worked.
pub(crate) fn liveness(history: &HistoryIndex, measured: &Measured) -> Vec<Check> {
    let mut checks = timing::failed_steps(history);
    checks.extend(timing::held_by_timeouts(history));
    checks.extend(
        members_serve::check(history).map(|conclusion| conclusion.named(CheckKind::MembersServe.into_str(), history)),
    );
    checks.extend(
        enough_calls::check(history).map(|conclusion| conclusion.named(CheckKind::EnoughCalls.into_str(), history)),
    );
    checks.extend(timing::budgets(history, measured));
    checks
}

impl Conclusion {
    /// A failure that a starved host between these moments would excuse.
    fn slow(history: &HistoryIndex, from: Micros, mut violation: Violation) -> Conclusion {
        match history.starvation(from, violation.at) {
            None => Conclusion::Broken(violation),
            Some(evidence) => {
                violation.summary = format!("{}; but {evidence}", violation.summary);
                Conclusion::Suspect(violation)
            }
        }
    }

    fn named(self, name: &str, history: &HistoryIndex) -> Check {
        let code = match &self {
            Conclusion::Broken(violation) | Conclusion::Suspect(violation) => Some(violation.code),
            Conclusion::Holds(_) | Conclusion::Unsure(..) => None,
        };
        let (verdict, summary, counterexample, at) = match self {
            Conclusion::Holds(summary) => (Verdict::Pass, summary, Vec::new(), None),
            Conclusion::Unsure(summary, details) => (Verdict::Inconclusive, summary, details, None),
            Conclusion::Broken(found) => (Verdict::Fail, found.summary, found.counterexample, Some(found.at)),
            Conclusion::Suspect(found) => (Verdict::Inconclusive, found.summary, found.counterexample, Some(found.at)),
        };
        let step = at.and_then(|at| history.step_at(at));
        Check {
            name: name.to_owned(),
            verdict,
            code,
            measure: None,
            summary,
            counterexample,
            step: step.map(|step| step.number),
            location: step.map(|step| step.location.to_owned()),
            at: at.map(seconds),
        }
    }
}
