//! The verdict on a scenario with `must-fail`, which passes only by failing in the declared way.

use super::Decision;
use crate::history::{Micros, MustFail};
use crate::index::{HistoryIndex, seconds};
use crate::judgement::CheckKind;
use crate::{CHECKS, Cause, Check, Verdict};

/// Where in the run a failure has to be, to count as the declared one.
enum Place {
    Anywhere,
    Step(usize),
    /// At or after this moment. `None` means that the run stopped before it came.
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
            // A check of the whole run, such as `durability`, may see the damage only after the step that did it.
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
            // Steps in Rust are not known in advance, so only the history has their faults.
            (None, Some(fault)) => {
                Self::From { moment: Some(fault.injected), description: format!("the first fault (`{}`)", fault.kind) }
            }
            (None, None) => Self::Anywhere,
        }
    }

    /// Returns where the failure was instead, or `None` if it is in this place.
    fn mismatch(&self, failure: &Check) -> Option<String> {
        match self {
            Self::Anywhere => None,
            Self::Step(step) => (failure.step != Some(*step)).then(|| format!("outside step {step}")),
            Self::From { moment, description } => {
                let is_late_enough = moment.is_some_and(|moment| failure.at.is_none_or(|at| at >= seconds(moment)));
                (!is_late_enough).then(|| format!("before {description}"))
            }
        }
    }
}

/// Such as " at `quorum` with cause `majority-down`".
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

impl Decision {
    /// Turns the verdict around if the scenario is a reproduction. The checks stay as they are.
    pub fn against(self, history: &HistoryIndex, causes: &[Cause]) -> Decision {
        let Some(must_fail) = &history.header.must_fail else { return self };
        if let Some(doubted) = self.doubted_failure(must_fail) {
            let reason = Some(format!("{}: {}", doubted.name, doubted.summary));
            return Decision { verdict: Verdict::Inconclusive, reason, ..self };
        }
        let declared = describe(must_fail);
        let outcome = match self.verdict {
            Verdict::Inconclusive | Verdict::Skipped => return self,
            Verdict::Pass => Err("it passed".to_owned()),
            Verdict::Fail => self.declared_failure(must_fail, &Place::of(must_fail, history), causes),
        };
        let (verdict, reason) = match outcome {
            Ok(failure) => (Verdict::Pass, format!("failed as declared{declared}: {}", failure.summary)),
            Err(instead) => (Verdict::Fail, format!("it had to fail{declared}, but {instead}")),
        };
        Decision { verdict, reason: Some(reason), ..self }
    }

    /// Returns the declared check if it failed but a starved host or a broken lab may be why, while a consequence of the
    /// same failure, such as `members-serve`, failed the run. That is neither a reproduction nor another failure.
    fn doubted_failure(&self, must_fail: &MustFail) -> Option<&Check> {
        let has_undeclared_violation = self.violations.iter().any(|name| !must_fail.also.contains(name));
        let mut named = self.checks.iter().filter(|check| must_fail.check.as_ref() == Some(&check.name));
        let has_failed = named.clone().any(|check| check.verdict == Verdict::Fail);
        if self.verdict != Verdict::Fail || has_failed || has_undeclared_violation {
            return None;
        }
        named.find(|check| check.verdict == Verdict::Inconclusive && check.at.is_some())
    }

    /// Returns the failed check that meets `must_fail`, or else what happened instead.
    fn declared_failure(&self, must_fail: &MustFail, place: &Place, causes: &[Cause]) -> Result<&Check, String> {
        let failed_otherwise = || {
            let cause = causes.first().map_or("no known cause".to_owned(), |cause| format!("cause `{}`", cause.name));
            format!("it failed with {cause} at {}", self.reason.as_deref().unwrap_or_default())
        };
        let candidates = Vec::from_iter(self.checks.iter().filter(|check| looks_as_declared(check, must_fail)));
        let in_place = candidates.iter().find(|check| place.mismatch(check).is_none());
        let failure = *in_place.or(candidates.first()).ok_or_else(failed_otherwise)?;
        if let Some(elsewhere) = place.mismatch(failure) {
            return Err(format!("it failed {elsewhere}, at {}: {}", failure.name, failure.summary));
        }

        let is_undeclared = |name: &&String| **name != failure.name && !must_fail.also.contains(name);
        if let Some(other) = self.violations.iter().find(is_undeclared) {
            return Err(format!("it broke `{other}` too"));
        }
        let is_found = |name: &String| causes.iter().any(|cause| cause.name == *name);
        if let Some(cause) = must_fail.not_cause.as_ref().filter(|cause| is_found(cause)) {
            return Err(format!("`{cause}` is among its causes"));
        }
        if !must_fail.cause.as_ref().is_none_or(is_found) {
            return Err(failed_otherwise());
        }
        if failure.is(CheckKind::SetUp) && must_fail.says.is_none() && must_fail.cause.is_none() {
            return Err("a failed set-up counts only with `says` or `cause`".to_owned());
        }
        Ok(failure)
    }
}
