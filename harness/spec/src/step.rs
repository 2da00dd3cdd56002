//! The steps of a scenario.

use crate::{Expect, Selector, Span};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub enum Step {
    /// SIGKILL. In `containers` the member stays down until `heal`. On Kubernetes its pod is deleted too.
    Kill(Selector),
    /// SIGKILL, leaving the pod in place for the kubelet to restart its container.
    KillProcess(Selector),
    /// SIGSTOP, until `heal`.
    Pause(Selector),
    /// Drops packets between members, until `heal`.
    Partition(PartitionChoice),
    /// Shuts down the member's node and starts it again. Expectations go on while it boots, and other steps wait for it.
    RestartNode(Selector),
    /// Cuts the power of the member's node and starts it again.
    PowerCut(Selector),
    /// Cuts the power of the member's node, until `heal`.
    StopNode(Selector),
    /// For each worker in turn: cordon, evict within disruption budgets, restart, uncordon.
    RollNodes(Shutdown),
    /// Replaces or edits the Corefile, until `heal`.
    Corefile(CorefileChange),
    /// Saves a snapshot of the leader under this name. The workload holds still meanwhile.
    Snapshot(String),
    /// Replaces the whole cluster with a snapshot. From then on, the data checks expect exactly the snapshot's data.
    Restore(String),
    /// Applies a manifest: a file, or one object written in place.
    Apply(Manifest),
    Patch(Patch),
    /// Deletes a manifest's objects, and waits until they are gone. An object needs only its kind and name.
    Delete(Manifest),
    /// Runs a program on this machine, with `KUBECONFIG` set and the lab's `kubectl` on its `PATH`.
    Run(Vec<String>),
    Wait(Span),
    /// Undoes faults, the latest first.
    Heal(Heal),
    Expect(Box<Expect>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Heal {
    All,
    /// The latest fault that is not yet healed.
    Last,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Shutdown {
    Graceful,
    PowerCut,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum PartitionChoice {
    /// Cuts these members off from the other members. Clients still reach them.
    Members(Selector),
    Detailed(Partition),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Partition {
    pub members: Selector,
    #[serde(default)]
    pub from: Side,
    #[serde(default)]
    pub direction: Direction,
}

impl PartitionChoice {
    pub fn resolve(&self) -> Partition {
        match self {
            Self::Members(members) => Partition { members: *members, from: Side::Peers, direction: Direction::Both },
            Self::Detailed(partition) => partition.clone(),
        }
    }
}

/// Whom members are cut off from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    #[default]
    Peers,
    Clients,
    Everyone,
}

/// Which packets are dropped, as the cut-off members see it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    #[default]
    Both,
    Inbound,
    Outbound,
}

/// Takes one of `file`, `text`, `remove`, or `replace` and `with`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CorefileChange {
    /// A new Corefile.
    pub file: Option<String>,
    /// A new Corefile, written in place.
    pub text: Option<String>,
    /// Text to take out of the current Corefile.
    pub remove: Option<String>,
    /// Text of the current Corefile to exchange for `with`.
    pub replace: Option<String>,
    pub with: Option<String>,
    #[serde(default)]
    pub then: Activation,
    /// CoreDNS is meant to reject it. Otherwise a failed reload makes the run inconclusive.
    #[serde(default)]
    pub rejected: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Activation {
    /// Wait until every CoreDNS has read the new file, and loaded or rejected it.
    #[default]
    Reload,
    /// Restart every CoreDNS, and wait until it serves or exits.
    Restart,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Manifest {
    File(String),
    Object(Map<String, Value>),
    /// What loading turns both into.
    #[serde(skip)]
    Loaded(Vec<Value>),
}

impl Manifest {
    /// Empty until the scenario is loaded.
    pub fn objects(&self) -> &[Value] {
        match self {
            Self::Loaded(objects) => objects,
            _ => &[],
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    /// Such as `Deployment`, or with its group, `EtcdCluster.etcd.database.coreos.com`.
    pub kind: String,
    pub name: String,
    /// The default is the scenario's.
    pub namespace: Option<String>,
    /// A JSON merge patch.
    pub merge: Map<String, Value>,
}
