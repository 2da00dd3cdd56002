//! What a scenario's steps may have done to a cluster on Kubernetes without going through its target.

use quorate_spec::{Manifest, Step};

/// Objects of these kinds do not say whether there is a cluster, or how many members it has.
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
    /// The size that the cluster should have is no longer known.
    pub may_have_resized: bool,
    /// If every member's pod is gone, that is what the scenario asked for.
    pub may_have_deleted: bool,
}

fn is_related(kind: &str) -> bool {
    !UNRELATED_KINDS.contains(&kind.split('.').next().unwrap_or(kind))
}

/// A pod is left out: to make or delete one asks for no other size.
fn has_related_object(manifest: &Manifest) -> bool {
    manifest.objects().iter().filter_map(|object| object["kind"].as_str()).any(|kind| kind != "Pod" && is_related(kind))
}

impl ManualChanges {
    pub fn add(&mut self, step: &Step) {
        let (resizes, deletes) = match step {
            Step::Apply(manifest) => (has_related_object(manifest), false),
            Step::Patch(patch) => (is_related(&patch.kind), false),
            Step::RemoveMember(_) => (true, false),
            Step::Delete(manifest) => (has_related_object(manifest), has_related_object(manifest)),
            Step::Run(_) => (true, true),
            _ => (false, false),
        };
        self.may_have_resized |= resizes;
        self.may_have_deleted |= deletes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_object_that_can_ask_for_a_cluster_changes_what_is_expected_of_it() {
        let after = |step: fn(Manifest) -> Step, kind: &str| {
            let mut changes = ManualChanges::default();
            changes.add(&step(Manifest::Loaded(vec![serde_json::json!({"kind": kind})])));
            [changes.may_have_resized, changes.may_have_deleted]
        };
        assert_eq!([after(Step::Apply, "ConfigMap"), after(Step::Delete, "Pod")], [[false, false]; 2]);
        assert_eq!(after(Step::Apply, "StatefulSet"), [true, false]);
        assert_eq!(after(Step::Delete, "EtcdCluster"), [true, true]);
    }
}
