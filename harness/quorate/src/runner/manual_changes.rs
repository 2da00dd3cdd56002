//! Tracks whether steps may have resized or deleted a cluster on Kubernetes without going through its target.

use quorate_spec::{ClusterChange, Manifest, Scope, StepInfo};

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
    /// If true, the final check accepts that every member's pod is gone.
    pub may_have_deleted: bool,
}

impl ManualChanges {
    pub fn add(&mut self, step: &StepInfo) {
        self.may_have_resized |= step.cluster_change == ClusterChange::RemovesMembers;
        match step.scope {
            Scope::Apply(manifest) => self.may_have_resized |= may_define_cluster(manifest),
            Scope::Patch(patch) => self.may_have_resized |= is_related(&patch.kind),
            Scope::Delete(manifest) if !may_define_cluster(manifest) => {}
            Scope::Delete(_) | Scope::HostProgram(_) => {
                self.may_have_resized = true;
                self.may_have_deleted = true;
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
}

/// `kind` may end with its API group, as in `Role.rbac.authorization.k8s.io`.
fn is_related(kind: &str) -> bool {
    let without_group = kind.split('.').next().unwrap_or(kind);
    !UNRELATED_KINDS.contains(&without_group)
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
    use quorate_spec::{LabKind, Step};

    #[test]
    fn only_an_object_that_can_define_a_cluster_counts_as_a_manual_change() {
        let resized_and_deleted = |make_step: fn(Manifest) -> Step, kind: &str| {
            let step = make_step(Manifest::Loaded(vec![serde_json::json!({"kind": kind})]));
            let mut changes = ManualChanges::default();
            changes.add(&step.info(LabKind::Kind));
            [changes.may_have_resized, changes.may_have_deleted]
        };
        assert_eq!(resized_and_deleted(Step::Apply, "ConfigMap"), [false, false]);
        assert_eq!(resized_and_deleted(Step::Delete, "Pod"), [false, false]);
        assert_eq!(resized_and_deleted(Step::Apply, "StatefulSet"), [true, false]);
        assert_eq!(resized_and_deleted(Step::Delete, "EtcdCluster"), [true, true]);
    }
}
