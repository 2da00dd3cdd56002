//! How long things took: outages, each fault's recovery by phase, and latencies.

mod latency;
mod new_leader;
mod outage;
mod owed;
mod service;

pub(crate) use service::Service;

use crate::Recovery;
use crate::history::{Event, Micros};
use crate::index::{Fault, HistoryIndex, SECOND, seconds};
use new_leader::Leaders;
use outage::Outages;
use std::collections::BTreeMap;

/// The measures that judging takes by itself. A `Measure` event adds one under the name that it gives.
pub const MEASURES: &[&str] = &[
    "new-leader",
    "write-outage",
    "read-outage",
    owed::NAME,
    "rejoined",
    "full-redundancy",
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

/// How long the runner waits for a member's status before it records that the member is silent.
const POLL_TIMEOUT: Micros = SECOND / 2;
/// How long a change in a member can take to show in its polled status.
const POLL_LAG: Micros = SECOND / 10;

#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub seconds: f64,
    /// The stretch of the run that it is about.
    pub from: Micros,
    pub to: Micros,
    /// If not, the run ended first, and `seconds` is only a lower bound.
    pub finished: bool,
}

impl Reading {
    fn between(from: Micros, to: Micros) -> Reading {
        Reading { seconds: seconds(to.saturating_sub(from)), from, to, finished: true }
    }

    fn unfinished(from: Micros, to: Micros) -> Reading {
        Reading { finished: false, ..Reading::between(from, to) }
    }

    /// Whether it was seen to last, and not seen to end. A phase that could not be observed at all has no length.
    fn is_lower_bound(&self) -> bool {
        !self.finished && self.seconds > 0.0
    }
}

pub(crate) struct Measured<'a> {
    pub recoveries: Vec<Recovery>,
    pub service: Service<'a>,
    readings: BTreeMap<String, Vec<Reading>>,
    leaders: Leaders<'a>,
    election_timeout: Micros,
}

/// A fault answers for what happens until the first fault that follows its healing.
#[derive(Clone, Copy)]
struct Window<'r, 'a> {
    fault: &'r Fault<'a>,
    next_fault: Option<Micros>,
    /// The next fault, or the last poll or call.
    end: Micros,
}

pub(crate) fn take<'a>(history: &HistoryIndex<'a>) -> Measured<'a> {
    let election_timeout = history.election_timeout();
    let mut measured = Measured {
        recoveries: Vec::new(),
        service: Service::of(history),
        readings: BTreeMap::new(),
        leaders: Leaders::of(history),
        election_timeout,
    };
    let outages = [
        ("write-outage", Outages::of(history, |answer| answer.wrote)),
        ("read-outage", Outages::of(history, |answer| answer.quorum_read)),
    ];
    for (name, outages) in &outages {
        if let Some(outages) = outages {
            measured.add(name, outages.notable());
        }
    }
    if let (Some(writes), true) = (&outages[0].1, history.header.budgets.contains_key(owed::NAME)) {
        measured.add(owed::NAME, owed::within(history, election_timeout, writes.notable()));
    }
    if history.statuses().next().is_some() {
        measured.add("new-leader", None);
    }
    let mut calm_since = 0;
    for fault in &history.faults {
        let next_fault = fault.healed.and_then(|healed| {
            history.faults.iter().map(|next| next.injected).find(|next| *next >= healed && *next > fault.injected)
        });
        let last = history.polls.last().map(|poll| poll.at).max(history.workload.map(|(_, stopped)| stopped));
        let window = Window { fault, next_fault, end: next_fault.or(last).unwrap_or(history.end).max(fault.injected) };
        calm_since = calm_since.max(measured.recover(history, window, &outages, calm_since));
    }
    for record in &history.observations {
        if let Event::Measure { name, seconds, open } = &record.event {
            let from = record.at.saturating_sub((seconds * SECOND as f64) as Micros);
            measured.add(name, Some(Reading { seconds: *seconds, from, to: record.at, finished: !open }));
        }
    }
    measured
}

impl Measured<'_> {
    /// Measures one fault, and gives the moment from which the cluster was over it.
    fn recover(
        &mut self,
        history: &HistoryIndex,
        window: Window,
        outages: &[(&str, Option<Outages>)],
        calm_since: Micros,
    ) -> Micros {
        let fault = window.fault;
        let mut phases = Vec::new();
        // A fault from before the members first answered has no recovery: the time that they take is `set-up`.
        let first_status = history.statuses().next().map(|(poll, _)| poll.at);
        if first_status.is_some_and(|at| at <= fault.injected) {
            let writes = outages[0].1.as_ref();
            phases.push((
                "new-leader",
                new_leader::measure(history, window, &self.leaders, writes, self.election_timeout),
            ));
            phases.push(("rejoined", self.service.rejoined(window)));
            phases.push(("full-redundancy", self.service.full_redundancy(window)));
        } else if first_status.is_none() {
            let unseen = Some(Reading::unfinished(fault.injected, fault.injected));
            phases.extend(["new-leader", "rejoined", "full-redundancy"].map(|name| (name, unseen)));
        }
        let ends = phases.iter().filter_map(|(_, reading)| Some(reading.as_ref()?.to));
        let mut over = ends.chain(fault.healed).max().unwrap_or(window.end);
        for (name, reading) in &phases {
            self.add(name, *reading);
        }
        for (name, outages) in outages {
            let longest = outages.as_ref().and_then(|outages| outages.longest_in(window));
            over = over.max(longest.filter(outage::is_notable).map_or(0, |outage| outage.to));
            phases.push((name, longest));
        }

        let before = if calm_since < fault.injected { calm_since } else { fault.injected };
        let stretches =
            [("before", before, fault.injected), ("during", fault.injected, over), ("after", over, window.end)];
        let [before, during, after] = stretches.map(|(when, from, to)| {
            let latency = latency::between(history, from, to, when == "during")?;
            for (percentile, seconds) in [("p50", latency.p50), ("p90", latency.p90), ("p99", latency.p99)] {
                self.add(&format!("latency-{percentile}-{when}"), Some(Reading { seconds, from, to, finished: true }));
            }
            Some(latency)
        });
        let phases_that = |wanted: fn(&Reading) -> bool| {
            let chosen = phases.iter().filter_map(|(name, reading)| Some((*name, reading.filter(wanted)?)));
            chosen.map(|(name, reading)| (name.to_owned(), reading.seconds)).collect()
        };
        self.recoveries.push(Recovery {
            fault: fault.id,
            kind: fault.kind.to_string(),
            members: fault.members.to_vec(),
            injected: seconds(fault.injected),
            healed: fault.healed.map(seconds),
            phases: phases_that(|reading| reading.finished),
            not_recovered: phases_that(Reading::is_lower_bound),
            before,
            during,
            after,
        });
        over
    }

    fn add(&mut self, name: &str, readings: impl IntoIterator<Item = Reading>) {
        self.readings.entry(name.to_owned()).or_default().extend(readings);
    }

    /// `None` if the measure was never taken, and empty if nothing called for it.
    pub fn readings(&self, name: &str) -> Option<&[Reading]> {
        self.readings.get(name).map(Vec::as_slice)
    }

    /// The longest reading of each measure whose readings all ended.
    pub fn worst(&self) -> BTreeMap<String, f64> {
        self.longest(|readings| readings.iter().all(|reading| reading.finished))
    }

    /// The longest reading of each measure that had not ended when the run did. The true figure is at least that.
    pub fn not_recovered(&self) -> BTreeMap<String, f64> {
        self.longest(|readings| readings.iter().any(Reading::is_lower_bound))
    }

    fn longest(&self, wanted: impl Fn(&[Reading]) -> bool) -> BTreeMap<String, f64> {
        let chosen = self.readings.iter().filter(|(_, readings)| wanted(readings));
        let longest = |readings: &[Reading]| readings.iter().map(|reading| reading.seconds).max_by(f64::total_cmp);
        chosen.filter_map(|(name, readings)| Some((name.clone(), longest(readings)?))).collect()
    }
}
