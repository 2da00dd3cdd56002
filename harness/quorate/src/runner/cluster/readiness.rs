//! Waits for members to be fully up. On Kubernetes, serving is not enough. A member's pod must be Ready, or the
//! PodDisruptionBudget and the Service do not count the pod. The member's process must also keep running, because some
//! start scripts run a temporary etcd first, and a StatefulSet's rollout must not be about to replace it.

use super::start_scripts::StartScripts;
use super::{Cluster, rollout};
use anyhow::{Result, anyhow, ensure};
use quorate_judge::history::{Event, Micros, PodState};
use quorate_lab::{StepError, wait};
use quorate_spec::Capability;
use std::time::Duration;

/// A process that has answered for less than this may still be stopped, by anything.
pub(in crate::runner) const MIN_UPTIME: Micros = 2_000_000;
/// How long a pod may take to become Ready once its member serves, unless the scenario allows longer.
pub(in crate::runner) const READY_LIMIT: Duration = Duration::from_mins(2);

pub(in crate::runner) enum Readiness {
    Ready,
    /// A member served and then stopped, so the caller must wait for it to serve again.
    Restarted,
}

/// Waits until the named members, which served at `served_at`, are Ready and have run for [`MIN_UPTIME`]. If a pod does
/// not become Ready in time, the failure is reported under the name `check`. `time_left` is what remains of the step's
/// `within`.
pub(in crate::runner) async fn wait_until_ready(
    cluster: &Cluster<'_>,
    check: &'static str,
    names: &[String],
    served_at: Micros,
    time_left: Duration,
) -> Result<Readiness, StepError> {
    if !cluster.can(Capability::PodReadiness) {
        return Ok(Readiness::Ready);
    }
    let scripts = StartScripts::new(cluster);
    let check_members = || check_readiness(cluster, names, served_at);
    let ensure_nothing_stops_them = async || {
        ensure_no_rollout(cluster, names).await?;
        scripts.ensure_finished(names).await
    };
    let readiness = wait_for(cluster, check, time_left, check_members, ensure_nothing_stops_them).await?;
    if let Readiness::Ready = readiness {
        scripts.count_as_up(names);
    }
    Ok(readiness)
}

/// Like [`wait_until_ready`], but waits only for the start scripts of those named members that do not count as up
/// yet, and not for their pods.
pub(in crate::runner) async fn wait_for_start_scripts(
    cluster: &Cluster<'_>,
    check: &'static str,
    names: Vec<String>,
    served_at: Micros,
) -> Result<Readiness, StepError> {
    let names = not_counted_as_up(cluster, names);
    let scripts = StartScripts::new(cluster);
    let check_members = || Ok(check_still_running(cluster, &names, served_at));
    let ensure_finished = async || scripts.ensure_finished(&names).await;
    let readiness = wait_for(cluster, check, Duration::ZERO, check_members, ensure_finished).await?;
    if let Readiness::Ready = readiness {
        scripts.count_as_up(&names);
    }
    Ok(readiness)
}

/// Returns those of the members whose current process no step has counted as up. Only a pod can have a start script.
pub(super) fn not_counted_as_up(cluster: &Cluster, mut names: Vec<String>) -> Vec<String> {
    let counted = cluster.counted_as_up.lock();
    let is_counted =
        |name: &String| counted.get(name).is_some_and(|since| cluster.monitor.up_since(name) == Some(*since));
    names.retain(|name| cluster.can(Capability::PodReadiness) && !is_counted(name));
    names
}

pub(super) fn start_limit(cluster: &Cluster) -> Duration {
    wait::scaled(READY_LIMIT).max(cluster.plan.scenario.etcd.ready_within.map_or(Duration::ZERO, |span| span.0))
}

async fn wait_for(
    cluster: &Cluster<'_>,
    check: &'static str,
    time_left: Duration,
    check_members: impl Fn() -> Result<Readiness>,
    ensure_nothing_stops_them: impl AsyncFn() -> Result<()>,
) -> Result<Readiness, StepError> {
    let limit = start_limit(cluster).max(time_left);
    let attempt = async || {
        if let Readiness::Restarted = check_members()? {
            return Ok(Readiness::Restarted);
        }
        ensure_nothing_stops_them().await?;
        // A member may have stopped in the meantime.
        check_members()
    };
    match wait::within("readiness", limit, &attempt).await {
        Ok(readiness) => Ok(readiness),
        Err(last_seen) if last_seen.is::<MayNeverStop>() => {
            let how =
                format!("the members counted as up after serving for {limit:?}, although {}", last_seen.root_cause());
            let readiness = check_members().unwrap_or(Readiness::Restarted);
            if let Readiness::Ready = readiness {
                cluster.recorder.record(Event::Caveat { how });
            }
            Ok(readiness)
        }
        Err(last_seen) => Err(late_unless_cannot_tell(
            check,
            format!("the members that serve to be Ready within {limit:?}"),
            last_seen,
        )),
    }
}

/// Returns the error for a wait that timed out.
pub(super) fn late_unless_cannot_tell(check: &'static str, expected: String, last_seen: anyhow::Error) -> StepError {
    if last_seen.is::<CannotTell>() { last_seen.into() } else { StepError::late(check, expected, &last_seen) }
}

/// Something may be about to stop a member, but need not. A member that serves for the whole wait is fully up.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct MayNeverStop(pub String);

/// Marks an error as the lab's, and not as a member that is late.
#[derive(Debug, thiserror::Error)]
#[error("cannot tell whether the members have finished starting")]
pub(super) struct CannotTell;

async fn ensure_no_rollout(cluster: &Cluster<'_>, names: &[String]) -> Result<()> {
    let has_open_fault = !cluster.open_faults().is_empty();
    // A rollout does not go on while a pod is unready, as a fault may keep it.
    let mut ready = cluster.lab.view.pods();
    ready.retain(|pod| names.contains(&pod.name) && matches!(pod.state, PodState::Ready | PodState::Terminating));
    let ready: Vec<String> = ready.into_iter().map(|pod| pod.name).collect();
    let reason = match rollout::about_to_replace(cluster, &ready).await {
        Ok(None) => return Ok(()),
        Ok(Some(unfinished)) => format!("the rollout of the {unfinished} has not finished"),
        Err(_) if has_open_fault => "the API server does not say whether a rollout is under way".to_owned(),
        Err(error) => return Err(error.context(CannotTell)),
    };
    Err(if has_open_fault { MayNeverStop(reason).into() } else { anyhow!(reason) })
}

fn check_still_running(cluster: &Cluster, names: &[String], served_at: Micros) -> Readiness {
    let pods = cluster.lab.view.pods();
    let has_stopped =
        |name: &String| pods.iter().all(|pod| pod.name != *name) || cluster.monitor.has_stopped_since(name, served_at);
    if names.iter().any(has_stopped) { Readiness::Restarted } else { Readiness::Ready }
}

/// An error means that a member is not Ready yet, and says why.
fn check_readiness(cluster: &Cluster, names: &[String], served_at: Micros) -> Result<Readiness> {
    if let Readiness::Restarted = check_still_running(cluster, names, served_at) {
        return Ok(Readiness::Restarted);
    }
    let oldest_fault_at = cluster.open_faults().first().map(|fault| fault.injected);
    for pod in cluster.lab.view.pods().iter().filter(|pod| names.contains(&pod.name)) {
        let up_since = cluster.monitor.up_since(&pod.name).unwrap_or(Micros::MAX);
        let has_min_uptime = up_since.saturating_add(MIN_UPTIME) <= cluster.recorder.now();
        ensure!(has_min_uptime, "{} has not answered for 2 s without a break", pod.name);
        // If a fault is still open and the member was already up when it began, the pod need not be Ready. The member
        // is not starting up, and the fault itself may keep the pod from being Ready.
        if oldest_fault_at.is_none_or(|injected| up_since >= injected) {
            ensure!(pod.state == PodState::Ready, "{} is {}, and not Ready", pod.name, pod.state);
        }
    }
    Ok(Readiness::Ready)
}
