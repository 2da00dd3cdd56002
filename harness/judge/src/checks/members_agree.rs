//! Members hold the same keys at the same revision, and those in the quorum catch up.

use super::Conclusion;
use crate::history::Event;
use crate::index::{HistoryIndex, count};
use crate::judgement::FailureCode;
use crate::store::Violation;
use std::collections::BTreeMap;

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    let mut hashes = BTreeMap::new();
    let (mut hashed, mut astray) = (Vec::new(), Vec::new());
    let (mut compared, mut settled) = (0, 0);
    for record in &history.observations {
        let broken = |code, summary: String, words| {
            Some(Conclusion::Broken(Violation::new(record.at, code, words).with_summary(summary)))
        };
        match &record.event {
            Event::Hash { member, revision, compact_revision, hash } => {
                let key = (history.epoch_at(record.at), *revision, *compact_revision);
                let (other, other_hash) = *hashes.entry(key).or_insert((member, hash));
                if other_hash != hash {
                    let words = [(other, other_hash), (member, hash)].map(|(member, hash)| {
                        format!("{member} has hash {hash} at revision {revision}, compacted to {compact_revision}.")
                    });
                    return broken(
                        FailureCode::HashMismatch,
                        format!("{other} and {member} hold different data"),
                        words.into(),
                    );
                }
                hashed.push(format!("{member} hashed revision {revision}, compacted to {compact_revision}."));
                compared += usize::from(other != member);
            }
            Event::Settled { member, revision, target, in_quorum: true } if revision < target => {
                let words =
                    format!("{member} stayed at revision {revision}, but the cluster had acknowledged {target}.");
                return broken(
                    FailureCode::MemberBehind,
                    format!("{member} serves linearizable reads without having caught up"),
                    vec![words],
                );
            }
            Event::Settled { in_quorum: true, .. } => settled += 1,
            Event::Settled { member, revision, target, .. } if revision != target => {
                astray.push(format!("{member} was at revision {revision}, and the cluster had acknowledged {target}."));
            }
            _ => {}
        }
    }
    // Every fault is healed before members settle, so none has a reason to stay outside the quorum.
    if !astray.is_empty() {
        let summary = format!("{} stayed outside the quorum at another revision", count(astray.len(), "member"));
        return Some(Conclusion::Unsure(summary, astray));
    }
    if settled >= 2 && compared == 0 {
        return Some(Conclusion::Unsure("no two members' hashes could be compared".to_owned(), hashed));
    }
    let summary = format!("{} caught up, and {} of hashes matched", count(settled, "member"), count(compared, "pair"));
    (settled + compared > 0).then_some(Conclusion::Holds(summary))
}
