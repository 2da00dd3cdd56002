//! The `snapshot` step in a lab that has no target.

use crate::runner::cluster::Cluster;
use crate::runner::selection::MemberSelection;
use crate::workload::Gate;
use quorate_lab::faults::snapshot;
use quorate_lab::{Faults, StepError};

/// Saves a snapshot of the leader. If a majority has exited, saves a snapshot of the surviving member with the highest
/// revision.
pub(in crate::runner) async fn save(
    cluster: &Cluster<'_>,
    faults: &mut Faults,
    selection: &mut MemberSelection,
    gate: &Gate,
    name: &str,
) -> Result<(), StepError> {
    let mut running = cluster.members();
    running.retain(|member| member.container.is_some());
    let mut survivors = cluster.monitor.answering();
    survivors.retain(|survivor| running.iter().any(|member| member.name == survivor.member.name));
    let running_learners = survivors.iter().filter(|survivor| survivor.status.learner).count();
    let running_voters = running.len() - running_learners;
    let has_quorum = 2 * running_voters > cluster.monitor.voters();
    let source = match survivors.into_iter().max_by_key(|survivor| survivor.status.revision) {
        Some(survivor) if !has_quorum => survivor.member,
        _ => selection.leader(cluster).await?,
    };
    let save = snapshot::save(cluster.lab.backend(), faults, &source, name, has_quorum);
    Ok(gate.hold_changes_during(Box::pin(save)).await?)
}
