//! The entries of the clean-up journal. They are stored in users' clusters, so their JSON form must not change.

use k8s_openapi::api::core::v1::Taint;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;

/// An object's kind, namespace and name.
pub type ObjectId = (String, Option<String>, String);

/// How to undo one change in a user's cluster. Any process can run an entry, any number of times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JournalEntry {
    Start {
        node: String,
    },
    /// Removes all of Quorate's packet filters from a node.
    Unfilter {
        node: String,
    },
    Uncordon {
        node: String,
    },
    Untaint {
        nodes: Vec<String>,
        taint: Taint,
    },
    /// Restores `text`, but only if the current Corefile is one of `written`. Any other Corefile may be someone's
    /// manual fix.
    Corefile {
        text: String,
        written: Vec<String>,
    },
    /// Scales a Deployment up again, if it still has no replicas.
    Scale {
        namespace: String,
        name: String,
        replicas: i32,
    },
    /// Deletes every object in the scenario's namespace, except for `kept`.
    Empty {
        kept: BTreeSet<ObjectId>,
    },
    /// Cleans up a namespace of the target's own. If `kept` is `None`, the run has created the namespace, which is
    /// deleted. Otherwise every object in the namespace is deleted, except for `kept`.
    Namespace {
        name: String,
        kept: Option<BTreeSet<ObjectId>>,
    },
    /// Deletes an object that has no namespace.
    Delete {
        kind: String,
        name: String,
    },
}

impl fmt::Display for JournalEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start { node } => write!(f, "start {node}"),
            Self::Unfilter { node } => write!(f, "take the packet filters off {node}"),
            Self::Uncordon { node } => write!(f, "uncordon {node}"),
            Self::Untaint { taint, .. } => write!(f, "take the taint {} off the nodes", taint.key),
            Self::Corefile { .. } => write!(f, "put the Corefile back"),
            Self::Scale { name, replicas, .. } => write!(f, "scale {name} to {replicas}"),
            Self::Empty { .. } => write!(f, "delete the scenario's objects"),
            Self::Namespace { name, kept: None } => write!(f, "delete the namespace {name}"),
            Self::Namespace { name, kept: Some(_) } => write!(f, "delete the scenario's objects in {name}"),
            Self::Delete { kind, name } => write!(f, "delete {kind} {name}"),
        }
    }
}
