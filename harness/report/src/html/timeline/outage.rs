//! Places the longest write outage on the chart.

use super::lane::{Item, Lane, Style};
use super::micros;
use crate::analysis::measures::{self, WRITE_OUTAGE};
use crate::record::Row;
use quorate_judge::history::{Event, History, Micros, OpResult, Outcome};

/// How far the length of a gap may be from the judged length of the outage.
const TOLERANCE: Micros = 1000;

/// Returns a lane that has the outage which the row's `write-outage` measures.
///
/// A judgement has only the outage's length, so the outage is the gap between writes that has this length. If the
/// history has no such gap, there is no lane, so the chart never contradicts the measure.
pub(super) fn lane(row: &Row, history: &History) -> Option<Lane> {
    let outages = measures::of_row(row).into_iter().filter(|measurement| measurement.name == WRITE_OUTAGE);
    let longest = outages.max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
    let error = |(from, to): &(Micros, Micros)| (to - from).abs_diff(micros(longest.seconds));
    let (from, to) =
        gaps_between_writes(history).into_iter().min_by_key(error).filter(|gap| error(gap) <= TOLERANCE)?;
    let item = Item::new(from, Style::Outage, &longest.to_string()).until(to);
    let item = item.details(["the longest time in which no write was acknowledged"]).anchor(WRITE_OUTAGE.to_owned());
    Some(Lane::new("Clients", "longest outage", vec![item]))
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    WorkloadStarted,
    PauseEnded,
    Wrote,
    WorkloadStopped,
}

/// Returns the start and the end of each period without an acknowledged write. A period that includes a pause of the
/// workload, or the workload's end, is also returned in its shortened form.
fn gaps_between_writes(history: &History) -> Vec<(Micros, Micros)> {
    let mut gaps = Vec::new();
    let mut starts: Vec<Micros> = Vec::new();
    for (at, moment) in moments(history).into_iter().skip_while(|(_, moment)| *moment != Moment::WorkloadStarted) {
        if matches!(moment, Moment::Wrote | Moment::WorkloadStopped) {
            gaps.extend(starts.iter().map(|&from| (from, at)));
        }
        match moment {
            Moment::WorkloadStarted | Moment::PauseEnded => starts.push(at),
            Moment::Wrote => starts = vec![at],
            Moment::WorkloadStopped => {}
        }
    }
    gaps
}

/// Returns the moments in order of time. In a history that was cut short, the workload stops at its last call.
fn moments(history: &History) -> Vec<(Micros, Moment)> {
    let mut moments = Vec::new();
    let mut last_call = None;
    let mut stopped = None;
    for record in &history.records {
        match &record.event {
            Event::WorkloadStarted => moments.push((record.at, Moment::WorkloadStarted)),
            Event::WorkloadPaused { .. } => moments.push((record.at, Moment::PauseEnded)),
            Event::WorkloadStopped => stopped = Some(record.at),
            Event::Invoke { .. } => last_call = last_call.max(Some(record.at)),
            Event::Return { outcome: Outcome::Ok(reply), .. } if reply.results.iter().any(OpResult::changed_keys) => {
                moments.push((record.at, Moment::Wrote));
            }
            _ => {}
        }
    }
    moments.extend(stopped.or(last_call).map(|at| (at, Moment::WorkloadStopped)));
    moments.sort_by_key(|(at, _)| *at);
    moments
}
