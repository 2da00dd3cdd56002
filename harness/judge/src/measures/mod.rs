//! How long things took: outages, the phases of each fault's recovery, and latencies.

mod latency;
mod new_leader;
mod outage;
mod owed;
mod recovery;
mod serving;
mod writes;

pub(crate) use serving::ServingMembers;
pub(crate) use writes::Writes;

use crate::history::{Event, Micros};
use crate::index::{Fault, HistoryIndex, SECOND, seconds};
use crate::judgement::Recovery;
use new_leader::Leaders;
use outage::Outages;
use recovery::Timelines;
use std::collections::BTreeMap;

const NEW_LEADER: &str = "new-leader";
const WRITE_OUTAGE: &str = "write-outage";
const READ_OUTAGE: &str = "read-outage";
pub(crate) const OWED_OUTAGE: &str = "owed-outage";
pub const SERVICE_OUTAGE: &str = "service-outage";
pub const SNAPSHOT_OUTAGE: &str = "snapshot-outage";
const REJOINED: &str = "rejoined";
const FULL_REDUNDANCY: &str = "full-redundancy";

/// The measures that the judge takes from any history. A `Measure` event adds a measure with its own name.
pub const MEASURES: &[&str] = &[
    NEW_LEADER,
    WRITE_OUTAGE,
    READ_OUTAGE,
    OWED_OUTAGE,
    REJOINED,
    FULL_REDUNDANCY,
    SERVICE_OUTAGE,
    SNAPSHOT_OUTAGE,
    "latency-p50-before",
    "latency-p90-before",
    "latency-p99-before",
    "latency-p50-during",
    "latency-p90-during",
    "latency-p99-during",
    "latency-p50-after",
    "latency-p90-after",
    "latency-p99-after",
];

/// How long the runner waits for a member's status before it records that the member did not answer.
const POLL_TIMEOUT: Micros = SECOND / 2;
/// How long a change in a member can take to show in its polled status.
const POLL_LAG: Micros = SECOND / 10;

/// One value of a measure.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub seconds: f64,
    /// `from` and `to` bound the period of the run in which the value was measured.
    pub from: Micros,
    pub to: Micros,
    /// False if the run ended before the measured event did, so that `seconds` is only a lower bound.
    pub finished: bool,
}

impl Reading {
    fn between(from: Micros, to: Micros) -> Reading {
        Reading { seconds: seconds(to.saturating_sub(from)), from, to, finished: true }
    }

    fn unfinished(from: Micros, to: Micros) -> Reading {
        Reading { finished: false, ..Reading::between(from, to) }
    }

    /// Whether the reading is unfinished and has a length. A phase that could not be observed at all has no length.
    fn is_lower_bound(&self) -> bool {
        !self.finished && self.seconds > 0.0
    }
}

/// The period whose events are attributed to one fault. It starts when the fault is injected.
#[derive(Clone, Copy)]
struct Window<'r, 'a> {
    fault: &'r Fault<'a>,
    /// When the next fault was injected, counting only faults that came after this fault released its members.
    next_fault: Option<Micros>,
    /// The end of the period: `next_fault`, or else the time of the last poll or call.
    end: Micros,
}

impl<'r, 'a> Window<'r, 'a> {
    fn of(history: &HistoryIndex, fault: &'r Fault<'a>) -> Self {
        let mut injections = history.faults.iter().map(|other| other.injected);
        let next_fault =
            fault.released().and_then(|released| injections.find(|at| *at >= released && *at > fault.injected));
        let last_poll = history.polls.last().map(|poll| poll.at);
        let last_activity = last_poll.max(history.workload.map(|workload| workload.stopped));
        let end = next_fault.or(last_activity).unwrap_or(history.end);
        Window { fault, next_fault, end: end.max(fault.injected) }
    }
}

/// The readings of each measure, by the measure's name.
#[derive(Default)]
struct Readings(BTreeMap<String, Vec<Reading>>);

impl Readings {
    /// Marks the measure as taken, even if `readings` is empty.
    fn add(&mut self, name: &str, readings: impl IntoIterator<Item = Reading>) {
        self.0.entry(name.to_owned()).or_default().extend(readings);
    }
}

pub(crate) struct Measured<'a> {
    pub recoveries: Vec<Recovery>,
    pub serving: ServingMembers<'a>,
    readings: Readings,
}

pub(crate) fn take<'a>(history: &HistoryIndex<'a>) -> Measured<'a> {
    let election_timeout = history.election_timeout();
    let writes = Writes::of(history);
    let timelines = Timelines {
        serving: ServingMembers::of(history, election_timeout),
        leaders: Leaders::of(history),
        write_outages: Outages::at_members(history, |answer| writes.includes(answer)),
        read_outages: Outages::at_members(history, |answer| answer.quorum_read),
        service_outages: Outages::through_service(history, |answer| writes.includes(answer)),
        election_timeout,
    };
    let mut readings = Readings::default();
    if let Some(outages) = &timelines.write_outages {
        readings.add(WRITE_OUTAGE, outages.notable());
        if history.header.budgets.contains_key(OWED_OUTAGE) {
            readings.add(OWED_OUTAGE, owed::within(history, timelines.election_timeout, outages.notable()));
        }
        if history.header.budgets.contains_key(SNAPSHOT_OUTAGE) {
            readings
                .add(SNAPSHOT_OUTAGE, history.snapshot_periods().filter_map(|period| outages.longest_during(period)));
        }
    }
    if let Some(outages) = &timelines.read_outages {
        readings.add(READ_OUTAGE, outages.notable());
    }
    if let Some(outages) = &timelines.service_outages {
        readings.add(SERVICE_OUTAGE, outages.notable());
    }
    if history.statuses().next().is_some() {
        readings.add(NEW_LEADER, []);
    }
    let recoveries = recovery::of_each_fault(history, &timelines, &mut readings);
    for record in &history.observations {
        if let Event::Measure { name, seconds, open } = &record.event {
            let from = record.at.saturating_sub((seconds * SECOND as f64) as Micros);
            readings.add(name, [Reading { seconds: *seconds, from, to: record.at, finished: !open }]);
        }
    }
    Measured { recoveries, serving: timelines.serving, readings }
}

impl Measured<'_> {
    /// Returns `None` if the measure could not be taken, and an empty list if there was nothing for it to measure.
    pub fn readings(&self, name: &str) -> Option<&[Reading]> {
        self.readings.0.get(name).map(Vec::as_slice)
    }

    /// Returns the longest reading of each measure, if that reading finished.
    pub fn worst(&self) -> BTreeMap<String, f64> {
        self.by_name(|readings| {
            let worst = longest(readings.iter().filter(|reading| reading.finished))?;
            // An unfinished reading that is no lower bound was never observed, so it may have been the longest.
            let is_shorter = |reading: &Reading| reading.is_lower_bound() && reading.seconds < worst;
            readings.iter().all(|reading| reading.finished || is_shorter(reading)).then_some(worst)
        })
    }

    /// Returns, for each measure, the longest reading that had not finished by the end of the run.
    pub fn not_recovered(&self) -> BTreeMap<String, f64> {
        self.by_name(|readings| longest(readings.iter().filter(|reading| reading.is_lower_bound())))
    }

    fn by_name(&self, value_of: impl Fn(&[Reading]) -> Option<f64>) -> BTreeMap<String, f64> {
        self.readings.0.iter().filter_map(|(name, readings)| Some((name.clone(), value_of(readings)?))).collect()
    }
}

fn longest<'a>(readings: impl Iterator<Item = &'a Reading>) -> Option<f64> {
    readings.map(|reading| reading.seconds).max_by(f64::total_cmp)
}
