//! The checks. Each is a pure function of the history, and returns `None` if it does not apply.
//!
//! A *safety* check fails if etcd did something wrong. That failure counts on any host, and in a history that was cut
//! short. A *liveness* check fails if something did not happen in time. That failure counts only if the lab worked.

mod api;
mod cluster_id;
mod durability;
mod enough_calls;
mod key_leases;
mod leases;
mod linearizability;
mod members_agree;
mod members_serve;
mod no_crash;
mod no_panic;
mod one_leader;
mod timing;
mod watches;

pub(crate) use api::lacks_evidence as api_lacks_evidence;
pub use no_panic::SECOND_PANIC;

use crate::crashes::Crash;
use crate::history::Micros;
use crate::index::{HistoryIndex, host, seconds};
use crate::judgement::{Check, CheckKind, Verdict};
use crate::measures::Measured;
use crate::store::Violation;

/// What a check concluded, before it is named and tied to a step.
enum Conclusion {
    /// With a summary.
    Passed(String),
    Failed(Violation),
    /// Inconclusive, with a summary and details.
    TooLittleEvidence(String, Vec<String>),
    /// Inconclusive: there seems to be a violation, but a slow host or a limit of the check could explain it.
    Doubtful(Violation),
}

/// False if there are no calls to judge, or if the history is malformed. Judging a malformed history could blame etcd
/// for the recorder's mistake.
fn can_judge_calls(history: &HistoryIndex) -> bool {
    history.format_error.is_none() && (history.header.workload || !history.calls.is_empty())
}

fn to_checks<const N: usize>(history: &HistoryIndex, conclusions: [(CheckKind, Option<Conclusion>); N]) -> Vec<Check> {
    conclusions
        .into_iter()
        .filter_map(|(name, conclusion)| Some(conclusion?.into_check(name.into_str(), history)))
        .collect()
}

/// Runs the safety checks that replay the history on a model of the store.
pub(crate) fn safety_by_model(history: &HistoryIndex) -> Vec<Check> {
    let model = if can_judge_calls(history) { linearizability::check(history) } else { Default::default() };
    to_checks(
        history,
        [
            (CheckKind::Linearizability, model.calls),
            (CheckKind::Watches, model.watches),
            (CheckKind::Leases, model.leases),
        ],
    )
}

/// Runs the other safety checks.
pub(crate) fn safety_without_model(history: &HistoryIndex) -> Vec<Check> {
    let conclusions = [
        (CheckKind::Durability, if can_judge_calls(history) { durability::check(history) } else { None }),
        (CheckKind::ClusterId, cluster_id::check(history)),
        (CheckKind::Api, api::check(history)),
        (CheckKind::MembersAgree, members_agree::check(history)),
        (CheckKind::OneLeader, one_leader::check(history)),
        (CheckKind::NoPanic, no_panic::check(history)),
    ];
    to_checks(history, conclusions)
}

/// Runs the liveness checks, which include the failed steps.
pub(crate) fn liveness(history: &HistoryIndex, measured: &Measured, crashes: &[Vec<Crash>]) -> Vec<Check> {
    let mut checks = timing::failed_steps(history);
    checks.extend(timing::held_by_timeouts(history));
    let conclusions = [
        (CheckKind::MembersServe, members_serve::check(history)),
        (CheckKind::NoCrash, no_crash::check(history, crashes)),
        (CheckKind::EnoughCalls, enough_calls::check(history)),
    ];
    checks.extend(to_checks(history, conclusions));
    checks.extend(timing::budgets(history, measured));
    checks
}

impl Conclusion {
    /// Returns a failure, or `Doubtful` if the host was starved between `from` and the violation.
    fn failed_unless_starved(history: &HistoryIndex, from: Micros, mut violation: Violation) -> Conclusion {
        match host::starvation(history, from, violation.at) {
            None => Conclusion::Failed(violation),
            Some(evidence) => {
                violation.summary = format!("{}; but {evidence}", violation.summary);
                Conclusion::Doubtful(violation)
            }
        }
    }

    fn into_check(self, name: &str, history: &HistoryIndex) -> Check {
        let check = |verdict, summary, counterexample| Check {
            name: name.to_owned(),
            verdict,
            code: None,
            measure: None,
            summary,
            counterexample,
            step: None,
            location: None,
            at: None,
            known_bug: None,
        };
        let (verdict, violation) = match self {
            Conclusion::Passed(summary) => return check(Verdict::Pass, summary, Vec::new()),
            Conclusion::TooLittleEvidence(summary, details) => return check(Verdict::Inconclusive, summary, details),
            Conclusion::Failed(violation) => (Verdict::Fail, violation),
            Conclusion::Doubtful(violation) => (Verdict::Inconclusive, violation),
        };
        let step = history.step_at(violation.at);
        Check {
            code: Some(violation.code),
            step: step.map(|step| step.number),
            location: step.map(|step| step.location.to_owned()),
            at: Some(seconds(violation.at)),
            ..check(verdict, violation.summary, violation.counterexample)
        }
    }
}
