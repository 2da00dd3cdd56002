//! Members hold the same keys at the same revision, and those in the quorum catch up.

use super::Conclusion;
use crate::history::Event;
use crate::run::{Run, count};
use crate::store::Violation;
use std::collections::BTreeMap;

pub(super) fn check(run: &Run) -> Option<Conclusion> {
    let mut hashes = BTreeMap::new();
    let (mut compared, mut settled) = (0, 0);
    for record in &run.observations {
        let broken = |summary: String, words| Some(Conclusion::Broken(Violation::new(record.at, summary, words)));
        match &record.event {
            Event::Hash { member, revision, compact_revision, hash } => {
                let key = (run.epoch_at(record.at), *revision, *compact_revision);
                let (other, other_hash) = *hashes.entry(key).or_insert((member, hash));
                if other_hash != hash {
                    let words = [(other, other_hash), (member, hash)].map(|(member, hash)| {
                        format!("{member} has hash {hash} at revision {revision}, compacted to {compact_revision}.")
                    });
                    return broken(format!("{other} and {member} hold different data"), words.into());
                }
                compared += usize::from(other != member);
            }
            Event::Settled { member, revision, target, in_quorum: true } if revision < target => {
                let words =
                    format!("{member} stayed at revision {revision}, but the cluster had acknowledged {target}.");
                return broken(format!("{member} serves linearizable reads without having caught up"), vec![words]);
            }
            Event::Settled { in_quorum: true, .. } => settled += 1,
            _ => {}
        }
    }
    let summary = format!("{} caught up, and {} of hashes matched", count(settled, "member"), count(compared, "pair"));
    (settled + compared > 0).then_some(Conclusion::Holds(summary))
}
