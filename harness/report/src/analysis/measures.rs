//! Chooses, orders and formats the measures that a report shows.

use crate::record::Row;
use crate::text::duration;
use quorate_judge::MEASURES;
use std::fmt;

pub(crate) const WRITE_OUTAGE: &str = "write-outage";
/// These measures say nothing about recovery from a fault, so they are shown last.
const SET_UP_MEASURES: [&str; 2] = ["set-up", "first-write"];
const HEADLINE_LENGTH: usize = 3;

#[derive(Clone, Copy)]
pub(crate) struct Measurement<'a> {
    pub name: &'a str,
    pub seconds: f64,
    /// False if the run ended while the measured period was still going on. `seconds` is then a lower bound.
    pub recovered: bool,
}

impl Measurement<'_> {
    /// Returns text such as `1.24 s` or `at least 39.8 s, not recovered`.
    pub fn value(&self) -> String {
        let time = duration(self.seconds);
        if self.recovered { time } else { format!("at least {time}, not recovered") }
    }
}

impl fmt::Display for Measurement<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.value())
    }
}

/// The groups of measures, in the order of display. Each number is a measure's position in `MEASURES` or in
/// `SET_UP_MEASURES`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    NamedByScenario,
    WriteOutage,
    RecoveryPhase(usize),
    SetUp(usize),
}

fn rank(name: &str) -> Rank {
    let position_in = |names: &[&str]| names.iter().position(|other| *other == name);
    if name == WRITE_OUTAGE {
        Rank::WriteOutage
    } else if let Some(position) = position_in(MEASURES) {
        Rank::RecoveryPhase(position)
    } else {
        position_in(&SET_UP_MEASURES).map_or(Rank::NamedByScenario, Rank::SetUp)
    }
}

/// Sorts the measurements and drops latency percentiles, which only the timeline's recovery table shows.
fn in_display_order(mut measurements: Vec<Measurement>) -> Vec<Measurement> {
    let is_latency = |name: &str| MEASURES.contains(&name) && name.starts_with("latency-");
    measurements.retain(|measurement| !is_latency(measurement.name));
    measurements.sort_by_key(|measurement| (rank(measurement.name), measurement.name));
    measurements
}

/// Returns the first few measurements in display order. The write outage is always included.
pub(crate) fn headline(measurements: Vec<Measurement>) -> Vec<Measurement> {
    let numbered = in_display_order(measurements).into_iter().enumerate();
    let chosen = numbered.filter(|(index, measurement)| *index < HEADLINE_LENGTH || measurement.name == WRITE_OUTAGE);
    chosen.map(|(_, measurement)| measurement).collect()
}

pub(crate) fn joined(measurements: &[Measurement]) -> String {
    // The text of a lower bound contains a comma.
    let separator = if measurements.iter().all(|measurement| measurement.recovered) { ", " } else { "; " };
    measurements.iter().map(Measurement::to_string).collect::<Vec<_>>().join(separator)
}

/// Returns the row's measurements in display order, without latency percentiles.
pub(crate) fn of_row(row: &Row) -> Vec<Measurement<'_>> {
    let mut measurements = Vec::new();
    for (values, recovered) in [(&row.judgement.measures, true), (&row.judgement.not_recovered, false)] {
        measurements.extend(values.iter().map(|(name, &seconds)| Measurement { name, seconds, recovered }));
    }
    in_display_order(measurements)
}

pub(crate) fn headline_of_row(row: &Row) -> Vec<Measurement<'_>> {
    headline(of_row(row))
}

/// Returns the write outage if it was still going on when the run ended.
pub(crate) fn unfinished_outage(row: &Row) -> Option<Measurement<'_>> {
    of_row(row).into_iter().find(|measurement| measurement.name == WRITE_OUTAGE && !measurement.recovered)
}
