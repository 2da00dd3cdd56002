//! The members that a scenario has expected to be down, and that therefore need not serve at its end.

use quorate_judge::history::{Micros, Pod, PodState};
use quorate_lab::RecordedFault;
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct ExpectedDown(BTreeMap<String, Expectation>);

struct Expectation {
    at: Micros,
    /// The pod as it was then.
    pod: Pod,
    /// The whole cluster was down, so a fault of any member may have been the reason.
    whole_cluster: bool,
}

impl ExpectedDown {
    pub fn add(&mut self, pod: &Pod, at: Micros) {
        self.0.insert(pod.name.clone(), Expectation { at, pod: pod.clone(), whole_cluster: false });
    }

    /// The cluster as a whole is expected to be down. That excuses no member once there is a quorum again.
    pub fn add_lost_quorum(&mut self, pods: &[Pod], at: Micros) {
        self.forget_lost_quorum();
        for pod in pods {
            self.0.entry(pod.name.clone()).or_insert_with(|| Expectation { at, pod: pod.clone(), whole_cluster: true });
        }
    }

    pub fn forget_lost_quorum(&mut self) {
        self.0.retain(|_, expected| !expected.whole_cluster);
    }

    /// These members have served since.
    pub fn forget(&mut self, serving: &[String]) {
        self.0.retain(|name, _| !serving.contains(name));
    }

    /// Returns the members that are still expected to be down. An expectation ends when the member is started again, or
    /// when a fault that could explain it is healed. Without a kubelet, no healing starts a member that has exited.
    pub fn remaining(&self, pods: &[Pod], faults: &[RecordedFault], has_kubelet: bool) -> Vec<String> {
        let remains = |expected: &&Expectation| {
            let name = &expected.pod.name;
            if !has_kubelet {
                let restarts = pods.iter().find(|pod| pod.name == *name).map(|pod| pod.restarts);
                if restarts != Some(expected.pod.restarts) {
                    return false;
                } else if expected.pod.state == PodState::Exited {
                    return true;
                }
            }
            !faults.iter().any(|fault| {
                let could_explain = expected.whole_cluster || fault.members.is_empty() || fault.members.contains(name);
                could_explain && fault.healed.is_some_and(|healed| healed > expected.at)
            })
        };
        self.0.values().filter(remains).map(|expected| expected.pod.name.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_judge::history::Role;

    fn pod(state: PodState, restarts: u32) -> Pod {
        let name = "etcd-1".to_owned();
        Pod { name, role: Role::Member, node: None, address: None, state, restarts, reason: None, persistent: true }
    }

    /// `then` was expected down at the time 10. A fault on `members` was healed at `healed`, and `now` is the pod.
    fn remains(then: Pod, whole_cluster: bool, (members, healed): (&[&str], Micros), now: Pod) -> bool {
        let mut expected = ExpectedDown::default();
        if whole_cluster {
            expected.add_lost_quorum(&[then], 10)
        } else {
            expected.add(&then, 10)
        }
        let members = members.iter().map(|name| name.to_string()).collect();
        let fault = RecordedFault { id: 1, kind: "partition".into(), members, injected: 1, healed: Some(healed) };
        !expected.remaining(&[now], &[fault], false).is_empty()
    }

    #[test]
    fn a_quorum_ends_only_the_expectation_that_the_whole_cluster_is_down() {
        let pods = [pod(PodState::Crashing, 1), Pod { name: "etcd-2".to_owned(), ..pod(PodState::Running, 0) }];
        let mut expected = ExpectedDown::default();
        expected.add(&pods[0], 5);
        expected.add_lost_quorum(&pods, 10);
        assert_eq!(expected.remaining(&pods, &[], true), ["etcd-1", "etcd-2"]);
        expected.forget_lost_quorum();
        assert_eq!(expected.remaining(&pods, &[], true), ["etcd-1"]);
    }

    #[test]
    fn a_member_that_has_exited_is_expected_down_until_it_is_started_again() {
        assert!(remains(pod(PodState::Exited, 1), false, (&["etcd-1"], 20), pod(PodState::Exited, 1)));
        assert!(!remains(pod(PodState::Exited, 1), false, (&["etcd-1"], 20), pod(PodState::Exited, 2)));
    }

    #[test]
    fn a_member_that_runs_is_expected_down_until_a_fault_that_could_explain_it_is_healed() {
        let after =
            |whole_cluster, fault| remains(pod(PodState::Running, 0), whole_cluster, fault, pod(PodState::Running, 0));
        assert!(after(false, (&["etcd-1"], 5)) && after(false, (&["etcd-2"], 20)));
        assert!(!after(false, (&["etcd-1"], 20)) && !after(false, (&[], 20)) && !after(true, (&["etcd-2"], 20)));
    }
}
