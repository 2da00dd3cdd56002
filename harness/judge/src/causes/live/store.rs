//! What etcd says of itself.

use super::{Evidence, Found, Seat, When, found};
use crate::causes::advice::{CHOOSE_A_CLUSTER, COMPACT, rejoin_one_cluster, replace_member};

const FIND_DIVERGED_MEMBER: &str = "Save a snapshot of each member, and keep every data directory. Compare the members \
    with `etcdctl endpoint hashkv --cluster --rev=N`. If a majority agrees, stop the member that differs from it.";

fn troubles(evidence: &Evidence) -> Option<String> {
    let trouble = |seat: &Seat| Some(format!("{}: {}", seat.name, seat.serves.as_ref()?.as_ref().err()?));
    let all: Vec<String> = evidence.live.seats.iter().filter_map(trouble).collect();
    (!all.is_empty()).then(|| all.join("; "))
}

pub(super) fn no_quorum(evidence: &Evidence) -> Found {
    (evidence.live.quorum() == Some(false)).then_some(())?;
    found(
        When::Now,
        format!("No member answers a linearizable read. {}.", troubles(evidence)?),
        "Bring a majority back with its data, and let it reach its peers. A pod that keeps its data on emptyDir must stay.",
    )
}

pub(super) fn not_serving(evidence: &Evidence) -> Found {
    (evidence.live.quorum() != Some(false)).then_some(())?;
    found(
        When::Now,
        format!("{}.", troubles(evidence)?),
        "Bring it back with its data, before any other member is disturbed.",
    )
}

pub(super) fn cut_off(evidence: &Evidence) -> Found {
    let seat = evidence.live.seats.iter().find(|seat| seat.cut_off)?;
    found(
        When::Note,
        format!("{} answers on its own loopback, and not to the relay's pod.", seat.name),
        "Check that its `--listen-client-urls` and any NetworkPolicy let its clients in.",
    )
}

pub(super) fn corruption_alarm(evidence: &Evidence) -> Found {
    let said = evidence.said("alarm:CORRUPT")?;
    found(
        When::Now,
        format!("etcd found that its members' data differ, and refuses reads and writes: {said}."),
        match replace_diverged_member(evidence) {
            Some(steps) => format!("{steps} Then run `etcdctl alarm disarm`."),
            None => format!("{FIND_DIVERGED_MEMBER} Run `etcdctl alarm disarm` only when all that run agree."),
        },
    )
}

pub(super) fn diverge(evidence: &Evidence) -> Found {
    let (seats, cluster) = (&evidence.live.seats, |seat: &Seat| seat.status.as_ref().map(|status| status.cluster));
    let mut pairs = seats.iter().flat_map(|one| seats.iter().map(move |other| (one, other)));
    let seen = pairs.find_map(|(one, other)| match (cluster(one)?, cluster(other)?) {
        (ours, theirs) if ours != theirs => {
            Some(format!("{} is in the cluster {ours:x}, and {} in {theirs:x}.", one.name, other.name))
        }
        _ => match (one.revisions[0].zip(other.revisions[1]), one.hash.zip(other.hash)) {
            (Some((first, second)), _) if second < first => Some(format!(
                "{} served the revision {first}, and after that {} served {second}.",
                one.name, other.name
            )),
            (_, Some(((at, from, ours), (same, since, theirs)))) if (at, from) == (same, since) && ours != theirs => {
                Some(format!(
                    "At the revision {at}, the keys of {} hash to {ours}, and those of {} to {theirs}.",
                    one.name, other.name
                ))
            }
            _ => None,
        },
    })?;
    let mut clusters = seats.iter().filter_map(cluster);
    let fix = if clusters.next().is_some_and(|first| clusters.any(|other| other != first)) {
        rejoin_one_cluster(evidence).unwrap_or_else(|| CHOOSE_A_CLUSTER.to_owned())
    } else {
        replace_diverged_member(evidence).unwrap_or_else(|| FIND_DIVERGED_MEMBER.to_owned())
    };
    found(When::Now, seen, fix)
}

/// Returns the steps that replace a member whose hash differs from one that a majority of the voters share.
fn replace_diverged_member(evidence: &Evidence) -> Option<String> {
    let live = &evidence.live;
    let holders = |hash| live.voting().filter(|seat| seat.hash == Some(hash)).count();
    let (revision, compacted, agreed) =
        live.voting().filter_map(|seat| seat.hash).find(|hash| holders(*hash) >= evidence.quorum())?;
    let differs =
        |seat: &&Seat| seat.hash.is_some_and(|own| (own.0, own.1) == (revision, compacted) && own.2 != agreed);
    let diverged = live.seats.iter().find(differs)?;
    // The snapshot must come from a member that has the majority's data.
    let mut agreeing = evidence.clone();
    for member in agreeing.members.iter_mut().filter(|member| member.name != diverged.name) {
        let seat = live.seats.iter().find(|seat| seat.name == member.name);
        if seat.is_none_or(|seat| seat.hash != Some((revision, compacted, agreed))) {
            member.status.iter_mut().for_each(|status| status.leader = 0);
        }
    }
    replace_member(&agreeing, &diverged.name)
}

pub(super) fn near_quota(evidence: &Evidence) -> Found {
    let fullness =
        |seat: &Seat| Some((seat.size? * 100 / seat.quota.filter(|quota| *quota > 0)?, seat.quota?, seat.name.clone()));
    let (percent, quota, name) =
        evidence.live.seats.iter().filter_map(fullness).max().filter(|(percent, ..)| *percent >= 80)?;
    evidence.said("alarm:NOSPACE").is_none().then_some(())?;
    found(
        When::Later,
        format!("The database of {name} is at {percent}% of its quota of {quota} bytes, at which writes stop."),
        format!("{COMPACT} Or raise `--quota-backend-bytes`."),
    )
}

pub(super) fn learner(evidence: &Evidence) -> Found {
    let learner = evidence.membership.iter().find(|peer| peer.learner)?;
    found(
        When::Later,
        format!(
            "{} is a learner. It has no vote, and so cannot stand in for a member that is lost.",
            learner.peer_urls.join(", ")
        ),
        format!("Once it has caught up, run `etcdctl member promote {:x}`.", learner.id),
    )
}
