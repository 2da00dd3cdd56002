//! The highest revision that clients had seen by each moment.

use super::Coverage;
use crate::history::{Micros, WatchReply};
use crate::index::{Answer, Effect, HistoryIndex};

/// What showed that a revision existed.
#[derive(Clone, Copy)]
pub(super) enum Source {
    /// An index into `HistoryIndex::calls`.
    Call(u32),
    /// An index into `HistoryIndex::watches`. `Progress` and `Compaction` hold such an index too.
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

#[derive(Default)]
pub(super) struct Frontier {
    /// In ascending order of both time and revision.
    pub sightings: Vec<Sighting>,
}

impl Frontier {
    /// Builds the frontier from the replies to both calls and watches. A watch receives only committed revisions, so a
    /// later call must not return an older revision.
    pub fn of(history: &HistoryIndex, epoch: usize, watches: &[Coverage]) -> Frontier {
        let answers = history.answers.iter();
        let answers = answers.filter(|answer| history.epochs.len() == 1 || history.call_of(answer).epoch() == epoch);
        let sighting =
            |answer: &Answer| Sighting { at: answer.at, revision: answer.revision, source: Source::Call(answer.call) };
        let by_calls = answers.map(sighting);
        let mut others = Vec::with_capacity(history.watches.iter().map(|watch| watch.replies.len()).sum());
        for coverage in watches.iter().filter(|coverage| history.watches[coverage.watch].epoch == epoch) {
            let watch = coverage.watch as u32;
            others.extend(history.watches[coverage.watch].replies.iter().filter_map(|&(at, reply)| {
                let (revision, source) = match reply {
                    WatchReply::Events(events) => (events.last()?.revision, Source::Event(watch)),
                    WatchReply::Progress { revision } => (*revision, Source::Progress(watch)),
                    WatchReply::Compacted { revision } => (*revision, Source::Compaction(watch)),
                    WatchReply::Created { .. } | WatchReply::Closed { .. } => return None,
                };
                Some(Sighting { at, revision, source })
            }));
        }
        // The header of a reply that shows no keys still has a revision that its member had applied.
        for (index, call) in
            history.uncommon_calls().filter(|(_, call)| call.effect == Effect::Other && call.epoch() == epoch)
        {
            others.push(Sighting { at: call.returned, revision: call.revision, source: Source::Call(index as u32) });
        }
        others.sort_by_key(|sighting| sighting.at);

        let mut frontier = Frontier { sightings: Vec::with_capacity(history.answers.len()) };
        let mut others = others.into_iter().peekable();
        for by_call in by_calls {
            while let Some(earlier) = others.next_if(|sighting| sighting.at < by_call.at) {
                frontier.advance(earlier);
            }
            frontier.advance(by_call);
        }
        others.for_each(|sighting| frontier.advance(sighting));
        frontier
    }

    /// Keeps the sighting only if its revision is higher than all before it.
    fn advance(&mut self, sighting: Sighting) {
        if self.sightings.last().is_none_or(|last| sighting.revision > last.revision) {
            self.sightings.push(sighting);
        }
    }

    /// Returns the highest revision that a client had seen before this time.
    pub fn before(&self, at: Micros) -> Option<i64> {
        let earlier = self.sightings.partition_point(|sighting| sighting.at < at);
        self.sightings[..earlier].last().map(|sighting| sighting.revision)
    }
}
