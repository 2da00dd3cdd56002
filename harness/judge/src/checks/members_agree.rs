//! Checks that members have the same data at the same revision, and that every member in the quorum catches up.

use super::Conclusion;
use crate::history::Event;
use crate::index::{HistoryIndex, count};
use crate::judgement::FailureCode;
use crate::store::Violation;
use std::collections::BTreeMap;

/// Two hashes can be compared only if they have the same scope.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct HashScope {
    epoch: usize,
    revision: i64,
    compact_revision: i64,
}

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    let mut first_hashes = BTreeMap::new();
    let mut hash_details = Vec::new();
    let mut compared_pairs = 0;
    let mut caught_up = 0;
    let mut outside_quorum = Vec::new();
    for record in &history.observations {
        let failure = |code, summary: String, words| {
            Some(Conclusion::Failed(Violation::new(record.at, code, words).with_summary(summary)))
        };
        match &record.event {
            Event::Hash { member, revision, compact_revision, hash } => {
                let epoch = history.epoch_at(record.at);
                let scope = HashScope { epoch, revision: *revision, compact_revision: *compact_revision };
                let (other, other_hash) = *first_hashes.entry(scope).or_insert((member, hash));
                if other_hash != hash {
                    let describe = |member: &str, hash: &u32| {
                        format!("{member} has hash {hash} at revision {revision}, compacted to {compact_revision}.")
                    };
                    let words = vec![describe(other, other_hash), describe(member, hash)];
                    return failure(
                        FailureCode::HashMismatch,
                        format!("{other} and {member} hold different data"),
                        words,
                    );
                }
                hash_details.push(format!("{member} hashed revision {revision}, compacted to {compact_revision}."));
                compared_pairs += usize::from(other != member);
            }
            Event::Settled { member, revision, target, in_quorum: true } if revision < target => {
                let summary = format!("{member} serves linearizable reads without having caught up");
                let words =
                    format!("{member} stayed at revision {revision}, but the cluster had acknowledged {target}.");
                return failure(FailureCode::MemberBehind, summary, vec![words]);
            }
            Event::Settled { in_quorum: true, .. } => caught_up += 1,
            Event::Settled { member, revision, target, .. } if revision != target => {
                let words = format!("{member} was at revision {revision}, and the cluster had acknowledged {target}.");
                outside_quorum.push(words);
            }
            _ => {}
        }
    }
    // Every fault is healed before the members are compared, so no member has a reason to stay outside the quorum.
    if !outside_quorum.is_empty() {
        let summary =
            format!("{} stayed outside the quorum at another revision", count(outside_quorum.len(), "member"));
        return Some(Conclusion::TooLittleEvidence(summary, outside_quorum));
    }
    if caught_up >= 2 && compared_pairs == 0 {
        let summary = "no two members' hashes could be compared".to_owned();
        return Some(Conclusion::TooLittleEvidence(summary, hash_details));
    }
    let summary =
        format!("{} caught up, and {} of hashes matched", count(caught_up, "member"), count(compared_pairs, "pair"));
    (caught_up + compared_pairs > 0).then_some(Conclusion::Passed(summary))
}
