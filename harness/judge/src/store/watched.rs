//! What watches delivered, arranged by revision.

use super::mismatch::Problem;
use super::state::Version;
use crate::history::{Micros, WatchEvent, WatchReply};
use crate::index::{HistoryIndex, Value, sort_nearly_sorted};

/// A watch claims to have delivered every change to its keys from revision `first` to `last`.
#[derive(Clone, Copy)]
pub(crate) struct Coverage {
    /// An index into `HistoryIndex::watches`.
    pub watch: usize,
    pub first: i64,
    pub last: i64,
}

impl Coverage {
    pub fn events<'a>(&self, history: &HistoryIndex<'a>) -> impl Iterator<Item = (Micros, &'a WatchEvent)> {
        history.watches[self.watch].replies.iter().flat_map(|&(at, reply)| {
            let events = if let WatchReply::Events(events) = reply { &events[..] } else { &[] };
            events.iter().map(move |event| (at, event))
        })
    }
}

#[derive(Clone, Copy)]
struct Delivery<'a> {
    revision: i64,
    watch: usize,
    event: &'a WatchEvent,
}

pub(super) struct Watched<'a> {
    /// In order of revision and then of watch. The first `compared` of them have been compared with the model.
    deliveries: Vec<Delivery<'a>>,
    compared: usize,
    /// In order of first revision. The replay has reached the start of the first `begun` coverages. `active` has the
    /// coverages that the replay has entered and not yet left.
    coverages: Vec<Coverage>,
    /// For each coverage, the highest `last` of that coverage and all before it.
    last_covered: Vec<i64>,
    begun: usize,
    active: Vec<Coverage>,
}

impl<'a> Watched<'a> {
    pub fn of(history: &HistoryIndex<'a>, epoch: usize, all: &[Coverage]) -> Watched<'a> {
        let mut coverages = all.to_vec();
        coverages.retain(|coverage| history.watches[coverage.watch].epoch == epoch && coverage.first <= coverage.last);
        coverages.sort_by_key(|coverage| coverage.first);
        let mut deliveries =
            Vec::with_capacity(coverages.iter().map(|coverage| coverage.events(history).count()).sum());
        for coverage in &coverages {
            let delivery =
                |(_, event): (_, &'a WatchEvent)| Delivery { revision: event.revision, watch: coverage.watch, event };
            deliveries.extend(coverage.events(history).map(delivery));
        }
        sort_nearly_sorted(&mut deliveries, |delivery| (delivery.revision, delivery.watch));
        let mut furthest = i64::MIN;
        let last_covered = coverages.iter().map(|coverage| {
            furthest = furthest.max(coverage.last);
            furthest
        });
        Watched {
            deliveries,
            compared: 0,
            last_covered: last_covered.collect(),
            coverages,
            begun: 0,
            active: Vec::new(),
        }
    }

    pub fn next_revision(&self) -> Option<i64> {
        self.deliveries.get(self.compared).map(|delivery| delivery.revision)
    }

    pub fn rewind(&mut self, revision: i64) {
        self.compared = self.deliveries.partition_point(|delivery| delivery.revision < revision);
        self.begun = self.last_covered.partition_point(|last| *last < revision);
        self.active.clear();
    }

    /// Compares one revision's changes with what each watch delivered. An error has the index of the watch that
    /// disagrees.
    pub fn compare(
        &mut self,
        history: &HistoryIndex<'a>,
        revision: i64,
        changes: &[Version<'a>],
    ) -> Result<(), (usize, Problem<'a>)> {
        if self.coverages.is_empty() {
            return Ok(());
        }
        while let Some(coverage) = self.coverages.get(self.begun).filter(|coverage| coverage.first <= revision) {
            self.active.push(*coverage);
            self.begun += 1;
        }
        self.active.retain(|coverage| coverage.last >= revision);
        let rest = &self.deliveries[self.compared..];
        let deliveries = &rest[..rest.iter().take_while(|delivery| delivery.revision == revision).count()];
        self.compared += deliveries.len();

        let name = |change: &Version| history.keys.name(change.key);
        let same = |event: &'a WatchEvent, change: &Version<'a>| {
            event.key == name(change) && event.value.as_ref().map(Value::of) == change.value
        };
        for delivery in deliveries {
            if !changes.iter().any(|change| same(delivery.event, change)) {
                return Err((delivery.watch, Problem::Invented(delivery.event)));
            }
        }
        for coverage in &self.active {
            let of_watch = &deliveries[deliveries.partition_point(|delivery| delivery.watch < coverage.watch)..];
            let of_watch = &of_watch[..of_watch.partition_point(|delivery| delivery.watch == coverage.watch)];
            for change in changes.iter().filter(|change| history.watches[coverage.watch].keys.contains(name(change))) {
                if !of_watch.iter().any(|delivery| same(delivery.event, change)) {
                    let problem =
                        Problem::Skipped { key: name(change), deletion: change.value.is_none(), writer: change.writer };
                    return Err((coverage.watch, problem));
                }
            }
        }
        Ok(())
    }
}
