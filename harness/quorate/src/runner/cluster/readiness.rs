//! Waits for members to be fully up. On Kubernetes, serving is not enough. A member's pod must be Ready, or the
//! PodDisruptionBudget and the Service do not count the pod. The member's process must also keep running, because some
//! start scripts run a temporary etcd first, and a StatefulSet's rollout must not be about to replace it.

use super::{Cluster, rollout};
use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::future::try_join_all;
use quorate_judge::history::{Event, Micros, PodState};
use quorate_lab::{Member, StartScript, StepError, wait};
use quorate_spec::Capability;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

/// A process that has answered for less than this may still be stopped, by anything.
pub(in crate::runner) const MIN_UPTIME: Micros = 2_000_000;
/// How long a pod may take to become Ready once its member serves, unless the scenario allows longer.
pub(in crate::runner) const READY_LIMIT: Duration = Duration::from_mins(2);
/// How long it may take to list a member's processes, which may have to open a shell on its node.
const LOOK_LIMIT: Duration = Duration::from_secs(30);
const LOOK_EVERY: Micros = 1_000_000;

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
    // A member that has already served for as long as this wait may last runs its lasting etcd.
    let now = cluster.recorder.now();
    let uptime_of =
        |name: &str| Duration::from_micros(now.saturating_sub(cluster.monitor.up_since(name).unwrap_or(now)));
    let recently_started = Vec::from_iter(names.iter().filter(|name| uptime_of(name) < limit).cloned());
    let script_seen_at_work = Cell::new(None);
    let with_script = RefCell::new(BTreeSet::new());
    let attempt = async || {
        if let Readiness::Restarted = check_readiness(cluster, names, served_at)? {
            return Ok(Readiness::Restarted);
        }
        ensure_no_rollout(cluster, names).await?;
        ensure_start_scripts_have_finished(cluster, &recently_started, &script_seen_at_work, &with_script).await?;
        // A member may have stopped in the meantime.
        check_readiness(cluster, names, served_at)
    };
    let readiness = match wait::within("readiness", limit, &attempt).await {
        Ok(readiness) => readiness,
        Err(last_seen) if last_seen.is::<MayNeverStop>() => {
            let how =
                format!("the members counted as up after serving for {limit:?}, although {}", last_seen.root_cause());
            let readiness = check_readiness(cluster, names, served_at).unwrap_or(Readiness::Restarted);
            if let Readiness::Ready = readiness {
                // If the run passes, its result shows this text as a caveat.
                cluster.recorder.record(Event::WeakerFault { how });
            }
            readiness
        }
        Err(last_seen) if last_seen.is::<CannotTell>() => return Err(last_seen.into()),
        Err(last_seen) => {
            let expected = format!("the members that serve to be Ready within {limit:?}");
            return Err(StepError::late(check, expected, &last_seen));
        }
    };
    if let Readiness::Ready = readiness {
        cluster.temporary_etcds.watch(cluster, &with_script.into_inner());
    }
    Ok(readiness)
}

/// Something may be about to stop a member, but need not. A member that serves for the whole wait is fully up.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct MayNeverStop(String);

/// Marks an error as the lab's, and not as a member that is late.
#[derive(Debug, thiserror::Error)]
#[error("cannot tell whether the members have finished starting")]
struct CannotTell;

/// `seen_at_work` is when a script was last seen at work. Adds the members whose command is not etcd to `with_script`.
async fn ensure_start_scripts_have_finished(
    cluster: &Cluster<'_>,
    names: &[String],
    seen_at_work: &Cell<Option<Micros>>,
    with_script: &RefCell<BTreeSet<String>>,
) -> Result<()> {
    let pods = cluster.lab.backend().require_pods()?;
    let mut members = cluster.members();
    members.retain(|member| names.contains(&member.name));
    // Each look may be an entry in the audit log of a user's cluster.
    if let Some(at) = seen_at_work.get() {
        tokio::time::sleep(Duration::from_micros((at + LOOK_EVERY).saturating_sub(cluster.recorder.now()))).await;
    }
    let work_of = async |member: &Member| {
        let looked = tokio::time::timeout(wait::scaled(LOOK_LIMIT), pods.start_script(member)).await;
        let script = looked.context("no answer").flatten();
        let script = script.with_context(|| format!("cannot list the processes of {}", member.name))?;
        if script != StartScript::None {
            with_script.borrow_mut().insert(member.name.clone());
        }
        let StartScript::MayBeAtWork(why) = script else { return Ok(None) };
        anyhow::Ok(Some(format!("{} may still be starting: {why}", member.name)))
    };
    let works = try_join_all(members.iter().map(work_of)).await.context(CannotTell)?;
    if let Some(work) = works.into_iter().flatten().next() {
        seen_at_work.set(Some(cluster.recorder.now()));
        bail!(MayNeverStop(work));
    }
    // The script's last act may have been to stop etcd, which the polls must have time to notice.
    let is_recent = seen_at_work.get().is_some_and(|at| cluster.recorder.now() < at + MIN_UPTIME);
    ensure!(!is_recent, MayNeverStop("a start script has only just finished".to_owned()));
    Ok(())
}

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
        }
    }
    Ok(Readiness::Ready)
}
