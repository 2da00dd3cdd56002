//! The settings that give a pod access to its node, or that put the pod on the control plane.

use super::guard::ALLOWED_CLUSTER_KINDS;
use anyhow::{Result, bail};
use serde_json::Value;
use std::collections::BTreeSet;

/// Kubernetes uses these keys both for the labels and for the taints of control-plane nodes.
const CONTROL_PLANE_KEYS: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

/// Each variant's text completes the phrase "lets the pods ...".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub(super) enum NodeAccess {
    #[strum(to_string = "mount a node's files")]
    HostPath,
    #[strum(to_string = "share a node's network or processes")]
    HostNamespace,
    #[strum(to_string = "run privileged")]
    Privileged,
    /// Taints do not keep a pod off the node that its `nodeName` names.
    #[strum(to_string = "bypass the scheduler with `nodeName`")]
    NamedNode,
    #[strum(to_string = "select control-plane nodes")]
    SelectsControlPlane,
    #[strum(to_string = "tolerate control-plane nodes")]
    ToleratesControlPlane,
}

impl NodeAccess {
    /// Whether a target's objects may have this setting without `--allow-programs`. Many operators tolerate the control
    /// plane's taint.
    pub fn is_allowed_for_target(self) -> bool {
        self == Self::ToleratesControlPlane
    }
}

/// Returns the `NodeAccess` settings at any depth in `object`. A custom resource may hold a pod's settings anywhere.
pub(super) fn find_in(object: &Value) -> BTreeSet<NodeAccess> {
    match object {
        Value::Array(items) => items.iter().flat_map(find_in).collect(),
        Value::Object(fields) => {
            let direct = fields.iter().filter_map(|(key, value)| granted_by_field(key, value));
            direct.chain(fields.values().flat_map(find_in)).collect()
        }
        _ => BTreeSet::new(),
    }
}

/// Fails if one of a target's objects needs `--allow-programs`.
pub(super) fn refuse_in_target(objects: &[Value]) -> Result<()> {
    for object in objects {
        // These kinds create no pods, although a CRD's schema may mention a pod's settings.
        if object["kind"].as_str().is_some_and(|kind| ALLOWED_CLUSTER_KINDS.contains(&kind)) {
            continue;
        }
        if let Some(access) = find_in(object).into_iter().find(|access| !access.is_allowed_for_target()) {
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            bail!("the target lets the pods of {name} {access}, which needs `--allow-programs`");
        }
    }
    Ok(())
}

fn granted_by_field(key: &str, value: &Value) -> Option<NodeAccess> {
    let any_item = |test: fn(&Value) -> bool| value.as_array().is_some_and(|items| items.iter().any(test));
    match key {
        "hostPath" if value.is_object() => Some(NodeAccess::HostPath),
        "hostNetwork" | "hostPID" | "hostIPC" if value == true => Some(NodeAccess::HostNamespace),
        "privileged" if value == true => Some(NodeAccess::Privileged),
        "nodeName" if value.as_str().is_some_and(|name| !name.is_empty()) => Some(NodeAccess::NamedNode),
        "nodeSelector" if CONTROL_PLANE_KEYS.iter().any(|label| !value[label].is_null()) => {
            Some(NodeAccess::SelectsControlPlane)
        }
        "matchExpressions" if any_item(selects_control_plane) => Some(NodeAccess::SelectsControlPlane),
        "tolerations" if any_item(tolerates_control_plane) => Some(NodeAccess::ToleratesControlPlane),
        _ => None,
    }
}

fn selects_control_plane(expression: &Value) -> bool {
    let key = expression["key"].as_str().unwrap_or_default();
    CONTROL_PLANE_KEYS.contains(&key) && matches!(expression["operator"].as_str(), Some("Exists" | "In"))
}

/// The control plane's taint has the effect `NoSchedule`. A toleration without a key matches every key.
fn tolerates_control_plane(toleration: &Value) -> bool {
    let key = toleration["key"].as_str().unwrap_or_default();
    toleration["effect"] != "NoExecute" && (key.is_empty() || CONTROL_PLANE_KEYS.contains(&key))
}
