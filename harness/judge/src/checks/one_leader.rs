//! No term of a cluster has two leaders.

use super::Conclusion;
use crate::history::{Event, MemberStatus, Micros, Peer, Record, Role};
use crate::index::{HistoryIndex, count, seconds};
use crate::judgement::FailureCode;
use crate::store::Violation;
use regex::Regex;
use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

/// Raft's own sentence, which capnslog and zap both carry unchanged.
static ELECTED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?:^|[^0-9a-f])([0-9a-f]{1,16}) became leader at term ([0-9]+)").unwrap());

/// A status has the term of the last entry applied, so a new leader can report the old term until it has applied its
/// backlog. Its claim counts only once the revision has advanced under that claim from one record to the next, twice.
const ADVANCES: usize = 2;

struct Claim<'a> {
    at: Micros,
    member: &'a str,
    leader: u64,
    /// Epoch, cluster and term.
    term: (usize, u64, u64),
    how: &'static str,
}

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    let mut claims = logged(history);
    claims.extend(polled(history));
    claims.sort_by_key(|claim| claim.at);
    let mut terms = BTreeMap::new();
    for claim in &claims {
        let first = *terms.entry(claim.term).or_insert(claim);
        if first.leader != claim.leader {
            let term = claim.term.2;
            let words = [first, claim].map(|Claim { at, member, leader, how, .. }| {
                format!("At {:.3} s, {member} ({leader:x}) {how} that it led term {term}.", seconds(*at))
            });
            return Some(Conclusion::Broken(
                Violation::new(claim.at, FailureCode::TwoLeaders, words.into())
                    .with_summary(format!("term {term} had two leaders")),
            ));
        }
    }
    (!terms.is_empty()).then(|| Conclusion::Holds(format!("{} had one leader each", count(terms.len(), "term"))))
}

fn logged<'a>(history: &HistoryIndex<'a>) -> Vec<Claim<'a>> {
    let clusters = Clusters::of(history);
    let claims = history.observations.iter().filter_map(|record| {
        let Event::Log { source, role: Role::Member, line, .. } = &record.event else { return None };
        // Most lines are about something else, and a search for plain text is much quicker than the pattern.
        let found = line.contains("became leader").then(|| ELECTED.captures(line))??;
        let leader = u64::from_str_radix(&found[1], 16).ok()?;
        let term = found[2].parse().ok()?;
        let epoch = history.epoch_at(record.at);
        let cluster = clusters.of_member(epoch, leader, record.at)?;
        Some(Claim { at: record.at, member: source, leader, term: (epoch, cluster, term), how: "logged" })
    });
    claims.collect()
}

/// A log line names its member's ID but not its cluster. The statuses tell which cluster that ID belonged to.
struct Clusters {
    /// By epoch and member ID, in order of time: when a status named the member, and the cluster of that status.
    sightings: HashMap<(usize, u64), Vec<(Micros, u64)>>,
}

impl Clusters {
    fn of(history: &HistoryIndex) -> Clusters {
        let mut sightings: HashMap<_, Vec<_>> = HashMap::new();
        for (poll, status) in history.statuses() {
            sightings.entry((poll.epoch, status.id)).or_default().push((poll.at, status.cluster));
        }
        // A member that never answered a poll is in the cluster of the members that follow it or list it.
        let mut others: HashMap<_, Vec<_>> = HashMap::new();
        for (poll, status) in history.statuses().filter(|(_, status)| status.leader != 0) {
            others.entry((poll.epoch, status.leader)).or_default().push((poll.at, status.cluster));
        }
        let lists: Vec<_> = history.observations.iter().filter_map(membership).collect();
        for (index, &(listed, members)) in lists.iter().enumerate() {
            // A list is recorded only when it changes, so it can outlast a restore.
            let until = lists.get(index + 1).map_or(history.end, |(next, _)| *next);
            for epoch in history.epoch_at(listed)..=history.epoch_at(until) {
                let cluster = members.iter().find_map(|peer| nearest(sightings.get(&(epoch, peer.id))?, listed));
                let Some(cluster) = cluster else { continue };
                for peer in members {
                    others.entry((epoch, peer.id)).or_insert_with(|| vec![(listed, cluster)]);
                }
            }
        }
        others.extend(sightings);
        Clusters { sightings: others }
    }

    /// `None` for an ID that nothing else names, such as that of a temporary etcd in a start script.
    fn of_member(&self, epoch: usize, id: u64, at: Micros) -> Option<u64> {
        nearest(self.sightings.get(&(epoch, id))?, at)
    }
}

fn membership<'a>(record: &&'a Record) -> Option<(Micros, &'a [Peer])> {
    if let Event::Membership { members } = &record.event { Some((record.at, members)) } else { None }
}

/// The cluster of the sighting that is closest to `at`.
fn nearest(sightings: &[(Micros, u64)], at: Micros) -> Option<u64> {
    let later = sightings.partition_point(|(seen, _)| *seen < at);
    let around = sightings[later.saturating_sub(1)..].iter().take(2);
    around.min_by_key(|(seen, _)| seen.abs_diff(at)).map(|(_, cluster)| *cluster)
}

fn polled<'a>(history: &HistoryIndex<'a>) -> Vec<Claim<'a>> {
    let mut claims = Vec::new();
    let mut last: HashMap<(usize, &str), (&MemberStatus, usize)> = HashMap::new();
    let claim = |status: &MemberStatus| (status.cluster, status.leader, status.term);
    for (poll, status) in history.statuses() {
        let advances = match last.get(&(poll.epoch, poll.member)) {
            Some((before, advances)) if claim(before) == claim(status) => {
                advances + usize::from(status.revision > before.revision)
            }
            _ => 0,
        };
        last.insert((poll.epoch, poll.member), (status, advances));
        if status.leader != 0 && status.leader == status.id && advances >= ADVANCES {
            let term = (poll.epoch, status.cluster, status.term);
            claims.push(Claim { at: poll.at, member: poll.member, leader: status.id, term, how: "kept reporting" });
        }
    }
    claims
}
