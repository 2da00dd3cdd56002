//! Causes in etcd's membership, storage and use.

use super::advice::{CHOOSE_A_CLUSTER, COMPACT, KEEP_ALL_DATA, rejoin_one_cluster, replace_member};
use super::{Evidence, Explanation, RevisionDrop, explanation};
use crate::history::{FaultKind, Role, StepKind};
use crate::judgement::{CheckKind, FailureCode};
use std::collections::BTreeMap;

pub(super) fn stale_serializable_read(evidence: &Evidence) -> Option<Explanation> {
    let failure = evidence
        .failure(CheckKind::Linearizability)
        .filter(|failure| failure.code == Some(FailureCode::StaleSerializableRead))?;
    explanation(
        format!(
            "A member answers a serializable read from its own copy of the data, which can be out of date. {}",
            failure.counterexample.join(" ")
        ),
        "Use linearizable reads, etcd's default, wherever the latest value matters.",
    )
}

pub(super) fn separate_clusters(evidence: &Evidence) -> Option<Explanation> {
    let mut clusters: BTreeMap<u64, Vec<&str>> = BTreeMap::new();
    for member in evidence.members.iter().filter(|member| member.is_serving()) {
        clusters.entry(member.cluster()?).or_default().push(&member.name);
    }
    if clusters.len() <= 1 {
        return None;
    }
    let descriptions: Vec<_> =
        clusters.iter().map(|(cluster, names)| format!("{cluster:x} has {}", names.join(", "))).collect();
    explanation(
        format!(
            "The members form {} clusters, each with its own leader: {}.",
            descriptions.len(),
            descriptions.join("; ")
        ),
        rejoin_one_cluster(evidence).unwrap_or_else(|| CHOOSE_A_CLUSTER.to_owned()),
    )
}

pub(super) fn rebuilt_empty(evidence: &Evidence) -> Option<Explanation> {
    let lost_writes = evidence.failure(CheckKind::Durability);
    if separate_clusters(evidence).is_some() {
        return None;
    }
    let seen = match (evidence.clusters.as_slice(), evidence.revision_fell) {
        ([old, .., new], _) => {
            format!("Cluster {old:x} was replaced by {new:x}")
        }
        // A cluster's ID is derived from the members' URLs and the cluster token, so a cluster that is rebuilt with the
        // same flags keeps its ID.
        ([_], Some(RevisionDrop { from, to })) if !evidence.restored && evidence.failure.is_some() => {
            format!("The cluster started again with the same ID, and its revision fell from {from} to {to}")
        }
        _ => return None,
    };
    let lost_writes = lost_writes.map(|failure| format!(", and {}", failure.summary)).unwrap_or_default();
    let matched =
        evidence.first_match("Bootstrapping from scratch").map(|matched| format!(" {matched}.")).unwrap_or_default();
    explanation(
        format!("{seen}{lost_writes}.{matched}"),
        "Save a snapshot of the new cluster, and keep any old data directory that is left. Then restore the newest backup \
         into new data directories on persistent volumes. After a loss of quorum, never bootstrap a new cluster.",
    )
}

pub(super) fn restore_revision_went_back(evidence: &Evidence) -> Option<Explanation> {
    let RevisionDrop { from, to } = evidence.revision_fell.filter(|_| evidence.restored)?;
    // If the cluster is down or has lost data, the cause is not that clients remember a revision from before the
    // restore.
    if !evidence.is_healthy() || evidence.failed_a_check_of_history {
        return None;
    }
    explanation(
        format!(
            "The restore took the revision back from {from} to {to}. A watch that resumes from a later revision gets neither events nor an error."
        ),
        "Restart every client. In future restores, pass `--bump-revision` and `--mark-compacted`.",
    )
}

pub(super) fn member_lost_data(evidence: &Evidence) -> Option<Explanation> {
    let pattern = r"member [0-9a-f]+ has already been bootstrapped|tocommit\([0-9]+\) is out of range";
    // Prefer a line from a member's own log, because only such a line tells which member lost its data.
    let matched = evidence.first_match_from(Role::Member, pattern).or_else(|| evidence.first_match(pattern))?;
    explanation(
        format!("A member came back without its data, but the cluster still lists it: {matched}."),
        replace_member(evidence, &matched.line.source).unwrap_or_else(|| KEEP_ALL_DATA.to_owned()),
    )
}

pub(super) fn member_of_another_cluster(evidence: &Evidence) -> Option<Explanation> {
    // Both ends of a peer connection log this error, so the line does not tell which member is in the wrong cluster.
    let matched = evidence.first_match("(?:request )?cluster ID mismatch")?;
    if separate_clusters(evidence).is_some() {
        return None;
    }
    let compare_ids = "Keep every member's data. Compare the cluster IDs in the members' logs, and correct the \
        `--data-dir`, `--initial-cluster` and `--initial-cluster-token` of the member whose ID differs.";
    explanation(
        format!("A member was bootstrapped with a different token or member list from its peers: {matched}."),
        rejoin_one_cluster(evidence).unwrap_or_else(|| compare_ids.to_owned()),
    )
}

pub(super) fn quota_exceeded(evidence: &Evidence) -> Option<Explanation> {
    let matched = evidence.first_match("database space exceeded|alarm:NOSPACE")?;
    explanation(
        format!("The database reached its quota, and the alarm blocks writes until it is disarmed: {matched}."),
        format!("{COMPACT} Then run `etcdctl alarm disarm`. Raise `--quota-backend-bytes` if it recurs."),
    )
}

pub(super) fn disk_full(evidence: &Evidence) -> Option<Explanation> {
    let matched = evidence.first_match("no space left on device")?;
    explanation(
        format!("A member's disk is full: {matched}."),
        "Enlarge the volume, and leave the files in etcd's data directory alone. Defragmenting needs room for a second \
         copy of the database.",
    )
}

pub(super) fn slow_disk(evidence: &Evidence) -> Option<Explanation> {
    // A member that is paused during a sync logs a slow sync too, although its disk is fine.
    if evidence.has_step(&StepKind::Pause) && !evidence.has_step(&StepKind::StallDisk) {
        return None;
    }
    let matched =
        evidence.first_match_from(Role::Member, r#"slow fdatasync(?:","took":"[^"]+)?|sync duration of [^ ,]+"#)?;
    let is_injected = evidence.disruptions.iter().any(|fault| fault.kind == FaultKind::StallDisk);
    let subject =
        if is_injected { "The scenario's `stall-disk` stalled a member's disk" } else { "A member's disk stalled" };
    explanation(
        format!("{subject} for over a second, which holds up commits, heartbeats and leases: {matched}."),
        "Give etcd a disk of its own with a fast fsync.",
    )
}
