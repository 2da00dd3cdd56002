//! Looking at conditions: once, until they are true, and for as long as they must stay so.

use anyhow::{Result, anyhow};
use futures::future::{LocalBoxFuture, try_join_all};
use quorate_lab::StepError;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const LOOK_EVERY: Duration = Duration::from_millis(25);
/// The conditions that stay wrong once they are, however long one waits.
const BEYOND_MENDING: [&str; 4] = ["watch", "lease", "apiserver", "same-cluster"];

/// What one look at a condition found.
pub(super) enum Found {
    /// It was true at this moment. That can be well before the look ends, as silence takes time to hear.
    True(Instant),
    /// The same, but only because calls timed out, which a starved host could explain.
    TrueByTimeouts(Instant),
    /// What was seen instead, which a slow host could explain.
    NotYet(String),
    /// What was seen instead, which it could not.
    Wrong(String),
    /// Why the harness cannot tell whether it is true.
    Unknown(String),
}

impl Found {
    pub fn unless(saw: Option<String>) -> Self {
        saw.map_or_else(|| Self::True(Instant::now()), Self::NotYet)
    }
}

/// One condition of an expectation. An error from a look is the lab's.
pub(super) struct Condition<'a> {
    check: &'static str,
    expected: String,
    look: Box<dyn Fn() -> LocalBoxFuture<'a, Result<Found>> + 'a>,
}

impl<'a> Condition<'a> {
    pub fn new<F: Future<Output = Result<Found>> + 'a>(
        check: &'static str,
        expected: impl Into<String>,
        look: impl Fn() -> F + 'a,
    ) -> Self {
        Self { check, expected: expected.into(), look: Box::new(move || Box::pin(look())) }
    }
}

/// A look at which every condition was true.
#[derive(Clone)]
pub(super) struct Held {
    pub began: Instant,
    /// When the last of the conditions was true, with that condition's name and what it expects.
    pub at: Instant,
    check: &'static str,
    expected: String,
    /// A condition that was true only because calls timed out.
    pub by_timeouts: Option<&'static str>,
    /// The time since then in which nothing looked at the conditions. It does not count towards `for`.
    pub unwatched: Duration,
}

impl Held {
    pub fn unwatched_for(self, unwatched: Duration) -> Self {
        Self { unwatched, ..self }
    }
}

/// A look at which some condition was not true.
pub(super) struct Missed {
    pub began: Instant,
    pub stop: StepError,
}

/// Looks at all conditions at once. `when` ends a failure's "expected". The outer error is the lab's.
pub(super) async fn once(conditions: &[Condition<'_>], when: &str) -> Result<Result<Held, Missed>> {
    let began = Instant::now();
    let findings = try_join_all(conditions.iter().map(|condition| (condition.look)())).await?;
    let mut findings: Vec<_> = conditions.iter().zip(findings).collect();
    findings.sort_by_key(|(_, found)| !matches!(found, Found::Wrong(_)));
    let mut latest: Option<(&Condition, Instant)> = None;
    let mut by_timeouts = None;
    for (condition, found) in findings {
        let expected = format!("{}{when}", condition.expected);
        let check = condition.check;
        let missed = |stop| Ok(Err(Missed { began, stop }));
        let at = match found {
            Found::True(at) => at,
            Found::TrueByTimeouts(at) => {
                by_timeouts = Some(check);
                at
            }
            Found::NotYet(saw) => return missed(StepError::Failed { check, expected, saw, timed: true }),
            Found::Wrong(saw) => return missed(StepError::Failed { check, expected, saw, timed: false }),
            Found::Unknown(why) => return missed(StepError::Broke(anyhow!(why))),
        };
        if latest.is_none_or(|(_, latest)| latest <= at) {
            latest = Some((condition, at));
        }
    }
    let (last, at) = latest.ok_or_else(|| anyhow!("the expectation has no condition"))?;
    Ok(Ok(Held {
        began,
        at,
        check: last.check,
        expected: last.expected.clone(),
        by_timeouts,
        unwatched: Duration::ZERO,
    }))
}

/// The time that conditions have to come true.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    pub start: Instant,
    pub within: Duration,
    /// They have come true only once they have stayed so for this long.
    pub steady: Option<Duration>,
    /// Whether the conditions are known to have been false from `start` until the first look.
    pub were_false: bool,
}

/// Returns the first look of those at which the conditions stayed true. A look that starts in time may finish, as each
/// has time limits of its own.
pub(super) async fn eventually(conditions: &[Condition<'_>], deadline: Deadline) -> Result<Held, StepError> {
    let Deadline { start, within, steady, mut were_false } = deadline;
    let steadily = steady.map_or(String::new(), |steady| format!(", steady for {steady:?}"));
    let when = format!(" within {within:?}{steadily}");
    let mut first_true: Option<Held> = None;
    loop {
        let miss = match once(conditions, &when).await? {
            Ok(held) => {
                let first = first_true.get_or_insert(held.clone());
                if first.at > start + within {
                    return Err(too_late(first, Deadline { were_false, ..deadline }, &when));
                } else if held.at - first.at >= steady.unwrap_or_default() {
                    return Ok(first.clone());
                }
                None
            }
            Err(Missed { stop: stop @ StepError::Failed { check, timed: false, .. }, .. })
                if BEYOND_MENDING.contains(&check) =>
            {
                return Err(stop);
            }
            Err(missed) => Some(missed.stop),
        };
        // A long wait is looked at less often, which costs its measure a hundredth.
        sleep((start.elapsed() / 100).clamp(LOOK_EVERY, 10 * LOOK_EVERY)).await;
        if let Some(stop) = miss {
            if start.elapsed() > within {
                return Err(stop);
            }
            first_true = None;
            were_false = true;
        }
    }
}

/// Conditions that were true at the very first look may have been true in time, if that look began too late.
fn too_late(held: &Held, deadline: Deadline, when: &str) -> StepError {
    let unwatched = held.began - deadline.start;
    if !deadline.were_false && unwatched > deadline.within {
        let within = deadline.within;
        return StepError::Broke(anyhow!("it is true, but the step before it took {unwatched:.2?} of its {within:?}"));
    }
    let saw = format!("it only after {:.2?}", held.at - deadline.start);
    StepError::Failed { check: held.check, expected: format!("{}{when}", held.expected), saw, timed: true }
}

/// Looks about ten times a second until the conditions have held for `hold`, which `written` spells.
pub(super) async fn throughout(
    conditions: &[Condition<'_>],
    since: Instant,
    hold: Duration,
    written: &str,
) -> Result<Result<(), Missed>> {
    let mut held_for = Duration::ZERO;
    while held_for < hold {
        sleep(4 * LOOK_EVERY).await;
        match once(conditions, &format!(" for {written}, which held for {held_for:.1?}")).await? {
            Ok(held) => held_for = held.at.duration_since(since),
            Err(missed) => return Ok(Err(missed)),
        }
    }
    Ok(Ok(()))
}
