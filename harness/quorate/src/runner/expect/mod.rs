//! Expectations: looking until something is true, and then for as long as it must stay so.

mod cluster;
mod network;
mod output;

pub(super) use cluster::Baseline;
pub(super) use network::{probe_dns, probe_tls};

use super::Stage;
use quorate_judge::history::{Event, Micros};
use quorate_lab::{Member, Stop};
use quorate_spec::{Expect, Selector};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};

const LOOK_EVERY: Duration = Duration::from_millis(25);

/// What one look found: `Ok(None)` if the condition holds, and otherwise what was seen instead.
type Look = anyhow::Result<Option<String>>;

/// One condition of an expectation.
struct Condition<'a> {
    check: &'static str,
    expected: String,
    look: Box<dyn Fn() -> futures::future::LocalBoxFuture<'a, Look> + 'a>,
}

impl<'a> Condition<'a> {
    fn new<F: Future<Output = Look> + 'a>(
        check: &'static str,
        expected: impl Into<String>,
        look: impl Fn() -> F + 'a,
    ) -> Self {
        Self { check, expected: expected.into(), look: Box::new(move || Box::pin(look())) }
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
    let dns = Subjects::of(stage, expect.dns.as_ref().and_then(|dns| dns.member)).await?;
    let log = Subjects::of(stage, expect.log.as_ref().and_then(|log| log.member)).await?;
    let pod = Subjects::of(stage, expect.pod.as_ref().and_then(|pod| pod.member)).await?;
    let stage = &*stage;
    let mut conditions = cluster::conditions(stage, expect);
    conditions.extend(expect.tls.as_ref().map(|wanted| network::tls(stage, wanted, &tls)));
    conditions.extend(expect.dns.as_ref().map(|wanted| network::dns(stage, wanted, &dns)));
    conditions.extend(expect.log.as_ref().map(|wanted| output::log(stage, wanted, &log)).transpose()?);
    conditions.extend(expect.pod.as_ref().map(|wanted| output::pod(stage, wanted, &pod)));

    // That no write commits is known only some time after it has become so.
    let hindsight = if expect.quorum == Some(false) { cluster::NO_QUORUM_WINDOW } else { Duration::ZERO };
    let start = stage.recorder.instant(from);
    match expect.within {
        None => once(&conditions, String::new).await?,
        Some(within) => {
            eventually(&conditions, start + within.0 + hindsight, &format!(" within {within}")).await?;
            if let Some(name) = &expect.measure {
                stage.recorder.record(Event::Measure {
                    name: name.clone(),
                    seconds: start.elapsed().saturating_sub(hindsight).as_secs_f64(),
                });
            }
        }
    }
    let since = Instant::now();
    // The last look starts after the time is up, so that the whole of it is covered.
    let mut covered = expect.hold.is_none();
    while let Some(hold) = expect.hold.filter(|_| !covered) {
        sleep(4 * LOOK_EVERY).await;
        covered = since.elapsed() + hindsight >= hold.0;
        once(&conditions, || format!(" for {hold}, which held for {:.1?}", since.elapsed())).await?;
    }
    Ok(())
}

/// The first condition that does not hold, with what was seen. `pending` is kept at the one that is being looked at.
async fn first_false(conditions: &[Condition<'_>], pending: &mut usize) -> anyhow::Result<Option<(usize, String)>> {
    for (index, condition) in conditions.iter().enumerate() {
        *pending = index;
        if let Some(saw) = (condition.look)().await? {
            return Ok(Some((index, saw)));
        }
    }
    Ok(None)
}

fn failure(condition: &Condition, when: &str, saw: String) -> Stop {
    Stop::Failed { check: condition.check, expected: format!("{}{when}", condition.expected), saw, timed: true }
}

async fn once(conditions: &[Condition<'_>], when: impl Fn() -> String) -> Result<(), Stop> {
    first_false(conditions, &mut 0).await?.map_or(Ok(()), |(index, saw)| Err(failure(&conditions[index], &when(), saw)))
}

async fn eventually(conditions: &[Condition<'_>], deadline: Instant, when: &str) -> Result<(), Stop> {
    let (began, mut last, mut pending) = (Instant::now(), None, 0);
    loop {
        match timeout_at(deadline, first_false(conditions, &mut pending)).await {
            Ok(Ok(None)) if Instant::now() <= deadline => return Ok(()),
            Ok(Ok(Some(seen))) if Instant::now() <= deadline => last = Some(seen),
            Ok(Err(error)) => return Err(error.into()),
            _ => {
                let (index, saw) = last.unwrap_or((pending, "no answer in that time".to_owned()));
                return Err(failure(&conditions[index], when, saw));
            }
        }
        // A long wait is looked at less often, which costs its measure a hundredth.
        sleep((began.elapsed() / 100).clamp(LOOK_EVERY, 10 * LOOK_EVERY)).await;
    }
}
