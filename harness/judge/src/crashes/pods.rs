//! Reads the exits of a member's containers from the records of its pod.

use crate::history::{Event, Micros, Pod, PodState, Role};
use crate::index::HistoryIndex;
use std::collections::BTreeMap;

/// The records of every pod that had one member's name, in order of time.
pub(super) struct PodRecords<'a> {
    pub name: &'a str,
    pub records: Vec<(Micros, &'a Pod)>,
}

pub(crate) struct Exit<'a> {
    /// When the exit was reported.
    pub at: Micros,
    /// The record that reported it.
    pub pod: &'a Pod,
    /// When the member's previous exit was reported, or 0.
    pub previous_exit: Micros,
    /// When the pod was first up after that exit. `None` if it never was.
    pub up_since: Option<Micros>,
}

impl<'a> Exit<'a> {
    /// Returns Kubernetes' or Docker's words for the exit, unless the container had already been started again.
    pub fn reason(&self) -> Option<&'a str> {
        self.pod.reason.as_deref().filter(|_| self.pod.state.has_exited())
    }
}

impl<'a> PodRecords<'a> {
    /// Returns the records of each member, in order of name.
    pub fn of_members(history: &HistoryIndex<'a>) -> Vec<Self> {
        let mut by_name: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for record in &history.observations {
            if let Event::Pod(pod) = &record.event
                && pod.role == Role::Member
            {
                by_name.entry(&pod.name).or_default().push((record.at, &**pod));
            }
        }
        by_name.into_iter().map(|(name, records)| PodRecords { name, records }).collect()
    }

    /// Returns each exit once, whether it shows as a state, as a higher restart count, or as both in turn. Exits that
    /// one record reports together count as one. The containers of a pod that is being deleted are meant to exit.
    pub fn exits(&self) -> Vec<Exit<'a>> {
        let mut exits: Vec<Exit> = Vec::new();
        let mut previous: Option<&Pod> = None;
        let mut known_exits = 0;
        let mut up_since = None;
        for &(at, pod) in &self.records {
            if previous.is_none_or(|previous| is_replaced_by(previous, pod)) {
                // Restarts from before a pod's first record may be from before the run.
                known_exits = pod.restarts;
                up_since = None;
            }
            previous = Some(pod);
            let exits_so_far = pod.restarts.saturating_add(pod.state.has_exited().into());
            if exits_so_far > known_exits && !is_deleted(pod) {
                let previous_exit = exits.last().map_or(0, |exit| exit.at);
                exits.push(Exit { at, pod, previous_exit, up_since: up_since.take() });
            }
            up_since = up_since.or(is_up(pod).then_some(at));
            known_exits = known_exits.max(exits_so_far);
        }
        exits
    }

    /// Returns the pod as it was just before this time, if it existed, and its later records.
    pub fn split_at(&self, at: Micros) -> (Option<&'a Pod>, &[(Micros, &'a Pod)]) {
        let (before, after) = self.records.split_at(self.records.partition_point(|(recorded, _)| *recorded < at));
        (before.last().map(|(_, pod)| *pod).filter(|pod| pod.state != PodState::Gone), after)
    }
}

/// Whether all of the pod's containers have started. A member in the `containers` lab has no node, and is never Ready.
pub(super) fn is_up(pod: &Pod) -> bool {
    pod.state == PodState::Ready || (pod.state == PodState::Running && pod.node.is_none())
}

fn is_deleted(pod: &Pod) -> bool {
    matches!(pod.state, PodState::Terminating | PodState::Gone)
}

/// Whether `next` is a record of a new pod with the same name.
fn is_replaced_by(pod: &Pod, next: &Pod) -> bool {
    next.restarts < pod.restarts || (pod.state == PodState::Gone && next.state != PodState::Gone)
}
