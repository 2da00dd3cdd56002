//! Runs the checks, and combines them into one verdict.

mod architecture;
mod forced_cluster;
mod lab_problem;
mod lost_synced_writes;
mod must_fail;
mod other_panics;
mod soak;

pub use soak::judge_file;

use crate::crashes::Crash;
use crate::history::{Event, History, StepOutcome};
use crate::index::{HistoryIndex, count, host, seconds};
use crate::judgement::{CHECKS, Check, CheckKind, FailureCode, Judgement, Verdict};
use crate::{causes, checks, crashes, measures};
use lab_problem::LabProblem;
use std::collections::BTreeSet;

/// Runs every check that applies, takes the measures, and names the causes of a failure.
pub fn judge(history: &History) -> Judgement {
    let history = &HistoryIndex::new(history);
    // The checks that use the model of the store take longest, so everything else runs on a second thread.
    let (mut safety, measured) = std::thread::scope(|scope| {
        let second_thread = scope.spawn(|| (measures::take(history), checks::safety_without_model(history)));
        let mut safety = checks::safety_by_model(history);
        let (measured, other_safety) = second_thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        safety.extend(other_safety);
        (safety, measured)
    });
    safety.sort_by_key(|check| CHECKS.iter().position(|name| *name == check.name));
    let lab_problem = lab_problem::earliest(history);
    let crashes = crashes::by_member(history);
    let liveness = checks::liveness(history, &measured, &crashes);
    let decision = decide(history, lab_problem.as_ref(), &crashes, safety, liveness);
    let causes = match decision.verdict {
        Verdict::Fail => causes::of_failure(history, &measured, &decision.checks),
        _ => Vec::new(),
    };
    let also_inconclusive =
        decision.verdict == Verdict::Fail && is_also_inconclusive(history, lab_problem.as_ref(), &decision.checks);
    let Decision { verdict, reason, checks, .. } = must_fail::apply(decision, history, &causes);
    Judgement {
        verdict,
        reason,
        measures: measured.worst(),
        not_recovered: measured.not_recovered(),
        checks,
        recoveries: measured.recoveries,
        causes,
        slow_host: host::slow_host(history),
        tested_less: history.observations.iter().any(|record| matches!(record.event, Event::TestedLess { .. })),
        also_inconclusive: also_inconclusive && verdict == Verdict::Fail,
        soak: None,
    }
}

struct Decision {
    verdict: Verdict,
    reason: Option<String>,
    checks: Vec<Check>,
    /// The names of the safety checks that failed.
    violations: Vec<String>,
}

fn decide(
    history: &HistoryIndex,
    lab_problem: Option<&LabProblem>,
    crashes: &[Vec<Crash>],
    mut safety: Vec<Check>,
    mut liveness: Vec<Check>,
) -> Decision {
    if let Some(problem) = lab_problem {
        excuse_failures(history, &mut liveness, problem);
    }
    excuse_budgets_after_missed_heal(history, &mut liveness);
    excuse_lease_times_after_end_of_log(history, &mut safety);
    forced_cluster::excuse_failures(history, &mut safety);
    lost_synced_writes::excuse_failures(history, safety.iter_mut().chain(&mut liveness));
    let failed_safety = safety.iter().filter(|check| check.verdict == Verdict::Fail);
    let violations = failed_safety.map(|check| check.name.clone()).collect();
    let checks = [safety, liveness].concat();
    if let Some(reason) = first_with(&checks, Verdict::Fail) {
        return Decision { verdict: Verdict::Fail, reason: Some(reason), checks, violations };
    }
    if let Some((verdict, reason)) = why_not_run(history) {
        return Decision { verdict, reason: Some(reason), checks: Vec::new(), violations };
    }
    match doubt(history, lab_problem, &checks) {
        Some(reason) => Decision { verdict: Verdict::Inconclusive, reason: Some(reason), checks, violations },
        None => Decision { verdict: Verdict::Pass, reason: caveats(history, crashes), checks, violations },
    }
}

fn first_with(checks: &[Check], verdict: Verdict) -> Option<String> {
    let check = checks.iter().find(|check| check.verdict == verdict)?;
    Some(format!("{}: {}", check.name, check.summary))
}

/// Whether a failed run would be inconclusive if its failed checks were ignored. A failed step keeps the later steps from
/// running, and a failure of `api` takes the place of that check's own doubt.
fn is_also_inconclusive(history: &HistoryIndex, lab_problem: Option<&LabProblem>, checks: &[Check]) -> bool {
    let api_failed = checks.iter().any(|check| check.is(CheckKind::Api) && check.verdict == Verdict::Fail);
    history.steps.iter().any(|step| step.has_failed())
        || doubt(history, lab_problem, checks).is_some()
        || (api_failed && checks::api_lacks_evidence(history))
}

/// Returns why the run cannot pass, apart from any check that failed.
fn doubt(history: &HistoryIndex, lab_problem: Option<&LabProblem>, checks: &[Check]) -> Option<String> {
    lab_problem
        .map(|problem| problem.description.clone())
        .or_else(|| first_with(checks, Verdict::Inconclusive))
        .or_else(|| temporary_etcd(history))
        .or_else(|| nothing_tested(history))
        .or_else(|| tested_less(history))
}

/// Makes the failed liveness checks inconclusive, except for steps that failed before the lab's problem began.
fn excuse_failures(history: &HistoryIndex, liveness: &mut [Check], problem: &LabProblem) {
    let is_earlier_step = |check: &Check| {
        history.steps.iter().any(|step| match step.ended {
            Some((at, StepOutcome::Failed { check: name, .. })) => {
                at < problem.since && *name == check.name && check.at == Some(seconds(at))
            }
            _ => false,
        })
    };
    for check in liveness.iter_mut().filter(|check| check.verdict == Verdict::Fail && !is_earlier_step(check)) {
        check.verdict = Verdict::Inconclusive;
        check.counterexample.push(format!("This does not count, as {}.", problem.description));
    }
}

fn excuse_budgets_after_missed_heal(history: &HistoryIndex, liveness: &mut [Check]) {
    let Some((missed_at, how)) = history.missed_heal() else { return };
    let limits = [CheckKind::Budget.into_str(), CheckKind::EnoughCalls.into_str()];
    let is_later_limit = |check: &Check| limits.contains(&&*check.name) && check.at > Some(seconds(missed_at));
    for check in liveness.iter_mut().filter(|check| check.verdict == Verdict::Fail && is_later_limit(check)) {
        check.verdict = Verdict::Inconclusive;
        check.summary += &format!(", but {how}");
    }
}

/// How long a lease may live depends on the election timeout, which only the lost part of a member's log might show.
fn excuse_lease_times_after_end_of_log(history: &HistoryIndex, safety: &mut [Check]) {
    let Some(end) = history.logs_cut_short().find(|end| end.is_of_member) else { return };
    let is_too_long =
        |check: &Check| matches!(check.code, Some(FailureCode::LeaseTtlTooLong | FailureCode::LeaseNotExpired));
    for check in safety.iter_mut().filter(|check| is_too_long(check) && check.at >= Some(seconds(end.at))) {
        check.verdict = Verdict::Inconclusive;
        check.summary += &format!(", but {}", end.description);
    }
}

/// Returns the verdict and the reason if the scenario was skipped, or was refused because it could test nothing.
fn why_not_run(history: &HistoryIndex) -> Option<(Verdict, String)> {
    let events = || history.observations.iter().map(|record| &record.event);
    let skipped = events().find_map(|event| match event {
        Event::Skipped { reason } => Some((Verdict::Skipped, reason.clone())),
        _ => None,
    });
    let ineffective = events().find_map(|event| match event {
        Event::Ineffective { reason } => Some((Verdict::Inconclusive, reason.clone())),
        _ => None,
    });
    skipped.or(ineffective)
}

fn temporary_etcd(history: &HistoryIndex) -> Option<String> {
    history.observations.iter().find_map(|record| match &record.event {
        Event::TemporaryEtcd { how } => Some(how.clone()),
        _ => None,
    })
}

fn nothing_tested(history: &HistoryIndex) -> Option<String> {
    let tested_something = history.header.workload || history.steps.iter().any(|step| step.ended.is_some());
    (!tested_something).then(|| "nothing was tested: there was no workload, and no step finished".to_owned())
}

/// The part that was not tested might have failed, so only the user can accept the rest as a pass.
fn tested_less(history: &HistoryIndex) -> Option<String> {
    let ways = history.observations.iter().filter_map(|record| match &record.event {
        Event::TestedLess { how } => Some(how.as_str()),
        _ => None,
    });
    let ways = Vec::from_iter(BTreeSet::from_iter(ways)).join("; ");
    (!ways.is_empty() && !history.header.allows_partial)
        .then(|| format!("nothing failed, but {ways}. To accept that as a pass, run with `--allow-partial`"))
}

/// Returns the ways in which a pass tested less than the scenario describes, and then the crashes and panics that it survived.
fn caveats(history: &HistoryIndex, crashes: &[Vec<Crash>]) -> Option<String> {
    let caveats: BTreeSet<&str> = history
        .observations
        .iter()
        .filter_map(|record| match &record.event {
            Event::StayedDown if history.stayed_down() => {
                Some("the cluster stayed down, so its data was not read back")
            }
            Event::StartedEmpty => Some("the cluster was created again as a new one, without its old data"),
            Event::TestedLess { how } | Event::Caveat { how } | Event::MissedHeal { how } => Some(how.as_str()),
            _ => None,
        })
        .collect();
    let caveats = caveats
        .into_iter()
        .map(str::to_owned)
        .chain(history.logs_cut_short().map(|end| end.description))
        .chain(lost_synced_writes::describe(history))
        .chain(history.forced_clusters().map(|(member, dropped)| {
            format!("forcing a new cluster from {member} dropped {}", count(dropped, "acknowledged write"))
        }))
        .chain(crashes::describe(history, crashes))
        .chain(other_panics::describe(history));
    let text = Vec::from_iter(caveats).join("; ");
    (!text.is_empty()).then_some(text)
}
