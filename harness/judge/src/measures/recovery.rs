//! Measures how the cluster recovered from each fault.

use super::latency::{self, Include};
use super::new_leader::{self, Leaders};
use super::outage::{self, Outages};
use super::{
    FULL_REDUNDANCY, NEW_LEADER, READ_OUTAGE, REJOINED, Reading, Readings, SERVICE_OUTAGE, ServingMembers,
    WRITE_OUTAGE, Window,
};
use crate::history::Micros;
use crate::index::{HistoryIndex, seconds};
use crate::judgement::Recovery;
use std::collections::BTreeMap;

/// What happened over the whole run. It is computed once, and then consulted for each fault.
pub(super) struct Timelines<'a> {
    pub serving: ServingMembers<'a>,
    pub leaders: Leaders<'a>,
    /// `None` if there was no workload. The same goes for `read_outages`.
    pub write_outages: Option<Outages>,
    pub read_outages: Option<Outages>,
    /// `None` if no call went through the Service.
    pub service_outages: Option<Outages>,
    pub election_timeout: Micros,
}

/// One part of a recovery, named after its measure.
struct Phase {
    name: &'static str,
    /// `None` if the phase did not occur, as when the leader kept its place.
    reading: Option<Reading>,
}

/// Returns each fault's recovery, and adds its phases and latencies to `readings`.
pub(super) fn of_each_fault(history: &HistoryIndex, timelines: &Timelines, readings: &mut Readings) -> Vec<Recovery> {
    let mut recoveries = Vec::new();
    // When the cluster had recovered from all the earlier faults. It begins at the round's start, because a soak's round
    // also holds the timed-out writes of earlier rounds.
    let mut healthy_since = history.start;
    for fault in &history.faults {
        let window = Window::of(history, fault);
        let mut phases = polled_phases(history, timelines, window);
        for phase in &phases {
            readings.add(phase.name, phase.reading);
        }
        let phase_ends = phases.iter().filter_map(|phase| Some(phase.reading?.to));
        let mut recovered_at = phase_ends.chain(fault.healed).max().unwrap_or(window.end);
        for (name, outages) in [(WRITE_OUTAGE, &timelines.write_outages), (READ_OUTAGE, &timelines.read_outages)] {
            let longest = outages.as_ref().and_then(|outages| outages.longest_in(window));
            if let Some(outage) = longest.filter(outage::is_notable) {
                recovered_at = recovered_at.max(outage.to);
            }
            phases.push(Phase { name, reading: longest });
        }
        // This outage does not move `recovered_at`, which bounds the latencies of the calls to members.
        let through_service = timelines.service_outages.as_ref().and_then(|outages| outages.longest_in(window));
        phases.push(Phase { name: SERVICE_OUTAGE, reading: through_service });

        let mut measure_latency = |when: &str, from, to, include| {
            let latency = latency::between(history, from, to, include)?;
            for (percentile, seconds) in [("p50", latency.p50), ("p90", latency.p90), ("p99", latency.p99)] {
                readings.add(&format!("latency-{percentile}-{when}"), [Reading { seconds, from, to, finished: true }]);
            }
            Some(latency)
        };
        recoveries.push(Recovery {
            fault: fault.id,
            kind: fault.kind.to_string(),
            members: fault.members.to_vec(),
            injected: seconds(fault.injected),
            healed: fault.healed.map(seconds),
            phases: seconds_by_name(&phases, |reading| reading.finished),
            not_recovered: seconds_by_name(&phases, Reading::is_lower_bound),
            before: measure_latency("before", healthy_since.min(fault.injected), fault.injected, Include::Contained),
            during: measure_latency("during", fault.injected, recovered_at, Include::Overlapping),
            after: measure_latency("after", recovered_at, window.end, Include::Contained),
        });
        healthy_since = healthy_since.max(recovered_at);
    }
    recoveries
}

/// Returns the phases that are measured from the members' statuses.
fn polled_phases(history: &HistoryIndex, timelines: &Timelines, window: Window) -> Vec<Phase> {
    let injected = window.fault.injected;
    let Some((first_answered_poll, _)) = history.statuses().next() else {
        let unobserved = Some(Reading::unfinished(injected, injected));
        return [NEW_LEADER, REJOINED, FULL_REDUNDANCY].map(|name| Phase { name, reading: unobserved }).into();
    };
    // If the fault came before any member had answered, the time that the members take to start counts as `set-up`
    // instead.
    if first_answered_poll.at > injected {
        return Vec::new();
    }
    let Timelines { serving, leaders, write_outages, election_timeout, .. } = timelines;
    let election = new_leader::measure(history, window, leaders, write_outages.as_ref(), *election_timeout);
    vec![
        Phase { name: NEW_LEADER, reading: election },
        Phase { name: REJOINED, reading: serving.rejoined(window) },
        Phase { name: FULL_REDUNDANCY, reading: serving.full_redundancy(window) },
    ]
}

fn seconds_by_name(phases: &[Phase], is_wanted: fn(&Reading) -> bool) -> BTreeMap<String, f64> {
    let entry = |phase: &Phase| Some((phase.name.to_owned(), phase.reading.filter(is_wanted)?.seconds));
    phases.iter().filter_map(entry).collect()
}
