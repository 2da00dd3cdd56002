//! Rules about what the members report: quorum, alarms, revisions, hashes and the member list.

use super::{Evidence, Found, KeyHash, LiveMember, When, found};
use crate::causes::advice::{CHOOSE_A_CLUSTER, COMPACT, rejoin_one_cluster, replace_member};
use std::collections::BTreeSet;

const FIND_DIVERGED_MEMBER: &str = "Save a snapshot of each member, and keep every data directory. Compare the members \
    with `etcdctl endpoint hashkv --cluster --rev=N`. If a majority agrees, stop the member that differs from it.";
const NEAR_QUOTA_PERCENT: i64 = 80;

/// Returns `NAME: REASON` for each member that does not serve, or `None` if there is no such member.
fn describe_failing_members(evidence: &Evidence) -> Option<String> {
    let describe = |member: &LiveMember| match &member.serves {
        Some(Err(reason)) => Some(format!("{}: {reason}", member.name)),
        Some(Ok(())) | None => None,
    };
    let failing: Vec<String> = evidence.live.members.iter().filter_map(describe).collect();
    (!failing.is_empty()).then(|| failing.join("; "))
}

pub(super) fn no_quorum(evidence: &Evidence) -> Found {
    if evidence.live.quorum() != Some(false) {
        return None;
    }
    found(
        When::Now,
        format!("No member answers a linearizable read. {}.", describe_failing_members(evidence)?),
        "Bring a majority of the members back with their data, and make sure that they can reach each other. Keep every \
         pod whose data is on an emptyDir volume, because the data is lost with the pod.",
    )
}

pub(super) fn not_serving(evidence: &Evidence) -> Found {
    if evidence.live.quorum() == Some(false) {
        return None;
    }
    found(
        When::Now,
        format!("{}.", describe_failing_members(evidence)?),
        "Bring the member back with its data before you restart or evict any other member.",
    )
}

pub(super) fn clients_cut_off(evidence: &Evidence) -> Found {
    let member = evidence.live.members.iter().find(|member| member.answers_only_on_loopback)?;
    found(
        When::Note,
        format!("{} answers on its loopback address, but the relay pod cannot reach it.", member.name),
        "Check that the member's `--listen-client-urls` and any NetworkPolicy allow clients to connect.",
    )
}

pub(super) fn corruption_alarm(evidence: &Evidence) -> Found {
    let alarm = evidence.first_match("alarm:CORRUPT")?;
    found(
        When::Now,
        format!("etcd found that its members' data differ, and refuses reads and writes: {alarm}."),
        match replace_diverged_member(evidence) {
            Some(steps) => format!("{steps} Then run `etcdctl alarm disarm`."),
            None => format!("{FIND_DIVERGED_MEMBER} Run `etcdctl alarm disarm` only when all running members agree."),
        },
    )
}

fn cluster_id(member: &LiveMember) -> Option<u64> {
    member.status.as_ref().map(|status| status.cluster)
}

/// Describes how two members disagree, if they do.
fn disagreement(one: &LiveMember, other: &LiveMember) -> Option<String> {
    let cluster = cluster_id(one)?;
    let other_cluster = cluster_id(other)?;
    if cluster != other_cluster {
        return Some(format!("{} has the cluster ID {cluster:x}, but {} has {other_cluster:x}.", one.name, other.name));
    }
    if let Some(earlier) = one.first_read_revision
        && let Some(later) = other.second_read_revision
        && later < earlier
    {
        return Some(format!(
            "A read from {} returned revision {earlier}, but a later read from {} returned revision {later}.",
            one.name, other.name
        ));
    }
    let keys = one.hash?;
    let other_keys = other.hash?;
    keys.contradicts(&other_keys).then(|| {
        format!(
            "At revision {}, the keys of {} hash to {}, but the keys of {} hash to {}.",
            keys.revision, one.name, keys.hash, other.name, other_keys.hash
        )
    })
}

pub(super) fn diverge(evidence: &Evidence) -> Found {
    let members = &evidence.live.members;
    let seen = members.iter().find_map(|one| members.iter().find_map(|other| disagreement(one, other)))?;
    let cluster_ids: BTreeSet<u64> = members.iter().filter_map(cluster_id).collect();
    let fix = if cluster_ids.len() > 1 {
        rejoin_one_cluster(evidence).unwrap_or_else(|| CHOOSE_A_CLUSTER.to_owned())
    } else {
        replace_diverged_member(evidence).unwrap_or_else(|| FIND_DIVERGED_MEMBER.to_owned())
    };
    found(When::Now, seen, fix)
}

/// Returns the steps that replace a member whose hash differs from the hash that a majority of the voters share.
fn replace_diverged_member(evidence: &Evidence) -> Option<String> {
    let live = &evidence.live;
    let voters_with = |hash: KeyHash| live.voting().filter(|member| member.hash == Some(hash)).count();
    let mut hashes = live.voting().filter_map(|member| member.hash);
    let majority_hash = hashes.find(|hash| voters_with(*hash) >= evidence.quorum())?;
    let diverged = live.members.iter().find(|member| member.hash.is_some_and(|own| own.contradicts(&majority_hash)))?;

    // `replace_member` takes the snapshot from a member that has a leader. The snapshot must have the majority's data,
    // so members with another hash, or with none, are marked as leaderless.
    let agrees =
        |name: &str| live.members.iter().any(|member| member.name == name && member.hash == Some(majority_hash));
    let mut marked = evidence.clone();
    for member in marked.members.iter_mut().filter(|member| member.name != diverged.name && !agrees(&member.name)) {
        if let Some(status) = &mut member.status {
            status.leader = 0;
        }
    }
    replace_member(&marked, &diverged.name)
}

/// How much of its quota a member's database uses. Values are ordered by `percent` first, so `max` finds the fullest
/// database.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct QuotaUse<'a> {
    percent: i64,
    quota_bytes: i64,
    member: &'a str,
}

fn quota_use(member: &LiveMember) -> Option<QuotaUse<'_>> {
    let quota_bytes = member.quota_bytes.filter(|bytes| *bytes > 0)?;
    Some(QuotaUse { percent: member.database_bytes? * 100 / quota_bytes, quota_bytes, member: &member.name })
}

pub(super) fn near_quota(evidence: &Evidence) -> Found {
    let QuotaUse { percent, quota_bytes, member } = evidence.live.members.iter().filter_map(quota_use).max()?;
    // Once the alarm is raised, `quota-exceeded` is the cause.
    if percent < NEAR_QUOTA_PERCENT || evidence.first_match("alarm:NOSPACE").is_some() {
        return None;
    }
    found(
        When::Later,
        format!("The database of {member} is at {percent}% of its quota of {quota_bytes} bytes. Writes stop at 100%."),
        format!("{COMPACT} Or raise `--quota-backend-bytes`."),
    )
}

pub(super) fn learner_not_promoted(evidence: &Evidence) -> Found {
    let learner = evidence.membership.iter().find(|peer| peer.learner)?;
    let urls = learner.peer_urls.join(", ");
    found(
        When::Later,
        format!("{urls} is a learner. A learner has no vote, so it does not help to keep the quorum."),
        format!("Once the learner has caught up, run `etcdctl member promote {:x}`.", learner.id),
    )
}
