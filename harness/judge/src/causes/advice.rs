//! The text of the fixes that touch members' data. People follow these fixes in production, so each fix starts by
//! saving a snapshot. A fix deletes a member's data only if a majority without that member still serves.

use super::{Evidence, Member};

/// The fix for a damaged member when no majority is known to be healthy.
pub(super) const KEEP_ALL_DATA: &str = "Save a snapshot of each member that answers, and copy every data directory. \
    Bring a majority back with its data. Only if that is impossible, restore the newest snapshot into new data directories.";

/// The fix for members of several clusters when it is not clear which cluster has the right data.
pub(super) const CHOOSE_A_CLUSTER: &str = "Save a snapshot of each member, and find the snapshot that has your data. \
    Restore that snapshot on each member into a new data directory, with one `--initial-cluster` that names all \
    members. Keep the old data directories, which may have writes that the snapshot lacks.";

pub(super) const COMPACT: &str = "Save a snapshot. Then compact away the revisions that no client needs, and defragment \
    one member at a time.";

/// What must come before a readiness probe that needs a quorum, or the cluster could never start again.
pub(super) const BEFORE_QUORUM_PROBE: &str = "Before you add such a probe, set `publishNotReadyAddresses` on the members' \
    headless Service, and `podManagementPolicy: Parallel` on a StatefulSet. Members that are not Ready must still start \
    and find each other.";

/// The fix for a pod that stays Ready while its member does not serve.
pub(super) fn stricter_readiness_probe() -> String {
    format!(
        "Give the members a readiness probe that needs a quorum, such as `etcdctl endpoint health` against the member \
         itself. If they have one, lower its `periodSeconds` and `failureThreshold`. Do not use it as a liveness probe, \
         which would restart healthy members whenever quorum is lost. {BEFORE_QUORUM_PROBE}"
    )
}

/// Returns the voters that serve one cluster, if they are a majority of all voters. The member `without` is left out.
pub(super) fn serving_majority<'a>(evidence: &'a Evidence, without: Option<&str>) -> Option<Vec<&'a Member>> {
    let serving = || evidence.voters().filter(|voter| voter.is_serving() && Some(voter.name.as_str()) != without);
    let in_cluster_of = |voter: &Member| Vec::from_iter(serving().filter(|other| other.cluster() == voter.cluster()));
    let mut groups = serving().map(in_cluster_of);
    groups.find(|group| group.len() >= evidence.quorum())
}

/// Returns the steps that replace one member, or `None` if they could lose data.
pub(super) fn replace_member(evidence: &Evidence, name: &str) -> Option<String> {
    let member = evidence.members.iter().find(|member| member.name == name)?;
    let majority = serving_majority(evidence, Some(name))?;
    let source = majority.iter().max_by_key(|voter| voter.revision())?;
    if may_hold_the_original_data(evidence, member, source) {
        return None;
    }
    let source = &source.name;
    let others: Vec<&str> = majority.iter().map(|voter| voter.name.as_str()).collect();
    Some(format!(
        "Save a snapshot from {source}, and copy the data directory of {name}. Then replace {name} alone: with {source} \
         as the endpoint, run `etcdctl member remove` and `etcdctl member add` for {name}, and start {name} with an \
         empty data directory and the settings that `member add` prints. Leave the data of {} as it is.",
        others.join(", ")
    ))
}

/// Whether a member outside the majority's cluster may be the one with the original data. For example, two members that
/// lost their volumes can form a new, empty cluster while the third still has the data.
fn may_hold_the_original_data(evidence: &Evidence, member: &Member, of_majority: &Member) -> bool {
    let Some(cluster) = member.cluster().filter(|_| member.cluster() != of_majority.cluster()) else { return false };

    let was_seen_first = !evidence.is_live() && evidence.clusters.first() == Some(&cluster);
    was_seen_first || member.revision() > of_majority.revision()
}

/// Returns the fix for members that answer with different cluster IDs.
pub(super) fn rejoin_one_cluster(evidence: &Evidence) -> Option<String> {
    let cluster = serving_majority(evidence, None)?.first()?.cluster();
    let stray = evidence.members.iter().find(|member| member.cluster().is_some() && member.cluster() != cluster)?;
    replace_member(evidence, &stray.name)
}
