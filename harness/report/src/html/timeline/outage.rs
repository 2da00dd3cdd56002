//! Places the longest write outage on the chart.

use super::lane::{Item, Lane, Style};
use super::micros;
use crate::analysis::measures::{self, WRITE_OUTAGE};
use crate::record::Row;
use quorate_judge::history::{Event, History, Micros, OpResult, Outcome, SERVICE_PREFIX};
use std::collections::HashSet;

/// How far the length of a gap may be from the judged length of the outage.
const TOLERANCE: Micros = 1000;

/// Returns a lane that has the outage which the row's `write-outage` measures.
///
/// A judgement has only the outage's length, so the outage is the gap between writes that has this length. If the
/// history has no such gap, there is no lane, so the chart never contradicts the measure.
pub(super) fn lane(row: &Row, history: &History) -> Option<Lane> {
    let outages = measures::of_row(row).into_iter().filter(|measurement| measurement.name == WRITE_OUTAGE);
    let longest = outages.max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
    // Whether a delete that found no key counts as a write is up to the judge, so both kinds of gap are candidates.
    let mut gaps = gaps_between_writes(history, OpResult::changed_keys);
    gaps.extend(gaps_between_writes(history, |result| matches!(result, OpResult::Put | OpResult::Delete { .. })));
    let error = |(from, to): &(Micros, Micros)| (to - from).abs_diff(micros(longest.seconds));
    let (from, to) = gaps.into_iter().min_by_key(error).filter(|gap| error(gap) <= TOLERANCE)?;
    let item = Item::new(from, Style::Outage, &longest.to_string()).until(to);
    let item = item.details(["the longest time in which no write was acknowledged"]).anchor(WRITE_OUTAGE.to_owned());
    Some(Lane::new("Clients", "longest outage", vec![item]))
}

/// Returns the start and the end of each period in which no member acknowledged an operation that `is_write` accepts.
/// The period that includes the workload's end is returned twice: cut off there, and in full.
fn gaps_between_writes(history: &History, is_write: fn(&OpResult) -> bool) -> Vec<(Micros, Micros)> {
    let mut moments = Vec::new();
    let mut through_service = HashSet::new();
    let (mut started, mut stopped, mut last_call) = (None, None, None);
    for record in &history.records {
        match &record.event {
            Event::WorkloadStarted => started = started.or(Some(record.at)),
            Event::WorkloadStopped => stopped = Some(record.at),
            Event::Invoke { call, member, .. } => {
                last_call = last_call.max(Some(record.at));
                through_service.extend(member.starts_with(SERVICE_PREFIX).then_some(*call));
            }
            Event::Return { call, outcome: Outcome::Ok(reply) }
                if !through_service.contains(call) && reply.results.iter().any(is_write) =>
            {
                moments.push(record.at);
            }
            _ => {}
        }
    }
    // In a history that was cut short, the workload stops at its last call.
    let (Some(started), Some(stopped)) = (started, stopped.or(last_call)) else { return Vec::new() };
    moments.retain(|at| *at >= started);
    moments.push(started);
    moments.sort_unstable();
    let cut_off = moments.iter().rfind(|at| **at < stopped).map(|&from| (from, stopped));
    moments.windows(2).map(|pair| (pair[0], pair[1])).chain(cut_off).collect()
}
