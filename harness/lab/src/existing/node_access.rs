//! The settings by which a pod reaches a node itself, or lands on the control plane.

use super::journal::HARMLESS;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fmt;

const CONTROL_PLANE: [&str; 2] = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum NodeAccess {
    HostPath,
    HostNamespace,
    Privileged,
    /// With `nodeName`, no taint keeps a pod off a node.
    NamedNode,
    SelectsControlPlane,
    ToleratesControlPlane,
}

impl NodeAccess {
    /// An operator commonly tolerates the control plane, and is what the user came to test.
    pub fn is_usual_for_target(self) -> bool {
        self == Self::ToleratesControlPlane
    }
}

impl fmt::Display for NodeAccess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::HostPath => "mount a node's files",
            Self::HostNamespace => "share a node's network or processes",
            Self::Privileged => "run privileged",
            Self::NamedNode => "bypass the scheduler with `nodeName`",
            Self::SelectsControlPlane => "select control-plane nodes",
            Self::ToleratesControlPlane => "tolerate control-plane nodes",
        })
    }
}

/// Returns those that an object has at any depth, as a custom resource may hold a pod's settings anywhere.
pub(super) fn of(object: &Value) -> BTreeSet<NodeAccess> {
    match object {
        Value::Array(items) => items.iter().flat_map(of).collect(),
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, value)| of(value).into_iter().chain(of_field(key, value))).collect()
        }
        _ => BTreeSet::new(),
    }
}

/// Fails if one of a target's objects needs `--allow-programs`.
pub(super) fn refuse_in_target(objects: &[Value]) -> anyhow::Result<()> {
    // These kinds make no pods, though the schema in a definition may name a pod's settings.
    let is_harmless = |object: &Value| object["kind"].as_str().is_some_and(|kind| HARMLESS.contains(&kind));
    for object in objects.iter().filter(|object| !is_harmless(object)) {
        if let Some(access) = of(object).into_iter().find(|access| !access.is_usual_for_target()) {
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            anyhow::bail!("the target lets the pods of {name} {access}, which needs `--allow-programs`");
        }
    }
    Ok(())
}

fn of_field(key: &str, value: &Value) -> Option<NodeAccess> {
    let is_control_plane = |key: &Value| key.as_str().is_some_and(|key| CONTROL_PLANE.contains(&key));
    let mut items = value.as_array().into_iter().flatten();
    match key {
        "hostPath" if value.is_object() => Some(NodeAccess::HostPath),
        "hostNetwork" | "hostPID" | "hostIPC" if value == true => Some(NodeAccess::HostNamespace),
        "privileged" if value == true => Some(NodeAccess::Privileged),
        "nodeName" if value.as_str().is_some_and(|name| !name.is_empty()) => Some(NodeAccess::NamedNode),
        "nodeSelector" if CONTROL_PLANE.iter().any(|label| !value[label].is_null()) => {
            Some(NodeAccess::SelectsControlPlane)
        }
        "matchExpressions" => items
            .any(|term| is_control_plane(&term["key"]) && (term["operator"] == "Exists" || term["operator"] == "In"))
            .then_some(NodeAccess::SelectsControlPlane),
        // A toleration with no key is for every taint of its effect.
        "tolerations" => items
            .filter(|one| one["effect"] != "NoExecute")
            .any(|one| is_control_plane(&one["key"]) || one["key"].as_str().is_none_or(str::is_empty))
            .then_some(NodeAccess::ToleratesControlPlane),
        _ => None,
    }
}
