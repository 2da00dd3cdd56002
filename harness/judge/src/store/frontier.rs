//! The highest revision that clients had seen by each moment.

use super::Coverage;
use crate::history::{Micros, WatchReply};
use crate::run::Run;

/// What showed that a revision existed.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// An index into `Run::calls`.
    Call(u32),
    /// An index into `Run::watches`, as in the variants below.
    Event(u32),
    Progress(u32),
    Compaction(u32),
}

#[derive(Clone, Copy)]
pub(super) struct Sighting {
    pub at: Micros,
    pub revision: i64,
    pub source: Source,
}

/// In order of both time and revision.
#[derive(Default)]
pub(super) struct Frontier(pub Vec<Sighting>);

impl Frontier {
    /// A member tells a watch only of what has committed, so that binds later calls as a call's reply does.
    pub fn of(run: &Run, epoch: usize, watches: &[Coverage]) -> Frontier {
        let answers = run.answers.iter();
        let answers = answers.filter(|answer| run.epochs.len() == 1 || run.calls[answer.call as usize].epoch == epoch);
        let by_calls = Frontier(advances(answers.map(|answer| Sighting {
            at: answer.at,
            revision: answer.revision,
            source: Source::Call(answer.call),
        })));
        let mut by_watches = Vec::new();
        for coverage in watches.iter().filter(|coverage| run.watches[coverage.watch].epoch == epoch) {
            let watch = coverage.watch as u32;
            by_watches.extend(run.watches[coverage.watch].replies.iter().filter_map(|&(at, reply)| {
                let (revision, source) = match reply {
                    WatchReply::Events(events) => (events.last()?.revision, Source::Event(watch)),
                    WatchReply::Progress { revision } => (*revision, Source::Progress(watch)),
                    WatchReply::Compacted { revision } => (*revision, Source::Compaction(watch)),
                    WatchReply::Created { .. } | WatchReply::Closed { .. } => return None,
                };
                (by_calls.before(at) < Some(revision)).then_some(Sighting { at, revision, source })
            }));
        }
        if by_watches.is_empty() {
            return by_calls;
        }
        let Frontier(mut sightings) = by_calls;
        sightings.extend(by_watches);
        sightings.sort_by_key(|sighting| sighting.at);
        Frontier(advances(sightings.into_iter()))
    }

    pub fn before(&self, at: Micros) -> Option<i64> {
        self.0[..self.0.partition_point(|sighting| sighting.at < at)].last().map(|sighting| sighting.revision)
    }
}

/// The sightings that are higher than all before them.
fn advances(sightings: impl Iterator<Item = Sighting>) -> Vec<Sighting> {
    let mut highest = i64::MIN;
    let higher = sightings.filter(|sighting| {
        let higher = sighting.revision > highest;
        highest = highest.max(sighting.revision);
        higher
    });
    higher.collect()
}
