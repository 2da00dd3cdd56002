//! Expectations: looking until something is true, and then for as long as it must stay so.

mod claims;
mod cluster;
mod look;
mod network;
mod objects;
mod output;
mod scripted;
mod status;
mod target;

pub(super) use network::{probe_dns, probe_tls};

use super::Stage;
use super::readiness::Outcome;
use super::stage::Anchor;
use anyhow::{Result, anyhow};
use look::{Condition, Deadline, Found, Held, Missed};
use quorate_judge::history::{Event, Micros, Pod, Role};
use quorate_lab::{Member, PendingProof, StepError};
use quorate_spec::{Alarm, Expect, PodState, Selector};
use tokio::time::Instant;

/// Members that a condition is about. Roles are settled once, and their pods are looked up afresh at each look.
#[derive(Clone)]
struct Subjects(Option<Vec<String>>);

impl Subjects {
    async fn of(stage: &mut Stage<'_>, selector: Option<Selector>) -> Result<Self, StepError> {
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

/// Its time starts at `anchor`. The conditions are watched while `proof`, of the fault before it, is awaited.
pub(super) async fn expect(
    stage: &mut Stage<'_>,
    expect: &Expect,
    anchor: Anchor,
    proof: Option<PendingProof>,
) -> Result<(), StepError> {
    let lab = stage.lab;
    let proved = async {
        match proof {
            Some(proof) => proof.finish(lab.backend()).await,
            None => Ok(()),
        }
    };
    let (proved, outcome) = tokio::join!(proved, watch(stage, expect, anchor));
    proved?;
    outcome
}

async fn watch(stage: &mut Stage<'_>, expect: &Expect, anchor: Anchor) -> Result<(), StepError> {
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

    stage.health.take();
    let start = stage.recorder.instant(anchor.at);
    let held = match expect.within {
        None => look::once(&conditions, "").await?.map_err(|missed| failed_look(stage, missed))?,
        Some(within) => {
            // A step that waited for the members to serve has seen that they did not before.
            let is_about_members =
                expect.healthy_members.is_some() || expect.recovered.is_some() || expect.version.is_some();
            let were_false = anchor.waited_for_members && is_about_members;
            let deadline = Deadline { start, within: within.0, steady: expect.steady.map(|span| span.0), were_false };
            match await_lasting(stage, expect, &conditions, deadline).await {
                Err(late @ StepError::Failed { timed: true, .. }) => {
                    record_measure(stage, expect, anchor, None);
                    return if expect.or_down { or_down(stage, anchor.at, late).await } else { Err(late) };
                }
                outcome => outcome?,
            }
        }
    };
    record_measure(stage, expect, anchor, Some(held.at));
    if let Some(hold) = expect.hold {
        let outcome = look::throughout(&conditions, held.at + held.unwatched, hold.0, &hold.to_string()).await?;
        outcome.map_err(|missed| failed_look(stage, missed))?;
    }
    if let Some(check) = held.by_timeouts {
        stage.recorder.record(Event::HeldByTimeouts { check: check.into(), since: moment(stage, held.began) });
    }
    note_down_members(stage, expect, &pod);
    Ok(())
}

fn moment(stage: &Stage, instant: Instant) -> Micros {
    instant.duration_since(stage.recorder.instant(0)).as_micros() as Micros
}

/// Records the expectation's `measure`. If it never `came_true`, the figure is a lower bound: the time that it had.
fn record_measure(stage: &Stage, expect: &Expect, anchor: Anchor, came_true: Option<Instant>) {
    let Some(name) = expect.measure.clone() else { return };
    let deadline = anchor.at + expect.within.map_or(0, |within| within.0.as_micros() as Micros);
    let ended = came_true.map_or(deadline.min(stage.recorder.now()), |at| moment(stage, at));
    let seconds = ended.saturating_sub(anchor.at) as f64 / 1e6;
    stage.recorder.record_at(ended, Event::Measure { name, seconds, open: came_true.is_none() });
}

fn failed_look(stage: &Stage, missed: Missed) -> StepError {
    stage.recorder.record(Event::FailedLook { since: moment(stage, missed.began) });
    missed.stop
}

/// Waits for the conditions. Where they count the members that serve, those must then be Ready and keep running.
async fn await_lasting(
    stage: &Stage<'_>,
    expect: &Expect,
    conditions: &[Condition<'_>],
    mut deadline: Deadline,
) -> Result<Held, StepError> {
    let check = if expect.healthy_members.is_some() { "healthy-members" } else { "recovered" };
    // An expectation that names a state of the members' pods says by itself whether they must be Ready.
    let expects_unready = expect.pod.as_ref().is_some_and(|pod| pod.name.is_none() && pod.state != PodState::Ready);
    loop {
        let held = look::eventually(conditions, deadline).await?;
        let serving = stage.health.borrow().as_ref().map(|health| health.serving.clone());
        let Some(serving) = serving.filter(|_| !expects_unready) else { return Ok(held) };
        let last_look = Instant::now();
        match stage.await_readiness(check, &serving, moment(stage, held.at)).await? {
            Outcome::Ready => return Ok(held.unwatched_for(last_look.elapsed())),
            Outcome::Restarted => deadline.were_false = true,
        }
    }
}

/// Lets an expectation that was not met in time hold, if the cluster is down.
async fn or_down(stage: &Stage<'_>, since: Micros, late: StepError) -> Result<(), StepError> {
    match cluster::no_quorum(stage).await {
        Found::True(_) | Found::TrueByTimeouts(_) => {
            stage.recorder.record(Event::HeldByTimeouts { check: "or-down".into(), since });
            stage.recorder.record(Event::StayedDown);
            stage.stayed_down.set(true);
            stage.expected_down.borrow_mut().add_lost_quorum(&member_pods(stage), stage.recorder.now());
            Ok(())
        }
        Found::Unknown(why) => Err(anyhow!(why).into()),
        Found::NotYet(_) | Found::Wrong(_) => Err(late),
    }
}

/// The pods of the cluster's members. A pod that is gone counts while etcd lists it, or if the last fault took it.
fn member_pods(stage: &Stage) -> Vec<Pod> {
    let membership = stage.monitor.membership();
    let is_missed = |name: &String| {
        membership.iter().any(|peer| peer.name == *name) || stage.last.iter().any(|member| member.name == *name)
    };
    let mut pods = stage.lab.view.pods_ever();
    pods.retain(|pod| {
        pod.role == Role::Member && (pod.state != quorate_judge::history::PodState::Gone || is_missed(&pod.name))
    });
    pods
}

/// Notes the members that an expectation which held has shown to serve, or to be down as the scenario expects.
fn note_down_members(stage: &Stage, expect: &Expect, subjects: &Subjects) {
    let mut expected = stage.expected_down.borrow_mut();
    let pods = member_pods(stage);
    let now = stage.recorder.now();
    let serving = stage.health.take().map(|health| health.serving).unwrap_or_default();
    expected.forget(&serving);
    if expect.quorum == Some(true) || !serving.is_empty() {
        expected.forget_lost_quorum();
    }
    // Under this alarm etcd refuses reads as well as writes.
    if expect.quorum == Some(false) || expect.healthy_members == Some(0) || expect.alarm == Some(Alarm::Corrupt) {
        expected.add_lost_quorum(&pods, now);
    } else if expect.healthy_members.is_some_and(|count| count < stage.monitor.voters().max(stage.size)) {
        pods.iter().filter(|pod| !serving.contains(&pod.name)).for_each(|pod| expected.add(pod, now));
    }
    if let Some(wanted) = expect.pod.as_ref().filter(|pod| !matches!(pod.state, PodState::Ready | PodState::Running)) {
        let picks = output::picks(wanted.name.as_ref(), subjects);
        let named =
            pods.iter().filter(|pod| picks(&pod.name, pod.role) && pod.state.to_string() == wanted.state.to_string());
        named.for_each(|pod| expected.add(pod, now));
    }
}
