//! The kinds of lab, and what each can do.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum LabKind {
    Containers,
    Kind,
    /// The user's own Kubernetes cluster, which the command line names.
    Existing,
}

/// Something that only some labs have or do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capability {
    /// Members run on nodes, which can be stopped, drained and tainted.
    Nodes,
    /// Quorate can run a shell on a node. A user's cluster has this capability only if the command-line flags allow it.
    NodeShell,
    /// The lab is a Kubernetes cluster, with its own API server.
    KubeApi,
    /// A target, such as an operator or a chart, runs etcd.
    Target,
    /// A member that exits is started again without any step, by the kubelet or the target.
    RestartsMembers,
    /// Members have readiness probes, so a pod can be `Ready`.
    PodReadiness,
    /// The network is the user's own, and may enforce NetworkPolicies. A kind lab does so only with kube-router.
    NetworkPolicies,
    /// The members' disks can lose unsynced writes.
    PowerCuts,

    /// Quorate starts the members itself, and chooses their flags and images.
    MemberFlags,
    /// Quorate can write the files that a member runs with, such as its certificates, and run commands with the
    /// member's address and files.
    MemberFiles,
    /// A member's name and address are known before it starts, and do not change when it restarts.
    StableNames,
    /// A member's data can be on a small disk of its own.
    OwnDisk,
    /// Quorate writes the DNS zone that has the members' records.
    OwnDnsZone,
    /// Quorate can start a kube-apiserver that stores its data in the members.
    OwnApiServer,
    /// `explore` and `shrink` can run several labs of this kind at once.
    ParallelSearch,
}

impl LabKind {
    pub fn can(self, capability: Capability) -> bool {
        match capability {
            Capability::Nodes
            | Capability::NodeShell
            | Capability::KubeApi
            | Capability::Target
            | Capability::RestartsMembers
            | Capability::PodReadiness => matches!(self, Self::Kind | Self::Existing),
            Capability::NetworkPolicies => self == Self::Existing,
            Capability::PowerCuts => self != Self::Existing,
            Capability::MemberFlags
            | Capability::MemberFiles
            | Capability::StableNames
            | Capability::OwnDisk
            | Capability::OwnDnsZone
            | Capability::OwnApiServer
            | Capability::ParallelSearch => self == Self::Containers,
        }
    }
}
