//! Causes in etcd's membership, storage and use.

use super::{Evidence, Found, found};
use crate::history::Role;
use crate::store::STALE_SERIALIZABLE_READ;
use std::collections::BTreeMap;

pub(super) fn stale_serializable_read(evidence: &Evidence) -> Found {
    let failure = evidence.failure("linearizability").filter(|failure| failure.summary == STALE_SERIALIZABLE_READ)?;
    found(
        format!(
            "A member answers a serializable read from its own copy, however old. {}",
            failure.counterexample.join(" ")
        ),
        "Use linearizable reads, etcd's default, wherever the latest value matters.",
    )
}

pub(super) fn separate_clusters(evidence: &Evidence) -> Found {
    let serving = evidence.members.iter().filter(|member| member.is_serving());
    let clusters: BTreeMap<_, _> =
        serving.filter_map(|member| Some((member.status.as_ref()?.cluster, &member.name))).collect();
    let each: Vec<_> = clusters.iter().map(|(cluster, member)| format!("{member} is in {cluster:x}")).collect();
    (each.len() > 1).then_some(())?;
    found(
        format!("The members form {} clusters, each with its own leader: {}.", each.len(), each.join(", ")),
        "Give every member the same `--initial-cluster`, naming all of them, and wipe their data before they start again.",
    )
}

pub(super) fn rebuilt_empty(evidence: &Evidence) -> Found {
    let lost = evidence.failure("durability");
    let seen = match (evidence.clusters.as_slice(), evidence.revision_fell) {
        ([old, .., new], _) if separate_clusters(evidence).is_none() => {
            format!("Cluster {old:x} was replaced by {new:x}")
        }
        // The ID comes from the members' URLs and the token, so a cluster that is rebuilt alike keeps it.
        ([_], Some((from, to))) if !evidence.restored && !evidence.failures.is_empty() => {
            format!("The cluster began again under the same ID, its revision falling from {from} to {to}")
        }
        _ => return None,
    };
    let lost = lost.map(|failure| format!(", and {}", failure.summary)).unwrap_or_default();
    let said = evidence.said("Bootstrapping from scratch").map(|said| format!(" {said}.")).unwrap_or_default();
    found(
        format!("{seen}{lost}.{said}"),
        "Keep the members' data on persistent volumes. After a loss of quorum, restore a backup; never bootstrap afresh.",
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
        "Restore with `--bump-revision` and `--mark-compacted`, or restart every client.",
    )
}

const REJOIN: &str = "Remove the member, add it again, and start it empty with `--initial-cluster-state=existing`.";

pub(super) fn member_lost_data(evidence: &Evidence) -> Found {
    let said = evidence.said(r"member [0-9a-f]+ has already been bootstrapped|tocommit\([0-9]+\) is out of range")?;
    found(format!("A member came back without its data, under an identity that the cluster knows: {said}."), REJOIN)
}

pub(super) fn member_of_another_cluster(evidence: &Evidence) -> Found {
    let said = evidence.said("(?:request )?cluster ID mismatch")?;
    found(format!("A member was bootstrapped with another token or member list than its peers: {said}."), REJOIN)
}

pub(super) fn quota_exceeded(evidence: &Evidence) -> Found {
    let said = evidence.said("database space exceeded|alarm:NOSPACE")?;
    found(
        format!("The database reached its quota, and the alarm blocks writes until it is disarmed: {said}."),
        "Compact, defragment each member, then run `etcdctl alarm disarm`. Raise `--quota-backend-bytes` if it recurs.",
    )
}

pub(super) fn disk_full(evidence: &Evidence) -> Found {
    let said = evidence.said("no space left on device")?;
    found(
        format!("A member's disk is full: {said}."),
        "Free or add space. Defragmenting needs room for a second copy of the database.",
    )
}

pub(super) fn slow_disk(evidence: &Evidence) -> Found {
    // A member that is paused in a sync blames its disk for the pause.
    let has_step = |name: &str| evidence.steps.iter().any(|step| step.starts_with(name));
    (!has_step("pause") || has_step("stall-disk")).then_some(())?;
    let said = evidence.said_by(Role::Member, r#"slow fdatasync(?:","took":"[^"]+)?|sync duration of [^ ,]+"#)?;
    found(
        format!("A member's disk stalled for over a second, which holds up commits, heartbeats and leases: {said}."),
        "Give etcd a disk of its own with a fast fsync.",
    )
}

pub(super) fn clients_cut_off(evidence: &Evidence) -> Found {
    let cuts = |kind: &str| ["partition", "firewall", "block", "lock"].iter().any(|word| kind.contains(word));
    let fault = evidence.disruptions.iter().find(|fault| cuts(&fault.kind))?;
    let said = evidence.said_by(
        Role::Other,
        "(?i)deadline exceeded|timed? ?out|no answer|does not answer|connection refused|no route to host",
    )?;
    // A member that is cut off from its peers stops serving, and one that is cut off from the harness stops answering.
    let stranded = evidence.members.iter().any(|member| member.status.is_some() && !member.is_serving());
    let intact = evidence.is_healthy() || (fault.kind.contains("client") && !stranded);
    intact.then_some(())?;
    found(
        format!("No member has lost its leader, but `{}` keeps clients from etcd: {said}.", fault.kind),
        "Open the client port to those clients, or move them to an etcd that they may reach before closing it.",
    )
}

pub(super) fn single_member_down(evidence: &Evidence) -> Found {
    let [only] = evidence.members.as_slice() else { return None };
    let fault = evidence.disruptions.iter().find(|fault| fault.members.contains(&only.name))?;
    only.status.is_none().then_some(())?;
    found(
        format!("{} is the only member, so `{}` took all of etcd away.", only.name, fault.kind),
        "Run three members on separate nodes, with persistent volumes.",
    )
}

pub(super) fn majority_down(evidence: &Evidence) -> Found {
    if clients_cut_off(evidence).is_some() {
        return None;
    }
    // Members that never answered did not go down: they never came up, or cannot be reached.
    (evidence.has_lost_quorum() && evidence.members.len() > 1 && !evidence.clusters.is_empty()).then_some(())?;
    let (down, all) = (evidence.down(), evidence.members.len());
    found(
        format!(
            "{} of {all} members did not answer ({}), and a quorum needs {}.",
            down.len(),
            down.join(", "),
            all / 2 + 1
        ),
        "Bring the members back with their data. Disturb only a minority at a time, and wait for full redundancy in between.",
    )
}
