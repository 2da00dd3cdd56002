//! The steps that stop or replace the whole cluster, and the backup that a destroyed cluster is restored from.

use super::target::{as_target_failure, run_install_steps};
use crate::runner::clients::Clients;
use crate::runner::cluster::{ANSWER_LIMIT, Cluster, MARKER_PREFIX};
use anyhow::{Context, Result, anyhow, ensure};
use etcd_client::{Client, GetOptions, GetResponse};
use futures::future::BoxFuture;
use quorate_judge::history::Event;
use quorate_lab::faults::s3_backup;
use quorate_lab::{Etcd, Faults, Member, Recorder, StepError, View, error_text, wait};
use quorate_spec::{InstallStep, S3Backup, Target};
use std::collections::BTreeSet;
use std::time::Duration;

/// How long the members' pods may take to go, once the target's steps have ended.
const GONE_LIMIT: Duration = Duration::from_mins(2);
const REVISION_LIMIT: Duration = Duration::from_secs(10);
const POLL_EVERY: Duration = Duration::from_millis(100);
/// The names under which the history knows the data that a replaced cluster must have.
const OLD_VOLUMES: &str = "the old volumes";
const S3_BACKUP: &str = "the S3 backup";

/// Runs the target's steps, and waits until no member has a pod.
pub(in crate::runner) async fn remove_members(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    steps: &[InstallStep],
) -> Result<(), StepError> {
    run_install_steps(cluster, faults, steps).await?;
    let are_gone = || async {
        let left: Vec<String> = cluster.members().into_iter().map(|member| member.name).collect();
        ensure!(left.is_empty(), "{} still there", left.join(", "));
        Ok(())
    };
    let gone = wait::within("the pods to go", GONE_LIMIT, are_gone).await;
    gone.map_err(|last| StepError::late("target", format!("the members' pods to go within {GONE_LIMIT:?}"), &last))?;
    // etcd keeps its simple tokens only in memory.
    cluster.etcd.forget_tokens();
    faults.moment = cluster.recorder.now();
    Ok(())
}

/// The history treats this as a restore from the old volumes, unless the new cluster turns out to be empty and on new
/// claims.
pub(in crate::runner) async fn recreate(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    clients: &mut Clients,
    target: &Target,
    leader: &Member,
) -> Result<(), StepError> {
    let control = cluster.lab.backend().require_target()?;
    let old_claims = control.member_claims(cluster.plan).await?;
    let new_claims = control.member_claims_later(cluster.plan)?;
    let replace = async {
        let revision = revision_of(cluster, leader).await?;
        cluster.recorder.record(Event::Snapshot { name: OLD_VOLUMES.to_owned(), revision });
        remove_members(cluster, faults, &target.delete).await?;
        cluster.recorder.record(Event::Restore { snapshot: OLD_VOLUMES.to_owned() });
        run_install_steps(cluster, faults, &target.create).await
    };
    clients.gate.pause_during(Box::pin(replace)).await?;
    let Cluster { etcd, lab, recorder, .. } = cluster;
    let (etcd, view, recorder) = (etcd.with_own_connections(), lab.view.clone(), recorder.clone());
    clients.first_reader.spawn(record_if_new(etcd, view, recorder, old_claims, new_claims));
    Ok(())
}

/// Records that the cluster has started empty, if it has, and if it mounts none of its old claims. The judge then
/// rejects any of the old data, as it would otherwise reject the loss of any.
async fn record_if_new(
    etcd: Etcd,
    view: View,
    recorder: Recorder,
    old_claims: BTreeSet<String>,
    new_claims: BoxFuture<'static, Result<BTreeSet<String>>>,
) {
    if !starts_empty(&etcd, &view).await {
        return;
    }
    match new_claims.await {
        Ok(new_claims) if !new_claims.is_disjoint(&old_claims) => return,
        Ok(_) => {}
        // The missing data must not count as lost, and the run must not pass.
        Err(error) => {
            let error = format!("cannot tell whether the empty cluster has its old claims: {}", error_text(&error));
            recorder.record(Event::LabBroke { error });
        }
    }
    recorder.record(Event::StartedEmpty);
}

/// Waits for the first member that serves, and returns true if it has none of the markers.
async fn starts_empty(etcd: &Etcd, view: &View) -> bool {
    loop {
        for member in view.members() {
            if let Ok(markers) = count_markers(etcd, &member, ANSWER_LIMIT).await {
                return markers.count() == 0;
            }
        }
        tokio::time::sleep(POLL_EVERY).await;
    }
}

async fn count_markers(etcd: &Etcd, member: &Member, limit: Duration) -> Result<GetResponse> {
    let options = GetOptions::new().with_prefix().with_count_only();
    etcd.call(member, limit, |mut client: Client| async move { client.get(MARKER_PREFIX, Some(options)).await }).await
}

async fn revision_of(cluster: &Cluster<'_>, member: &Member) -> Result<i64> {
    let reply = count_markers(&cluster.etcd, member, wait::scaled(REVISION_LIMIT)).await?;
    Ok(reply.header().context("the reply has no header")?.revision())
}

pub(in crate::runner) async fn back_up(
    cluster: &Cluster<'_>,
    clients: &mut Clients,
    target: &Target,
    leader: &Member,
    step: &S3Backup,
) -> Result<(), StepError> {
    let how = target.s3_backup.as_ref().context("the target has no `s3-backup`")?;
    let backup = Box::pin(s3_backup::run(cluster.lab.backend(), cluster.plan, how, step));
    if !step.restore_point {
        return backup.await.map_err(as_target_failure);
    }
    clients.hold_changes().await;
    let revision = revision_of(cluster, leader).await?;
    backup.await.map_err(as_target_failure)?;
    if revision_of(cluster, leader).await? != revision {
        return Err(anyhow!("something wrote during the backup, so its revision is not known").into());
    }
    cluster.recorder.record(Event::Snapshot { name: S3_BACKUP.to_owned(), revision });
    Ok(())
}

pub(in crate::runner) async fn destroy(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    clients: &mut Clients,
    target: &Target,
) -> Result<(), StepError> {
    let control = cluster.lab.backend().require_target()?;
    let volumes = control.volumes_to_destroy(cluster.plan).await?;
    remove_members(cluster, faults, &target.delete).await?;
    control.delete_claims(&volumes).await?;
    clients.release_changes().await;
    faults.moment = cluster.recorder.now();
    Ok(())
}

pub(in crate::runner) async fn restore(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    clients: &Clients,
    target: &Target,
) -> Result<(), StepError> {
    let restore = async {
        cluster.recorder.record(Event::Restore { snapshot: S3_BACKUP.to_owned() });
        run_install_steps(cluster, faults, &target.s3_restore).await
    };
    clients.gate.pause_during(Box::pin(restore)).await
}
