//! Checks that no term of a cluster has two leaders.

use super::Conclusion;
use crate::history::{Event, MemberStatus, Micros, Peer, Record, Role};
use crate::index::{HistoryIndex, count, seconds};
use crate::judgement::FailureCode;
use crate::store::Violation;
use regex::Regex;
use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

/// What raft logs when a member wins an election. Both of etcd's loggers print it unchanged.
static ELECTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:^|[^0-9a-f])([0-9a-f]{1,16}) became leader at term ([0-9]+)").unwrap());

/// A status has the term of the last applied entry, so a new leader can report the old term until it has applied its
/// backlog. A status in which a member claims to lead therefore counts only after the member's revision has advanced
/// this many times with the same leader and term.
const MIN_ADVANCES: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    epoch: usize,
    cluster: u64,
    number: u64,
}

/// A member's statement that it led a term.
struct Claim<'a> {
    at: Micros,
    member: &'a str,
    leader: u64,
    term: Term,
    /// How the member made the statement, as a verb.
    how: &'static str,
}

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    let mut claims = logged_claims(history);
    claims.extend(polled_claims(history));
    claims.sort_by_key(|claim| claim.at);
    let mut first_claims = BTreeMap::new();
    for claim in &claims {
        let first = *first_claims.entry(claim.term).or_insert(claim);
        if first.leader != claim.leader {
            let term = claim.term.number;
            let words = [first, claim].map(|Claim { at, member, leader, how, .. }| {
                format!("At {:.3} s, {member} ({leader:x}) {how} that it led term {term}.", seconds(*at))
            });
            let violation = Violation::new(claim.at, FailureCode::TwoLeaders, words.into());
            return Some(Conclusion::Failed(violation.with_summary(format!("term {term} had two leaders"))));
        }
    }
    let terms = first_claims.len();
    (terms > 0).then(|| Conclusion::Passed(format!("{} had one leader each", count(terms, "term"))))
}

fn logged_claims<'a>(history: &HistoryIndex<'a>) -> Vec<Claim<'a>> {
    let clusters = ClusterOfMember::new(history);
    let claims = history.observations.iter().filter_map(|record| {
        let Event::Log { source, role: Role::Member, line, .. } = &record.event else { return None };
        // Most lines are about something else, and a search for plain text is much quicker than the pattern.
        if !line.contains("became leader") {
            return None;
        }
        let groups = ELECTED.captures(line)?;
        let leader = u64::from_str_radix(&groups[1], 16).ok()?;
        let epoch = history.epoch_at(record.at);
        let cluster = clusters.find(epoch, leader, record.at)?;
        let term = Term { epoch, cluster, number: groups[2].parse().ok()? };
        Some(Claim { at: record.at, member: source, leader, term, how: "logged" })
    });
    claims.collect()
}

fn polled_claims<'a>(history: &HistoryIndex<'a>) -> Vec<Claim<'a>> {
    let has_same_leader =
        |a: &MemberStatus, b: &MemberStatus| a.cluster == b.cluster && a.leader == b.leader && a.term == b.term;
    let mut claims = Vec::new();
    // For each epoch and member: its last status, and how often its revision has advanced under the same leader.
    let mut previous: HashMap<(usize, &str), (&MemberStatus, usize)> = HashMap::new();
    for (poll, status) in history.statuses() {
        let advances = match previous.get(&(poll.epoch, poll.member)) {
            Some((before, advances)) if has_same_leader(before, status) => {
                advances + usize::from(status.revision > before.revision)
            }
            _ => 0,
        };
        previous.insert((poll.epoch, poll.member), (status, advances));
        if status.leader != 0 && status.leader == status.id && advances >= MIN_ADVANCES {
            let term = Term { epoch: poll.epoch, cluster: status.cluster, number: status.term };
            claims.push(Claim { at: poll.at, member: poll.member, leader: status.id, term, how: "kept reporting" });
        }
    }
    claims
}

/// A time at which a member is known to have been in a cluster.
struct Sighting {
    at: Micros,
    cluster: u64,
}

/// A log line has its member's ID but no cluster ID. This type finds the member's cluster from the statuses.
struct ClusterOfMember {
    /// For each epoch and member ID, in order of time.
    sightings: HashMap<(usize, u64), Vec<Sighting>>,
}

impl ClusterOfMember {
    fn new(history: &HistoryIndex) -> Self {
        // `direct` has the sightings from each member's own statuses. `indirect` is for a member that never answered a
        // poll: if other members follow it or are listed with it, it is taken to be in their cluster.
        let mut direct: HashMap<_, Vec<Sighting>> = HashMap::new();
        let mut indirect: HashMap<_, Vec<Sighting>> = HashMap::new();
        for (poll, status) in history.statuses() {
            let sighting = || Sighting { at: poll.at, cluster: status.cluster };
            direct.entry((poll.epoch, status.id)).or_default().push(sighting());
            if status.leader != 0 {
                indirect.entry((poll.epoch, status.leader)).or_default().push(sighting());
            }
        }
        let memberships: Vec<_> = history.observations.iter().filter_map(membership).collect();
        for (index, &(at, members)) in memberships.iter().enumerate() {
            // A membership is recorded only when it changes, so one record can cover several epochs.
            let until = memberships.get(index + 1).map_or(history.end, |(next_at, _)| *next_at);
            for epoch in history.epoch_at(at)..=history.epoch_at(until) {
                let cluster = members.iter().find_map(|peer| nearest_cluster(direct.get(&(epoch, peer.id))?, at));
                let Some(cluster) = cluster else { continue };
                for peer in members {
                    indirect.entry((epoch, peer.id)).or_insert_with(|| vec![Sighting { at, cluster }]);
                }
            }
        }
        // A member's direct sightings replace its indirect ones.
        Self { sightings: indirect.into_iter().chain(direct).collect() }
    }

    /// Returns `None` for an ID that only the log has, such as that of a temporary etcd in a start script.
    fn find(&self, epoch: usize, member_id: u64, at: Micros) -> Option<u64> {
        nearest_cluster(self.sightings.get(&(epoch, member_id))?, at)
    }
}

fn membership<'a>(record: &&'a Record) -> Option<(Micros, &'a [Peer])> {
    if let Event::Membership { members } = &record.event { Some((record.at, members)) } else { None }
}

/// Returns the cluster of the sighting that is closest in time to `at`.
fn nearest_cluster(sightings: &[Sighting], at: Micros) -> Option<u64> {
    let first_later = sightings.partition_point(|sighting| sighting.at < at);
    let neighbours = sightings[first_later.saturating_sub(1)..].iter().take(2);
    neighbours.min_by_key(|sighting| sighting.at.abs_diff(at)).map(|sighting| sighting.cluster)
}
