//! The table of how the cluster recovered from each fault.

use super::micros;
use crate::analysis::measures::Measurement;
use crate::record::distinct;
use quorate_judge::history::{Event, History};
use quorate_judge::{Latency, MEASURES, Recovery};

/// The start and the end of each phase.
const DEFINITIONS: [(&str, &str); 6] = [
    ("new-leader", "From the fault, or from when the old leader was last seen leading, until there is a new leader."),
    ("write-outage", "The longest time without an acknowledged write."),
    ("read-outage", "The longest time without a reply to a linearizable read."),
    ("service-outage", "The longest time without an acknowledged write through the client Service."),
    (
        "rejoined",
        "From the heal until the affected members, or their replacements, serve again. If they came back without a \
         heal, as a deleted pod does, it counts from when they left service.",
    ),
    ("full-redundancy", "From the same moment as rejoined, until as many members serve as before the fault."),
];

pub(super) struct RecoveryTable<'a> {
    /// The columns: every phase that some fault has, in the order of recovery.
    pub phases: Vec<&'a str>,
    pub faults: Vec<FaultRow<'a>>,
}

pub(super) struct FaultRow<'a> {
    pub recovery: &'a Recovery,
    pub nodes: Vec<&'a str>,
}

impl<'a> RecoveryTable<'a> {
    pub fn of(recoveries: &'a [Recovery], history: &'a History) -> Self {
        let names = recoveries.iter().flat_map(|recovery| recovery.phases.keys().chain(recovery.not_recovered.keys()));
        let mut phases: Vec<&str> = names.map(String::as_str).collect();
        phases.sort_by_key(|name| (MEASURES.iter().position(|known| known == name).unwrap_or(MEASURES.len()), *name));
        phases.dedup();
        let faults = recoveries.iter().map(|recovery| FaultRow { recovery, nodes: nodes_of(recovery, history) });
        Self { phases, faults: faults.collect() }
    }

    /// Returns the name and the definition of each phase that the table has.
    pub fn definitions(&self) -> Vec<(&'static str, &'static str)> {
        DEFINITIONS.into_iter().filter(|(name, _)| self.phases.contains(name)).collect()
    }
}

impl FaultRow<'_> {
    pub fn phase(&self, name: &str) -> String {
        let format = |seconds: &f64, recovered| Measurement { name, seconds: *seconds, recovered }.value();
        let ended = self.recovery.phases.get(name).map(|seconds| format(seconds, true));
        let bound = self.recovery.not_recovered.get(name).map(|seconds| format(seconds, false));
        ended.or(bound).unwrap_or_else(|| "–".to_owned())
    }

    pub fn is_unfinished(&self, name: &str) -> bool {
        self.recovery.not_recovered.contains_key(name)
    }

    pub fn latencies(&self) -> [Option<Latency>; 3] {
        [self.recovery.before, self.recovery.during, self.recovery.after]
    }
}

/// Returns the nodes that the fault's members were on when it was injected, and the nodes that its proof names. Only
/// the proof names a node that had no member.
fn nodes_of<'a>(recovery: &Recovery, history: &'a History) -> Vec<&'a str> {
    let mut placements = Vec::new();
    let mut all_nodes = Vec::new();
    let mut words_of_proofs = Vec::new();
    for record in &history.records {
        match &record.event {
            Event::Pod(pod) if record.at <= micros(recovery.injected) => {
                placements.extend(pod.node.as_deref().map(|node| (record.at, pod.name.as_str(), node)));
            }
            Event::Node { name, .. } => all_nodes.push(name.as_str()),
            Event::FaultProof { fault, evidence, .. } if *fault == recovery.fault => {
                words_of_proofs.extend(evidence.split([' ', ',']));
            }
            _ => {}
        }
    }
    let node_of = |member: &String| {
        let of_member = placements.iter().filter(|(_, pod, _)| *pod == member.as_str());
        of_member.max_by_key(|(at, ..)| *at).map(|(.., node)| *node)
    };
    all_nodes.retain(|node| words_of_proofs.contains(node));
    distinct(recovery.members.iter().filter_map(node_of).chain(all_nodes))
}
