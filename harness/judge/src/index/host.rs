//! Finds out whether the host was too starved of CPU or disk for timings to be trusted.

use super::{HistoryIndex, SECOND, seconds};
use crate::history::{Event, FaultKind, Micros};
use crate::judgement::SlowHost;
use std::collections::BTreeMap;

/// The interval between two samples of the host's load.
const SAMPLE: Micros = SECOND / 2;
/// A stall of the host delays the sample that reports the stall. So the search for a period's samples goes on for this
/// long after the period's end.
const LONGEST_STALL: Micros = 600 * SECOND;

/// A member is starved if its threads waited for a CPU `MEMBER_WAIT_PER_RUN` times as long as they ran, and for more
/// than the share `MEMBER_CPU_WAIT` of the period. A kind lab saturates two cores by itself. Its members then wait
/// about 9 times as long as they run, or about 30 times as long beside two busy loops.
const MEMBER_WAIT_PER_RUN: f64 = 20.0;
const MEMBER_CPU_WAIT: f64 = 0.5;
/// A member is starved too if it spent this share of the time in long waits for the host's disk.
const MEMBER_DISK_WAIT: f64 = 0.25;

/// The harness is starved if its timer woke this late, or if its work took this many times its CPU time. A healthy kind
/// lab saturates two cores by itself, so a smaller slowdown counts as starvation only with further evidence.
const SEVERELY_LATE: Micros = SECOND;
const SEVERE_SLOWDOWN: f64 = 5.0;
/// This slowdown counts as starvation if the median successful call also took `SLOW_CALL`.
const BUSY_SLOWDOWN: f64 = 3.0;
const SLOW_CALL: Micros = SECOND / 10;
/// If the members' own waits were not measured, this slowdown counts as starvation when at least `FEWEST_CALLS` calls
/// were made, all succeeded, and the median took `SLOW_CALL`.
const NOTICEABLE_SLOWDOWN: f64 = 2.0;
const FEWEST_CALLS: usize = 20;

/// To find the periods in which the host was slow, the history is cut into slices of this length.
const SLICE: Micros = 2 * SECOND;

/// One member's waits, summed over a period.
#[derive(Default)]
struct Waits {
    /// When the first sample began.
    from: Micros,
    /// The end of the period, even if the member has exited: waits that are over cannot explain what happens later.
    to: Micros,
    ran: Micros,
    for_cpu: Micros,
    for_disk: Micros,
}

/// How the host treated the harness itself in a period.
#[derive(Clone, Copy)]
struct HarnessLoad {
    worst_lateness: Micros,
    mean_slowdown: f64,
}

/// The calls that were made to members in a period. A call through the Service can be slow because of the Service.
struct Calls {
    /// How long each call that succeeded took, in ascending order.
    succeeded: Vec<Micros>,
    failed: usize,
}

/// Returns the evidence that the host was starved in this period, or `None` if it was not.
pub(crate) fn starvation(history: &HistoryIndex, from: Micros, to: Micros) -> Option<String> {
    let load = harness_load(history, from, to);
    let waits = member_waits(history, from, to, load.mean_slowdown >= NOTICEABLE_SLOWDOWN);
    let evidence = starved_member(&waits).or_else(|| starved_harness(history, from, to, load, !waits.is_empty()))?;
    Some(format!("the host was starved: {evidence}"))
}

/// Returns the periods in which the host was starved, each with the evidence from its first slice.
pub(crate) fn slow_host(history: &HistoryIndex) -> Vec<SlowHost> {
    // Only slices that have a sample are examined, so one corrupt, huge timestamp cannot make this loop run for
    // long.
    let mut slices = Vec::new();
    for record in &history.observations {
        if matches!(record.event, Event::Host { .. } | Event::MemberWaits(_)) {
            slices.push(record.at / SLICE * SLICE);
        }
    }
    slices.dedup();
    let mut periods: Vec<SlowHost> = Vec::new();
    for from in slices {
        let to = from.saturating_add(SLICE).min(history.end);
        let Some(evidence) = starvation(history, from, to) else { continue };
        match periods.last_mut().filter(|last| last.to >= seconds(from)) {
            Some(last) => last.to = seconds(to),
            None => periods.push(SlowHost { from: seconds(from), to: seconds(to), evidence }),
        }
    }
    periods
}

/// Sums each member's samples that overlap this period.
///
/// A member with a limit waits for its CPU quota, or for pages that the limit has evicted, however idle the host is. So
/// under a CPU limit, its waits for a CPU count only if `host_is_busy`. Under a memory limit, its waits for the disk count
/// only while it reads no page back.
fn member_waits<'a>(
    history: &HistoryIndex<'a>,
    from: Micros,
    to: Micros,
    host_is_busy: bool,
) -> BTreeMap<&'a str, Waits> {
    let mut members: BTreeMap<&str, Waits> = BTreeMap::new();
    for record in history.observations_between(from.saturating_add(1), to.saturating_add(2 * SAMPLE)) {
        let Event::MemberWaits(sample) = &record.event else { continue };
        let began = record.at.saturating_sub(sample.period);
        if began >= to {
            continue;
        }
        let has_fault = |kind: FaultKind| {
            let mut faults = history.faults.iter().filter(|fault| *fault.kind == kind && fault.targets(&sample.member));
            faults.any(|fault| fault.is_active(began) || (began..=record.at).contains(&fault.injected))
        };
        let waits = members.entry(&sample.member).or_insert_with(|| Waits { from: began, ..Waits::default() });
        waits.to = to.max(record.at);
        if host_is_busy || !(history.header.has_cpu_limit || has_fault(FaultKind::LimitCpu)) {
            waits.ran = waits.ran.saturating_add(sample.ran);
            waits.for_cpu = waits.for_cpu.saturating_add(sample.for_cpu);
        }
        if !sample.had_major_faults || !(history.header.has_memory_limit || has_fault(FaultKind::LimitMemory)) {
            waits.for_disk = waits.for_disk.saturating_add(sample.for_disk);
        }
    }
    members
}

fn harness_load(history: &HistoryIndex, from: Micros, to: Micros) -> HarnessLoad {
    let mut worst_lateness = 0;
    let mut slowdowns = Vec::new();
    for record in history.observations_between(from.saturating_add(1), to.saturating_add(LONGEST_STALL)) {
        let Event::Host { late, slowdown } = record.event else { continue };
        if record.at.saturating_sub(SAMPLE.saturating_add(late)) < to {
            worst_lateness = worst_lateness.max(late);
            slowdowns.push(slowdown);
        }
    }
    HarnessLoad { worst_lateness, mean_slowdown: slowdowns.iter().sum::<f64>() / slowdowns.len().max(1) as f64 }
}

/// Returns the evidence that the harness itself was starved in this period.
fn starved_harness(
    history: &HistoryIndex,
    from: Micros,
    to: Micros,
    load: HarnessLoad,
    members_were_measured: bool,
) -> Option<String> {
    let HarnessLoad { worst_lateness, mean_slowdown: mean } = load;
    let slowed = format!("work took {mean:.1} times its CPU time");
    if worst_lateness >= SEVERELY_LATE {
        return Some(format!("a timer woke {:.1} s late", seconds(worst_lateness)));
    } else if mean >= SEVERE_SLOWDOWN {
        return Some(slowed);
    } else if mean < NOTICEABLE_SLOWDOWN {
        return None;
    }
    let calls = calls_between(history, from, to);
    let median = *calls.succeeded.get(calls.succeeded.len() / 2)?;
    if median < SLOW_CALL {
        return None;
    }
    let median = seconds(median);
    if mean >= BUSY_SLOWDOWN {
        return Some(format!("{slowed}, and the median call {median:.2} s"));
    }
    let made = calls.succeeded.len();
    (!members_were_measured && calls.failed == 0 && made >= FEWEST_CALLS)
        .then(|| format!("{slowed}, and all {made} calls succeeded, with a median of {median:.2} s"))
}

fn calls_between(history: &HistoryIndex, from: Micros, to: Micros) -> Calls {
    let first = history.calls.partition_point(|call| call.invoked < from);
    let made = history.calls[first..].iter().take_while(|call| call.invoked <= to);
    let mut calls = Calls { succeeded: Vec::new(), failed: 0 };
    let healings: Vec<Micros> = history.faults.iter().filter_map(|fault| fault.healed).collect();
    for call in made.filter(|call| !call.through_service) {
        // A call that was in flight when a fault was healed may have waited for the heal, and not for the host.
        let spans_healing = healings.iter().any(|healed| (call.invoked..call.returned).contains(healed));
        if !call.succeeded() {
            calls.failed += 1;
        } else if !spans_healing {
            calls.succeeded.push(call.returned.saturating_sub(call.invoked));
        }
    }
    calls.succeeded.sort_unstable();
    calls
}

fn starved_member(members: &BTreeMap<&str, Waits>) -> Option<String> {
    members.iter().find_map(|(member, waits)| {
        let period = seconds(waits.to.saturating_sub(waits.from));
        let ran = seconds(waits.ran);
        let for_cpu = seconds(waits.for_cpu);
        let for_disk = seconds(waits.for_disk);
        if for_cpu > MEMBER_CPU_WAIT * period && for_cpu > MEMBER_WAIT_PER_RUN * ran {
            Some(format!(
                "in {period:.1} s, the threads of {member} ran for {ran:.2} s and waited {for_cpu:.1} s for a CPU"
            ))
        } else if for_disk > MEMBER_DISK_WAIT * period {
            Some(format!("in {period:.1} s, {member} waited {for_disk:.1} s for the host's disk"))
        } else {
            None
        }
    })
}
