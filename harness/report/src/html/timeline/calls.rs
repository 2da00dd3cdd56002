//! Client calls, summed into a bounded number of buckets. A call belongs to the bucket in which it started.

use super::lane::{Item, Lane, LaneGroup, Style};
use super::seconds;
use crate::text::{counted, duration};
use quorate_judge::history::{Event, History, Micros, Outcome};
use serde::{Serialize, Serializer};
use std::collections::{BTreeMap, HashMap};

const MAX_BUCKETS: u64 = 8192;
/// Enough to fill the narrowest screen.
const MIN_BUCKETS: u64 = 32;
const FINEST_WIDTH: Micros = 10_000;
/// A member's lane shows a gap if no call was in progress for longer than this.
const IDLE: Micros = 500_000;

struct Call<'a> {
    from: Micros,
    to: Micros,
    member: &'a str,
    error: Option<&'a str>,
}

pub(super) struct Calls<'a> {
    /// In the order in which they started.
    calls: Vec<Call<'a>>,
    /// The length of the chart.
    length: Micros,
}

/// The calls, in buckets of one width. Percentiles cannot be added up, so each level is computed from the calls
/// themselves, and not from a finer level.
#[derive(Serialize)]
pub(super) struct Level {
    width: Micros,
    /// Buckets in which no call started are left out.
    buckets: Vec<Bucket>,
}

/// The latencies are those of the calls that succeeded.
struct Bucket {
    index: u64,
    served: usize,
    failed: usize,
    median: Micros,
    p99: Micros,
    slowest: Micros,
}

/// A bucket is serialized as an array, which keeps the page small.
impl Serialize for Bucket {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.index, self.served, self.failed, self.median, self.p99, self.slowest).serialize(serializer)
    }
}

impl<'a> Calls<'a> {
    pub fn of(history: &'a History, end: Micros) -> Self {
        let mut calls = Vec::new();
        let mut open = HashMap::new();
        for record in &history.records {
            match &record.event {
                Event::Invoke { call, member, .. } if record.at >= history.start() => {
                    open.insert(call, calls.len());
                    calls.push(Call {
                        from: record.at,
                        to: end,
                        member,
                        error: Some("no reply before the history ends"),
                    });
                }
                Event::Return { call, outcome } => {
                    let Some(position) = open.remove(call) else { continue };
                    let call = &mut calls[position];
                    call.to = record.at.max(call.from);
                    call.error = match outcome {
                        Outcome::Ok(_) => None,
                        Outcome::Unknown { error } | Outcome::NotSent { error } => Some(error),
                    };
                }
                _ => {}
            }
        }
        calls.sort_by_key(|call| call.from);
        Self { calls, length: end.saturating_sub(history.start()) }
    }

    pub fn total(&self) -> usize {
        self.calls.len()
    }

    fn finest_width(&self) -> Micros {
        FINEST_WIDTH * self.length.div_ceil(FINEST_WIDTH * MAX_BUCKETS).next_power_of_two()
    }

    /// Returns the levels, finest first, each with buckets twice as wide as the level before. Empty if there are no
    /// calls.
    pub fn levels(&self) -> Vec<Level> {
        let widths = std::iter::successors(Some(self.finest_width()), |width| {
            (self.length / width > MIN_BUCKETS).then(|| width * 2)
        });
        let level = |width| {
            let buckets =
                self.calls.chunk_by(|a, b| a.from / width == b.from / width).map(|calls| bucket(calls, width));
            Level { width, buckets: buckets.collect() }
        };
        widths.filter(|_| !self.calls.is_empty()).map(level).collect()
    }

    /// Returns a lane for each member, showing the periods in which it served every call, and the periods with errors.
    pub fn lanes(&self) -> Vec<Lane> {
        let width = self.finest_width().max(5 * FINEST_WIDTH);
        let mut by_member: BTreeMap<&str, Vec<&Call>> = BTreeMap::new();
        for call in &self.calls {
            by_member.entry(call.member).or_default().push(call);
        }
        let mut group = LaneGroup::default();
        for (member, calls) in by_member {
            let name = format!("calls to {member}");
            for period in periods(&calls, width) {
                group.add(&name, period.item());
            }
        }
        group.lanes("Clients")
    }
}

/// Groups one member's calls into buckets, and joins neighbouring buckets that both have errors or both have none.
fn periods<'a>(calls: &[&Call<'a>], width: Micros) -> Vec<Period<'a>> {
    let mut periods: Vec<Period> = Vec::new();
    for bucket in calls.chunk_by(|a, b| a.from / width == b.from / width) {
        let from = bucket[0].from;
        let has_errors = bucket.iter().any(|call| call.error.is_some());
        if let Some(last) = periods.last_mut() {
            let had_errors = !last.errors.is_empty();
            if had_errors == has_errors && from.saturating_sub(last.to) <= IDLE.max(width) {
                last.add(bucket);
                continue;
            }
            last.to = last.to.min(from);
        }
        let mut period = Period { from, ..Period::default() };
        period.add(bucket);
        periods.push(period);
    }
    periods
}

fn bucket(calls: &[Call], width: Micros) -> Bucket {
    let mut latencies: Vec<Micros> =
        calls.iter().filter(|call| call.error.is_none()).map(|call| call.to - call.from).collect();
    latencies.sort_unstable();
    let served = latencies.len();
    let percentile = |percent: usize| match (served * percent).div_ceil(100) {
        0 => 0,
        rank => latencies[rank - 1],
    };
    Bucket {
        index: calls[0].from / width,
        served,
        failed: calls.len() - served,
        median: percentile(50),
        p99: percentile(99),
        slowest: percentile(100),
    }
}

/// A period in which a member either served every call, or had errors throughout.
#[derive(Default)]
struct Period<'a> {
    from: Micros,
    to: Micros,
    calls: usize,
    slowest: Micros,
    errors: BTreeMap<&'a str, usize>,
}

impl<'a> Period<'a> {
    fn add(&mut self, calls: &[&Call<'a>]) {
        self.calls += calls.len();
        for call in calls {
            self.to = self.to.max(call.to);
            self.slowest = self.slowest.max(call.to - call.from);
            if let Some(error) = call.error {
                *self.errors.entry(error).or_default() += 1;
            }
        }
    }

    fn item(self) -> Item {
        let (style, label) = match self.errors.values().sum::<usize>() {
            0 => (Style::Good, format!("{} served", counted(self.calls, "call"))),
            failed => (Style::Bad, format!("{} in {}", counted(failed, "error"), counted(self.calls, "call"))),
        };
        let mut errors = Vec::from_iter(self.errors);
        errors.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        Item::new(self.from, style, &label)
            .until(self.to)
            .details([format!("the slowest took {}", duration(seconds(self.slowest)))])
            .details(errors.iter().map(|(error, count)| format!("{count} × {error}")))
    }
}
