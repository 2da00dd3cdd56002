//! Finds out whether one cluster replaced another, and whether the revision went down.

use super::members::STALE_STATUS;
use crate::causes::{Evidence, RevisionDrop};
use crate::index::HistoryIndex;
use std::collections::BTreeMap;

/// Sets `clusters` and `revision_fell`. A cluster that ran at the same time as the first cluster is ignored for both
/// fields.
pub(super) fn add(evidence: &mut Evidence, history: &HistoryIndex) {
    let ids = cluster_ids(history);
    let is_concurrent = |id: &u64| *id != ids[0] && ran_concurrently(history, ids[0], *id);
    let (concurrent, successive): (Vec<u64>, Vec<u64>) = ids.iter().copied().partition(is_concurrent);
    evidence.clusters = successive;
    evidence.revision_fell = last_revision_drop(history, &concurrent, evidence.restored);
}

/// Returns each cluster ID since the last restore: first the IDs in members' statuses, and then the IDs that appear
/// only in replies to calls.
fn cluster_ids(history: &HistoryIndex) -> Vec<u64> {
    let epoch = history.last_epoch();
    let in_statuses = history.statuses().filter(|(poll, _)| poll.epoch == epoch).map(|(_, status)| status.cluster);
    let in_replies = history.calls.iter().filter(|call| call.epoch() == epoch).map(|call| call.cluster());
    let mut ids = Vec::new();
    for id in in_statuses.chain(in_replies) {
        if id != 0 && !ids.contains(&id) {
            ids.push(id);
        }
    }
    ids
}

/// Whether the cluster `old` still had a leader well after `new` appeared. If so, `new` did not replace `old`.
fn ran_concurrently(history: &HistoryIndex, old: u64, new: u64) -> bool {
    let first_of_new = history.statuses().find(|(_, status)| status.cluster == new);
    let last_of_old = history.statuses().rfind(|(_, status)| status.cluster == old && status.leader == status.id);
    match (first_of_new, last_of_old) {
        (Some((appeared, _)), Some((last_led, _))) => last_led.at > appeared.at.saturating_add(STALE_STATUS),
        _ => false,
    }
}

/// What a leader's status says about the store.
#[derive(Clone, Copy, Default)]
struct LeaderState {
    epoch: usize,
    term: u64,
    revision: i64,
}

/// Returns the latest drop in the store's revision. Only leaders' statuses count, because a follower that is catching
/// up also has a low revision.
fn last_revision_drop(
    history: &HistoryIndex,
    ignored_clusters: &[u64],
    restored_before_failure: bool,
) -> Option<RevisionDrop> {
    let mut last_drop = None;
    // The epoch and term of the latest leader, with the highest revision since the last drop.
    let mut known = LeaderState::default();
    // For each member that led at its last poll, what it said then.
    let mut leaders: BTreeMap<&str, LeaderState> = BTreeMap::new();
    for (poll, status) in history.statuses().filter(|(_, status)| !ignored_clusters.contains(&status.cluster)) {
        if status.leader != status.id || status.revision <= 0 {
            leaders.remove(poll.member);
            continue;
        }
        let now = LeaderState { epoch: poll.epoch, term: status.term, revision: status.revision };
        let previous = leaders.insert(poll.member, now);
        let continues_its_term = previous.is_some_and(|before| {
            before.epoch == now.epoch && before.term == now.term && before.revision <= now.revision
        });
        // A deposed leader that has not yet heard of its successor also has a low revision.
        if now.term < known.term && continues_its_term {
            continue;
        }
        let was_restored = now.epoch != known.epoch;
        let started_afresh = was_restored || now.term < known.term || now.revision == 1;
        if started_afresh && now.revision < known.revision {
            // A restore that came after the failure explains nothing.
            if !was_restored || restored_before_failure {
                last_drop = Some(RevisionDrop { from: known.revision, to: now.revision });
            }
            known = now;
        } else {
            known = LeaderState { revision: known.revision.max(now.revision), ..now };
        }
    }
    last_drop
}
