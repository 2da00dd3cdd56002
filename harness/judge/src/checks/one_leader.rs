//! No term of a cluster has two leaders.

use super::Conclusion;
use crate::history::{Event, MemberStatus, Micros, Role};
use crate::run::{Run, count, seconds};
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

pub(super) fn check(run: &Run) -> Option<Conclusion> {
    let mut claims = logged(run);
    claims.extend(polled(run));
    claims.sort_by_key(|claim| claim.at);
    let mut terms = BTreeMap::new();
    for claim in &claims {
        let first = *terms.entry(claim.term).or_insert(claim);
        if first.leader != claim.leader {
            let term = claim.term.2;
            let words = [first, claim].map(|Claim { at, member, leader, how, .. }| {
                format!("At {:.3} s, {member} ({leader:x}) {how} that it led term {term}.", seconds(*at))
            });
            return Some(Conclusion::Broken(Violation::new(
                claim.at,
                format!("term {term} had two leaders"),
                words.into(),
            )));
        }
    }
    (!terms.is_empty()).then(|| Conclusion::Holds(format!("{} had one leader each", count(terms.len(), "term"))))
}

fn logged<'a>(run: &Run<'a>) -> Vec<Claim<'a>> {
    let claims = run.observations.iter().filter_map(|record| {
        let Event::Log { source, role: Role::Member, line, .. } = &record.event else { return None };
        let found = ELECTED.captures(line)?;
        let (leader, term) = (u64::from_str_radix(&found[1], 16).ok()?, found[2].parse().ok()?);
        // A line does not name its cluster. Without a status of that member there is no telling whose term it is.
        let epoch = run.epoch_at(record.at);
        let own = || run.statuses().filter(|(poll, status)| poll.epoch == epoch && status.id == leader);
        let (_, status) = own().min_by_key(|(poll, _)| poll.at.abs_diff(record.at))?;
        Some(Claim { at: record.at, member: source, leader, term: (epoch, status.cluster, term), how: "logged" })
    });
    claims.collect()
}

fn polled<'a>(run: &Run<'a>) -> Vec<Claim<'a>> {
    let mut claims = Vec::new();
    let mut last: HashMap<(usize, &str), (&MemberStatus, usize)> = HashMap::new();
    let claim = |status: &MemberStatus| (status.cluster, status.leader, status.term);
    for (poll, status) in run.statuses() {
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
