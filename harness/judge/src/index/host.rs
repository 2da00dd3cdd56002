//! Whether the host was too starved for a time to mean anything.

use super::{HistoryIndex, SECOND, seconds};
use crate::SlowHost;
use crate::history::{Event, Micros, Record};
use std::collections::BTreeMap;

/// The harness records how the host treated it this often.
const SAMPLE: Micros = SECOND / 2;
/// A sample that is later than this is not looked for.
const LONGEST_STALL: Micros = 600 * SECOND;

/// A member is starved if its threads waited for a CPU this many times as long as they ran, and for at least this share
/// of the time. A kind lab saturates two cores by itself: its members then wait about 9 times as long as they run, and
/// about 30 times as long beside two busy loops.
const MEMBER_WAIT_PER_RUN: f64 = 20.0;
const MEMBER_CPU_WAIT: f64 = 0.5;
/// A member is starved too if it spent this share of the time in long waits for the host's disk.
const MEMBER_DISK_WAIT: f64 = 0.25;

/// The harness is starved if its timer woke this late, or if its work took this many times its CPU time. A healthy kind
/// lab saturates two cores by itself, so lower figures need further evidence.
const SEVERELY_LATE: Micros = SECOND;
const SEVERE_SLOWDOWN: f64 = 5.0;
/// This slowdown counts if even the calls that succeeded were slow.
const BUSY_SLOWDOWN: f64 = 3.0;
const SLOW_CALL: Micros = SECOND / 10;
/// Where the members' own waits are unknown, this slowdown counts if the calls were slow and every one succeeded.
const NOTICEABLE_SLOWDOWN: f64 = 2.0;
const FEWEST_CALLS: usize = 20;

/// The periods in which the host was slow are found in slices of this length.
const SLICE: Micros = 2 * SECOND;

/// One member's waits, summed over a period.
#[derive(Default)]
struct Waits {
    period: Micros,
    ran: Micros,
    for_cpu: Micros,
    for_disk: Micros,
}

/// The workload's calls that were made in a period.
struct Calls {
    /// How long each call that succeeded took, in ascending order.
    succeeded: Vec<Micros>,
    failed: usize,
}

impl<'a> HistoryIndex<'a> {
    /// The evidence that the host was starved between these moments, if it was.
    pub fn starvation(&self, from: Micros, to: Micros) -> Option<String> {
        let waits = self.member_waits(from, to);
        let evidence = starved_member(&waits).or_else(|| self.starved_harness(from, to, !waits.is_empty()))?;
        Some(format!("the host was starved: {evidence}"))
    }

    /// The periods in which the host was starved, each with the evidence from its start.
    pub fn slow_host(&self) -> Vec<SlowHost> {
        // Only slices with a sample are looked at, so a damaged time in a history costs nothing.
        let mut slices = Vec::new();
        for record in &self.observations {
            if matches!(record.event, Event::Host { .. } | Event::MemberWaits(_)) {
                slices.push(record.at / SLICE * SLICE);
            }
        }
        slices.dedup();
        let mut periods: Vec<SlowHost> = Vec::new();
        for from in slices {
            let to = from.saturating_add(SLICE).min(self.end);
            let Some(evidence) = self.starvation(from, to) else { continue };
            match periods.last_mut().filter(|last| last.to >= seconds(from)) {
                Some(last) => last.to = seconds(to),
                None => periods.push(SlowHost { from: seconds(from), to: seconds(to), evidence }),
            }
        }
        periods
    }

    /// The observations from `from` to `to`, both included.
    pub fn observations_between(&self, from: Micros, to: Micros) -> &[&'a Record] {
        let first = self.observations.partition_point(|record| record.at < from);
        let end = self.observations.partition_point(|record| record.at <= to);
        &self.observations[first..end.max(first)]
    }

    fn member_waits(&self, from: Micros, to: Micros) -> BTreeMap<&'a str, Waits> {
        let mut members: BTreeMap<&str, Waits> = BTreeMap::new();
        for record in self.observations_between(from.saturating_add(1), to.saturating_add(2 * SAMPLE)) {
            if let Event::MemberWaits(sample) = &record.event
                && record.at.saturating_sub(sample.period) < to
            {
                let waits = members.entry(&sample.member).or_default();
                waits.period = waits.period.saturating_add(sample.period);
                waits.ran = waits.ran.saturating_add(sample.ran);
                waits.for_cpu = waits.for_cpu.saturating_add(sample.for_cpu);
                waits.for_disk = waits.for_disk.saturating_add(sample.for_disk);
            }
        }
        members
    }

    fn starved_harness(&self, from: Micros, to: Micros, members_were_measured: bool) -> Option<String> {
        let mut latest = 0;
        let mut slowdowns = Vec::new();
        for record in self.observations_between(from.saturating_add(1), to.saturating_add(LONGEST_STALL)) {
            let Event::Host { late, slowdown } = record.event else { continue };
            if record.at.saturating_sub(SAMPLE.saturating_add(late)) < to {
                latest = latest.max(late);
                slowdowns.push(slowdown);
            }
        }
        let mean = slowdowns.iter().sum::<f64>() / slowdowns.len().max(1) as f64;
        let slowed = format!("work took {mean:.1} times its CPU time");
        if latest >= SEVERELY_LATE {
            return Some(format!("a timer woke {:.1} s late", seconds(latest)));
        } else if mean >= SEVERE_SLOWDOWN {
            return Some(slowed);
        } else if mean < NOTICEABLE_SLOWDOWN {
            return None;
        }
        let calls = self.calls_between(from, to);
        let median = seconds(*calls.succeeded.get(calls.succeeded.len() / 2).filter(|took| **took >= SLOW_CALL)?);
        if mean >= BUSY_SLOWDOWN {
            return Some(format!("{slowed}, and the median call {median:.2} s"));
        }
        let made = calls.succeeded.len();
        (!members_were_measured && calls.failed == 0 && made >= FEWEST_CALLS)
            .then(|| format!("{slowed}, and all {made} calls succeeded, with a median of {median:.2} s"))
    }

    fn calls_between(&self, from: Micros, to: Micros) -> Calls {
        let first = self.calls.partition_point(|call| call.invoked < from);
        let made = self.calls[first..].iter().take_while(|call| call.invoked <= to);
        let mut calls = Calls { succeeded: Vec::new(), failed: 0 };
        for call in made {
            if call.succeeded() {
                calls.succeeded.push(call.returned.saturating_sub(call.invoked));
            } else {
                calls.failed += 1;
            }
        }
        calls.succeeded.sort_unstable();
        calls
    }
}

fn starved_member(members: &BTreeMap<&str, Waits>) -> Option<String> {
    members.iter().find_map(|(member, waits)| {
        let period = seconds(waits.period);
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
