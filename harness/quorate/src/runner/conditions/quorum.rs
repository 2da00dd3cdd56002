//! The condition `quorum`. A cluster has a quorum if a write commits.

use super::evaluator::{Evaluator, Finding};
use crate::runner::cluster::{ANSWER_LIMIT, Cluster, commit_write};
use futures::future::join_all;
use quorate_judge::history::{FaultKind, Isolation};
use quorate_lab::{Member, RecordedFault, connection_refused, timed_out, wait};
use tokio::time::Instant;

/// An election starts within two election timeouts. So if no write commits for this many election timeouts, an election
/// is not the reason.
const ELECTION_TIMEOUTS_WITHOUT_COMMIT: u32 = 3;

pub(super) fn quorum<'a>(cluster: &'a Cluster, wanted: bool) -> Evaluator<'a> {
    if !wanted {
        return Evaluator::new("no quorum", move || async move { Ok(find_no_quorum(cluster).await) });
    }
    Evaluator::new("quorum", move || async move {
        Ok(match commit_write(&cluster.etcd, &cluster.members(), ANSWER_LIMIT).await {
            Ok(()) => Finding::true_now(),
            Err(errors) => Finding::NotYet(format!("no write commit ({errors})")),
        })
    })
}

/// True if no write commits, and the members that Quorate cannot reach are too few to have a quorum among themselves.
pub(super) async fn find_no_quorum(cluster: &Cluster<'_>) -> Finding {
    let started = Instant::now();
    let members = cluster.members();
    let window = wait::scaled(ELECTION_TIMEOUTS_WITHOUT_COMMIT * cluster.recorder.election_timeout());
    if commit_write(&cluster.etcd, &members, window).await.is_ok() {
        return Finding::NotYet("a write commit".to_owned());
    }
    let errors = join_all(members.iter().map(|member| error_if_only_unreachable(cluster, member))).await;
    let unreachable: Vec<String> = errors.into_iter().flatten().collect();
    if unreachable.len() > cluster.monitor.voters() / 2 {
        return Finding::Unknown(format!(
            "no write commits, but a majority of the members are running and unreachable, so they may have a quorum ({})",
            unreachable.join("; ")
        ));
    }
    Finding::TrueByTimeouts(started)
}

/// Returns the member's name and error if the member is unreachable but may still be part of a quorum. Returns `None`
/// if the member answers, or is known to be down.
async fn error_if_only_unreachable(cluster: &Cluster<'_>, member: &Member) -> Option<String> {
    let mut faults = cluster.open_faults();
    faults.retain(|fault| fault.members.contains(&member.name));
    if member.container.is_none() || faults.iter().any(|fault| keeps_out_of_quorum(cluster, fault, member)) {
        return None;
    }
    let error = cluster.status(member, wait::scaled(ANSWER_LIMIT)).await.err()?;
    // A member that starts without a quorum, or whose disk or log is stalled, accepts connections but answers nothing.
    let is_stalled = faults.iter().any(|fault| matches!(fault.kind, FaultKind::StallDisk | FaultKind::BlockLog));
    let may_hang = cluster.monitor.is_starting(&member.name) || is_stalled;
    let hangs = may_hang && timed_out(&error) && cluster.etcd.accepts_connections(member).await;
    let is_down = hangs || connection_refused(&error);
    (!is_down).then(|| format!("{}: {error}", member.name))
}

/// Returns true if the open fault certainly keeps the member out of any quorum.
fn keeps_out_of_quorum(cluster: &Cluster, fault: &RecordedFault, member: &Member) -> bool {
    let largest_minority = cluster.monitor.voters() / 2;
    let on_same_node = cluster.members().iter().filter(|other| other.node == member.node).count();
    isolates_its_members(fault, largest_minority)
        || (fault.kind.info().isolation == Isolation::FromOtherNodes && on_same_node <= largest_minority)
}

/// Returns true if the open fault keeps each of its members out of any quorum, wherever that member runs.
pub(in crate::runner) fn isolates_its_members(fault: &RecordedFault, largest_minority: usize) -> bool {
    match fault.kind.info().isolation {
        Isolation::None | Isolation::FromOtherNodes => false,
        Isolation::FromAllPeers => true,
        Isolation::FromOtherSide => fault.members.len() <= largest_minority,
    }
}
