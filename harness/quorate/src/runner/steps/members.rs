//! Steps that restart members or change the membership.
//!
//! Each step handles its members one at a time. It looks the leader up again for each member, because the previous
//! change may have caused an election.

use crate::runner::cluster::{Cluster, READY_LIMIT, Readiness, wait_until_ready};
use crate::runner::selection::{MemberSelection, only_member};
use crate::workload::Gate;
use anyhow::ensure;
use quorate_lab::faults::restart::{self, Restart};
use quorate_lab::faults::{force_new_cluster, membership, move_leader::MoveLeader};
use quorate_lab::{Faults, Lab, Member, StepError, wait};
use quorate_spec::{Capability, Configuration, Selector};
use std::time::Duration;
use tokio::time::Instant;

pub(in crate::runner) async fn configure(
    lab: &Lab,
    faults: &mut Faults,
    members: &[Member],
    change: &Configuration,
) -> Result<(), StepError> {
    for member in members {
        restart::configure(lab.backend(), faults, member, change).await?;
    }
    Ok(())
}

pub(in crate::runner) async fn restart(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    members: &[Member],
) -> Result<(), StepError> {
    for member in members {
        let names = cluster.members().into_iter().map(|other| other.name);
        let other_names: Vec<String> = names.filter(|name| *name != member.name).collect();
        let is_out_of_service = faults.is_out_of_service(cluster.lab.backend(), member);
        faults.run(cluster.lab.backend(), Restart::new(member, true)).await?;
        if !is_out_of_service && cluster.can(Capability::PodReadiness) {
            Box::pin(wait_until_replacement_is_ready(cluster, faults, &other_names)).await?;
        }
    }
    Ok(())
}

/// Waits until the pod that replaced a restarted member is Ready. The new pod may have a new name, so it is found as
/// the member that is not among `other_names`.
async fn wait_until_replacement_is_ready(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    other_names: &[String],
) -> Result<(), StepError> {
    let serving_replacements = || async {
        let mut replacements = cluster.members();
        replacements.retain(|member| !other_names.contains(&member.name));
        let serving = cluster.health_of(&replacements).await.serving;
        ensure!(!serving.is_empty(), "it serve and then stop");
        Ok(serving)
    };
    let deadline = Instant::now() + wait::scaled(READY_LIMIT);
    loop {
        let time_left = deadline.saturating_duration_since(Instant::now());
        let names = wait::within("the member", time_left, serving_replacements)
            .await
            .map_err(|last_seen| StepError::late("restart", "the restarted member to keep serving", &last_seen))?;
        let served_at = cluster.recorder.now();
        if let Readiness::Ready = wait_until_ready(cluster, "restart", &names, served_at, Duration::ZERO).await? {
            // The next step's time counts from the restart. Shift that moment, to leave out the wait for readiness.
            faults.moment += cluster.recorder.now() - served_at;
            return Ok(());
        }
    }
}

/// Adds a member, which the selector `last` then selects. If `instead_of` is given, the new member takes its name and
/// address.
pub(in crate::runner) async fn add(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    selection: &mut MemberSelection,
    as_learner: bool,
    instead_of: Option<&Member>,
) -> Result<(), StepError> {
    let leader = selection.leader(cluster).await?;
    let added = membership::add(cluster.lab.backend(), faults, &leader, as_learner, instead_of).await?;
    selection.set_last(added);
    cluster.monitor.refresh_membership().await;
    Ok(())
}

pub(in crate::runner) async fn promote(
    cluster: &Cluster<'_>,
    selection: &mut MemberSelection,
    members: &[Member],
) -> Result<(), StepError> {
    for member in members {
        let leader = selection.leader(cluster).await?;
        membership::promote(cluster.lab.backend(), &leader, member).await?;
        cluster.monitor.refresh_membership().await;
    }
    Ok(())
}

pub(in crate::runner) async fn update(
    cluster: &Cluster<'_>,
    selection: &mut MemberSelection,
    members: &[Member],
    peer_url: &str,
) -> Result<(), StepError> {
    for member in members {
        let leader = selection.leader(cluster).await?;
        membership::update_peer_url(cluster.lab.backend(), &leader, member, peer_url).await?;
        cluster.monitor.refresh_membership().await;
    }
    Ok(())
}

/// Each removal is requested through the leader. The leader's own removal is requested through a follower.
pub(in crate::runner) async fn remove(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    selection: &mut MemberSelection,
    members: &[Member],
) -> Result<(), StepError> {
    for member in members {
        let mut via = selection.leader(cluster).await?;
        if via.name == member.name {
            via = selection.select(cluster, Selector::Follower).await?.remove(0);
        }
        membership::remove(cluster.lab.backend(), faults, &via, member).await?;
        cluster.monitor.refresh_membership().await;
    }
    Ok(())
}

/// `members` are what `selector` chose, and must be exactly one member.
pub(in crate::runner) async fn move_leader(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    selection: &mut MemberSelection,
    selector: Selector,
    members: &[Member],
) -> Result<(), StepError> {
    let new_leader = only_member(members, selector)?;
    let leader = selection.leader(cluster).await?;
    let backend = cluster.lab.backend();
    faults.run(backend, MoveLeader::new(backend, &leader, new_leader).await?).await
}

/// `members` are what `selector` chose, and must be exactly one member.
pub(in crate::runner) async fn force_new_cluster(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    gate: &Gate,
    selector: Selector,
    members: &[Member],
) -> Result<(), StepError> {
    let survivor = only_member(members, selector)?;
    let outcome = gate.pause_during(Box::pin(force_new_cluster::run(cluster.lab.backend(), faults, survivor))).await;
    // After a failure too, or the members that are gone would be taken for its cause.
    cluster.monitor.refresh_membership().await;
    outcome
}
