//! Expectations: looking until something is true, and then for as long as it must stay so.

mod claims;
mod cluster;
mod network;
mod objects;
mod output;
mod scripted;
mod status;
mod target;

pub(super) use cluster::Baseline;
pub(super) use network::{probe_dns, probe_tls};

use super::Stage;
use anyhow::Result;
use futures::future::{LocalBoxFuture, try_join_all};
use quorate_judge::history::{Event, Micros};
use quorate_lab::{Member, Stop};
use quorate_spec::{Expect, Selector};
use std::time::Duration;
use tokio::time::{Instant, sleep};

const LOOK_EVERY: Duration = Duration::from_millis(25);
/// The conditions that stay wrong once they are, however long one waits.
const BEYOND_MENDING: [&str; 4] = ["watch", "lease", "apiserver", "same-cluster"];

/// What one look at a condition found.
enum Found {
    /// It was true at this moment. That can be well before the look ends, as silence takes time to hear.
    True(Instant),
    /// What was seen instead, which a slow host could explain.
    NotYet(String),
    /// What was seen instead, which it could not.
    Wrong(String),
}

impl Found {
    fn unless(saw: Option<String>) -> Self {
        saw.map_or_else(|| Self::True(Instant::now()), Self::NotYet)
    }
}

/// One condition of an expectation. An error from a look is the lab's.
struct Condition<'a> {
    check: &'static str,
    expected: String,
    look: Box<dyn Fn() -> LocalBoxFuture<'a, Result<Found>> + 'a>,
}

impl<'a> Condition<'a> {
    fn new<F: Future<Output = Result<Found>> + 'a>(
        check: &'static str,
        expected: impl Into<String>,
        look: impl Fn() -> F + 'a,
    ) -> Self {
        Self { check, expected: expected.into(), look: Box::new(move || Box::pin(look())) }
    }

    fn failure(&self, when: &str, saw: String, timed: bool) -> Stop {
        Stop::Failed { check: self.check, expected: format!("{}{when}", self.expected), saw, timed }
    }
}

/// Members that a condition is about. Roles are settled once, and their pods are looked up afresh at each look.
#[derive(Clone)]
struct Subjects(Option<Vec<String>>);

impl Subjects {
    async fn of(stage: &mut Stage<'_>, selector: Option<Selector>) -> Result<Self, Stop> {
        Ok(Self(match selector.filter(|selector| *selector != Selector::All) {
            Some(selector) => Some(stage.aim(selector).await?.into_iter().map(|member| member.name).collect()),
            None => None,
        }))
    }

    fn include(&self, name: &str) -> bool {
        self.0.as_ref().is_none_or(|names| names.iter().any(|one| one == name))
    }

    /// An error is what was seen instead.
    fn present(&self, stage: &Stage) -> Result<Vec<Member>, String> {
        let members: Vec<Member> =
            stage.lab.view.members().into_iter().filter(|member| self.include(&member.name)).collect();
        match self.0.iter().flatten().find(|name| !members.iter().any(|member| member.name == **name)) {
            Some(name) => Err(format!("no pod {name}")),
            None if members.is_empty() => Err("no member".to_owned()),
            None => Ok(members),
        }
    }

    fn describe(&self, all: &str) -> String {
        self.0.as_ref().map_or(all.to_owned(), |names| names.join(", "))
    }
}

/// `from` is when its time starts.
pub(super) async fn expect(stage: &mut Stage<'_>, expect: &Expect, from: Micros) -> Result<(), Stop> {
    let tls = Subjects::of(stage, expect.tls.as_ref().and_then(|tls| tls.member)).await?;
    let served = Subjects::of(stage, expect.served.as_ref().and_then(|served| served.member)).await?;
    let dns = Subjects::of(stage, expect.dns.as_ref().and_then(|dns| dns.member)).await?;
    let log = Subjects::of(stage, expect.log.as_ref().and_then(|log| log.member)).await?;
    let pod = Subjects::of(stage, expect.pod.as_ref().and_then(|pod| pod.member)).await?;
    let stage = &*stage;
    let mut conditions = cluster::conditions(stage, expect);
    conditions.extend(status::conditions(stage, expect));
    conditions.extend(target::conditions(stage, expect));
    conditions.extend(expect.tls.as_ref().map(|wanted| network::tls(stage, wanted, &tls)).transpose()?);
    conditions.extend(expect.served.as_ref().map(|wanted| network::served(stage, wanted, &served)));
    conditions
        .extend(expect.watch.as_ref().map(|wanted| scripted::watch(stage, wanted, expect.hold.is_some())).transpose()?);
    conditions.extend(expect.lease.as_ref().map(|wanted| scripted::lease(stage, wanted)).transpose()?);
    conditions.extend(expect.apiserver.map(|wanted| objects::api_server(stage, wanted)).transpose()?);
    conditions.extend(expect.object.as_ref().map(|wanted| objects::object(stage, wanted)).transpose()?);
    conditions.extend(expect.dns.as_ref().map(|wanted| network::dns(stage, wanted, &dns)));
    conditions.extend(expect.log.as_ref().map(|wanted| output::log(stage, wanted, &log)).transpose()?);
    conditions.extend(expect.pod.as_ref().map(|wanted| output::pod(stage, wanted, &pod)));

    let start = stage.recorder.instant(from);
    let since = match expect.within {
        None => look(&conditions, "").await?.1,
        Some(within) => match eventually(&conditions, start, within.0, expect.steady.map(|span| span.0)).await {
            Err(Stop::Failed { timed: true, .. }) if expect.or_down && cluster::is_down(stage).await => {
                stage.recorder.record(Event::StayedDown);
                stage.stayed_down.set(true);
                return Ok(());
            }
            outcome => outcome?,
        },
    };
    if let Some(name) = &expect.measure {
        stage.recorder.record(Event::Measure {
            name: name.clone(),
            seconds: since.duration_since(start).as_secs_f64(),
            open: false,
        });
    }
    let mut held = Duration::ZERO;
    while let Some(hold) = expect.hold.filter(|hold| held < hold.0) {
        sleep(4 * LOOK_EVERY).await;
        held = look(&conditions, &format!(" for {hold}, which held for {held:.1?}")).await?.1.duration_since(since);
    }
    Ok(())
}

/// Looks at all conditions at once. If all are true, returns the one that was so last, and when. `when` ends a failure's
/// "expected".
async fn look<'c, 'a>(conditions: &'c [Condition<'a>], when: &str) -> Result<(&'c Condition<'a>, Instant), Stop> {
    let mut found: Vec<_> =
        conditions.iter().zip(try_join_all(conditions.iter().map(|condition| (condition.look)())).await?).collect();
    found.sort_by_key(|(_, found)| !matches!(found, Found::Wrong(_)));
    let mut moments = Vec::new();
    for (condition, found) in found {
        match found {
            Found::True(at) => moments.push((condition, at)),
            Found::NotYet(saw) => return Err(condition.failure(when, saw, true)),
            Found::Wrong(saw) => return Err(condition.failure(when, saw, false)),
        }
    }
    moments
        .into_iter()
        .max_by_key(|(_, at)| *at)
        .ok_or_else(|| anyhow::anyhow!("the expectation has no condition").into())
}

/// Returns when the conditions came true, to stay so for `steady`. A look that starts in time may finish, as each has time
/// limits of its own.
async fn eventually(
    conditions: &[Condition<'_>],
    start: Instant,
    within: Duration,
    steady: Option<Duration>,
) -> Result<Instant, Stop> {
    let when =
        format!(" within {within:?}{}", steady.map_or(String::new(), |steady| format!(", steady for {steady:?}")));
    let mut true_since = None;
    loop {
        let failure = match look(conditions, &when).await {
            Ok((last, at)) => match *true_since.get_or_insert(at) {
                since if since > start + within => {
                    return Err(last.failure(&when, format!("it only after {:.2?}", since - start), true));
                }
                since if at - since >= steady.unwrap_or_default() => return Ok(since),
                _ => None,
            },
            Err(Stop::Broke(error)) => return Err(Stop::Broke(error)),
            Err(failure @ Stop::Failed { check, timed: false, .. }) if BEYOND_MENDING.contains(&check) => {
                return Err(failure);
            }
            Err(failure) => Some(failure),
        };
        // A long wait is looked at less often, which costs its measure a hundredth.
        sleep((start.elapsed() / 100).clamp(LOOK_EVERY, 10 * LOOK_EVERY)).await;
        match failure {
            Some(failure) if start.elapsed() > within => return Err(failure),
            Some(_) => true_since = None,
            None => {}
        }
    }
}
