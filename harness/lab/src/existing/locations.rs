//! Where a scenario's objects may be in a user's cluster, as far as its files show.

use super::LAB_NAMESPACE;
use super::guard::without_group;
use quorate_spec::GUEST_NAMESPACE;
use serde_json::Value;
use std::collections::BTreeSet;

/// The most common cluster-scoped kinds. A kind that is missing here is still refused at run time, by the `guard`
/// module.
const CLUSTER_WIDE_KINDS: [&str; 8] = [
    "Namespace",
    "Node",
    "PersistentVolume",
    "StorageClass",
    "PriorityClass",
    "APIService",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

pub(super) struct ObjectName<'a> {
    /// The kind without its group.
    pub kind: &'a str,
    pub name: &'a str,
    pub namespace: Option<&'a str>,
}

impl<'a> ObjectName<'a> {
    pub fn of(object: &'a Value) -> Self {
        Self {
            kind: without_group(object["kind"].as_str().unwrap_or_default()),
            name: object["metadata"]["name"].as_str().unwrap_or_default(),
            namespace: object["metadata"]["namespace"].as_str(),
        }
    }
}

/// Whether the namespace is Kubernetes' or Quorate's, so that it can never be a target's own.
pub(super) fn is_reserved(namespace: &str) -> bool {
    namespace.starts_with("kube-") || ["default", LAB_NAMESPACE, GUEST_NAMESPACE].contains(&namespace)
}

/// The target's own namespaces, at one point in a scenario's steps.
pub(super) struct Locations {
    namespaces: BTreeSet<String>,
    /// Set after a kustomization, whose namespaces only the run finds out.
    pub has_unknown_namespaces: bool,
}

impl Locations {
    pub fn new(allowed_namespaces: &[String]) -> Self {
        Self { namespaces: allowed_namespaces.iter().cloned().collect(), has_unknown_namespaces: false }
    }

    /// Records a namespace that a step creates. Returns false if the namespace is known already.
    pub fn add_namespace(&mut self, name: &str) -> bool {
        self.namespaces.insert(name.to_owned())
    }

    /// Whether the object is in the scenario's namespace or in one of the target's.
    pub fn allow(&self, &ObjectName { kind, namespace, .. }: &ObjectName) -> bool {
        let is_own = |namespace: &str| {
            namespace == GUEST_NAMESPACE
                || self.namespaces.contains(namespace)
                || self.has_unknown_namespaces && !is_reserved(namespace)
        };
        !CLUSTER_WIDE_KINDS.contains(&kind) && namespace.is_none_or(is_own)
    }
}
