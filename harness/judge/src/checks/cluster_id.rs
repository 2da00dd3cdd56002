//! Checks that every status and every reply has the same cluster ID. A restore may change the ID.

use super::Conclusion;
use crate::history::Micros;
use crate::index::{HistoryIndex, seconds};
use crate::judgement::FailureCode;
use crate::store::Violation;

/// A reply or a status that named a cluster.
#[derive(Clone, Copy)]
struct Sighting<'a> {
    at: Micros,
    cluster: u64,
    member: &'a str,
}

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    // Each restore starts a new epoch. For each epoch, this has the earliest sighting of each of the first two cluster
    // IDs.
    let mut epochs: Vec<Vec<Sighting>> = vec![Vec::new(); history.epochs.len()];
    for (poll, status) in history.statuses() {
        keep_earliest(&mut epochs[poll.epoch], Sighting { at: poll.at, cluster: status.cluster, member: poll.member });
    }
    for call in &history.calls {
        let Some(reply) = call.reply() else { continue };
        let known = &mut epochs[call.epoch()];
        if !known.iter().any(|first| first.cluster == reply.cluster && first.at <= call.returned) {
            keep_earliest(known, Sighting { at: call.returned, cluster: reply.cluster, member: call.member() });
        }
    }
    if let Some([first, second]) = epochs.iter().find_map(|known| known.first_chunk()) {
        let words = [first, second].map(|Sighting { at, cluster, member }| {
            format!("At {:.3} s, {member} answered for cluster {cluster:x}.", seconds(*at))
        });
        let summary = format!("the cluster ID was {:x}, and then {:x}", first.cluster, second.cluster);
        return Some(Conclusion::Failed(
            Violation::new(second.at, FailureCode::ClusterIdChanged, words.into()).with_summary(summary),
        ));
    }
    // The check passes only if an ID was seen after the last restore. An ID of 0 is not a real ID, and does not count.
    let last = epochs.last()?.first().filter(|only| only.cluster != 0)?;
    let since = if epochs.len() > 1 { " since the last restore" } else { "" };
    Some(Conclusion::Passed(format!("the cluster ID stayed {:x}{since}", last.cluster)))
}

fn keep_earliest<'a>(known: &mut Vec<Sighting<'a>>, sighting: Sighting<'a>) {
    match known.iter_mut().find(|other| other.cluster == sighting.cluster) {
        Some(other) if other.at <= sighting.at => return,
        Some(other) => *other = sighting,
        None => known.push(sighting),
    }
    known.sort_by_key(|sighting| sighting.at);
    known.truncate(2);
}
