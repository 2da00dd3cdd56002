//! Client calls, summed into a bounded number of buckets. A call belongs to the bucket in which it started.

use super::lane::{Group, Item, Lane, Look};
use super::seconds;
use crate::text::{counted, duration};
use quorate_judge::history::{Event, History, Micros, Outcome};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};

const MAX_BUCKETS: u64 = 8192;
/// Enough to fill the narrowest screen.
const MIN_BUCKETS: u64 = 32;
const FINEST_WIDTH: Micros = 10_000;
/// A member's lane shows a gap where no call was open for longer than this.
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
    end: Micros,
}

/// The calls at one resolution. Percentiles cannot be added up, so each level is computed from the calls themselves.
#[derive(Serialize)]
pub(super) struct Level {
    width: Micros,
    /// Only those in which a call started.
    buckets: Vec<Bucket>,
}

/// Its index, calls that succeeded, calls that did not, and the median, p99 and greatest latency of the former.
#[derive(Serialize)]
struct Bucket(u64, usize, usize, Micros, Micros, Micros);

impl<'a> Calls<'a> {
    pub fn of(history: &'a History, end: Micros) -> Self {
        let mut calls = Vec::new();
        let mut open = HashMap::new();
        for record in &history.records {
            match &record.event {
                Event::Invoke { call, member, .. } => {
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
        Self { calls, end }
    }

    pub fn total(&self) -> usize {
        self.calls.len()
    }

    fn finest_width(&self) -> Micros {
        FINEST_WIDTH * self.end.div_ceil(FINEST_WIDTH * MAX_BUCKETS).next_power_of_two()
    }

    /// The finest first, and each with buckets twice as wide as the last. Empty where there were no calls.
    pub fn levels(&self) -> Vec<Level> {
        let widths = std::iter::successors(Some(self.finest_width()), |width| {
            (self.end / width > MIN_BUCKETS).then(|| width * 2)
        });
        let level = |width| {
            let buckets =
                self.calls.chunk_by(|a, b| a.from / width == b.from / width).map(|calls| bucket(calls, width));
            Level { width, buckets: buckets.collect() }
        };
        widths.filter(|_| !self.calls.is_empty()).map(level).collect()
    }

    /// A lane for each member: the stretches in which it served every call, and those in which some failed.
    pub fn lanes(&self) -> Vec<Lane> {
        let width = self.finest_width().max(5 * FINEST_WIDTH);
        let mut by_member: BTreeMap<&str, Vec<&Call>> = BTreeMap::new();
        for call in &self.calls {
            by_member.entry(call.member).or_default().push(call);
        }
        let mut group = Group::default();
        for (member, calls) in by_member {
            let mut stretches: Vec<Stretch> = Vec::new();
            for calls in calls.chunk_by(|a, b| a.from / width == b.from / width) {
                let (from, failing) = (calls[0].from, calls.iter().any(|call| call.error.is_some()));
                match stretches.last_mut() {
                    Some(last)
                        if last.errors.is_empty() != failing && from.saturating_sub(last.to) <= IDLE.max(width) =>
                    {
                        last.add(calls)
                    }
                    last => {
                        if let Some(last) = last {
                            last.to = last.to.min(from);
                        }
                        let mut stretch = Stretch { from, ..Stretch::default() };
                        stretch.add(calls);
                        stretches.push(stretch);
                    }
                }
            }
            let name = format!("calls to {member}");
            stretches.into_iter().for_each(|stretch| group.add(&name, stretch.item()));
        }
        group.lanes("Clients")
    }
}

fn bucket(calls: &[Call], width: Micros) -> Bucket {
    let mut latencies: Vec<Micros> =
        calls.iter().filter(|call| call.error.is_none()).map(|call| call.to - call.from).collect();
    latencies.sort_unstable();
    let served = latencies.len();
    let percentile = |percent: usize| (served * percent).div_ceil(100).checked_sub(1).map_or(0, |rank| latencies[rank]);
    Bucket(calls[0].from / width, served, calls.len() - served, percentile(50), percentile(99), percentile(100))
}

#[derive(Default)]
struct Stretch<'a> {
    from: Micros,
    to: Micros,
    calls: usize,
    slowest: Micros,
    errors: BTreeMap<&'a str, usize>,
}

impl<'a> Stretch<'a> {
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
        let (look, label) = match self.errors.values().sum::<usize>() {
            0 => (Look::Good, format!("{} served", counted(self.calls, "call"))),
            failed => (Look::Bad, format!("{} in {}", counted(failed, "error"), counted(self.calls, "call"))),
        };
        let mut errors = Vec::from_iter(self.errors);
        errors.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        Item::new(self.from, look, &label)
            .until(self.to)
            .details([format!("the slowest took {}", duration(seconds(self.slowest)))])
            .details(errors.iter().map(|(error, count)| format!("{count} × {error}")))
    }
}
