//! Waits for members to be fully up. On Kubernetes, serving is not enough. A member's pod must be Ready, or the
//! PodDisruptionBudget and the Service do not count the pod. The member's process must also keep running, because some
//! start scripts run a temporary etcd first, and a StatefulSet's rollout must not be about to replace it.

use super::{Cluster, rollout};
use anyhow::{Context, Result, anyhow, bail, ensure};
use quorate_judge::history::{Micros, PodState};
use quorate_lab::{StartPhase, StepError, wait};
use quorate_spec::{Capability, TemporaryEtcd};
use std::time::Duration;

/// A process that has answered for this long is assumed not to be a temporary one.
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
    let ready_within = cluster.plan.scenario.etcd.ready_within.map_or(Duration::ZERO, |span| span.0);
    let limit = wait::scaled(READY_LIMIT).max(ready_within).max(time_left);
    let attempt = async || {
        let readiness = check_readiness(cluster, names, served_at)?;
        // A fault may hold a rollout up.
        if matches!(readiness, Readiness::Ready) && cluster.open_faults().is_empty() {
            let unfinished = rollout::about_to_replace(cluster, names).await.context(CannotTell)?;
            ensure!(unfinished.is_none(), "the rollout of the {} has not finished", unfinished.unwrap_or_default());
            // The last pod may have been replaced while the API server answered.
            return check_readiness(cluster, names, served_at);
        }
        Ok(readiness)
    };
    wait::within("readiness", limit, &attempt).await.map_err(|last_seen| {
        if last_seen.is::<CannotTell>() {
            return last_seen.into();
        }
        StepError::late(check, format!("the members that serve to be Ready within {limit:?}"), &last_seen)
    })
}

/// Marks an error as the lab's, and not as a member that is late.
#[derive(Debug)]
struct CannotTell;

impl std::fmt::Display for CannotTell {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("cannot tell whether the members have finished starting")
    }
}

fn ensure_lasting_etcd(cluster: &Cluster, member: &str) -> Result<()> {
    let texts = cluster.plan.target_definition().and_then(|target| target.members.temporary_etcd.as_ref());
    let Some(TemporaryEtcd { from, until }) = texts else { return Ok(()) };
    match cluster.lab.view.start_phase(member) {
        StartPhase::LastingEtcd => Ok(()),
        StartPhase::TemporaryEtcd => bail!("{member} runs a temporary etcd: it logged {from:?}, and not yet {until:?}"),
        StartPhase::Unknown => Err(anyhow!("the log of {member} cannot be read").context(CannotTell)),
    }
}

/// An error means that a member is not Ready yet, and says why.
fn check_readiness(cluster: &Cluster, names: &[String], served_at: Micros) -> Result<Readiness> {
    let pods = cluster.lab.view.pods();
    let pod_of = |name: &String| pods.iter().find(|pod| pod.name == *name);
    if names.iter().any(|name| pod_of(name).is_none() || cluster.monitor.has_stopped_since(name, served_at)) {
        return Ok(Readiness::Restarted);
    }
    let oldest_fault_at = cluster.open_faults().first().map(|fault| fault.injected);
    for pod in names.iter().filter_map(pod_of) {
        let up_since = cluster.monitor.up_since(&pod.name).unwrap_or(Micros::MAX);
        let has_min_uptime = up_since.saturating_add(MIN_UPTIME) <= cluster.recorder.now();
        ensure!(has_min_uptime, "{} has not answered for 2 s without a break", pod.name);
        // If a fault is still open and the member was already up when it began, the pod need not be Ready. The member
        // is not starting up, and the fault itself may keep the pod from being Ready.
        if oldest_fault_at.is_none_or(|injected| up_since >= injected) {
            ensure!(pod.state == PodState::Ready, "{} is {}, and not Ready", pod.name, pod.state);
            ensure_lasting_etcd(cluster, &pod.name)?;
        }
    }
    Ok(Readiness::Ready)
}
