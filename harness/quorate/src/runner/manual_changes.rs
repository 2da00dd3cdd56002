//! Tracks whether steps may have resized or deleted a cluster on Kubernetes without going through its target.

use quorate_spec::{
    ClusterChange, Condition, Expect, Manifest, ObjectExpectation, Plan, PodState, Scope, Selector, StepInfo,
};
use std::collections::BTreeMap;

/// An object of one of these kinds cannot create, resize or delete an etcd cluster.
const UNRELATED_KINDS: [&str; 13] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "ConfigMap",
    "EndpointSlice",
    "Endpoints",
    "Job",
    "NetworkPolicy",
    "PodDisruptionBudget",
    "Role",
    "RoleBinding",
    "Secret",
    "Service",
    "ServiceAccount",
];

#[derive(Default)]
pub(super) struct ManualChanges {
    /// If true, the final check does not know how many members the cluster should have.
    pub may_have_resized: bool,
    pub deletion: Deletion,
}

/// Whether the scenario has deleted its cluster on purpose.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Eq, Ord)]
pub(super) enum Deletion {
    #[default]
    None,
    /// A `delete` or `run` step may have deleted it.
    Possible,
    /// After such a step, the scenario expected the cluster to be gone. The final check then accepts that it is.
    Expected,
}

impl ManualChanges {
    pub fn add(&mut self, step: &StepInfo) {
        self.may_have_resized |= step.cluster_change == ClusterChange::RemovesMembers;
        if step.targets.is_some() {
            // The step acts on members, so the cluster still exists.
            self.deletion = Deletion::None;
        }
        match step.scope {
            Scope::Apply(manifest) if !may_define_cluster(manifest) => {}
            Scope::Apply(_) => {
                self.may_have_resized = true;
                self.deletion = Deletion::None;
            }
            Scope::Patch(patch) => self.may_have_resized |= is_related(&patch.kind),
            Scope::Delete(manifest) if !may_define_cluster(manifest) => {}
            Scope::Delete(_) | Scope::HostProgram(_) => {
                self.may_have_resized = true;
                self.deletion = self.deletion.max(Deletion::Possible);
            }
            Scope::Namespace
            | Scope::Corefile
            | Scope::DnsPackets
            | Scope::StopDeployment(_)
            | Scope::KillPods(_)
            | Scope::Operator(_)
            | Scope::Drain
            | Scope::RollNodes(_)
            | Scope::Taint(_)
            | Scope::NodePower
            | Scope::NodePackets
            | Scope::InsideNode
            | Scope::Withdraw(_)
            | Scope::Exec(_)
            | Scope::Target(_)
            | Scope::Forbidden(_) => {}
        }
    }

    pub fn add_passed_expectation(&mut self, expect: &Expect, plan: &Plan) {
        let Some(target) = plan.target_definition() else { return };
        let shows_gone = |condition: &Condition| shows_cluster_gone(condition, &target.members.labels);
        let conditions = expect.conditions();
        if conditions.iter().any(shows_members_serving) {
            self.deletion = Deletion::None;
        } else if self.deletion == Deletion::Possible && conditions.iter().any(shows_gone) {
            self.deletion = Deletion::Expected;
        }
    }
}

fn shows_members_serving(condition: &Condition) -> bool {
    matches!(condition, Condition::Quorum(true) | Condition::HealthyMembers(1..) | Condition::Recovered(true))
}

fn shows_cluster_gone(condition: &Condition, member_labels: &BTreeMap<String, String>) -> bool {
    match condition {
        Condition::Pod(pod) => {
            let selects_all_members = pod.name.is_none() && matches!(pod.member, None | Some(Selector::All));
            selects_all_members && matches!(pod.state, PodState::Terminating | PodState::Gone)
        }
        Condition::Object(object) => object.absent && selects_cluster(object, member_labels),
        other => matches!(other, Condition::Quorum(false) | Condition::HealthyMembers(0)),
    }
}

/// Whether the condition is about an object that defines the cluster, or about objects with the members' labels.
fn selects_cluster(object: &ObjectExpectation, member_labels: &BTreeMap<String, String>) -> bool {
    let has_member_labels =
        !object.labels.is_empty() && object.labels.iter().all(|(key, value)| member_labels.get(key) == Some(value));
    match object.kind.as_deref().map(without_group) {
        // An object of one of these kinds may be the operator.
        None | Some("Pod" | "ReplicaSet" | "Deployment") => has_member_labels,
        Some(kind) => is_related(kind),
    }
}

fn is_related(kind: &str) -> bool {
    !UNRELATED_KINDS.contains(&without_group(kind))
}

/// `kind` may end with its API group, as in `Role.rbac.authorization.k8s.io`.
fn without_group(kind: &str) -> &str {
    kind.split('.').next().unwrap_or(kind)
}

/// True if the manifest has an object that could define an etcd cluster. A Pod does not count, because creating or
/// deleting one does not change the size that the target aims for.
fn may_define_cluster(manifest: &Manifest) -> bool {
    let mut kinds = manifest.objects().iter().filter_map(|object| object["kind"].as_str());
    kinds.any(|kind| kind != "Pod" && is_related(kind))
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_spec::{LabKind, Source, Step};

    #[test]
    fn only_an_object_that_can_define_a_cluster_counts_as_a_manual_change() {
        let resized_and_deleted = |make_step: fn(Manifest) -> Step, kind: &str| {
            let step = make_step(Manifest::Loaded(vec![serde_json::json!({"kind": kind})]));
            let mut changes = ManualChanges::default();
            changes.add(&step.info(LabKind::Kind));
            [changes.may_have_resized, changes.deletion == Deletion::Possible]
        };
        assert_eq!(resized_and_deleted(Step::Apply, "ConfigMap"), [false, false]);
        assert_eq!(resized_and_deleted(Step::Delete, "Pod"), [false, false]);
        assert_eq!(resized_and_deleted(Step::Apply, "StatefulSet"), [true, false]);
        assert_eq!(resized_and_deleted(Step::Delete, "EtcdCluster"), [true, true]);
    }

    #[test]
    fn a_deletion_is_expected_only_if_an_expectation_after_it_says_so() {
        let is_expected = |steps: &str| {
            let text = format!("{{name: a, lab: kind, steps: [{steps}]}}");
            let plans = crate::scenarios::loader().load_text(&Source::command_line(), &text).unwrap();
            let mut changes = ManualChanges::default();
            for planned in plans[0].all_steps() {
                changes.add(&planned.step.info(LabKind::Kind));
                if let Step::Expect(expect) = &planned.step {
                    changes.add_passed_expectation(expect, &plans[0]);
                }
            }
            changes.deletion == Deletion::Expected
        };
        let gone = "expect: {pod: {state: Gone}, within: 5s}";
        assert!(is_expected(&format!("run: [kubectl], {gone}")));
        assert!(is_expected(&format!("run: [kubectl], {gone}, run: [kubectl]")));
        assert!(is_expected("run: [kubectl], expect: {object: {kind: EtcdCluster, name: etcd, absent: true}}"));
        assert!(!is_expected("run: [kubectl], expect: {object: {kind: ConfigMap, name: etcd, absent: true}}"));
        assert!(!is_expected("run: [kubectl], expect: {object: {kind: Deployment, name: operator, absent: true}}"));
        assert!(!is_expected("run: [kubectl], expect: {pod: {name: etcd-operator, state: Gone}}"));
        assert!(is_expected("run: [kubectl], expect: {object: {labels: {etcd_cluster: etcd}, absent: true}}"));
        assert!(!is_expected("run: [kubectl], expect: {object: {labels: {app: operator}, absent: true}}"));
        assert!(!is_expected("run: [kubectl], expect: {pod: {member: etcd-0, state: Gone}}"));
        assert!(!is_expected("run: [kubectl], wait: 1s"));
        assert!(!is_expected(&format!("{gone}, run: [kubectl]")));
        assert!(!is_expected(&format!("run: [kubectl], kill: all, {gone}")));
        assert!(!is_expected(&format!("run: [kubectl], {gone}, expect: {{quorum: true, within: 5s}}")));
    }
}
