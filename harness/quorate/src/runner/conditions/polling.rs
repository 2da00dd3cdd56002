//! Evaluates a step's conditions together: once, until they are true (`within`), or while they must stay true (`for`).

use super::evaluator::{Evaluator, Finding};
use anyhow::{Context, Result, anyhow};
use futures::future::try_join_all;
use quorate_lab::StepError;
use quorate_spec::{ConditionKind, Span};
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// The range of the pause between two evaluations during `within`.
const MIN_PAUSE: Duration = Duration::from_millis(25);
const MAX_PAUSE: Duration = Duration::from_millis(250);
/// The pause between two evaluations during `for`.
const HOLD_PAUSE: Duration = Duration::from_millis(100);
/// Once one of these conditions is `Wrong`, it cannot become true again, so `within` stops waiting.
const FINAL_WHEN_WRONG: [ConditionKind; 4] =
    [ConditionKind::Watch, ConditionKind::Lease, ConditionKind::Apiserver, ConditionKind::SameCluster];

/// One condition of the running step.
pub(super) struct ActiveCondition<'a> {
    pub kind: ConditionKind,
    pub evaluator: Evaluator<'a>,
}

/// An evaluation at which every condition was true.
#[derive(Clone)]
pub(super) struct Held {
    pub started: Instant,
    /// When the slowest condition was found true.
    pub at: Instant,
    pub slowest_kind: ConditionKind,
    pub slowest_expected: String,
    /// A condition that was true only because calls timed out, if there was one.
    pub true_by_timeouts: Option<ConditionKind>,
    /// The time after `at` during which the conditions were not evaluated. That time does not count towards `for`.
    pub unobserved: Duration,
}

/// An evaluation at which a condition was not true.
pub(super) struct Missed {
    pub started: Instant,
    pub error: StepError,
    /// True if waiting longer cannot help.
    is_final: bool,
}

/// The time within which the conditions must come true.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pub start: Instant,
    pub within: Duration,
    /// The conditions count as true only once they have stayed true for this long.
    pub steady: Option<Duration>,
    /// Whether the conditions are known to have been false from `start` until they were first found true.
    pub known_false_at_first: bool,
}

/// Evaluates all conditions at the same time. `timing`, such as " within 5s", is appended to a failure's "expected".
/// The outer `Result` is an error only if the lab broke.
pub(super) async fn evaluate_all(conditions: &[ActiveCondition<'_>], timing: &str) -> Result<Result<Held, Missed>> {
    let started = Instant::now();
    let findings = try_join_all(conditions.iter().map(|condition| condition.evaluator.evaluate())).await?;
    let mut findings: Vec<_> = conditions.iter().zip(findings).collect();
    // If several conditions are false, report one that a slow host cannot explain.
    findings.sort_by_key(|(_, finding)| !matches!(finding, Finding::Wrong(_)));
    let mut true_since = Vec::new();
    let mut true_by_timeouts = None;
    for (condition, finding) in findings {
        let kind = condition.kind;
        let failed = |saw, timed| {
            let expected = format!("{}{timing}", condition.evaluator.expected);
            StepError::Failed { check: kind.name(), expected, saw, timed }
        };
        let missed = |error, is_final| Ok(Err(Missed { started, error, is_final }));
        match finding {
            Finding::True(at) => true_since.push((condition, at)),
            Finding::TrueByTimeouts(at) => {
                true_since.push((condition, at));
                true_by_timeouts = Some(kind);
            }
            Finding::NotYet(saw) => return missed(failed(saw, true), false),
            Finding::Wrong(saw) => return missed(failed(saw, false), FINAL_WHEN_WRONG.contains(&kind)),
            Finding::Unknown(reason) => return missed(StepError::Broke(anyhow!(reason)), false),
        }
    }
    let (slowest, at) = true_since.into_iter().max_by_key(|(_, at)| *at).context("the expectation has no condition")?;
    Ok(Ok(Held {
        started,
        at,
        slowest_kind: slowest.kind,
        slowest_expected: slowest.evaluator.expected.clone(),
        true_by_timeouts,
        unobserved: Duration::ZERO,
    }))
}

/// Waits until the conditions are true and steady, and returns the first evaluation of that unbroken period. An
/// evaluation that starts before the deadline may finish after it, because each call has a timeout of its own.
pub(super) async fn wait_until_true(
    conditions: &[ActiveCondition<'_>],
    mut deadline: Deadline,
) -> Result<Held, StepError> {
    let Deadline { start, within, steady, .. } = deadline;
    let timing = match steady {
        Some(steady) => format!(" within {within:?}, steady for {steady:?}"),
        None => format!(" within {within:?}"),
    };
    // The pause is a hundredth of the time so far, so a long wait costs less and its measure is still accurate to 1%.
    let pause = || sleep((start.elapsed() / 100).clamp(MIN_PAUSE, MAX_PAUSE));
    // `steady` counts from the end of that first evaluation, as no condition is evaluated again while a slow one lasts.
    let mut first_held: Option<(Held, Instant)> = None;
    loop {
        match evaluate_all(conditions, &timing).await? {
            Ok(held) => {
                let (first, steady_since) = first_held.get_or_insert((held.clone(), Instant::now()));
                if first.at > start + within {
                    return Err(came_true_too_late(first, deadline, &timing));
                }
                if held.at.saturating_duration_since(*steady_since) >= steady.unwrap_or_default() {
                    return Ok(first.clone());
                }
                pause().await;
            }
            Err(missed) if missed.is_final => return Err(missed.error),
            Err(missed) => {
                pause().await;
                if start.elapsed() > within {
                    return Err(missed.error);
                }
                first_held = None;
                deadline.known_false_at_first = true;
            }
        }
    }
}

/// Returns a failure, unless the very first evaluation started after the deadline. In that case the conditions may have
/// been true in time, so the run is inconclusive.
fn came_true_too_late(held: &Held, deadline: Deadline, timing: &str) -> StepError {
    let within = deadline.within;
    let unobserved = held.started - deadline.start;
    if !deadline.known_false_at_first && unobserved > within {
        return StepError::Broke(anyhow!(
            "the condition is true, but Quorate cannot tell whether it came true within {within:?}, because the \
             previous step took {unobserved:.2?} of that time"
        ));
    }
    StepError::Failed {
        check: held.slowest_kind.name(),
        expected: format!("{}{timing}", held.slowest_expected),
        saw: format!("it only after {:.2?}", held.at - deadline.start),
        timed: true,
    }
}

/// Evaluates the conditions until they have been true for `hold` after `since`. The outer `Result` is an error only
/// if the lab broke.
pub(super) async fn stay_true(
    conditions: &[ActiveCondition<'_>],
    since: Instant,
    hold: Span,
) -> Result<Result<(), Missed>> {
    let mut held_for = Duration::ZERO;
    while held_for < hold.0 {
        sleep(HOLD_PAUSE).await;
        match evaluate_all(conditions, &format!(" for {hold}, which held for {held_for:.1?}")).await? {
            Ok(held) => held_for = held.at.duration_since(since),
            Err(missed) => return Ok(Err(missed)),
        }
    }
    Ok(Ok(()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    #[tokio::test]
    async fn one_slow_evaluation_does_not_count_as_steady() {
        let steady = Duration::from_millis(300);
        let evaluations = Cell::new(0_u32);
        let evaluate = || async {
            let began = Instant::now();
            Ok(match evaluations.replace(evaluations.get() + 1) {
                0 => {
                    sleep(steady).await;
                    Finding::True(began)
                }
                // This was true as the first evaluation ended.
                1 => Finding::True(began - MIN_PAUSE),
                _ => Finding::Wrong("it end".to_owned()),
            })
        };
        let conditions =
            [ActiveCondition { kind: ConditionKind::Apiserver, evaluator: Evaluator::new("it", evaluate) }];
        let within = Duration::from_mins(1);
        let deadline = Deadline { start: Instant::now(), within, steady: Some(steady), known_false_at_first: false };
        assert!(wait_until_true(&conditions, deadline).await.is_err());
    }
}
