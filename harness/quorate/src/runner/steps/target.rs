//! Steps that are performed by following the target file, such as `scale` and `upgrade`.
//!
//! A scenario is skipped beforehand if its target lacks a section that one of its steps needs.

use crate::runner::cluster::Cluster;
use crate::runner::selection::MemberSelection;
use crate::runner::target_state::TargetState;
use crate::workload::Gate;
use anyhow::{Context, anyhow};
use quorate_lab::faults::{certificate::rotate_secrets, kill::Kill, kill_joiner::KillJoiner, snapshot, stop::Stop};
use quorate_lab::{Faults, Lab, Member, StepError, wait};
use quorate_spec::{InstallStep, OperatorFault, Release, Rotation};
use std::time::Duration;

pub(in crate::runner) async fn scale(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    target: &mut TargetState<'_>,
    size: usize,
) -> Result<(), StepError> {
    target.size = size;
    run_install_steps(cluster, faults, &target.definition()?.scale).await
}

/// Waits for a pod that runs none of the cluster's voters, and kills its etcd while that joins.
pub(in crate::runner) async fn kill_joiner(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    selection: &mut MemberSelection,
    requested_size: usize,
    within: Duration,
) -> Result<(), StepError> {
    let leader = selection.leader(cluster).await?;
    let find_joiner = || async {
        let membership = cluster.monitor.membership();
        let voters = membership.iter().filter(|peer| !peer.learner && !peer.name.is_empty());
        let joined: Vec<String> =
            voters.map(|peer| cluster.monitor.pod_name_of(peer.id).unwrap_or_else(|| peer.name.clone())).collect();
        let is_joiner = |member: &Member| member.node.is_some() && !joined.contains(&member.name);
        cluster.members().into_iter().find(is_joiner).context("no such pod")
    };
    let voters_at_first = cluster.monitor.voters();
    match wait::within("a new member", within, find_joiner).await {
        Ok(joiner) => faults.run(cluster.lab.backend(), KillJoiner::new(joiner, leader)).await,
        Err(_) if voters_at_first >= requested_size => Err(anyhow!("every member had joined before this step").into()),
        Err(last) => Err(StepError::late("target", format!("a new member's pod on a node within {within:?}"), &last)),
    }
}

pub(in crate::runner) async fn install_release(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    target: &mut TargetState<'_>,
    release: Release,
) -> Result<(), StepError> {
    target.release = release;
    let definition = target.definition()?;
    run_install_steps(cluster, faults, &[definition.install, definition.create].concat()).await
}

pub(in crate::runner) async fn upgrade(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    target: &TargetState<'_>,
    etcd_version: &str,
) -> Result<(), StepError> {
    let definition = target.definition()?;
    cluster.lab.choose_etcd(cluster.plan, etcd_version).await?;
    let upgrade = definition.upgrade.context("the target has no `upgrade`")?;
    run_install_steps(cluster, faults, &upgrade.steps).await
}

pub(in crate::runner) async fn rotate_certificates(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    target: &TargetState<'_>,
    rotation: &Rotation,
) -> Result<(), StepError> {
    let certificates = target.definition()?.certificates.context("the target has no `certificates`")?;
    rotate_secrets(cluster.lab.backend(), faults, &certificates.secrets, rotation).await?;
    run_install_steps(cluster, faults, if rotation.reload { &certificates.reload } else { &[] }).await
}

pub(in crate::runner) async fn disrupt_operator(
    lab: &Lab,
    faults: &mut Faults,
    target: &TargetState<'_>,
    fault: OperatorFault,
) -> Result<(), StepError> {
    let deployment = target.definition()?.operator.context("the target has no `operator`")?;
    let backend = lab.backend();
    match fault {
        OperatorFault::Kill => faults.run(backend, Kill::pods(backend, &format!("{deployment}-")).await?).await,
        OperatorFault::Stop => faults.run(backend, Stop::new(&deployment)).await,
    }
}

pub(in crate::runner) async fn back_up(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    target: &TargetState<'_>,
    selection: &mut MemberSelection,
    gate: &Gate,
    name: &str,
) -> Result<(), StepError> {
    let definition = target.definition()?;
    let leader = selection.leader(cluster).await?;
    let backup = snapshot::back_up_through_target(
        cluster.lab.backend(),
        faults,
        cluster.plan,
        &definition.backup,
        &leader,
        name,
    );
    gate.hold_changes_during(Box::pin(backup)).await.map_err(as_target_failure)
}

pub(in crate::runner) async fn restore(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    target: &TargetState<'_>,
    gate: &Gate,
    name: &str,
) -> Result<(), StepError> {
    let definition = target.definition()?;
    let restore =
        snapshot::restore_through_target(cluster.lab.backend(), faults, cluster.plan, &definition.restore, name);
    gate.pause_during(restore).await.map_err(as_target_failure)
}

/// Runs steps from the target file. The scenario's next step counts its time from when these steps start, because they
/// may themselves wait for the change to take effect.
pub(in crate::runner) async fn run_install_steps(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    steps: &[InstallStep],
) -> Result<(), StepError> {
    faults.moment = cluster.recorder.now();
    cluster.lab.backend().require_target()?.run_steps(cluster.plan, steps).await.map_err(as_target_failure)
}

/// Reports a failure under the check `target`. An error of the lab is left as it is.
pub(super) fn as_target_failure(error: StepError) -> StepError {
    match error {
        StepError::Failed { expected, saw, timed, .. } => StepError::Failed { check: "target", expected, saw, timed },
        StepError::Broke(_) => error,
    }
}
