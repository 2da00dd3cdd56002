//! Every member and every reply names one cluster, from one restore to the next.

use super::Conclusion;
use crate::history::Micros;
use crate::run::{Run, seconds};
use crate::store::Violation;
use std::collections::BTreeMap;

pub(super) fn check(run: &Run) -> Option<Conclusion> {
    let polled = run.statuses().map(|(poll, status)| (poll.epoch, status.cluster, poll.at, poll.member));
    // Of a stretch of replies that name one cluster, only the earliest matters.
    let mut earliest: Option<((usize, u64), Micros)> = None;
    let news = run.calls.iter().filter(|call| {
        let named = (call.epoch(), call.cluster());
        let news = call.cluster() != 0 && earliest.is_none_or(|(before, at)| named != before || call.returned < at);
        if news {
            earliest = Some((named, call.returned));
        }
        news
    });
    let replied = news.map(|call| (call.epoch(), call.cluster(), call.returned, call.member()));
    let mut first_seen = BTreeMap::new();
    for (epoch, cluster, at, member) in polled.chain(replied).filter(|(_, cluster, ..)| *cluster != 0) {
        let first = first_seen.entry((epoch, cluster)).or_insert((at, member));
        if at < first.0 {
            *first = (at, member);
        }
    }
    let mut sightings: Vec<_> =
        first_seen.into_iter().map(|((epoch, id), (at, member))| (epoch, at, id, member)).collect();
    sightings.sort();
    let Some(pair) = sightings.windows(2).find(|pair| pair[0].0 == pair[1].0) else {
        let since = if run.epochs.len() > 1 { " since the last restore" } else { "" };
        return sightings.last().map(|(_, _, id, _)| Conclusion::Holds(format!("the cluster ID stayed {id:x}{since}")));
    };
    let words = pair
        .iter()
        .map(|(_, at, id, member)| format!("At {:.3} s, {member} answered for cluster {id:x}.", seconds(*at)));
    let summary = format!("the cluster ID was {:x}, and then {:x}", pair[0].2, pair[1].2);
    Some(Conclusion::Broken(Violation::new(pair[1].1, summary, words.collect())))
}
