//! The verdict on a scenario with `must-fail`, which passes only by failing in the declared way.

use super::Decision;
use crate::history::Cause;
use crate::history::{Micros, MustFail};
use crate::index::{HistoryIndex, seconds};
use crate::judgement::CHECKS;
use crate::judgement::Check;
use crate::judgement::CheckKind;
use crate::judgement::FailureCode;
use crate::judgement::Verdict;

/// Where in the run a failure has to be, to count as the declared one.
enum Place {
    Anywhere,
    /// The scenario is written in Rust, and injected no fault. If a failed step ended it early, a later step might have
    /// been its first fault.
    AfterUnknownFault,
    Step(usize),
    /// At or after `moment`. A `moment` of `None` means that the run stopped before reaching the step that
    /// `description` names.
    From {
        moment: Option<Micros>,
        description: String,
    },
}

impl Place {
    fn of(must_fail: &MustFail, history: &HistoryIndex) -> Self {
        let start_of = |number: usize| history.steps.iter().find(|step| step.number == number).map(|step| step.started);
        let check = must_fail.check.as_deref();
        if let Some(step) = must_fail.step {
            // A check of the whole run, such as `durability`, may see the damage only after the step that caused the
            // damage.
            return match check.is_some_and(|check| CHECKS.contains(&check)) {
                true => Self::From { moment: start_of(step), description: format!("step {step}") },
                false => Self::Step(step),
            };
        }
        if check.and_then(CheckKind::of) == Some(CheckKind::SetUp) {
            return Self::Anywhere;
        }
        match (must_fail.first_fault, history.faults.first()) {
            (Some(step), _) => {
                Self::From { moment: start_of(step), description: format!("the first fault (step {step})") }
            }
            // The steps of a scenario in Rust are not known in advance, so the header has no `first_fault`.
            (None, Some(fault)) => {
                Self::From { moment: Some(fault.injected), description: format!("the first fault (`{}`)", fault.kind) }
            }
            (None, None) if must_fail.has_rust_steps => Self::AfterUnknownFault,
            (None, None) => Self::Anywhere,
        }
    }

    /// Returns where the failure was instead, or `None` if it is in this place.
    fn mismatch(&self, failure: &Check) -> Option<String> {
        match self {
            Self::Anywhere | Self::AfterUnknownFault => None,
            Self::Step(step) => (failure.step != Some(*step)).then(|| format!("outside step {step}")),
            Self::From { moment, description } => {
                let is_late_enough = moment.is_some_and(|moment| failure.at.is_none_or(|at| at >= seconds(moment)));
                (!is_late_enough).then(|| format!("before {description}"))
            }
        }
    }
}

/// Returns a phrase such as " at `quorum` with cause `majority-down`".
fn describe(must_fail: &MustFail) -> String {
    let parts = [
        must_fail.check.as_ref().map(|check| format!(" at `{check}`")),
        must_fail.step.map(|step| format!(" (step {step})")),
        must_fail.cause.as_ref().map(|cause| format!(" with cause `{cause}`")),
        must_fail.not_cause.as_ref().map(|cause| format!(" without cause `{cause}`")),
        must_fail.says.as_ref().map(|text| format!(" saying `{text}`")),
    ];
    parts.into_iter().flatten().collect()
}

/// Whether the check failed, and has the declared name and words.
fn looks_as_declared(check: &Check, must_fail: &MustFail) -> bool {
    let says =
        |text: &String| [&check.summary].into_iter().chain(&check.counterexample).any(|line| line.contains(text));
    check.verdict == Verdict::Fail
        && must_fail.check.as_ref().is_none_or(|name| check.name == *name)
        && must_fail.says.as_ref().is_none_or(says)
}

/// If the scenario has `must-fail`, turns the declared failure into a pass, and any other pass or failure into a
/// failure. The checks keep their own verdicts.
pub(super) fn apply(decision: Decision, history: &HistoryIndex, causes: &[Cause]) -> Decision {
    let Some(must_fail) = &history.header.must_fail else { return decision };
    if let Some(doubted) = doubted_failure(&decision, must_fail) {
        let reason = Some(format!("{}: {}", doubted.name, doubted.summary));
        return Decision { verdict: Verdict::Inconclusive, reason, ..decision };
    }
    if let Some(why) = missing_log(&decision, must_fail, history) {
        let failure = decision.reason.as_deref().unwrap_or_default();
        let reason = Some(format!("the failure cannot be compared with `must-fail`, because {why} ({failure})"));
        return Decision { verdict: Verdict::Inconclusive, reason, ..decision };
    }
    let declared = describe(must_fail);
    let place = Place::of(must_fail, history);
    let outcome = match decision.verdict {
        Verdict::Inconclusive | Verdict::Skipped => return decision,
        Verdict::Pass => Err("it passed".to_owned()),
        Verdict::Fail => declared_failure(&decision, must_fail, &place, causes),
    };
    let stopped_before_fault = failed_step(&decision).filter(|_| matches!(place, Place::AfterUnknownFault));
    match outcome {
        Ok(failure) if let Some(step) = stopped_before_fault => {
            let reason = Some(format!(
                "step {step} failed before the Rust code injected any fault; if that is the failure to reproduce, add \
                 `step: {step}` to `must-fail` ({}: {})",
                failure.name, failure.summary
            ));
            Decision { verdict: Verdict::Inconclusive, reason, ..decision }
        }
        Ok(_) if let Some(how) = super::temporary_etcd(history) => {
            Decision { verdict: Verdict::Inconclusive, reason: Some(how), ..decision }
        }
        Ok(failure) => {
            let reason = Some(format!("failed as declared{declared}: {}", failure.summary));
            Decision { verdict: Verdict::Pass, reason, ..decision }
        }
        Err(instead) => {
            let reason = Some(format!("it had to fail{declared}, but {instead}"));
            Decision { verdict: Verdict::Fail, reason, ..decision }
        }
    }
}

/// Describes a log that was cut short, if its lost lines could change whether a failure is the declared one. A member's
/// log can hold a panic, and any log can hold a cause.
fn missing_log(decision: &Decision, must_fail: &MustFail, history: &HistoryIndex) -> Option<String> {
    let is_undeclared =
        |name: &String| must_fail.check.as_ref().is_some_and(|check| check != name) && !must_fail.also.contains(name);
    if decision.verdict != Verdict::Fail || decision.violations.iter().any(is_undeclared) {
        return None;
    }
    let names_cause = must_fail.cause.is_some() || must_fail.not_cause.is_some();
    history.logs_cut_short().find(|end| names_cause || end.is_of_member).map(|end| end.description)
}

/// Returns the number of the first step that failed. The set-up does not count.
fn failed_step(decision: &Decision) -> Option<usize> {
    let is_step = |check: &&Check| check.code == Some(FailureCode::StepFailed) && !check.is(CheckKind::SetUp);
    decision.checks.iter().find(is_step)?.step
}

/// Returns the check that `must_fail` names, if that check found a violation and was then made inconclusive by a
/// starved host or a broken lab. The run may still have failed on a consequence of the violation, such as
/// `members-serve`. Such a run neither reproduces the declared failure nor shows a different one.
fn doubted_failure<'a>(decision: &'a Decision, must_fail: &MustFail) -> Option<&'a Check> {
    let has_undeclared_violation = decision.violations.iter().any(|name| !must_fail.also.contains(name));
    let mut declared = decision.checks.iter().filter(|check| must_fail.check.as_ref() == Some(&check.name));
    let has_failed = declared.clone().any(|check| check.verdict == Verdict::Fail);
    if decision.verdict != Verdict::Fail || has_failed || has_undeclared_violation {
        return None;
    }
    declared.find(|check| check.verdict == Verdict::Inconclusive && check.at.is_some())
}

/// Returns the failed check that meets `must_fail`, or else what happened instead.
fn declared_failure<'a>(
    decision: &'a Decision,
    must_fail: &MustFail,
    place: &Place,
    causes: &[Cause],
) -> Result<&'a Check, String> {
    let failed_otherwise = || {
        let cause = causes.first().map_or("no known cause".to_owned(), |cause| format!("cause `{}`", cause.name));
        format!("it failed with {cause} at {}", decision.reason.as_deref().unwrap_or_default())
    };
    let candidates = Vec::from_iter(decision.checks.iter().filter(|check| looks_as_declared(check, must_fail)));
    let in_place = candidates.iter().find(|check| place.mismatch(check).is_none());
    let failure = *in_place.or(candidates.first()).ok_or_else(failed_otherwise)?;
    if let Some(elsewhere) = place.mismatch(failure) {
        return Err(format!("it failed {elsewhere}, at {}: {}", failure.name, failure.summary));
    }

    let is_undeclared = |name: &&String| **name != failure.name && !must_fail.also.contains(name);
    if let Some(other) = decision.violations.iter().find(is_undeclared) {
        return Err(format!("it broke `{other}` too"));
    }
    let is_found = |name: &String| causes.iter().any(|cause| cause.name == *name);
    if let Some(cause) = must_fail.not_cause.as_ref().filter(|cause| is_found(cause)) {
        return Err(format!("`{cause}` is among its causes"));
    }
    let explains = |cause: &&Cause| must_fail.check.is_none() || cause.checks.contains(&failure.name);
    if must_fail.cause.as_ref().is_some_and(|name| !causes.iter().filter(explains).any(|cause| cause.name == *name)) {
        return Err(failed_otherwise());
    }
    if failure.is(CheckKind::SetUp) && must_fail.says.is_none() && must_fail.cause.is_none() {
        return Err("a failed set-up counts only with `says` or `cause`".to_owned());
    }
    Ok(failure)
}
