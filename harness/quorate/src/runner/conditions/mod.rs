//! The `expect` step: waits until its conditions are true, and with `for`, checks that they stay true.

mod claims;
mod data;
mod dns;
mod evaluator;
mod members;
mod objects;
mod pods;
mod polling;
mod quorum;
mod scripted;
mod subjects;
mod target;
mod tls;

use super::calls::ScriptedState;
use super::clock::{StartTime, StepClock};
use super::cluster::{Baseline, Cluster, Readiness, wait_for_lasting_quorum, wait_for_start_scripts, wait_until_ready};
pub(super) use quorum::isolates_its_members;

use super::expected_down::ExpectedDown;
use super::selection::MemberSelection;
use super::to_seconds;
use anyhow::{Context, Result, anyhow};
use evaluator::{Evaluator, Finding};
use members::LastServing;
use pods::LastDown;
use polling::{ActiveCondition, Deadline, Held, Missed};
use quorate_judge::history::{Event, Micros, Pod, PodState, Role};
use quorate_lab::{Member, StepError};
use quorate_spec::{Alarm, Condition, Expect};
use subjects::Subjects;
use tokio::time::Instant;

/// The state of the run that conditions read.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'a> {
    pub cluster: &'a Cluster<'a>,
    /// `None` in the steps of `before`.
    pub baseline: Option<&'a Baseline>,
    pub scripted: &'a ScriptedState,
    /// The number of members that the target was last asked for.
    pub requested_size: usize,
    /// The IDs of the members that `lose-node` has hit.
    pub lost_members: &'a [u64],
    pub clock: &'a StepClock,
}

pub(super) async fn expect(
    inputs: Inputs<'_>,
    selection: &mut MemberSelection,
    expected_down: &mut ExpectedDown,
    expect: &Expect,
    start_time: StartTime,
) -> Result<(), StepError> {
    let cluster = inputs.cluster;
    let mut with_subjects = Vec::new();
    for condition in expect.conditions() {
        with_subjects.push((condition, Subjects::select(cluster, selection, condition.selector()).await?));
    }
    let last_serving = LastServing::default();
    let last_down = LastDown::default();
    let mut conditions = Vec::new();
    for (condition, subjects) in &with_subjects {
        let evaluator = evaluator_for(*condition, subjects, inputs, expect, &last_serving, &last_down)?;
        conditions.push(ActiveCondition { kind: condition.kind(), evaluator });
    }

    let held = match expect.within {
        None => polling::evaluate_all(&conditions, "").await?.map_err(|missed| record_miss(cluster, missed))?,
        Some(within) => {
            // If the previous step waited for the members to serve, then they did not serve before that step ended.
            let is_about_members =
                expect.healthy_members.is_some() || expect.recovered.is_some() || expect.version.is_some();
            let deadline = Deadline {
                start: cluster.recorder.instant(start_time.at),
                within: within.0,
                steady: expect.steady.map(|span| span.0),
                known_false_at_first: start_time.waited_for_members && is_about_members,
            };
            match wait_until_true_and_ready(cluster, expect, &conditions, deadline, &last_serving).await {
                Err(timeout @ StepError::Failed { timed: true, .. }) => {
                    record_measure(cluster, expect, start_time, None);
                    if expect.or_down && is_cluster_down(cluster, start_time).await? {
                        expected_down.cluster_may_stay_down = true;
                        expected_down.add_lost_quorum(&member_pods(cluster, selection.last()), cluster.recorder.now());
                        return Ok(());
                    }
                    return Err(timeout);
                }
                outcome => outcome?,
            }
        }
    };
    record_measure(cluster, expect, start_time, Some(held.at));
    if let Some(hold) = expect.hold {
        // No other condition is evaluated while `apiserver: unready` waits for the server to start.
        let may_have_waited = expect.apiserver == Some(quorate_spec::Readiness::Unready);
        let since = if may_have_waited { Instant::now() } else { held.at + held.unobserved };
        let outcome = polling::stay_true(&conditions, since, hold).await?;
        outcome.map_err(|missed| record_miss(cluster, missed))?;
    }
    if let Some(kind) = held.true_by_timeouts {
        let since = history_time(cluster, held.started);
        cluster.recorder.record(Event::HeldByTimeouts { check: kind.name().into(), since });
    }

    let pods = member_pods(cluster, selection.last());
    let serving = last_serving.take().unwrap_or_default();
    update_expected_down(inputs, expected_down, expect, &pods, &serving, &last_down.take());
    Ok(())
}

#[deny(clippy::wildcard_enum_match_arm)]
fn evaluator_for<'a>(
    condition: Condition<'a>,
    subjects: &'a Subjects,
    inputs: Inputs<'a>,
    expect: &Expect,
    last_serving: &'a LastServing,
    last_down: &'a LastDown,
) -> Result<Evaluator<'a>> {
    let cluster = inputs.cluster;
    let baseline = || inputs.baseline.with_context(|| format!("`{}` needs running members", condition.kind()));
    Ok(match condition {
        Condition::Quorum(wanted) => quorum::quorum(cluster, wanted),
        Condition::HealthyMembers(wanted) => members::healthy(cluster, wanted, last_serving),
        // Validation allows only `recovered: true`.
        Condition::Recovered(_) => members::recovered(cluster, inputs.requested_size, last_serving),
        // Validation allows only `replaced: true`.
        Condition::Replaced(_) => members::replaced(cluster, inputs.lost_members)?,
        Condition::SameCluster(wanted) => data::same_cluster(cluster, baseline()?, wanted),
        Condition::SameData(wanted) => data::same_data(cluster, baseline()?, wanted),
        Condition::Nodes(wanted) => members::nodes(cluster, wanted),
        Condition::Members(wanted) => members::members(cluster, wanted),
        Condition::Learners(wanted) => members::learners(cluster, wanted),
        Condition::Version(wanted) => members::version(cluster, wanted),
        Condition::Alarm(wanted) => members::alarm(cluster, wanted),
        Condition::Spread(wanted) => target::spread(cluster.lab, wanted),
        Condition::TrueStatus(wanted) => target::true_status(cluster, wanted),
        Condition::Service(wanted) => target::service(cluster, wanted)?,
        Condition::Faultless(wanted) => target::faultless(cluster, wanted),
        Condition::Leftovers(wanted) => target::leftovers(cluster, wanted),
        Condition::Tls(wanted) => tls::handshake(cluster, wanted, subjects)?,
        Condition::Served(wanted) => tls::served(cluster, wanted, subjects),
        Condition::Watch(wanted) => {
            scripted::watch(inputs.scripted.watch(&wanted.name)?, wanted, expect.hold.is_some())
        }
        Condition::Lease(wanted) => scripted::lease(cluster, inputs.scripted.lease(&wanted.name)?, wanted),
        Condition::Apiserver(wanted) => objects::api_server(cluster, wanted)?,
        Condition::Object(wanted) => objects::object(cluster.lab, wanted)?,
        Condition::Dns(wanted) => dns::dns(cluster, wanted, subjects),
        Condition::Log(wanted) => pods::log(&cluster.lab.logs, wanted, subjects, inputs.clock)?,
        Condition::Pod(wanted) => pods::state(cluster, wanted, subjects, last_down),
    })
}

/// Waits for the conditions. If one of them counts serving members, those members must then also become Ready.
/// `quorum: true` and `version` also wait until they no longer depend on a temporary etcd.
async fn wait_until_true_and_ready(
    cluster: &Cluster<'_>,
    expect: &Expect,
    conditions: &[ActiveCondition<'_>],
    mut deadline: Deadline,
    last_serving: &LastServing,
) -> Result<Held, StepError> {
    let check = if expect.healthy_members.is_some() { "healthy-members" } else { "recovered" };
    // If the step expects members' pods in another state than Ready, it must not wait for them to become Ready.
    let expects_unready =
        expect.pod.as_ref().is_some_and(|pod| pod.name.is_none() && pod.state != quorate_spec::PodState::Ready);
    loop {
        let held = polling::wait_until_true(conditions, deadline).await?;
        let serving = last_serving.borrow().clone();
        let last_evaluated = Instant::now();
        let time_left = deadline.within.saturating_sub(deadline.start.elapsed());
        let held_at = history_time(cluster, held.at);
        let readiness = match serving.filter(|_| !expects_unready) {
            Some(serving) => wait_until_ready(cluster, check, &serving, held_at, time_left).await?,
            None if expect.version.is_some() => {
                let names = cluster.members().into_iter().map(|member| member.name).collect();
                wait_for_start_scripts(cluster, "version", names, held_at).await?
            }
            None if expect.quorum == Some(true) => match wait_for_lasting_quorum(cluster, held_at, time_left).await? {
                None => Readiness::Ready,
                Some(since) => {
                    // So far the conditions have held only on a temporary etcd.
                    let at = cluster.recorder.instant(since);
                    let is_in_time = at <= deadline.start + deadline.within && deadline.steady.is_none();
                    if is_in_time && polling::evaluate_all(conditions, "").await?.is_ok() {
                        return Ok(Held { at, unobserved: at.elapsed(), ..held });
                    }
                    Readiness::Restarted
                }
            },
            None => return Ok(held),
        };
        match readiness {
            Readiness::Ready => return Ok(Held { unobserved: last_evaluated.elapsed(), ..held }),
            Readiness::Restarted => deadline.known_false_at_first = true,
        }
    }
}

/// For `or-down`: returns true if the cluster has no quorum, and records in the history that it stayed down. Fails if
/// Quorate cannot tell.
async fn is_cluster_down(cluster: &Cluster<'_>, start_time: StartTime) -> Result<bool> {
    match quorum::find_no_quorum(cluster).await {
        Finding::True(_) | Finding::TrueByTimeouts(_) => {
            cluster.recorder.record(Event::HeldByTimeouts { check: "or-down".into(), since: start_time.at });
            cluster.recorder.record(Event::StayedDown);
            Ok(true)
        }
        Finding::NotYet(_) | Finding::Wrong(_) => Ok(false),
        Finding::Unknown(reason) => Err(anyhow!(reason)),
    }
}

/// Converts an instant to the history's clock.
fn history_time(cluster: &Cluster, instant: Instant) -> Micros {
    instant.duration_since(cluster.recorder.instant(0)).as_micros() as Micros
}

/// Records the step's `measure`, if it has one. If the conditions never came true, the measure is open: its value is
/// the time spent waiting for them, which is a lower bound.
fn record_measure(cluster: &Cluster, expect: &Expect, start_time: StartTime, came_true: Option<Instant>) {
    let Some(name) = expect.measure.clone() else { return };
    let deadline = start_time.at + expect.within.map_or(0, |within| within.0.as_micros() as Micros);
    let ended = match came_true {
        Some(at) => history_time(cluster, at),
        None => deadline.min(cluster.recorder.now()),
    };
    let seconds = to_seconds(ended.saturating_sub(start_time.at));
    cluster.recorder.record_at(ended, Event::Measure { name, seconds, open: came_true.is_none() });
}

/// Records when the failed evaluation started, so that the judge can check whether the host was overloaded during it.
fn record_miss(cluster: &Cluster, missed: Missed) -> StepError {
    cluster.recorder.record(Event::FailedLook { since: history_time(cluster, missed.started) });
    missed.error
}

/// Returns the members' pods. A pod that is gone is included if etcd still lists its member, or if that member is among
/// `last_targets`, which the latest fault acted on.
fn member_pods(cluster: &Cluster, last_targets: &[Member]) -> Vec<Pod> {
    let membership = cluster.monitor.membership();
    let is_listed = |pod: &Pod| membership.iter().any(|peer| peer.name == pod.name);
    let was_targeted = |pod: &Pod| last_targets.iter().any(|member| member.name == pod.name);
    let mut pods = cluster.lab.view.pods_including_deleted();
    pods.retain(|pod| pod.role == Role::Member && (pod.state != PodState::Gone || is_listed(pod) || was_targeted(pod)));
    pods
}

/// After an expectation has passed, notes which members were seen to serve, and which members the expectation says are
/// down. It also records the members that are down, for the check `no-crash`.
fn update_expected_down(
    inputs: Inputs,
    expected_down: &mut ExpectedDown,
    expect: &Expect,
    pods: &[Pod],
    serving: &[String],
    stopped: &[Pod],
) {
    let recorder = &inputs.cluster.recorder;
    expected_down.forget_members(serving);
    if expect.quorum == Some(true) || !serving.is_empty() {
        expected_down.forget_lost_quorum();
    }
    let full_size = inputs.cluster.monitor.voters().max(inputs.requested_size);
    let expects_no_service = expect.quorum == Some(false) || expect.healthy_members == Some(0);
    let expects_fewer = expects_no_service || expect.healthy_members.is_some_and(|count| count < full_size);
    let not_serving: Vec<&Pod> = pods.iter().filter(|pod| expects_fewer && !serving.contains(&pod.name)).collect();
    // Under the CORRUPT alarm, etcd refuses reads as well as writes.
    if expects_no_service || expect.alarm == Some(Alarm::Corrupt) {
        expected_down.add_lost_quorum(pods, recorder.now());
    } else {
        not_serving.iter().for_each(|pod| expected_down.add_member(pod, recorder.now()));
    }
    // A member that has been started again since must serve at the end.
    for pod in pods.iter().filter(|pod| stopped.iter().any(|seen| seen.name == pod.name && seen.state == pod.state)) {
        expected_down.add_member(pod, recorder.now());
    }
    recorder.record(Event::ExpectationHeld {
        stopped: stopped.iter().map(|pod| pod.name.clone()).collect(),
        not_serving: not_serving.iter().map(|pod| pod.name.clone()).collect(),
    });
}
