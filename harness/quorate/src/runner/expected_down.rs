//! The members that are down according to the scenario's expectations. The final check does not require them to serve.

use quorate_judge::history::{Micros, Pod, PodState};
use quorate_lab::RecordedFault;
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct ExpectedDown {
    /// True if an expectation passed only because of `or-down`, and no later step has changed anything.
    pub cluster_may_stay_down: bool,
    /// By pod name.
    members: BTreeMap<String, Entry>,
}

struct Entry {
    /// When the expectation passed.
    at: Micros,
    /// The member's pod at that time.
    pod: Pod,
    /// True if the expectation was that the cluster has no quorum. A fault on any member may then be the reason.
    lost_quorum: bool,
}

impl ExpectedDown {
    pub fn add_member(&mut self, pod: &Pod, at: Micros) {
        self.members.insert(pod.name.clone(), Entry { at, pod: pod.clone(), lost_quorum: false });
    }

    /// Expects all of `pods` to be down, but only until the cluster has a quorum again.
    pub fn add_lost_quorum(&mut self, pods: &[Pod], at: Micros) {
        self.forget_lost_quorum();
        for pod in pods {
            self.members.entry(pod.name.clone()).or_insert_with(|| Entry { at, pod: pod.clone(), lost_quorum: true });
        }
    }

    pub fn forget_lost_quorum(&mut self) {
        self.members.retain(|_, entry| !entry.lost_quorum);
    }

    pub fn forget_members(&mut self, names: &[String]) {
        self.members.retain(|name, _| !names.contains(name));
    }

    /// Returns the names of the members that are still expected to be down. `lab_restarts_members` says whether a
    /// member that exits is restarted without a step.
    pub fn still_down(&self, pods: &[Pod], faults: &[RecordedFault], lab_restarts_members: bool) -> Vec<String> {
        let entries = self.members.values().filter(|entry| entry.still_applies(pods, faults, lab_restarts_members));
        entries.map(|entry| entry.pod.name.clone()).collect()
    }
}

impl Entry {
    /// An entry ends when a step restarts the member, or when a fault that could explain the outage is healed.
    fn still_applies(&self, pods: &[Pod], faults: &[RecordedFault], lab_restarts_members: bool) -> bool {
        let name = &self.pod.name;
        if !lab_restarts_members {
            let current_restarts = pods.iter().find(|pod| pod.name == *name).map(|pod| pod.restarts);
            if current_restarts != Some(self.pod.restarts) {
                return false;
            }
            // Nothing has restarted the member, so it is still down whichever faults were healed.
            if self.pod.state == PodState::Exited {
                return true;
            }
        }
        let could_explain =
            |fault: &RecordedFault| self.lost_quorum || fault.members.is_empty() || fault.members.contains(name);
        let was_healed_since = |fault: &RecordedFault| fault.healed.is_some_and(|healed| healed > self.at);
        !faults.iter().any(|fault| could_explain(fault) && was_healed_since(fault))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_judge::history::{FaultKind, Role};

    const EXPECTED_AT: Micros = 10;

    fn pod(state: PodState, restarts: u32) -> Pod {
        let name = "etcd-1".to_owned();
        Pod { name, role: Role::Member, node: None, address: None, state, restarts, reason: None, persistent: true }
    }

    fn healed_fault(members: &[&str], healed: Micros) -> RecordedFault {
        let members = members.iter().map(|name| name.to_string()).collect();
        RecordedFault { id: 1, kind: FaultKind::Partition, members, injected: 1, healed: Some(healed) }
    }

    #[test]
    fn a_quorum_ends_only_the_expectation_that_the_whole_cluster_is_down() {
        let pods = [pod(PodState::Crashing, 1), Pod { name: "etcd-2".to_owned(), ..pod(PodState::Running, 0) }];
        let mut expected = ExpectedDown::default();
        expected.add_member(&pods[0], 5);
        expected.add_lost_quorum(&pods, EXPECTED_AT);
        assert_eq!(expected.still_down(&pods, &[], true), ["etcd-1", "etcd-2"]);
        expected.forget_lost_quorum();
        assert_eq!(expected.still_down(&pods, &[], true), ["etcd-1"]);
    }

    #[test]
    fn a_member_that_has_exited_is_expected_down_until_it_is_started_again() {
        let mut expected = ExpectedDown::default();
        expected.add_member(&pod(PodState::Exited, 1), EXPECTED_AT);
        let faults = [healed_fault(&["etcd-1"], 20)];
        assert_eq!(expected.still_down(&[pod(PodState::Exited, 1)], &faults, false), ["etcd-1"]);
        assert!(expected.still_down(&[pod(PodState::Exited, 2)], &faults, false).is_empty());
    }

    #[test]
    fn a_running_member_is_expected_down_until_a_fault_that_could_explain_it_is_healed() {
        let pods = [pod(PodState::Running, 0)];
        let is_still_down = |expected: &ExpectedDown, fault| !expected.still_down(&pods, &[fault], false).is_empty();

        let mut one_member = ExpectedDown::default();
        one_member.add_member(&pods[0], EXPECTED_AT);
        assert!(is_still_down(&one_member, healed_fault(&["etcd-1"], 5)));
        assert!(is_still_down(&one_member, healed_fault(&["etcd-2"], 20)));
        assert!(!is_still_down(&one_member, healed_fault(&["etcd-1"], 20)));
        assert!(!is_still_down(&one_member, healed_fault(&[], 20)));

        let mut whole_cluster = ExpectedDown::default();
        whole_cluster.add_lost_quorum(&pods, EXPECTED_AT);
        assert!(!is_still_down(&whole_cluster, healed_fault(&["etcd-2"], 20)));
    }
}
