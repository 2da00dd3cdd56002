//! The checks of a forced cluster's data rest on the revision at which it began. That revision is read from the cluster
//! itself, so it is too high if a lease has expired first.

use crate::history::{Event, Micros, Record, Role};
use crate::index::{HistoryIndex, SECOND, seconds};
use crate::judgement::{Check, CheckKind, Verdict};

/// A new leader lets every lease live for at least this long.
const SHORTEST_LEASE: Micros = SECOND;
const CHECKS_OF_DATA: [CheckKind; 4] =
    [CheckKind::Durability, CheckKind::Linearizability, CheckKind::Watches, CheckKind::Leases];

/// Makes the failures of those checks inconclusive, from the first forced cluster whose revision is uncertain.
pub(super) fn excuse_failures(history: &HistoryIndex, checks: &mut [Check]) {
    let Some((forced_at, member)) = first_with_uncertain_revision(history) else { return };
    let depends_on_revision =
        |check: &Check| CHECKS_OF_DATA.iter().any(|kind| check.is(*kind)) && check.at >= Some(seconds(forced_at));
    for check in checks.iter_mut().filter(|check| check.verdict == Verdict::Fail && depends_on_revision(check)) {
        check.verdict = Verdict::Inconclusive;
        check.summary += &format!(", but the revision that {member} kept was not read before a lease could expire");
    }
}

fn first_with_uncertain_revision<'a>(history: &HistoryIndex<'a>) -> Option<(Micros, &'a str)> {
    history.observations.iter().find_map(|record| {
        let Event::ForcedNewCluster { member } = &record.event else { return None };
        (!was_read_in_time(history, record.at, member)).then_some((record.at, member.as_str()))
    })
}

fn was_read_in_time(history: &HistoryIndex, forced_at: Micros, member: &str) -> bool {
    let epoch = history.epoch_at(forced_at);
    let later = history.observations_between(forced_at, Micros::MAX).iter().copied();
    let mut in_epoch = later.take_while(|record| history.epoch_at(record.at) == epoch);
    let is_election = |record: &&Record| {
        matches!(&record.event, Event::Log { source, role: Role::Member, line, .. }
            if source.as_str() == member && line.contains("became leader at term"))
    };
    let elected_at = in_epoch.clone().find(is_election).map_or(forced_at, |record| record.at);
    let read = in_epoch.find(|record| matches!(record.event, Event::KeptRevision { .. }));
    read.is_some_and(|read| read.at < elected_at.saturating_add(SHORTEST_LEASE))
}
