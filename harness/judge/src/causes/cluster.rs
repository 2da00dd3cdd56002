//! Causes in etcd's membership, storage and use.

use super::advice::{CHOOSE_A_CLUSTER, COMPACT, KEEP_ALL_DATA, rejoin_one_cluster, replace_member};
use super::{Evidence, Found, found};
use crate::history::{FaultKind, Role, StepKind};
use crate::judgement::{CheckKind, FailureCode};
use std::collections::BTreeMap;

pub(super) fn stale_serializable_read(evidence: &Evidence) -> Found {
    let failure = evidence
        .failure(CheckKind::Linearizability)
        .filter(|failure| failure.code == Some(FailureCode::StaleSerializableRead))?;
    found(
        format!(
            "A member answers a serializable read from its own copy, however old. {}",
            failure.counterexample.join(" ")
        ),
        "Use linearizable reads, etcd's default, wherever the latest value matters.",
    )
}

pub(super) fn separate_clusters(evidence: &Evidence) -> Found {
    let mut clusters: BTreeMap<u64, Vec<&str>> = BTreeMap::new();
    for member in evidence.members.iter().filter(|member| member.is_serving()) {
        clusters.entry(member.cluster()?).or_default().push(&member.name);
    }
    (clusters.len() > 1).then_some(())?;
    let each: Vec<_> =
        clusters.iter().map(|(cluster, names)| format!("{cluster:x} has {}", names.join(", "))).collect();
    found(
        format!("The members form {} clusters, each with its own leader: {}.", each.len(), each.join("; ")),
        rejoin_one_cluster(evidence).unwrap_or_else(|| CHOOSE_A_CLUSTER.to_owned()),
    )
}

pub(super) fn rebuilt_empty(evidence: &Evidence) -> Found {
    let lost = evidence.failure(CheckKind::Durability);
    separate_clusters(evidence).is_none().then_some(())?;
    let seen = match (evidence.clusters.as_slice(), evidence.revision_fell) {
        ([old, .., new], _) => {
            format!("Cluster {old:x} was replaced by {new:x}")
        }
        // The ID comes from the members' URLs and the token, so a cluster that is rebuilt alike keeps it.
        ([_], Some((from, to))) if !evidence.restored && !evidence.failures.is_empty() => {
            format!("The cluster began again under the same ID, its revision falling from {from} to {to}")
        }
        _ => return None,
    };
    let lost = lost.map(|failure| format!(", and {}", failure.summary)).unwrap_or_default();
    let matched =
        evidence.first_match("Bootstrapping from scratch").map(|matched| format!(" {matched}.")).unwrap_or_default();
    found(
        format!("{seen}{lost}.{matched}"),
        "Save a snapshot of the new cluster, and keep any old data directory that is left. Then restore the newest backup \
         into new data directories on persistent volumes. After a loss of quorum, never bootstrap afresh.",
    )
}

pub(super) fn restore_revision_went_back(evidence: &Evidence) -> Found {
    let (from, to) = evidence.revision_fell.filter(|_| evidence.restored)?;
    // A cluster that is down, or that lost data, has worse troubles than stale clients.
    let other_trouble = evidence.failures.iter().any(|failure| crate::CHECKS.contains(&failure.check.as_str()));
    (evidence.is_healthy() && !other_trouble).then_some(())?;
    found(
        format!(
            "The restore took the revision back from {from} to {to}. A watch that resumes from a later one gets neither events nor an error."
        ),
        "Restart every client. In future restores, pass `--bump-revision` and `--mark-compacted`.",
    )
}

pub(super) fn member_lost_data(evidence: &Evidence) -> Found {
    let pattern = r"member [0-9a-f]+ has already been bootstrapped|tocommit\([0-9]+\) is out of range";
    // Only the member's own log tells which member it is.
    let matched = evidence.first_match_from(Role::Member, pattern).or_else(|| evidence.first_match(pattern))?;
    found(
        format!("A member came back without its data, under an identity that the cluster knows: {matched}."),
        replace_member(evidence, &matched.line.source).unwrap_or_else(|| KEEP_ALL_DATA.to_owned()),
    )
}

pub(super) fn member_of_another_cluster(evidence: &Evidence) -> Found {
    // Both sides log this, so the line does not tell which member is the stray.
    let matched = evidence.first_match("(?:request )?cluster ID mismatch")?;
    separate_clusters(evidence).is_none().then_some(())?;
    let find_the_stray = "Keep every member's data. Compare the cluster IDs in the members' logs, and correct the \
        `--data-dir`, `--initial-cluster` and `--initial-cluster-token` of the member whose ID differs.";
    found(
        format!("A member was bootstrapped with another token or member list than its peers: {matched}."),
        rejoin_one_cluster(evidence).unwrap_or_else(|| find_the_stray.to_owned()),
    )
}

pub(super) fn quota_exceeded(evidence: &Evidence) -> Found {
    let matched = evidence.first_match("database space exceeded|alarm:NOSPACE")?;
    found(
        format!("The database reached its quota, and the alarm blocks writes until it is disarmed: {matched}."),
        format!("{COMPACT} Then run `etcdctl alarm disarm`. Raise `--quota-backend-bytes` if it recurs."),
    )
}

pub(super) fn disk_full(evidence: &Evidence) -> Found {
    let matched = evidence.first_match("no space left on device")?;
    found(
        format!("A member's disk is full: {matched}."),
        "Enlarge the volume, and leave the files in etcd's data directory alone. Defragmenting needs room for a second \
         copy of the database.",
    )
}

pub(super) fn slow_disk(evidence: &Evidence) -> Found {
    // A member that is paused in a sync blames its disk for the pause.
    (!evidence.has_step(&StepKind::Pause) || evidence.has_step(&StepKind::StallDisk)).then_some(())?;
    evidence.outage_could_explain().then_some(())?;
    let matched =
        evidence.first_match_from(Role::Member, r#"slow fdatasync(?:","took":"[^"]+)?|sync duration of [^ ,]+"#)?;
    let is_injected = evidence.disruptions.iter().any(|fault| fault.kind == FaultKind::StallDisk);
    let by =
        if is_injected { "The scenario's `stall-disk` stalled a member's disk" } else { "A member's disk stalled" };
    found(
        format!("{by} for over a second, which holds up commits, heartbeats and leases: {matched}."),
        "Give etcd a disk of its own with a fast fsync.",
    )
}
